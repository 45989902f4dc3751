//! Tests with a real server, and with real mounts where they say so. Mounting takes root.

mod confinement;
mod homes;
mod model;
mod sharing;

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::mount::{MountPropagationFlags, UnmountFlags};
use rustix::thread::UnshareFlags;
use tempfile::TempDir;

use crate::{ClientOptions, Endpoint, Export, FuseMount, Input, Remote, Server, run_client};

const SECRET: &str = "open sesame";

fn serve(folder: &Path, inputs: &[Input]) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let exports = HashMap::from([("job".into(), Export::new(folder, inputs).unwrap())]);
    std::thread::spawn(move || Server::new(SECRET, exports, 8).run(&listener));
    address
}

fn remote(address: SocketAddr) -> Arc<Remote> {
    let remote = Remote::new("job").unwrap();
    let secret = SECRET.into();
    remote.set_endpoint(Endpoint { address, secret });
    remote.into()
}

/// Relays connections to `server`, and breaks them at random in either direction. So some calls
/// are lost before they are applied, and some after.
fn unreliable_link(server: SocketAddr, seed: u64) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();

    std::thread::spawn(move || {
        let mut random = fastrand::Rng::with_seed(seed);
        for client in listener.incoming().map(Result::unwrap) {
            let server = TcpStream::connect(server).unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let from = from.try_clone().unwrap();
                let to = to.try_clone().unwrap();
                let random = random.fork();
                std::thread::spawn(move || relay_until_break(from, to, random));
            }
        }
    });
    address
}

fn relay_until_break(mut from: TcpStream, mut to: TcpStream, mut random: fastrand::Rng) {
    to.set_nodelay(true).unwrap();
    let mut bytes = vec![0; 1 << 20];
    while let Ok(count @ 1..) = from.read(&mut bytes) {
        let breaks = random.u32(..60) == 0;
        if breaks || to.write_all(&bytes[..count]).is_err() {
            break;
        }
    }
    let _ = from.shutdown(Shutdown::Both);
    let _ = to.shutdown(Shutdown::Both);
}

/// A served folder, and mounts of it that only the calling thread and its children see.
struct Machines {
    top: TempDir,
    /// The folder itself, and then each mount.
    views: Vec<PathBuf>,
}

impl Machines {
    fn new() -> Self {
        #[allow(unsafe_code)]
        // SAFETY: only unsharing the descriptor table is unsound, and this leaves it alone.
        unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNS) }
            .expect("this test takes root");
        rustix::mount::mount_change(
            "/",
            MountPropagationFlags::PRIVATE | MountPropagationFlags::REC,
        )
        .unwrap();
        let top = tempfile::tempdir().unwrap();
        for name in ["served", "copies"] {
            std::fs::create_dir(top.path().join(name)).unwrap();
        }
        let views = vec![top.path().join("served")];
        Self { top, views }
    }

    /// Returns three views: the folder, a mount with direct I/O, and a mount that works as on an
    /// old kernel.
    fn three(link: impl Fn(SocketAddr) -> SocketAddr) -> Self {
        let mut machines = Self::new();
        let server = serve(&machines.views[0], &[]);
        machines.mount(link(server), false);
        machines.mount(link(server), true);
        machines
    }

    fn mount(&mut self, server: SocketAddr, force_page_cache: bool) {
        self.mount_remote(remote(server), force_page_cache);
    }

    fn mount_remote(&mut self, remote: Arc<Remote>, force_page_cache: bool) {
        let folder = self.top.path().join(format!("mount{}", self.views.len()));
        std::fs::create_dir(&folder).unwrap();
        let mount = FuseMount::new(&folder, 0, 0).unwrap();
        let options = ClientOptions {
            copies: File::open(self.top.path().join("copies")).unwrap().into(),
            spill: File::open(self.top.path()).unwrap().into(),
            force_page_cache,
        };
        std::thread::spawn(move || run_client(mount, remote, options));
        self.views.push(folder);
    }
}

impl Drop for Machines {
    fn drop(&mut self) {
        for mount in &self.views[1..] {
            let _ = rustix::mount::unmount(mount, UnmountFlags::FORCE | UnmountFlags::DETACH);
        }
    }
}
