//! The file service, which shows one machine's folder on other machines.
//!
//! The serving machine keeps using the folder directly. The others mount it with FUSE, and send
//! each file call to the [`Server`], which makes the same call on the real folder. The service
//! promises what MPI programs rely on:
//!
//! - Once a call has returned, every machine sees its effect. The server cannot know what local
//!   programs change, so clients cache neither names nor attributes, and never delay a write.
//! - A write changes only its own bytes, and an append is atomic.
//! - `fcntl` and `flock` locks hold across machines, since they are real locks on the real file.
//! - While the server is out of reach, calls wait. A request that is sent again is applied once.
//!
//! A [`HomeServer`] serves home folders in the same way. It also holds them to a [`Quota`], and its
//! clients carry on when its process is restarted or killed. Where it knows of every change, it
//! lets clients cache under [`Leases`].
//!
//! Neither side trusts the other. A client can name only single entries of directories that it has
//! been given, and the server follows no symbolic link.

mod client;
mod leases;
mod protocol;
mod quota;
mod relay_socket;
mod server;
#[cfg(test)]
mod tests;

pub use client::{ClientOptions, FuseMount, Remote, run_client};
pub use leases::Leases;
pub use protocol::Endpoint;
pub use quota::{Amount, Quota};
pub use relay_socket::RelaySocket;
pub use server::{Export, HomeExport, HomeServer, Input, Server};

/// The most connections that one mount opens. Each takes a thread of the server.
pub const CONNECTIONS_PER_MOUNT: usize = 6;

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().expect("no holder of this lock panics")
}
