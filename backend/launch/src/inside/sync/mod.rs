//! Stands in for a shared file system around each launch of a shell line.
//!
//! Before the launch the first node's folder is mirrored to the others. After it, what their ranks
//! wrote is brought back. The first node asks for `skep-sync` on each of the others, as `mpirun` asks
//! for its daemons, and those connect to it directly. So the files never pass through the server or a
//! privileged process, and every path is resolved inside a sandbox.

mod transfer;
mod tree;

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, bail};
use skep_model::NodeName;
use skep_sandbox::WORK_DIR;

use self::transfer::{Connection, Message};
use self::tree::{Entry, Tree};
use super::{Call, Line};
use crate::SYNC;
use crate::image::BIN;
use crate::runtime::Runtime;

/// Held shared by every launch that is under way on this node.
const LAUNCHES: &str = "/run/skep/launches";
/// On the first node, which node each fetched file came from, and in what state it arrived.
const FETCHED: &str = "/run/skep/fetched";

/// The first node's connections to the others, for one launch.
pub(super) struct Peers {
    connections: Vec<(NodeName, Connection)>,
    /// This node's folder as it was sent.
    sent: Tree,
}

impl Peers {
    pub fn bring_up_to_date(runtime: &Runtime) -> anyhow::Result<Self> {
        if runtime.peers().is_empty() {
            return Ok(Self {
                connections: Vec::new(),
                sent: Tree::new(),
            });
        }
        let mut connections = connect(runtime)?;
        let sent = tree::scan(WORK_DIR.as_ref());
        std::thread::scope(|scope| {
            let pushes: Vec<_> = connections
                .iter_mut()
                .map(|(_, connection)| scope.spawn(|| push(connection, &sent)))
                .collect();
            pushes
                .into_iter()
                .try_for_each(|push| push.join().expect("a push does not panic"))
        })?;
        Ok(Self { connections, sent })
    }

    /// Returns notes on files that more than one node wrote.
    pub fn gather(self) -> anyhow::Result<Vec<String>> {
        let mut notes = Vec::new();
        for (node, mut connection) in self.connections {
            let fetched = fs::read_to_string(FETCHED).unwrap_or_default();
            let mut record = File::options().create(true).append(true).open(FETCHED)?;
            let origin = |path: &Path, entry: &Entry| format!("{node} {path:?} {entry:?}\n");
            let fetched: std::collections::HashSet<&str> = fetched.split_inclusive('\n').collect();
            connection.send(&Message::Done)?;
            loop {
                let (path, entry) = match connection.receive()? {
                    Message::Put(path, entry) => (path, entry),
                    Message::Remove(path) => {
                        let target = Path::new(WORK_DIR).join(&path);
                        // Unless a rank here has written to it, or into it.
                        if tree::entry(&target).as_ref() == self.sent.get(&path) {
                            let _ = fs::remove_file(&target).or_else(|_| fs::remove_dir(&target));
                        }
                        continue;
                    }
                    _ => break,
                };
                let target = Path::new(WORK_DIR).join(&path);
                // Another launch that ran meanwhile may have fetched an earlier state from the same node.
                let written_here = tree::entry(&target).filter(|here| {
                    Some(here) != self.sent.get(&path) && !fetched.contains(&*origin(&path, here))
                });
                if written_here.is_none() || entry == Entry::Folder {
                    connection.take(&target, &entry)?;
                    record.write_all(origin(&path, &entry).as_bytes())?;
                    continue;
                }
                // An earlier launch's copy is kept too.
                let first_name = Path::new(WORK_DIR).join(node.as_str()).join(&path);
                let mut names =
                    [first_name.clone()]
                        .into_iter()
                        .chain((2..).map(|number: u32| {
                            first_name.with_added_extension(number.to_string())
                        }));
                let beside = names
                    .find(|name| tree::entry(name).is_none())
                    .expect("some number is free");
                connection.take(&beside, &entry)?;
                if tree::have_same_content(&target, &beside) {
                    fs::remove_file(&beside)?;
                    beside
                        .ancestors()
                        .skip(1)
                        .take(path.components().count())
                        .for_each(|folder| drop(fs::remove_dir(folder)));
                } else if notes.is_empty() {
                    notes.push(skep_model::words::clash_note(
                        &path.to_string_lossy(),
                        &node,
                    ));
                }
            }
            connection.send(&Message::Done)?;
            connection.receive()?;
        }
        Ok(notes)
    }
}

