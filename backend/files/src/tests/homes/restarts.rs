//! Tests in which the server is a process of its own, and is killed.

use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;
use rustix::fs::{Mode, OFlags};

use super::{Account, UNLIMITED, USER, connect, home, serve_task, wait_until};
use crate::tests::sharing::python;
use crate::tests::{Machines, model};

/// A test that finds a folder in this variable is the server of that folder.
const SERVED_FOLDER: &str = "SKEP_TEST_SERVED_FOLDER";
const TASKS: usize = 2;
const RESTARTS: usize = 50;

/// The server, which is the calling test run once more.
struct ServerProcess {
    command: Command,
    process: Child,
}

impl ServerProcess {
    /// Returns the server and a mount for each task. In the server's process, this never returns.
    fn start() -> (Self, Machines) {
        if let Some(top) = std::env::var_os(SERVED_FOLDER) {
            serve_until_killed(top.as_ref());
        }
        let mut machines = Machines::new();
        let top = machines.top.path().to_owned();
        chown(&machines.views[0], Some(USER), Some(USER)).unwrap();
        for task in 1..=TASKS {
            machines.mount_remote(connect(&top, task), false);
        }

        let mut command = Command::new("/proc/self/exe");
        command
            .args(["--exact", std::thread::current().name().unwrap()])
            .env(SERVED_FOLDER, top)
            .stdin(Stdio::piped())
            .stdout(Stdio::null());
        let process = command.spawn().unwrap();
        (Self { command, process }, machines)
    }

    fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    fn start_again(&mut self) {
        self.process = self.command.spawn().unwrap();
    }

