//! Tests of what programs rely on when they work on one file at the same time.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Child, Command};

use super::{Machines, serve, unreliable_link};
use crate::Input;

/// Starts a Python program in `folder`, with the machine's number as `me`.
pub(super) fn python(folder: &Path, me: usize, program: &str) -> Child {
    let program =
        format!("import fcntl, mmap, os, signal, time\nme = {me}\nos.chdir({folder:?})\n{program}");
    Command::new("python3")
        .args(["-c", &program])
        .spawn()
        .unwrap()
}

fn run_everywhere(machines: &Machines, copies: usize, program: &str) {
    let views = machines
        .views
        .iter()
        .cycle()
        .take(copies * machines.views.len());
    let children: Vec<Child> = views
        .enumerate()
        .map(|(me, view)| python(view, me, program))
        .collect();
    for mut child in children {
        assert!(child.wait().unwrap().success());
    }
}

#[test]
#[cfg_attr(not(as_root), ignore = "mounting takes root")]
fn appends_from_all_machines_at_once_arrive_whole_and_once() {
    let machines = Machines::three(|server| unreliable_link(server, 1));
    std::thread::scope(|scope| {
        for (view, letter) in machines.views.iter().zip(b'a'..) {
            scope.spawn(move || {
                let mut log = File::options()
                    .create(true)
                    .append(true)
                    .open(view.join("log"))
                    .unwrap();
                for _ in 0..300 {
                    log.write_all(&[letter; 3001]).unwrap();
                }
            });
        }
    });
    let log = fs::read(machines.views[0].join("log")).unwrap();
    assert_eq!(log.len(), 3 * 300 * 3001);
    assert!(
        log.chunks(3001)
            .all(|record| record.iter().all(|&byte| byte == record[0]))
    );
}

#[test]
#[cfg_attr(not(as_root), ignore = "mounting takes root")]
fn a_counter_that_is_changed_under_either_kind_of_lock_loses_no_step() {
    for lock in ["lockf", "flock"] {
        let machines = Machines::three(|server| unreliable_link(server, 2));
        let program = format!(
            "
file = os.open('counter', os.O_RDWR | os.O_CREAT)
for _ in range(100):
    fcntl.{lock}(file, fcntl.LOCK_EX)
    os.pwrite(file, b'%8d' % (int(os.pread(file, 8, 0) or 0) + 1), 0)
    fcntl.{lock}(file, fcntl.LOCK_UN)"
        );
        run_everywhere(&machines, 2, &program);
        let counter = fs::read_to_string(machines.views[0].join("counter")).unwrap();
        assert_eq!(counter.trim(), "600", "{lock}");
    }
}

#[test]
#[cfg_attr(not(as_root), ignore = "mounting takes root")]
fn a_flock_lock_lasts_while_any_descriptor_is_open_and_is_gone_when_close_returns() {
    let machines = Machines::three(|server| server);
    let local = File::create(machines.views[0].join("data.h5")).unwrap();
    for _ in 0..20 {
        let remote = File::open(machines.views[1].join("data.h5")).unwrap();
        remote.try_lock().unwrap();
        drop(remote.try_clone().unwrap());
        assert!(local.try_lock().is_err());
        drop(remote);
        // Another test may be starting a program, which has all our descriptors for a moment.
        local.lock().unwrap();
        local.unlock().unwrap();
    }
    let program = format!(
        "
local = open({:?})
for _ in range(50):
    with open('data.h5') as remote:
        fcntl.flock(remote, fcntl.LOCK_EX | fcntl.LOCK_NB)
    fcntl.flock(local, fcntl.LOCK_EX | fcntl.LOCK_NB)
    fcntl.flock(local, fcntl.LOCK_UN)",
        machines.views[0].join("data.h5")
    );
    assert!(
        python(&machines.views[1], 1, &program)
            .wait()
            .unwrap()
            .success()
    );
}

