//! A real nginx, configured as the manual says.

use std::process::Command;

use tempfile::TempDir;

use super::{Daemon, SERVERS, free_port, wait_until};

const PORTAL_MANUAL: &str = include_str!("../../docs/admin/https.md");
const NOTEBOOK_MANUAL: &str = include_str!("../../docs/admin/notebooks.md");

pub struct Nginx {
    pub port: u16,
    _daemon: Daemon,
    _folder: TempDir,
}

impl Nginx {
    /// Starts nginx with the manual's `location` block, in front of a server at `upstream`.
    /// `change` may edit the block first.
    pub fn start(upstream: &str, change: impl Fn(String) -> String) -> Self {
        let location = change(location_in(PORTAL_MANUAL, "/skep/", upstream));
        Self::with_servers(free_port(), &location, "")
    }

    /// Also serves notebooks as the manual says: beneath `*.notebooks.test`, and on `notebook_port`.
    pub fn with_notebooks(upstream: &str, notebook_port: u16) -> Self {
        let port = free_port();
        let location = location_in(NOTEBOOK_MANUAL, "/", upstream);
        let servers = format!(
            "server {{ listen 127.0.0.1:{port}; server_name *.notebooks.test; {location} }}
         server {{ listen 127.0.0.1:{notebook_port}; {location} }}"
        );
        Self::with_servers(
            port,
            &location_in(PORTAL_MANUAL, "/skep/", upstream),
            &servers,
        )
    }

    fn with_servers(port: u16, location: &str, other_servers: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let scratch = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"));
        let settings = format!(
            "daemon off; master_process off; pid pid; events {{}}
            http {{ access_log off; {} server {{ listen 127.0.0.1:{port}; {location} }} {other_servers} }}",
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

/// Returns the first `location` block for `path` in a page of the manual.
fn location_in(manual: &str, path: &str, upstream: &str) -> String {
    let block = &manual[manual.find(&format!("    location {path} {{")).unwrap()..];
    let end = block.find("\n    }").unwrap() + "\n    }".len();
    block[..end].replace("127.0.0.1:8080", upstream)
}
