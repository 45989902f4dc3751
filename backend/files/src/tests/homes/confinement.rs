//! A client that sends whatever it likes must stay in its export, its quota and its limits.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{CWD, RenameFlags};

use super::{
    Account, EXPORT, UNLIMITED, connect, everything_in, home, measure, serve_task, socket,
};
use crate::protocol::{
    self, Answer, Buffer, Call, EntryName, Hello, KnownHandle, KnownNode, LockKind, ROOT, Reply,
    Request, RestoreStep,
};
use crate::tests::confinement::send_random_requests;
use crate::{Amount, Quota};

fn entry(parent: u64, name: &str) -> EntryName {
    EntryName {
        parent,
        name: name.into(),
    }
}

#[test]
fn random_requests_stay_in_the_export_are_all_counted_and_make_nothing_set_uid() {
    let state = tempfile::tempdir().unwrap();
    let account = Account::new(Amount {
        bytes: 500,
        ..UNLIMITED
    });
    let top = send_random_requests(|export| {
        serve_task(state.path(), 0, home(export, &account), None);
        connect(state.path(), 0)
    });

    let export = top.path().join("export");
    assert_eq!(account.used(), measure(&export));
    assert!(
        everything_in(&export)
            .iter()
            .all(|found| found.mode() & 0o6000 == 0)
    );
}

#[test]
fn a_session_cannot_be_restored_with_files_from_outside_the_export() {
    let top = tempfile::tempdir().unwrap();
    let export = top.path().join("export");
    fs::create_dir(&export).unwrap();
    symlink(top.path(), export.join("link")).unwrap();
    serve_task(top.path(), 0, home(&export, &Account::new(UNLIMITED)), None);

    let node = |path: &str, entry: EntryName| {
        let file = fs::File::create(top.path().join(path)).unwrap();
        KnownNode::new(entry, &crate::server::attributes(file).unwrap())
    };
    let link = export.join("link").symlink_metadata().unwrap().ino();
    let nodes = vec![
        node("export/own", entry(ROOT, "renamed-since")),
        node("first", entry(ROOT, "../first")),
        node("second", entry(link, "second")),
        node("third", entry(ROOT, "link")),
    ];
    let handles = (1..).zip(&nodes).map(|(id, node)| KnownHandle {
        id,
        node: node.id,
        flags: libc::O_RDWR,
        flock: LockKind::Unlocked,
    });
    let handles = handles.collect();

    let mut stream = UnixStream::connect(socket(top.path(), 0)).unwrap();
    let hello = Hello {
        secret: String::new(),
        export: EXPORT.into(),
        session: 1,
        channel: 0,
    };
    protocol::send(&mut stream, &hello, &[]).unwrap();
    let steps = [
        RestoreStep::Nodes(nodes),
        RestoreStep::Handles(handles),
        RestoreStep::Finish,
    ];
    let answers = steps.map(|step| {
        let call = Call {
            sequence: 0,
            forgotten: Vec::new(),
            request: Request::Restore(step),
        };
        protocol::send(&mut stream, &call, &[]).unwrap();
        Buffer::default().receive::<Answer>(&mut stream).unwrap()
    });

    let [.., Ok(Reply::Restored { mut lost })] = answers else {
        panic!("the session was not restored")
    };
    lost.sort();
    assert_eq!(lost, [2, 3, 4]);
}

#[test]
fn a_folder_that_keeps_turning_into_a_link_leads_nowhere() {
    let top = tempfile::tempdir().unwrap();
    let export = top.path().join("export");
    let outside = top.path().join("outside");
    fs::create_dir_all(export.join("a")).unwrap();
    fs::create_dir(&outside).unwrap();
    symlink(&outside, export.join("b")).unwrap();
    serve_task(top.path(), 0, home(&export, &Account::new(UNLIMITED)), None);
    let remote = connect(top.path(), 0);

    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                rustix::fs::renameat_with(
                    CWD,
                    export.join("a"),
                    CWD,
                    export.join("b"),
                    RenameFlags::EXCHANGE,
                )
                .unwrap();
            }
        });
        for number in 0..1000 {
            if let Ok(Reply::Attributes(found)) = remote.call(Request::Lookup(entry(ROOT, "a"))) {
                let new = protocol::NewEntry::Directory { mode: 0o755 };
                let _ = remote.call(Request::Make(entry(found.node, &number.to_string()), new));
            }
        }
        is_done.store(true, Ordering::Relaxed);
    });
    assert_eq!(measure(&outside).files, 0);
    assert!(measure(&export).files > 2);
}

#[test]
fn a_client_that_opens_all_it_can_leaves_descriptors_for_others() {
    let top = tempfile::tempdir().unwrap();
    let account = Account::new(UNLIMITED);
    let [greedy, other] = [0, 1].map(|task| {
        serve_task(top.path(), task, home(top.path(), &account), None);
        connect(top.path(), task)
    });
    let open = Request::Open {
        node: ROOT,
        flags: libc::O_RDONLY,
    };

    let refusal = (0..5000).find_map(|_| greedy.call(open.clone()).err());
    assert_eq!(refusal, Some(fuser::Errno::ENFILE));
    assert!(other.call(open.clone()).is_ok());

    // A new session takes the place of the greedy one, and of its files.
    assert!(connect(top.path(), 0).call(open).is_ok());
}
