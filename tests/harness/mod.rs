//! A cluster of real processes in a temporary folder, and users who talk to it.

mod builder;
mod cluster;
mod daemon;
mod disk;
mod index;
mod jobs;
mod network;
mod nginx;
mod pty;
mod reply;
mod simulated;
mod slurm;
mod socket;
pub mod terminal;
mod user;

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::Value;

pub use cluster::Cluster;
pub use daemon::Daemon;
pub use disk::{SmallDisk, with_own_mounts};
pub use index::{INDEX_PASSWORD, PackageIndex, WHEELS, make_wheel, skep_without_indexes};
pub use network::Lan;
pub use nginx::Nginx;
pub use pty::Pty;
pub use reply::Reply;
pub use simulated::SimulatedNode;
pub use slurm::Slurm;
pub use user::{PASSWORD, User};

/// The path of the binary under test.
pub const SKEP: &str = env!("CARGO_BIN_EXE_skep");

/// The folder in which scripts/install-packages unpacks slapd, nginx and promtool.
pub const SERVERS: &str = "/var/tmp/skep-test-servers";

/// The MPI implementations that every test machine has.
pub const MPIS: [&str; 2] = ["openmpi", "mpich"];
/// The longest wait, which is enough for a loaded machine. Only a failing test ever waits this
/// long.
const WAIT_TIMEOUT: Duration = Duration::from_secs(90);

/// Calls `poll` until it returns a value. A timeout fails the test with a message that names
/// `what`.
#[track_caller]
pub fn wait_for<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = poll() {
            return found;
        }
        let waited = started.elapsed();
        assert!(waited < WAIT_TIMEOUT, "gave up waiting for {what}");
        // A long wait polls less often, since each poll takes a processor from the jobs.
        std::thread::sleep(
            (waited / 20).clamp(Duration::from_millis(20), Duration::from_millis(200)),
        );
    }
}

/// Waits until a condition holds.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// Checks that `text` contains `part`. A JSON value is searched in its serialized form.
#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// Returns the time that is this many seconds from now, in the API's format.
pub fn in_seconds(seconds: i64) -> String {
    let time = Timestamp::from_second(Timestamp::now().as_second() + seconds).unwrap();
    format!("{time:.3}")
}

/// Returns how many seconds `later` is after `earlier`.
#[track_caller]
pub fn seconds_between(earlier: &Value, later: &Value) -> f64 {
    let earlier: Timestamp = earlier.as_str().unwrap().parse().unwrap();
    let later: Timestamp = later.as_str().unwrap().parse().unwrap();
    later.duration_since(earlier).as_secs_f64()
}

/// Returns an unused port, for a server that cannot choose its own.
pub fn free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

/// Fails the test unless it runs as root. A test that calls this is marked as ignored, and `make
/// test` includes those when it runs as root.
#[track_caller]
pub fn require_root() {
    assert!(rustix::process::geteuid().is_root(), "this test takes root");
}

/// Returns the path of a program in `tests/programs`.
pub fn program(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/programs")
        .join(name)
}

/// Returns the text of a program in `tests/programs`.
pub fn source(name: &str) -> String {
    fs::read_to_string(program(name)).unwrap()
}

/// Returns the number of the line, in the named program, whose comment is `mark`.
#[track_caller]
pub fn line_of(name: &str, mark: &str) -> usize {
    let endings = [
        format!("/* {mark} */"),
        format!("! {mark}"),
        format!("# {mark}"),
    ];
    let is_marked = |line: &str| endings.iter().any(|ending| line.ends_with(ending));
    source(name).lines().position(is_marked).unwrap() + 1
}

/// Returns an input file for HPCC, with one value on each line. It describes a square matrix in
/// blocks of 80 on the given grid of ranks, with HPL's usual tuning.
pub fn hpcc_input(side: u32, (rows, columns): (u32, u32)) -> String {
    format!(
        "title title HPL.out 8 1 {side} 1 80 0 1 {rows} {columns} 16.0 1 2 1 4 1 2 1 1 \
         1 1 1 1 2 64 0 0 1 8 - 0 1 0 1 "
    )
    .replace(' ', "\n")
}

/// Writes these files beneath `folder`.
pub fn write_files(folder: &Path, files: &[(&str, &str)]) {
    for (name, text) in files {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
}

/// Runs a shell line on this machine, as a user preparing an upload would.
#[track_caller]
pub fn shell_in(folder: &Path, line: &str) {
    let mut bash = Command::new("bash");
    bash.args(["-ec", line]).current_dir(folder);
    let (code, _, stderr) = outcome(&mut bash);
    assert_eq!(code, 0, "{line}: {stderr}");
}

/// Runs a command, and returns its exit code, its standard output and its standard error.
pub fn outcome(command: &mut Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    (output.status.code().unwrap(), stdout, stderr)
}

/// Returns a word that no other test puts on a command line.
pub fn marker(test: &str) -> String {
    format!("marker-{}-{test}", std::process::id())
}

/// Returns the `/proc` folders of this machine's processes that have `text` on their command line.
pub fn processes_with(text: &str) -> Vec<PathBuf> {
    let has_text = |process: &PathBuf| {
        let command_line = fs::read(process.join("cmdline"));
        command_line.is_ok_and(|line| String::from_utf8_lossy(&line).contains(text))
    };
    let entries = fs::read_dir("/proc").unwrap().flatten();
    entries.map(|entry| entry.path()).filter(has_text).collect()
}

/// Opens `folder` to all, and returns the settings that share it with jobs.
pub fn mount_config(folder: &Path) -> String {
    fs::set_permissions(folder, Permissions::from_mode(0o777)).unwrap();
    format!("[[mounts]]\npath = {folder:?}\nwritable = true")
}

/// Returns the variables with which a worker's pip asks no index, and takes the wheels that
/// `scripts/install-packages` has fetched.
pub fn pip_settings() -> Vec<(&'static str, String)> {
    vec![
        ("PIP_NO_INDEX", "1".into()),
        ("PIP_FIND_LINKS", "/var/tmp/skep-test-wheels".into()),
    ]
}
