//! Long-running child processes, such as servers and workers.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};

use super::wait_for;

/// A child process that can be killed and started again. Dropping it stops it, and prints its
/// output if the test has failed.
pub struct Daemon {
    pub(super) command: Command,
    child: Child,
    /// The file that receives its standard output and standard error.
    pub(super) output: PathBuf,
}

impl Daemon {
    pub fn start(mut command: Command, output: PathBuf) -> Self {
        let file = File::options()
            .create(true)
            .append(true)
            .open(&output)
            .unwrap();
        command.stdin(Stdio::null());
        command.stdout(file.try_clone().unwrap());
        command.stderr(file);

        let child = command.spawn().unwrap();
        Self {
            command,
            child,
            output,
        }
    }

    /// Returns all that the process has printed so far.
    pub fn output(&self) -> String {
        fs::read_to_string(&self.output).unwrap()
    }

    /// Waits for a line that contains `start`, and returns the rest of that line.
    #[track_caller]
    pub fn announced(&mut self, start: &str) -> String {
        wait_for(start, || {
            assert!(self.child.try_wait().unwrap().is_none(), "it has exited");
            let output = self.output();
            let (_, rest) = output.split_once(start)?;
            let (rest_of_line, _) = rest.split_once('\n')?;
            Some(rest_of_line.to_owned())
        })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Returns the most memory that the process has had since it started.
    pub fn peak_memory_mb(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .unwrap();
        let peak_kb: u64 = peak.trim().trim_end_matches(" kB").parse().unwrap();
        peak_kb >> 10
    }

    /// Makes allocations fail past this size, so that a test of unbounded memory use is harmless
    /// even when it fails.
    pub fn cap_memory(&self, megabytes: u64) {
        let bytes = Some(megabytes << 20);
        let limit = Rlimit {
            current: bytes,
            maximum: bytes,
        };
        prlimit(Some(Pid::from_child(&self.child)), Resource::Data, limit).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sends SIGKILL, and waits until the process is gone.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    pub fn start_again(&mut self) {
        self.child = self.command.spawn().unwrap();
    }

    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the process to exit", || self.child.try_wait().unwrap())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
            self.child.wait().unwrap();
        }
        if std::thread::panicking() {
            eprintln!("--- {}\n{}", self.output.display(), self.output());
        }
    }
}