/// Waits for as long as it takes the other nodes to answer, which may be across an outage of the server.
fn connect(runtime: &Runtime) -> anyhow::Result<Vec<(NodeName, Connection)>> {
    let listener = TcpListener::bind((runtime.network.address, 0))?;
    let address = listener.local_addr()?;
    // Other jobs on this network can reach the port.
    let secret = fs::read_to_string("/proc/sys/kernel/random/uuid")?
        .trim()
        .to_owned();
    let (events, arrivals) = mpsc::sync_channel(runtime.hosts.len());
    for peer in runtime.peers() {
        let (node, line, events) = (
            peer.node.clone(),
            format!("{BIN}/{SYNC} {address} {secret}"),
            events.clone(),
        );
        std::thread::Builder::new().spawn(move || {
            let _ = Line::to_init().and_then(|init| {
                init.ask(&Call::Remote {
                    node: node.to_string(),
                    line,
                })
            });
            let _ = events.send((node, None));
        })?;
    }
    std::thread::Builder::new().spawn(move || {
        for stream in listener.incoming().flatten() {
            if let Ok((node, connection)) = Connection::greeted(stream, &secret) {
                let _ = events.send((node, Some(connection)));
            }
        }
    })?;
    let mut connections = Vec::new();
    while connections.len() < runtime.peers().len() {
        match arrivals.recv()? {
            (node, Some(connection)) => connections.push((node, connection)),
            (node, None) => bail!("{node} could not connect to {address}"),
        }
    }
    connections.sort_by_key(|(node, _)| runtime.hosts.iter().position(|host| host.node == *node));
    Ok(connections)
}

fn push(connection: &mut Connection, ours: &Tree) -> io::Result<()> {
    let Message::Has {
        tree: theirs,
        is_busy,
    } = connection.receive()?
    else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let theirs: Tree = theirs
        .into_iter()
        .map(|(path, entry)| (PathBuf::from(path), entry))
        .collect();
    // While another launch runs there, what differs may be what its ranks are writing.
    for gone in theirs
        .keys()
        .rev()
        .filter(|path| !is_busy && !ours.contains_key(*path))
    {
        connection.send(&Message::Remove(gone.clone()))?;
    }
    for (path, entry) in ours {
        if theirs
            .get(path)
            .is_none_or(|there| there != entry && !(is_busy && there.modified() > entry.modified()))
        {
            connection.put(WORK_DIR.as_ref(), path, entry)?;
        }
    }
    connection.send(&Message::Done)?;
    connection.receive().map(drop)
}

/// `skep-sync ADDRESS SECRET`, on each of the other nodes.
pub(crate) fn main() -> anyhow::Result<ExitCode> {
    let [address, secret]: [String; 2] = std::env::args()
        .skip(1)
        .collect::<Vec<_>>()
        .try_into()
        .ok()
        .context("wrong arguments")?;
    let (runtime, work) = (Runtime::load()?, Path::new(WORK_DIR));
    let launches = File::create(LAUNCHES)?;
    let is_busy = launches.try_lock().is_err();
    launches.lock_shared()?;
    let mut first = Connection::greet(
        TcpStream::connect(&address)?,
        &secret,
        &runtime.hosts[runtime.index].node,
    )?;

    first.send(&Message::Has {
        tree: tree::scan(work)
            .into_iter()
            .map(|(path, entry)| (path.into(), entry))
            .collect(),
        is_busy,
    })?;
    loop {
        match first.receive()? {
            Message::Put(path, entry) => first.take(&work.join(path), &entry)?,
            Message::Remove(path) => tree::remove(&work.join(path)),
            _ => break,
        }
    }
    let before = tree::scan(work);
    declare_in_sync(&launches)?;
    first.send(&Message::Done)?;

    first.receive()?;
    let after = tree::scan(work);
    for gone in before
        .keys()
        .rev()
        .filter(|path| !after.contains_key(*path))
    {
        first.send(&Message::Remove(gone.clone()))?;
    }
    for (path, entry) in after
        .iter()
        .filter(|&(path, entry)| before.get(path) != Some(entry))
    {
        first.put(work, path, entry)?;
    }
    first.send(&Message::Done)?;
    first.receive()?;
    declare_in_sync(&launches)?;
    first.send(&Message::Done)?;
    Ok(ExitCode::SUCCESS)
}

/// Tells the worker not to collect again from here what the first node already has, or has since changed.
fn declare_in_sync(launches: &File) -> io::Result<()> {
    if launches.try_lock().is_ok() {
        // The file system's clock ticks coarsely, and the stamp must be later than every write so far.
        std::thread::sleep(Duration::from_millis(11));
        let work = Path::new(WORK_DIR);
        fs::set_permissions(work, work.metadata()?.permissions())?;
        let stamped = work.metadata()?;
        Line::to_init()?.ask(&Call::Synced {
            at: stamped.ctime() * 1_000_000_000 + stamped.ctime_nsec(),
        })?;
    }
    launches.lock_shared()
}
