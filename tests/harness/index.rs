//! Packages for environments, from folders and from an index on loopback.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use super::{SKEP, shell_in, write_files};

/// The folder into which scripts/install-packages fetches the wheels of `wheels.txt`.
pub const WHEELS: &str = "/var/tmp/skep-test-wheels";

/// The index wants this password, of the user `reader`.
pub const INDEX_PASSWORD: &str = "index-secret";
const AUTHORIZATION: &str = "Basic cmVhZGVyOmluZGV4LXNlY3JldA==";

/// Returns a `skep` command whose pip has none of this machine's settings, and which uses no proxy.
pub fn skep_without_indexes() -> Command {
    let mut skep = Command::new(SKEP);
    for (name, _) in std::env::vars() {
        if ["PIP_", "CONDA", "MAMBA"]
            .iter()
            .any(|start| name.starts_with(start))
        {
            skep.env_remove(name);
        }
    }
    skep.env("PIP_CONFIG_FILE", "/dev/null")
        .env("no_proxy", "*");
    skep
}

/// Makes a wheel of version 1.0 in `folder`, with these dependencies and files. Returns its path.
pub fn make_wheel(folder: &Path, name: &str, needs: &[&str], files: &[(&str, &str)]) -> PathBuf {
    let content = tempfile::tempdir().unwrap();
    let needs: String = needs
        .iter()
        .map(|need| format!("Requires-Dist: {need}\n"))
        .collect();
    let metadata = format!("Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{needs}");
    let records = [
        ("METADATA", metadata.as_str()),
        (
            "WHEEL",
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        ),
        ("RECORD", ""),
    ];
    write_files(
        &content.path().join(format!("{name}-1.0.dist-info")),
        &records,
    );
    write_files(content.path(), files);

    let wheel = folder.join(format!("{name}-1.0-py3-none-any.whl"));
    shell_in(content.path(), &format!("zip -qr0 {wheel:?} ."));
    wheel
}

/// Serves a folder to those who know the password. `/simple/NAME/` lists the files at its top.
pub struct PackageIndex {
    address: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl PackageIndex {
    pub fn start(folder: &Path) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let index = Self {
            address: listener.local_addr().unwrap().to_string(),
            requests: Arc::default(),
        };
        let folder = folder.to_owned();
        let requests = index.requests.clone();
        std::thread::spawn(move || {
            // A client may open a connection before it has a request, which must not hold up others.
            std::thread::scope(|scope| {
                for stream in listener.incoming().flatten() {
                    scope.spawn(|| answer(stream, &folder, &requests));
                }
            });
        });
        index
    }

    /// Returns the URL of a path, without the password.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.address)
    }

    pub fn url_with_password(&self, path: &str) -> String {
        format!("http://reader:{INDEX_PASSWORD}@{}/{path}", self.address)
    }

    pub fn was_asked_for(&self, text: &str) -> bool {
        self.requests
            .lock()
            .unwrap()
            .iter()
            .any(|request| request.contains(text))
    }
}

fn answer(mut stream: TcpStream, folder: &Path, requests: &Mutex<Vec<String>>) {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let Some(request) = head.first() else { return };
    requests.lock().unwrap().push(request.clone());

    let path = request
        .split(' ')
        .nth(1)
        .unwrap_or_default()
        .trim_start_matches('/');
    let content = if path.starts_with("simple/") {
        Ok(list(folder).into_bytes())
    } else {
        fs::read(folder.join(path))
    };
    let (status, body) = match content {
        _ if !head.iter().any(|line| line.ends_with(AUTHORIZATION)) => {
            ("401 Unauthorized", Vec::new())
        }
        Ok(body) => ("200 OK", body),
        Err(_) => ("404 Not Found", Vec::new()),
    };

    let length = body.len();
    let _ = write!(
        stream,
        "HTTP/1.1 {status}\r\nContent-Type: text/html\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n"
    );
    if !request.starts_with("HEAD") {
        let _ = stream.write_all(&body);
    }
}

fn list(folder: &Path) -> String {
    let names = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name());
    names
        .map(|name| format!("<a href=\"/{0}\">{0}</a>", name.display()))
        .collect()
}