    /// Restarts the server again and again while `work` runs, which goes on until its flag is
    /// cleared.
    fn keep_restarting_during<T: Send>(
        &mut self,
        views: &[PathBuf],
        work: impl FnOnce(&AtomicBool) -> T + Send,
    ) -> T {
        let mut random = Rng::with_seed(1);
        let goes_on = AtomicBool::new(true);
        std::thread::scope(|scope| {
            let worker = scope.spawn(|| work(&goes_on));
            for _ in 0..RESTARTS {
                // This waits until one client is back. Another may miss several servers in a row.
                views[random.usize(..views.len())].metadata().unwrap();
                std::thread::sleep(Duration::from_micros(random.u64(..20_000)));
                self.kill();
                self.start_again();
            }
            goes_on.store(false, Ordering::Relaxed);
            worker.join().unwrap()
        })
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The server also ends when the test does, since that closes its input.
fn serve_until_killed(top: &Path) -> ! {
    let account = Account::new(UNLIMITED);
    for task in 1..=TASKS {
        serve_task(top, task, home(&top.join("served"), &account), Some(USER));
    }
    let _ = std::io::stdin().read(&mut [0]);
    std::process::exit(0)
}

#[test]
#[cfg_attr(not(as_root), ignore = "mounting takes root")]
fn random_calls_to_a_server_that_keeps_being_killed_match_a_local_directory() {
    let (mut server, machines) = ServerProcess::start();
    let view = &machines.views[1];
    server.keep_restarting_during(&machines.views[1..2], |goes_on| {
        let local = tempfile::tempdir().unwrap();
        let mut open_in_mount = model::OpenFiles::default();
        let mut open_locally = model::OpenFiles::default();
        let mut random = Rng::with_seed(3);
        for step in (0..).take_while(|&step| step < 200 || goes_on.load(Ordering::Relaxed)) {
            let choices = random.fork();
            let actual = model::call(choices.clone(), view, &mut open_in_mount);
            let expected = model::call(choices, local.path(), &mut open_locally);
            assert_eq!(
                actual.map_err(|error| error.raw_os_error()),
                expected.map_err(|error| error.raw_os_error()),
                "step {step}"
            );
        }
    });
}

#[test]
#[cfg_attr(not(as_root), ignore = "mounting takes root")]
fn changes_from_two_tasks_are_applied_once_although_the_server_keeps_being_killed() {
    let (mut server, machines) = ServerProcess::start();
    let change = |task: usize, goes_on: &AtomicBool| {
        let view = &machines.views[task];
        let mut log = File::options()
            .create(true)
            .append(true)
            .open(view.join("log"))
            .unwrap();
        let path = |name: &str| view.join(format!("{name}{task}"));
        let mut lines = 0;
        while lines == 0 || goes_on.load(Ordering::Relaxed) {
            fs::create_dir(path("folder")).unwrap();
            File::create_new(path("folder").join("file")).unwrap();
            fs::rename(path("folder").join("file"), path("file")).unwrap();
            fs::remove_file(path("file")).unwrap();
            fs::remove_dir(path("folder")).unwrap();
            for _ in 0..4 {
                log.write_all(b"the same line\n").unwrap();
                lines += 1;
            }
        }
        lines
    };
    let lines = server.keep_restarting_during(&machines.views[1..], |goes_on| {
        std::thread::scope(|scope| {
            let other = scope.spawn(|| change(2, goes_on));
            change(1, goes_on) + other.join().unwrap()
        })
    });

    let log = fs::read_to_string(machines.views[0].join("log")).unwrap();
    assert_eq!(log.lines().count(), lines);
}

#[test]
#[cfg_attr(not(as_root), ignore = "mounting takes root")]
fn working_directories_and_open_files_survive_even_if_renamed_deleted_or_read_only() {
    let (mut server, machines) = ServerProcess::start();
    let view = &machines.views[1];
    fs::create_dir_all(view.join("old/deep")).unwrap();
    let directory = rustix::fs::open(
        view.join("old/deep"),
        OFlags::PATH | OFlags::CLOEXEC,
        Mode::empty(),
    )
    .unwrap();
    let files = ["old/renamed", "deleted", "read-only"].map(|name| {
        let mut options = File::options();
        options.read(true).write(true).create_new(true).mode(0o400);
        let mut file = options.open(view.join(name)).unwrap();
        file.write_all(b"before, ").unwrap();
        file
    });
    let other = &machines.views[2];
    fs::rename(other.join("old"), other.join("new")).unwrap();
    fs::remove_file(other.join("deleted")).unwrap();

    server.kill();
    server.start_again();

    rustix::fs::mkdirat(&directory, "made", Mode::RWXU).unwrap();
    assert!(machines.views[0].join("new/deep/made").is_dir());
    assert_eq!(files[1].metadata().unwrap().nlink(), 0);
    for mut file in files {
        file.write_all(b"after").unwrap();
        file.rewind().unwrap();
        assert_eq!(std::io::read_to_string(&file).unwrap(), "before, after");
        assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o400);
    }
    let journal = machines.top.path().join("journals/1");
    wait_until(|| {
        super::everything_in(&journal)
            .iter()
            .filter(|found| found.is_file())
            .count()
            == 1
    });
}

#[test]
#[cfg_attr(not(as_root), ignore = "mounting takes root")]
fn the_locks_of_a_silent_program_are_not_stolen_after_a_restart() {
    let (mut server, machines) = ServerProcess::start();
    let program = "
first, second = open('flock', 'w'), open('ranges', 'w')
fcntl.flock(first, fcntl.LOCK_EX)
fcntl.lockf(second, fcntl.LOCK_EX, 30)
fcntl.lockf(second, fcntl.LOCK_UN, 10, 10)
os.mkdir('locked')
signal.pause()";
    let mut holder = python(&machines.views[1], 1, program);
    wait_until(|| machines.views[0].join("locked").exists());

    server.kill();
    server.start_again();

    let thief = "
def can_lock(lock, name, *place):
    try:
        lock(open(name, 'a'), fcntl.LOCK_EX | fcntl.LOCK_NB, *place)
        return True
    except BlockingIOError:
        return False
assert not can_lock(fcntl.flock, 'flock')
free = [can_lock(fcntl.lockf, 'ranges', 1, at) for at in (9, 10, 19, 20)]
assert free == [False, True, True, False]";
    let status = python(&machines.views[2], 2, thief).wait().unwrap();
    holder.kill().unwrap();
    holder.wait().unwrap();
    assert!(status.success());
    let file = File::open(machines.views[2].join("flock")).unwrap();
    wait_until(|| file.try_lock().is_ok());
}

#[test]
#[cfg_attr(not(as_root), ignore = "mounting takes root")]
fn a_file_whose_lock_was_taken_while_the_server_was_away_can_no_longer_be_written() {
    let (mut server, machines) = ServerProcess::start();
    let file = File::create(machines.views[1].join("data")).unwrap();
    file.lock().unwrap();

    server.kill();
    let local = File::open(machines.views[0].join("data")).unwrap();
    local.lock().unwrap();
    server.start_again();

    assert_eq!(
        file.write_at(b"x", 0).unwrap_err().raw_os_error(),
        Some(libc::ESTALE)
    );
}