#[test]
#[cfg_attr(not(as_root), ignore = "mounting takes root")]
fn a_program_that_waits_for_a_lock_can_be_signalled() {
    let machines = Machines::three(|server| server);
    let held = File::create(machines.views[0].join("lock")).unwrap();
    held.lock().unwrap();
    let program = "
signal.signal(signal.SIGALRM, lambda *_: os._exit(7))
signal.setitimer(signal.ITIMER_REAL, 0.1)
fcntl.flock(open('lock'), fcntl.LOCK_EX)";
    assert_eq!(
        python(&machines.views[1], 1, program)
            .wait()
            .unwrap()
            .code(),
        Some(7)
    );
}

#[test]
#[cfg_attr(not(as_root), ignore = "mounting takes root")]
fn machines_that_map_one_page_change_only_their_own_bytes() {
    let machines = Machines::three(|server| server);
    fs::write(machines.views[0].join("grid"), [b'.'; 9000]).unwrap();
    let program = "
file = open('grid', 'r+b')
grid = mmap.mmap(file.fileno(), 0)
assert grid[:][me] == ord('.')
open(f'mapped{me}', 'w').close()
while len(os.listdir()) < 4:
    time.sleep(0.01)
grid[me::3] = b'abc'[me:me + 1] * 3000
grid.close()";
    run_everywhere(&machines, 1, program);
    assert_eq!(
        fs::read(machines.views[0].join("grid")).unwrap(),
        b"abc".repeat(3000)
    );
}

#[test]
#[cfg_attr(not(as_root), ignore = "mounting takes root")]
fn an_input_is_read_from_the_machines_own_copy_until_it_changes() {
    let mut machines = Machines::new();
    let served = machines.views[0].join("mesh");
    fs::write(&served, "served").unwrap();
    File::open(&served)
        .unwrap()
        .set_modified(std::time::UNIX_EPOCH)
        .unwrap();
    // The copy differs only so that the test can tell which one was read.
    fs::write(machines.top.path().join("copies/1234"), "copied").unwrap();
    let input = Input {
        path: "mesh".into(),
        copy: "1234".into(),
    };
    machines.mount(serve(&machines.views[0], &[input]), false);

    let mesh = File::open(machines.views[1].join("mesh")).unwrap();
    let mut bytes = [0; 6];
    mesh.read_exact_at(&mut bytes, 0).unwrap();
    assert_eq!(&bytes, b"copied");
    fs::write(&served, "edited").unwrap();
    mesh.read_exact_at(&mut bytes, 0).unwrap();
    assert_eq!(&bytes, b"edited");
}

#[test]
#[cfg_attr(not(as_root), ignore = "mounting takes root")]
fn more_directories_than_keep_descriptors_can_all_be_used() {
    let machines = Machines::three(|server| server);
    let folder = |number: u32| machines.views[1].join(format!("{}/{number}", number % 7));
    for number in 0..1500 {
        fs::create_dir_all(folder(number)).unwrap();
    }
    let handle = rustix::fs::open(
        folder(900),
        rustix::fs::OFlags::PATH,
        rustix::fs::Mode::empty(),
    )
    .unwrap();
    for number in 0..1500 {
        fs::write(folder(number).join("chunk"), "x").unwrap();
    }

    let chunk = rustix::fs::statat(handle, "chunk", rustix::fs::AtFlags::empty());
    assert_eq!(chunk.unwrap().st_size, 1);
}

#[test]
#[cfg_attr(not(as_root), ignore = "mounting takes root")]
fn machines_can_hand_a_directory_on_by_renaming_it() {
    let machines = Machines::three(|server| server);
    let stages = ["new", "ready", "taken", "done"];
    for stage in stages {
        fs::create_dir(machines.views[0].join(stage)).unwrap();
    }
    fs::create_dir(machines.views[1].join("new/task")).unwrap();

    // Each machine moves the task on by one stage.
    for (step, view) in machines.views.iter().enumerate() {
        let from = view.join(stages[step]).join("task");
        let to = view.join(stages[step + 1]).join("task");
        fs::rename(from, to).unwrap();
    }
    assert!(machines.views[1].join("done/task").is_dir());
}
