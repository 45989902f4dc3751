//! A real nginx, configured as the manual says.

use std::process::Command;

use tempfile::TempDir;

use super::{Daemon, SERVERS, free_port, wait_until};

pub struct Nginx {
    pub port: u16,
    _daemon: Daemon,
    _folder: TempDir,
}

impl Nginx {
    /// Starts nginx with the manual's `location` block, in front of a server at `upstream`.
    /// `change` may edit the block first.
    pub fn start(upstream: &str, change: impl Fn(String) -> String) -> Self {
        let manual = include_str!("../../docs/admin/https.md");
        let block = &manual[manual.find("    location /skep/ {").unwrap()..];
        let end = block.find("\n    }").unwrap() + "\n    }".len();
        let location = change(block[..end].replace("127.0.0.1:8080", upstream));

        let folder = tempfile::tempdir().unwrap();
        let port = free_port();
        let scratch = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"));
        let settings = format!(
            "daemon off; master_process off; pid pid; events {{}}
            http {{ access_log off; {} server {{ listen 127.0.0.1:{port}; {location} }} }}",
            scratch.concat()
        );
        std::fs::write(folder.path().join("nginx.conf"), settings).unwrap();

        let mut nginx = Command::new(format!("{SERVERS}/usr/sbin/nginx"));
        nginx
            .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
            .arg(folder.path());
        let daemon = Daemon::start(nginx, folder.path().join("nginx.log"));
        wait_until("nginx", || {
            std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        Self {
            port,
            _daemon: daemon,
            _folder: folder,
        }
    }
}
