//! Turns init's messages into reports in the spool, and into the task's result.
//!
//! The job can forge these messages, so all that is kept of them is bounded.

use std::fs;
use std::time::Duration;

use anyhow::Context;
use skep_diagnosis::build_checks::BuildWarning;
use skep_model::{ChangedResult, ExceededLimit, Exit, RankEnd, RemoteStart, Report, TaskEnd};

use super::Supervisor;
use crate::BALLAST;
use crate::ipc::messages::{FromInit, KEPT, SPOOLED, SWEPT};

/// A write to a full disk is tried again this often.
pub(super) const FULL_DISK_RETRY: Duration = Duration::from_millis(200);
const MAX_FAILED_RANKS: usize = 64;
/// The number is even, so that the last report is that the job no longer waits.
const MAX_INPUT_REPORTS: u32 = 100_000;
const MAX_BUILD_WARNINGS: usize = 100;
const MAX_NOTES: usize = 20;
const MAX_NOTE_CHARS: usize = 500;

impl Supervisor<'_> {
    pub(super) fn record(&mut self, message: FromInit) {
        match message {
            FromInit::Begun => self.result.has_begun = true,
            FromInit::OutOfMemory => self.result.out_of_memory = true,
            FromInit::Output(chunk) => self.spool.output(chunk),
            FromInit::RankFailed(end) => self.record_failed_rank(end),
            FromInit::RankWasSerial => {
                self.result.serial_ranks = self.result.serial_ranks.saturating_add(1);
            }
            FromInit::LaunchEnded(end) => {
                if self.ending.is_none() {
                    self.result.last_launch = Some(end);
                }
            }
            FromInit::Note(text) => self.record_note(&text),
            FromInit::BuildError(text) => {
                self.result
                    .build_error
                    .get_or_insert_with(|| short_line(&text));
            }
            FromInit::ChangedResult(change) => {
                self.result.changed_result = Some(ChangedResult {
                    source: short_line(&change.source),
                    lowest_first: short_line(&change.lowest_first),
                    highest_first: short_line(&change.highest_first),
                });
            }
            FromInit::BuildWarning(line) => self.record_build_warning(line),
            FromInit::NotRun(reason) => self.result.why_not_run = Some(short_line(&reason)),
            FromInit::WasIdle(idle_s) => self.result.idle_s = Some(idle_s),
            FromInit::RemoteStart(start) => self.report_remote_start(start),
            FromInit::RemoteExit(exit) => self.spool.report(&Report::RemoteExit(exit)),
            FromInit::BuildReads(reads) => {
                // On a full disk the only loss is that the build is not reused.
                let _ = self.folder.save_build_reads(&reads);
            }
            FromInit::CommandEnded(exit) => {
                self.ending.get_or_insert(TaskEnd::Exited(exit));
            }
            FromInit::AwaitsInput(is_waiting) => {
                if self.input_reports < MAX_INPUT_REPORTS {
                    self.input_reports += 1;
                    self.spool.report(&Report::AwaitsInput(is_waiting));
                }
            }
            FromInit::Quiet => self.spool.report(&Report::Quiet),
            FromInit::Swept(sweep) => {
                // On a full disk the job goes on unwatched.
                if self.folder.save_sweep(&sweep).is_ok() {
                    self.worker.wake(SWEPT);
                }
            }
            FromInit::Watched(launches) => self.result.watched = launches,
            FromInit::Idle { cpu_ms } => self.idle_cpu_ms = Some(cpu_ms),
        }
    }

    pub(super) fn record_note(&mut self, text: &str) {
        let note = short_line(text);
        let notes = &mut self.result.notes;
        if notes.len() < MAX_NOTES && !notes.contains(&note) {
            notes.push(note);
        }
    }

    fn record_build_warning(&mut self, line: String) {
        let warnings = &mut self.result.build_warnings;
        let is_valid = BuildWarning::parse(&line).is_some();
        if is_valid && warnings.len() < MAX_BUILD_WARNINGS && !warnings.contains(&line) {
            warnings.push(line);
        }
    }

    fn record_failed_rank(&mut self, mut end: RankEnd) {
        end.stack = end.stack.tidied();
        let failed = &mut self.result.failed_ranks;

        // A rank's wrapper reports a failure a second time once it has found the source lines.
        let first_report = failed.iter_mut().find(|known| {
            known.launch == end.launch && known.rank == end.rank && known.after_ms == end.after_ms
        });
        if let Some(first_report) = first_report {
            *first_report = end;
            return;
        }

        if failed.len() == MAX_FAILED_RANKS {
            // Only the last launch decides the outcome.
            failed.retain(|other| other.launch >= end.launch);
        }
        if self.ending.is_none() && failed.len() < MAX_FAILED_RANKS {
            failed.push(end);
        }
    }

    /// Adds what only the supervisor knows: the job's clock and the address of its relay.
    fn report_remote_start(&mut self, mut start: RemoteStart) {
        start.elapsed_ms = self.elapsed_ms();
        start.relay = self.relay.as_ref().and_then(|relay| relay.endpoint.clone());
        self.spool.report(&Report::RemoteStart(start));
    }

    fn elapsed_ms(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }

    pub(super) fn flush_spool(&mut self) -> anyhow::Result<()> {
        if self.spool.is_behind() {
            self.spool.flush().context("writing its spool")?;
            self.worker.wake(SPOOLED);
        }
        Ok(())
    }

    /// Writes the task's result, however long a full disk makes that take. `outcome` is what
    /// [`Self::run`] returned.
    pub(super) fn write_last_report(
        &mut self,
        outcome: anyhow::Result<()>,
        refused_forks: u64,
        is_sandbox_kept: bool,
    ) -> anyhow::Result<()> {
        self.result.ending = match self.ending.take() {
            Some(ending) => ending,
            None => TaskEnd::Fault(self.describe_fault(outcome)),
        };
        self.result.memory_limit_mb = self.limits.memory_mb;
        self.result.elapsed_ms = self.elapsed_ms();
        if refused_forks > 0 && self.result.excess.is_none() {
            self.record_process_limit();
        }

        if is_sandbox_kept {
            self.worker.wake(KEPT);
        }
        self.spool.finish(self.result.clone());
        self.flush_spool()?;
        while self.spool.is_behind() {
            let _ = fs::remove_file(self.folder.0.with_file_name(BALLAST));
            std::thread::sleep(FULL_DISK_RETRY);
            self.flush_spool()?;
        }
        Ok(())
    }

    /// Explains why a task ended although its command did not, and nobody stopped it.
    fn describe_fault(&self, outcome: anyhow::Result<()>) -> String {
        let errors = fs::read_to_string(self.folder.errors()).unwrap_or_default();
        if let Some(last_line) = errors.lines().last() {
            return last_line.trim_end_matches('.').to_owned();
        }
        match outcome {
            Err(error) => format!("{error:#}"),
            Ok(()) => "its sandbox was killed".to_owned(),
        }
    }

    /// Blames the limit on processes if the command failed, and otherwise only mentions it.
    fn record_process_limit(&mut self) {
        let limit = self.limits.processes;
        if matches!(self.result.ending, TaskEnd::Exited(Exit::Code(1..))) {
            self.result.excess = Some(ExceededLimit::Processes { limit });
        } else {
            self.result.notes.push(format!(
                "It reached its limit of {limit} processes and threads on one node."
            ));
        }
    }
}

/// Cuts a text down to one short line, because the job can send anything.
fn short_line(text: &str) -> String {
    text.chars()
        .filter(|character| !character.is_control())
        .take(MAX_NOTE_CHARS)
        .collect()
}
