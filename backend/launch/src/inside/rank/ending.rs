//! Reports how a rank has ended and, if it has failed, has the launcher end the others.

use std::io;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use skep_diagnosis::ProbeMarks;
use skep_model::{Exit, RankEnd, RankFailure, Stack};

use super::{CANNOT_EXECUTE, NOT_FOUND, RankWrapper};
use crate::inside::calls::{Call, call_init, note};
use crate::inside::hints::refused_writes;
use crate::inside::locate::{locate_python_stack, locate_stack};
use crate::inside::trials;
use crate::mpi;

/// The other ranks have this long before `mpirun` kills them. Often all ranks give up, and only one
/// says why.
const ABORT_DELAY: Duration = Duration::from_millis(200);
const MAX_LIBRARY_NAME_CHARS: usize = 100;

impl RankWrapper<'_> {
    /// Returns the code that the launcher is to see.
    pub(super) fn report_end(
        &mut self,
        exit: Exit,
        after_ms: u64,
        marks: &ProbeMarks,
    ) -> anyhow::Result<ExitCode> {
        self.report_refused_writes(marks)?;
        let failure = self.failure(exit, marks);
        self.note_if_unwatched(exit, failure.as_ref(), marks);
        match self.trial {
            Some(trial) if failure.is_some() => trials::folder::show_errors(trial, self.rank.world),
            None if self.runtime.time_for_trials_s.is_some() => {
                trials::folder::leave_requests(marks);
            }
            _ => {}
        }

        let is_own_launch = self.runtime.program.is_some();
        // Nobody takes "mpirun hostname" for an MPI program.
        let is_serial = marks.is_serial() && (self.program.is_users_own || is_own_launch);
        let failed = failure.map(|failure| RankEnd {
            launch: self.launch,
            rank: self.rank.world,
            failure,
            after_ms: after_ms.saturating_sub(marks.paused_ms()),
            stack: Stack::default(),
            check: marks.failed_check(),
            exception: marks.exception(),
            error_class: marks.error_class(),
        });
        self.init.call(&Call::RankEnded {
            failed: failed.clone(),
            is_serial,
        })?;

        let Some(mut end) = failed else {
            // The watcher reads the program to find its lines. A script may go on to replace that,
            // and the other nodes cannot read it once the first has ended.
            if !is_own_launch || self.runtime.hosts.len() > 1 {
                self.wait_for_watcher();
            }
            return Ok(ExitCode::SUCCESS);
        };

        // The stack goes in a second report, so that the failure is known even if this wrapper is
        // killed meanwhile.
        end.stack = match end.exception {
            Some(_) => locate_python_stack(marks.python_frames()),
            None => locate_stack(&marks.sites(exit), &self.program.path),
        };
        if !end.stack.frames.is_empty() {
            end.failure = marks.refine(end.failure, &end.stack);
            call_init(&Call::RankEnded {
                failed: Some(end),
                is_serial,
            })?;
        }

        // Once this wrapper ends, the first node may end too, and take the program with it.
        if self.runtime.index > 0 {
            self.wait_for_watcher();
        }
        Ok(self.pass_on_failure(exit, marks)?)
    }

    fn report_refused_writes(&self, marks: &ProbeMarks) -> io::Result<()> {
        for (folder, path) in marks.refused_writes() {
            if refused_writes::is_outside(self.runtime, &Path::new(folder).join(path)) {
                call_init(&Call::WriteRefused(path.to_owned()))?;
            }
        }
        Ok(())
    }

    fn failure(&self, exit: Exit, marks: &ProbeMarks) -> Option<RankFailure> {
        let failure = marks.failure(exit)?;
        if !marks.has_loaded()
            && let Some(library) = self.missing_library()
        {
            return Some(RankFailure::MissingLibrary(library));
        }
        Some(failure)
    }

    /// Returns the library or the symbol version whose lack kept the loader from starting the
    /// program.
    fn missing_library(&self) -> Option<String> {
        let mut ldd = Command::new("ldd");
        ldd.arg(&self.program.path).stdin(Stdio::null());
        for (name, value) in self.command.get_envs() {
            if name == "LD_LIBRARY_PATH"
                && let Some(value) = value
            {
                ldd.env(name, value);
            }
        }

        let output = ldd.output().ok()?;
        let printed = [output.stdout, output.stderr].concat();
        let printed = String::from_utf8_lossy(&printed);
        let line = printed.lines().find(|line| line.contains("not found"))?;
        let missing = match line.split_once("version `") {
            Some((_, rest)) => rest.split('\'').next()?,
            None => line.split_whitespace().next()?,
        };
        Some(missing.chars().take(MAX_LIBRARY_NAME_CHARS).collect())
    }

    /// Tells the user, once for each node, if the probe could not watch a program that ran.
    fn note_if_unwatched(&self, exit: Exit, failure: Option<&RankFailure>, marks: &ProbeMarks) {
        // A program that the loader could not start has not loaded the probe either.
        let failed_to_start = matches!(exit, Exit::Code(CANNOT_EXECUTE | NOT_FOUND))
            || matches!(failure, Some(RankFailure::MissingLibrary(_)));
        let has_run = marks.has_loaded() || !failed_to_start;
        if self.is_watched
            && has_run
            && self.rank.local == 0
            && let Some(text) = marks.watch_note()
        {
            note(text.into());
        }
    }

    fn wait_for_watcher(&mut self) {
        if let Some(record) = self.record.take() {
            record.wait_for_last_read();
        }
    }

    /// Makes the launcher end the other ranks, unless this is a task of `srun` that may fail alone.
    fn pass_on_failure(&self, exit: Exit, marks: &ProbeMarks) -> io::Result<ExitCode> {
        // Slurm lets the other tasks finish. Ranks of an MPI program would wait for this one for
        // ever.
        let uses_mpi = marks.has_begun_mpi() || mpi::family_linked_by(&self.program.path).is_some();
        if !uses_mpi
            && let Some(task) = &self.step_task
            && task.fail_alone(exit)?
        {
            return Ok(ExitCode::SUCCESS);
        }

        std::thread::sleep(ABORT_DELAY);
        let code = (exit.code() as u8).max(1);
        let is_under_hydra = std::env::var_os("PMI_FD").is_some();
        if is_under_hydra && !marks.has_finalized() {
            // Hydra would leave the other ranks waiting. The descriptor is inherited, so a shell
            // can write to it.
            let abort = format!("echo cmd=abort exitcode={code} >&$PMI_FD; read -t 5 <&$PMI_FD");
            Command::new("bash").args(["-c", &abort]).status()?;
        } else if let Exit::Signal(signal) = exit {
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
        Ok(code.into())
    }
}
