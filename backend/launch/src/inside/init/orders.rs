//! Carries out the supervisor's orders, most of which signal the job's processes.

use std::io;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use skep_model::SignalTarget;

use super::{ChildRole, Init};
use crate::inside::{end_launch, processes};
use crate::ipc::messages::{FromInit, Order, ToInit};

/// In a shell line, the ranks' last output has this long to pass through `mpirun`.
const FORWARDING_DELAY: Duration = Duration::from_millis(100);

impl Init<'_> {
    pub(super) fn on_message(&mut self, message: ToInit) -> io::Result<()> {
        let ToInit::Order(order) = message else {
            return Ok(());
        };
        match order {
            Order::Freeze => {
                self.frozen = self.user_processes();
                processes::signal_each(&self.frozen, Signal::STOP);
            }
            Order::Stop => self.stop(),
            Order::Kill => self.is_done = true,
            Order::Signal(signal, target) => self.forward_signal(signal, target)?,
            Order::Sweep(round) => {
                if let Some(watcher) = &mut self.watcher {
                    watcher.ask_for_sweep(round);
                }
            }
            Order::EndLaunch { launch, reason } => end_launch::ask(launch, &reason),
            Order::RemoteStart(start) => self.run_remote_start(start)?,
            Order::RemoteExit(exit) => self.remote_starts.on_exit(exit),
            // The supervisor keeps the time.
            Order::Extend(_) => {}
        }
        Ok(())
    }

    fn stop(&mut self) {
        self.is_stopping = true;
        // The processes are listed first, so that what a signal handler starts is not signalled
        // too.
        let running = self.user_processes();
        processes::signal_each(&running, Signal::TERM);
        processes::signal_each(&self.frozen, Signal::CONT);
        self.frozen.clear();
    }

    /// Tells the supervisor, once, when a stopping job has no process of the user's left on this
    /// node.
    pub(super) fn report_if_quiet(&mut self) -> io::Result<()> {
        if !self.is_stopping || self.has_reported_quiet {
            return Ok(());
        }
        if !self.user_processes().is_empty() {
            self.empty_since = None;
            return Ok(());
        }

        let empty_since = *self.empty_since.get_or_insert_with(Instant::now);
        let is_shell_line = self.setup.runtime.program.is_none();
        if is_shell_line && empty_since.elapsed() < FORWARDING_DELAY {
            return Ok(());
        }

        self.has_reported_quiet = true;
        if self.setup.runtime.hosts.len() == 1 {
            self.is_done = true;
        }
        self.send(&FromInit::Quiet)
    }

    /// Passes on a signal that the user has asked for.
    fn forward_signal(
        &mut self,
        signal: skep_model::Signal,
        target: SignalTarget,
    ) -> io::Result<()> {
        let script: Vec<Pid> = self
            .children
            .iter()
            .filter(|(_, role)| matches!(role, ChildRole::Command))
            .map(|(&pid, _)| pid)
            .collect();
        let is_between_launches = !script.is_empty() && !processes::has_launch();

        let receivers = match target {
            _ if self.setup.runtime.program.is_some() => processes::ranks(),
            SignalTarget::Auto if is_between_launches => script,
            SignalTarget::Ranks if is_between_launches => {
                let note = format!(
                    "{signal} was meant for the ranks, and none was running. \
                     To signal the script itself, use --signal=B:{signal} or \
                     \"skep signal --batch\"."
                );
                return self.send_note(note);
            }
            SignalTarget::Auto | SignalTarget::Ranks => processes::ranks(),
            SignalTarget::Script => script,
            SignalTarget::All => self.user_processes(),
        };

        let signal = Signal::from_named_raw(signal.number()).ok_or(io::ErrorKind::InvalidInput)?;
        processes::signal_each(&receivers, signal);
        Ok(())
    }

    /// Returns the user's own processes. The shells that hold MPI's daemons are not among them, and
    /// neither are the programs that look up source lines for the watcher.
    fn user_processes(&self) -> Vec<Pid> {
        let is_remote_shell = |pid| matches!(self.children.get(&pid), Some(ChildRole::Remote(_)));
        let is_watchers = |pid| {
            self.watcher
                .as_ref()
                .is_some_and(|watcher| watcher.owns(pid))
        };
        let mut pids = processes::user_processes();
        pids.retain(|&pid| !is_remote_shell(pid) && !is_watchers(pid));
        pids
    }
}
