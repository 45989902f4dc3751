//! Stands between `mpirun` and one rank, to capture its output and report how it ended.
//!
//! `mpirun` ends the wrapper along with its rank, so a rank that only died of another's failure is
//! never reported. After a failure of its own rank, the wrapper has `mpirun` end the others.

mod ending;
mod environment;
mod program;
mod stdio;

use std::fs::{self, File};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};
use std::time::Instant;

use anyhow::Context;
use skep_diagnosis::{
    PROBE_VARIABLE, ProbeMarks, RECORD_VARIABLE, Trial, WATCHER_VARIABLE, WRAPPER_VARIABLE,
};
use skep_model::Exit;

use super::calls::InitConnection;
use super::commands::srun::task::StepTask;
use super::trials;
use super::watcher::{RankRecord, WATCHER_SOCKET};
use crate::mpi::{Installation, RankNumbers, settings};
use crate::setup::runtime::{LAUNCH_VARIABLE, Runtime};
use program::Program;

// A shell exits with these codes when it cannot start a program.
const CANNOT_EXECUTE: i32 = 126;
const NOT_FOUND: i32 = 127;

pub(crate) fn main() -> anyhow::Result<ExitCode> {
    let runtime = Runtime::load()?;
    let rank = RankNumbers::of_this_process().context("this was not started by mpirun")?;
    let mpi = settings::selected(&runtime).context("this node has no MPI")?;
    let init = InitConnection::open()?;
    let step_task = StepTask::join(rank.world)?;
    let trial = trials::enter_if_asked(&runtime)?;
    let program = Program::find(&runtime, step_task.as_ref())?;

    let launch: Option<u64> = std::env::var(LAUNCH_VARIABLE)
        .ok()
        .and_then(|launch| launch.parse().ok());
    // Without a number, two launches of one script could not be told apart.
    let is_watched = runtime.is_watched && (launch.is_some() || runtime.program.is_some());

    let mut wrapper = RankWrapper {
        record: None,
        command: program.command(mpi),
        step_task,
        init,
        runtime: &runtime,
        program,
        rank,
        launch: trial.map(Trial::launch).or(launch).unwrap_or(0),
        trial,
        is_watched,
    };
    wrapper.run(mpi)
}

struct RankWrapper<'a> {
    /// The memory in which the probe records the rank's calls, if the watcher has accepted that.
    record: Option<RankRecord>,
    command: Command,
    /// This is present if `srun` has started the rank.
    step_task: Option<StepTask>,
    init: InitConnection,
    runtime: &'a Runtime,
    program: Program,
    rank: RankNumbers,
    launch: u64,
    /// This is present if the rank is part of one of strict mode's trial runs.
    trial: Option<Trial>,
    is_watched: bool,
}

impl RankWrapper<'_> {
    fn run(&mut self, mpi: &Installation) -> anyhow::Result<ExitCode> {
        if self.is_watched {
            self.share_record();
        }
        self.set_environment(mpi);
        let marks_file = self.create_marks_file()?;
        if self.runtime.program.is_some() {
            self.capture_stdio()?;
            // A shell line may run several launches at once, or more ranks than it booked, so only
            // Skep's own launch is pinned.
            if let Some(cpus) = self.runtime.cpus.get(self.rank.local) {
                skep_sandbox::pin_to(cpus)?;
            }
        } else {
            self.connect_stdin_in_shell_line()?;
            self.keep_python_lines_whole();
        }

        let started = Instant::now();
        let exit = self.run_program();
        let after_ms = started.elapsed().as_millis() as u64;

        let marks = fs::read(&marks_file).unwrap_or_default();
        let _ = fs::remove_file(marks_file);
        self.report_end(
            exit,
            after_ms,
            &ProbeMarks(&String::from_utf8_lossy(&marks)),
        )
    }

    /// Gives the rank a record that the watcher reads. The rank runs whether or not that works.
    fn share_record(&mut self) {
        if let Ok(record) =
            RankRecord::new(self.launch, self.rank.world, self.program.watched_path())
        {
            self.command
                .env(RECORD_VARIABLE, record.path())
                .env(WATCHER_VARIABLE, WATCHER_SOCKET);
            self.record = Some(record);
        }
    }

    /// Makes the file in which the probe marks how far the rank got, and returns its path.
    fn create_marks_file(&mut self) -> io::Result<String> {
        let pid = std::process::id();
        let path = format!("/run/skep/marks-{pid}");
        File::create(&path)?;
        self.command
            .env(PROBE_VARIABLE, &path)
            .env(WRAPPER_VARIABLE, pid.to_string());
        Ok(path)
    }

    fn run_program(&mut self) -> Exit {
        let status = match &mut self.step_task {
            Some(task) => {
                task.choose_cards(&mut self.command, &self.runtime.env);
                task.run(&mut self.command)
            }
            None => self.command.status(),
        };
        match status {
            Ok(status) => match status.signal() {
                Some(signal) => Exit::Signal(signal),
                None => Exit::Code(status.code().unwrap_or(1)),
            },
            Err(error) => {
                eprintln!("Cannot start {}: {error}", self.program.path.display());
                match error.kind() {
                    io::ErrorKind::NotFound => Exit::Code(NOT_FOUND),
                    _ => Exit::Code(CANNOT_EXECUTE),
                }
            }
        }
    }
}
