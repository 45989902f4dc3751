//! Serves the job's folders to its other nodes, from inside the first node's sandbox.
//!
//! There it has the job's own rights and the job's own network. So whatever a client asks of it,
//! it can reach nothing that the job could not, and it outlives the worker and the server.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};
use skep_files::{Export, Input, Server};
use skep_model::Endpoint;

use crate::FILE_SERVER;
use crate::image::BIN;
use crate::setup::runtime::Runtime;

/// One folder to serve.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ServedFolder {
    pub name: String,
    pub path: PathBuf,
    pub inputs: Vec<Input>,
}

/// Starts the server, and returns its process id once it is ready.
pub(super) fn start(folders: &[ServedFolder]) -> anyhow::Result<(u32, Endpoint)> {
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

    let mut announcement = String::new();
    BufReader::new(server.stdout.take().expect("it was piped")).read_line(&mut announcement)?;
    let endpoint = serde_json::from_str(&announcement).context("it has ended")?;
    Ok((server.id(), endpoint))
}

pub(crate) fn main() -> anyhow::Result<ExitCode> {
    let runtime = Runtime::load()?;
    let folders: Vec<ServedFolder> = serde_json::from_reader(io::stdin().lock())?;
    let mut exports = HashMap::new();
    for folder in folders {
        exports.insert(folder.name, Export::new(&folder.path, &folder.inputs)?);
    }

    // It holds the open files of every other node.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    )?;
    rustix::process::umask(rustix::fs::Mode::empty());

    let mut random = [0; 24];
    getrandom::fill(&mut random).map_err(anyhow::Error::msg)?;
    let listener = TcpListener::bind((runtime.network.address, 0))?;
    let endpoint = Endpoint {
        address: listener.local_addr()?,
        secret: hex::encode(random),
    };
    println!("{}", serde_json::to_string(&endpoint)?);

    let mounts = exports.len() * runtime.peers().len();
    match Server::new(&endpoint.secret, exports, mounts).run(&listener)? {}
}
