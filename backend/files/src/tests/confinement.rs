//! A client that sends whatever it likes must reach nothing outside the export.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use tempfile::TempDir;

use super::{SECRET, remote, serve};
use crate::Remote;
use crate::protocol::{
    self, AttributeChanges, Call, EntryName, Hello, LockKind, LockedRange, NewEntry, NewTime, ROOT,
    RangeLock, Reply, Request, Time,
};

const PRIVATE: &str = "not for the job";

/// Describes all that a client could change about the files beside the export.
fn surroundings(top: &Path) -> Vec<String> {
    let describe = |path: std::path::PathBuf| {
        let metadata = fs::symlink_metadata(&path).unwrap();
        let changed = (metadata.ctime(), metadata.ctime_nsec());
        format!(
            "{path:?} {changed:?} {:o} {} {:?}",
            metadata.mode(),
            metadata.nlink(),
            fs::read(&path).ok()
        )
    };
    ["", "private", "private/secret"]
        .map(|name| describe(top.join(name)))
        .into()
}

fn random_request(random: &mut Rng, names: &[Vec<u8>], nodes: &[u64], handles: &[u64]) -> Request {
    let mut random_entry = || EntryName {
        parent: nodes[random.usize(..nodes.len())],
        name: names[random.usize(..names.len())].clone(),
    };
    let entry = random_entry();
    let other = random_entry();
    let node = other.parent;
    let handle = handles[handles.len() - 1 - random.usize(..handles.len().min(20))];
    let offset = [0, 5, u64::MAX, i64::MAX as u64][random.usize(..4)];
    let flags = random.i32(..) & !libc::O_ACCMODE | random.i32(0..3);
    let range = LockedRange {
        kind: LockKind::Exclusive,
        first: offset,
        last: random.u64(..),
    };

    match random.u32(..19) {
        0..=2 => Request::Lookup(entry),
        3 => Request::Make(entry, NewEntry::Directory { mode: 0o755 }),
        4 | 5 => Request::Make(entry, NewEntry::SymbolicLink { target: other.name }),
        6 => Request::Make(entry, NewEntry::HardLink { node }),
        7 => Request::Make(
            entry,
            NewEntry::Special {
                mode: random.u32(..),
            },
        ),
        8 => Request::RemoveFile(entry),
        9 => Request::Rename {
            from: entry,
            to: other,
            flags: random.u32(..5),
        },
        10 => Request::Open { node, flags },
        11 => Request::Create {
            entry,
            mode: 0o6644,
            flags,
        },
        12 => Request::Read {
            handle,
            offset,
            length: [99, u32::MAX][random.usize(..2)],
            has_copy: false,
        },
        13 => Request::Write { handle, offset },
        14 => Request::List {
            handle,
            position: offset,
            bytes: random.u32(..),
        },
        15 => Request::Patch {
            handle,
            offset,
            runs: vec![0..1, random.u32(..9)..random.u32(..9)],
        },
        16 => Request::SetLock(RangeLock {
            handle,
            owner: 1,
            range,
        }),
        17 => Request::Close(handle),
        _ => {
            let changes = AttributeChanges {
                mode: random.bool().then_some(0o6777),
                size: random.bool().then_some(0),
                modified: Some(NewTime::At(Time::default())),
                ..AttributeChanges::default()
            };
            Request::SetAttributes(node, changes)
        }
    }
}

#[test]
fn no_request_reads_or_changes_anything_outside_the_export() {
    send_random_requests(|export| remote(serve(export, &[])));
}

/// Sends random requests to the server that `connect` starts for an export, and checks that they
/// reach nothing beside it. Returns the folder that has the export in it.
pub(super) fn send_random_requests(connect: impl FnOnce(&Path) -> Arc<Remote>) -> TempDir {
    let top = tempfile::tempdir().unwrap();
    let export = top.path().join("export");
    let private = top.path().join("private");
    let secret = private.join("secret");
    fs::create_dir(&export).unwrap();
    fs::create_dir(&private).unwrap();
    fs::write(&secret, PRIVATE).unwrap();
    let remote = connect(&export);
    let before = surroundings(top.path());

    let relative = [
        "a",
        "b",
        "c",
        "secret",
        "",
        ".",
        "..",
        "../private",
        "../private/secret",
        "a/secret",
        "a\0b",
    ];
    let absolute = [&private, &secret].map(|path| path.to_str().unwrap());
    let names: Vec<Vec<u8>> = relative
        .iter()
        .chain(&absolute)
        .map(|name| name.as_bytes().into())
        .collect();
    // A client can guess the ids of files that it has never been given.
    let outside = [top.path(), &private, &secret].map(|path| path.metadata().unwrap().ino());
    let mut nodes = [&outside[..], &[ROOT; 4]].concat();
    let mut handles = vec![0];

    let mut random = Rng::with_seed(7);
    for _ in 0..20_000 {
        let request = random_request(&mut random, &names, &nodes, &handles);
        let reply = remote.exchange(request, b"written", |answer, data| {
            assert!(!String::from_utf8_lossy(data).contains("the job"));
            answer
        });
        match reply {
            Ok(Reply::Attributes(found)) if !nodes.contains(&found.node) => nodes.push(found.node),
            Ok(Reply::Opened { handle, .. } | Reply::Created { handle, .. }) => {
                handles.push(handle);
                let _ = remote.call(Request::Close(handle.saturating_sub(20)));
            }
            Ok(Reply::Listing(listing)) => {
                assert!(listing.iter().all(|listed| listed.name != b"private"));
            }
            _ => {}
        }
    }
    assert!(
        nodes.len() > 100 && handles.len() > 100,
        "too few requests succeeded"
    );
    assert_eq!(surroundings(top.path()), before);
    top
}

/// Returns the frames with which a client would open a connection and make its first call.
fn opening(secret: &str, export: &str, channel: usize) -> Vec<u8> {
    let hello = Hello {
        secret: secret.into(),
        export: export.into(),
        session: 1,
        channel,
    };
    let call = Call {
        sequence: 1,
        forgotten: Vec::new(),
        request: Request::GetAttributes(ROOT),
    };

    let mut bytes = Vec::new();
    protocol::send(&mut bytes, &hello, &[]).unwrap();
    protocol::send(&mut bytes, &call, &[]).unwrap();
    bytes
}

#[test]
fn a_connection_without_the_secret_or_with_a_broken_frame_is_closed_unanswered() {
    let export = tempfile::tempdir().unwrap();
    let address = serve(export.path(), &[]);
    let is_answered = |bytes: &[u8]| {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.write_all(bytes).unwrap();
        stream.read(&mut [0]).is_ok_and(|count| count > 0)
    };

    assert!(!is_answered(&opening("guess", "job", 0)));
    assert!(!is_answered(&opening(SECRET, "/etc", 0)));
    assert!(!is_answered(&opening(SECRET, "job", 1000)));
    assert!(!is_answered(&[0xff; 64]));
    assert!(is_answered(&opening(SECRET, "job", 0)));
}
