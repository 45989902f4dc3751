//! A cluster of real processes in a temporary folder, and users who talk to it.

mod cluster;
mod disk;
mod network;
mod nginx;
mod simulated;
mod slurm;
mod user;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use cluster::{Cluster, Daemon, SKEP};
pub use disk::{SmallDisk, with_own_mounts};
pub use network::Lan;
pub use nginx::Nginx;
pub use simulated::SimulatedNode;
pub use slurm::Slurm;
pub use user::{PASSWORD, Reply, User};

/// Where scripts/install-packages unpacks slapd, nginx and promtool.
pub const SERVERS: &str = "/var/tmp/skep-test-servers";
pub const MPIS: [&str; 2] = ["openmpi", "mpich"];
/// Long enough for a loaded machine. Only a failing test ever waits this long.
const PATIENCE: Duration = Duration::from_secs(90);

#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// This many seconds from now, as the API writes times.
pub fn in_seconds(seconds: i64) -> String {
    format!(
        "{:.3}",
        jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() + seconds).unwrap()
    )
}

/// How many seconds `later` is after `earlier`.
#[track_caller]
pub fn seconds_between(earlier: &serde_json::Value, later: &serde_json::Value) -> f64 {
    let [earlier, later] =
        [earlier, later].map(|time| time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap());
    later.duration_since(earlier).as_secs_f64()
}

/// For a server that cannot choose its own.
pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}

/// A test that calls this is marked as ignored. `make test` includes those when it runs as root.
#[track_caller]
pub fn require_root() {
    assert!(rustix::process::geteuid().is_root(), "this test takes root");
}

pub fn program(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/programs")
        .join(name)
}

pub fn source(name: &str) -> String {
    std::fs::read_to_string(program(name)).unwrap()
}

/// The number of the line of this program whose comment is `mark`.
#[track_caller]
pub fn line_of(name: &str, mark: &str) -> usize {
    let endings = [
        format!("/* {mark} */"),
        format!("! {mark}"),
        format!("# {mark}"),
    ];
    source(name)
        .lines()
        .position(|line| endings.iter().any(|ending| line.ends_with(ending)))
        .unwrap()
        + 1
}

/// One value on each line: a square matrix in blocks of 80 on this grid of ranks, and HPL's usual tuning.
pub fn hpcc_input(side: u32, (rows, columns): (u32, u32)) -> String {
    format!(
        "title title HPL.out 8 1 {side} 1 80 0 1 {rows} {columns} 16.0 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 - 0 1 0 1 "
    )
    .replace(' ', "\n")
}

/// Writes these files beneath `folder`.
pub fn write_files(folder: &Path, files: &[(&str, &str)]) {
    for (name, text) in files {
        std::fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        std::fs::write(folder.join(name), text).unwrap();
    }
}

/// Runs a shell line on this machine, as a user preparing an upload would.
#[track_caller]
pub fn shell_in(folder: &Path, line: &str) {
    let (code, _, errors) = outcome(
        std::process::Command::new("bash")
            .args(["-ec", line])
            .current_dir(folder),
    );
    assert_eq!(code, 0, "{line}: {errors}");
}

/// The exit code, stdout and stderr.
pub fn outcome(command: &mut std::process::Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8_lossy(&output.stdout).into(),
        String::from_utf8_lossy(&output.stderr).into(),
    )
}

/// A word that no other test puts on a command line.
pub fn marker(test: &str) -> String {
    format!("marker-{}-{test}", std::process::id())
}

/// The `/proc` folders of this machine's processes that have `text` on their command line.
pub fn processes_with(text: &str) -> Vec<PathBuf> {
    let folders = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .map(|entry| entry.path());
    folders
        .filter(|folder| {
            std::fs::read(folder.join("cmdline"))
                .is_ok_and(|line| String::from_utf8_lossy(&line).contains(text))
        })
        .collect()
}

/// Opens `folder` to all, and returns the settings that share it with jobs.
pub fn mount_config(folder: &Path) -> String {
    std::fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    format!("[[mounts]]\npath = {folder:?}\nwritable = true")
}
