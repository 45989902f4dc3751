//! What one user, or a whole class at once, can do to the server and to the others.
//!
//! Each server here has a cap on its memory, and each wait has the harness's limit on its time.

mod backlog;
mod connections;
mod sharing;

use std::net::TcpStream;

use crate::harness::Cluster;

const MEMORY_CAP_MB: u64 = 1024;

/// Starts a cluster whose server cannot use more than [`MEMORY_CAP_MB`].
fn capped_cluster(workers: u8, config: &str) -> Cluster {
    let cluster = Cluster::with_workers(workers, config);
    cluster.server.cap_memory(MEMORY_CAP_MB);
    cluster
}

fn connect(cluster: &Cluster) -> TcpStream {
    TcpStream::connect(cluster.url.trim_start_matches("http://")).unwrap()
}
