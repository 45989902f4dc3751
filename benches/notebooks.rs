//! Measures how much longer a notebook takes to open than JupyterLab takes to start by itself.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/harness/mod.rs"]
mod harness;
mod support;

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use harness::{Cluster, User, shell_in};
use reqwest::Url;
use serde_json::json;
use support::{alternating_medians, milliseconds};

const ROUNDS: usize = 9;
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// The page that says that a notebook is starting loads itself again after this long.
const RELOAD_INTERVAL: Duration = Duration::from_secs(1);

/// Installs JupyterLab as anybody would, without Skep.
fn install_plainly(folder: &Path) {
    shell_in(folder, "/usr/bin/python3 -m venv --without-pip plain");
    let status = Command::new("/usr/bin/python3")
        .args([
            "-m",
            "pip",
            "--python",
            "plain/bin/python",
            "install",
            "--quiet",
            "jupyterlab",
        ])
        .envs(harness::pip_settings())
        .current_dir(folder)
        .status();
    assert!(status.unwrap().success());
}

/// Returns the milliseconds from starting that JupyterLab to having its page.
fn time_plain_start(folder: &Path) -> f64 {
    let socket = folder.join("socket");
    let mut command = Command::new(folder.join("plain/bin/jupyter-lab"));
    command
        .args(["--allow-root", "--no-browser", "--IdentityProvider.token="])
        .arg(format!("--ServerApp.sock={}", socket.display()))
        .env("HOME", folder)
        .current_dir(folder)
        .stderr(Stdio::null());

    let mut jupyter = None;
    let elapsed_ms = milliseconds(|| {
        let process = jupyter.insert(command.spawn().unwrap());
        let mut connection = loop {
            assert!(
                process.try_wait().unwrap().is_none(),
                "JupyterLab has ended"
            );
            match UnixStream::connect(&socket) {
                Ok(connection) => break connection,
                Err(_) => sleep(POLL_INTERVAL),
            }
        };
        connection
            .write_all(b"GET /lab HTTP/1.0\r\nHost: localhost\r\n\r\n")
            .unwrap();
        let mut page = String::new();
        connection.read_to_string(&mut page).unwrap();
        assert!(page.contains("jupyter-config-data"), "{page}");
    });

    let mut jupyter = jupyter.unwrap();
    jupyter.kill().unwrap();
    jupyter.wait().unwrap();
    std::fs::remove_file(socket).unwrap();
    elapsed_ms
}

/// Follows a ticket, and returns once JupyterLab's page has come. It asks as a browser does.
fn open(user: &User, id: i64) {
    let ticket = user.post(&format!("/api/v1/jobs/{id}/notebook/ticket"), json!({}));
    let url: Url = ticket.expect(200).json()["url"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    let stranger = User::anonymous(&url.origin().ascii_serialization());
    let redirect = stranger.get(url.path()).expect(303);
    let owner = stranger.with_header(
        "cookie",
        redirect.header("set-cookie").split(';').next().unwrap(),
    );
    let browser = owner.with_header("accept", "text/html");
    loop {
        let reply = browser.get("/lab");
        if reply.status != 503 {
            return harness::assert_has(reply.expect(200).text(), "jupyter-config-data");
        }
        sleep(RELOAD_INTERVAL);
    }
}

/// Returns the milliseconds from asking for a notebook to having its page.
fn time_notebook(user: &User) -> f64 {
    let mut id = 0;
    let elapsed_ms = milliseconds(|| {
        id = user.submit_spec(json!({"notebook": true}));
        open(user, id);
    });
    user.cancel(id);
    user.ends(id, "cancelled");
    elapsed_ms
}

fn main() {
    let cluster = Cluster::builder().env(harness::pip_settings()).start();
    let user = &cluster.admin;
    let folder = tempfile::tempdir().unwrap();
    install_plainly(folder.path());

    let first_s = time_notebook(user) / 1000.0;
    println!("The first notebook opens after {first_s:.1} s, with the build of its environment.");

    let (plain_ms, notebook_ms) = alternating_medians(
        ROUNDS,
        || time_plain_start(folder.path()),
        || time_notebook(user),
    );
    println!(
        "JupyterLab by itself has its page after {plain_ms:.0} ms, and a notebook after \
         {notebook_ms:.0} ms, which adds {:.0} ms.",
        notebook_ms - plain_ms
    );
}
