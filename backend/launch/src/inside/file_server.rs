//! Serves the job's folders to its other nodes, from inside the first node's sandbox.
//!
//! There it has the job's own rights and the job's own network. So whatever a client asks of it,
//! it can reach nothing that the job could not, and it outlives the worker and the server.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};

use anyhow::Context;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit};
use skep_files::{Export, Server};
use skep_model::Endpoint;

use crate::helpers::FILE_SERVER;
use crate::image::BIN;
use crate::ipc::secret;
use crate::mounts::exports::ServedFolder;
use crate::setup::runtime::Runtime;

/// Starts the server, and returns its process id and its endpoint once it is ready.
pub(super) fn start(folders: &[ServedFolder]) -> anyhow::Result<(Pid, Endpoint)> {
    let mut command = Command::new(format!("{BIN}/{FILE_SERVER}"));
    // Its own process group keeps it from a script's "kill 0".
    command
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut server = command.spawn()?;

    let mut input = server.stdin.take().expect("it was piped");
    input.write_all(&serde_json::to_vec(folders)?)?;
    drop(input);

    // The server prints its endpoint once it is listening.
    let mut announcement = String::new();
    BufReader::new(server.stdout.take().expect("it was piped")).read_line(&mut announcement)?;
    let endpoint = serde_json::from_str(&announcement).context("it has ended")?;
    Ok((Pid::from_child(&server), endpoint))
}

/// Runs the server. It reads the folders to serve from its standard input.
pub(crate) fn main() -> anyhow::Result<ExitCode> {
    let runtime = Runtime::load()?;
    let folders: Vec<ServedFolder> = serde_json::from_reader(io::stdin().lock())?;
    let mut exports = HashMap::new();
    for folder in folders {
        exports.insert(folder.name, Export::new(&folder.path, &folder.inputs)?);
    }

    // The server holds the open files of every other node.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    )?;
    rustix::process::umask(rustix::fs::Mode::empty());

    let secret = secret::generate::<24>()?;
    let listener = TcpListener::bind((runtime.network.address, 0))?;
    let endpoint = Endpoint {
        address: listener.local_addr()?,
        secret,
    };
    println!("{}", serde_json::to_string(&endpoint)?);

    let mounts = exports.len() * runtime.peers().len();
    match Server::new(&endpoint.secret, exports, mounts).run(&listener)? {}
}
