//! Follows a running task: init's messages, the worker's orders, the guard's alarm and the timers.

use std::io;
use std::time::{Duration, Instant};

use skep_model::{ExceededLimit, RemoteStart, TaskEnd};

use super::Supervisor;
use super::guard::Guard;
use super::reports::FULL_DISK_RETRY;
use super::stopping::{Stage, send_order};
use crate::ipc::messages::{FromInit, Order};
use crate::ipc::{Channel, PollSet};

/// The guard starts after this long. Most tasks of an array end sooner, and so need no thread.
const GUARD_DELAY: Duration = Duration::from_millis(20);

/// The sources that have something to read.
struct Ready {
    init: bool,
    listener: bool,
    worker: bool,
    alarm: bool,
}

impl Supervisor<'_> {
    /// Returns when init is idle or has gone, or has ignored the order to go.
    pub(super) fn run_event_loop(
        &mut self,
        init: &mut Channel,
        guard: Guard,
    ) -> anyhow::Result<()> {
        let mut unstarted_guard = Some(guard);
        let mut alarm: Option<Channel> = None;

        while self.idle_cpu_ms.is_none() {
            let wake_up = self.next_wake_up(unstarted_guard.is_some());
            let ready = self.wait(init, alarm.as_ref(), wake_up)?;

            if ready.alarm
                && let Some(alarm) = alarm.take()
            {
                for limit in read_alarm(alarm)? {
                    self.kill_for_exceeding(init, limit)?;
                }
            }
            if self.started.elapsed() >= GUARD_DELAY
                && let Some(guard) = unstarted_guard.take()
            {
                alarm = Some(guard.start()?);
            }

            if ready.init {
                let Some(messages) = init.receive()? else {
                    return Ok(());
                };
                self.on_messages(init, messages)?;
            }
            self.flush_spool()?;
            self.on_timers(init)?;

            if ready.worker {
                for order in self.worker.receive_orders() {
                    self.on_order(init, order)?;
                }
            }
            if ready.listener {
                self.worker.accept()?;
            }
        }
        Ok(())
    }

    fn next_wake_up(&self, is_guard_unstarted: bool) -> Instant {
        let guard_due = is_guard_unstarted.then(|| self.started + GUARD_DELAY);
        let retry_due = self
            .spool
            .is_behind()
            .then(|| Instant::now() + FULL_DISK_RETRY);
        [guard_due, retry_due, self.early_signal_due(), self.stop_due]
            .into_iter()
            .flatten()
            .fold(self.deadline, Instant::min)
    }

    fn wait(&self, init: &Channel, alarm: Option<&Channel>, until: Instant) -> io::Result<Ready> {
        let mut poll = PollSet::default();
        let init = poll.add(init);
        let listener = poll.add(self.worker.listener);
        let worker = poll.add_all(&self.worker.channel);
        let alarm = poll.add_all(alarm);

        let readable = poll.wait(Some(until))?;
        Ok(Ready {
            init: readable.any(&init),
            listener: readable.any(&listener),
            worker: readable.any(&worker),
            alarm: readable.any(&alarm),
        })
    }

    fn on_messages(&mut self, init: &mut Channel, messages: Vec<FromInit>) -> io::Result<()> {
        for message in messages {
            self.record(message);
        }

        if self.result.out_of_memory {
            self.advance(init, Stage::Killing, TaskEnd::Stopped)?;
        }
        // A limit of zero stands for no limit.
        let max_printed = self.limits.printed_bytes;
        if max_printed > 0 && self.spool.printed_bytes() > max_printed {
            let limit_mb = max_printed >> 20;
            self.kill_for_exceeding(init, ExceededLimit::Output { limit_mb })?;
        }
        Ok(())
    }

    fn on_order(&mut self, init: &mut Channel, order: Order) -> io::Result<()> {
        match &order {
            Order::Stop => self.advance(init, Stage::Stopping, TaskEnd::Stopped),
            Order::Kill => self.advance(init, Stage::Killing, TaskEnd::Stopped),
            Order::Extend(time_limit_s) => {
                self.extend(*time_limit_s);
                Ok(())
            }
            Order::RemoteStart(start) => {
                let is_new = self.remote_starts.insert(start.id);
                if !is_new {
                    return Ok(());
                }
                self.join_first_node(start)?;
                send_order(init, order)
            }
            Order::Freeze
            | Order::EndLaunch { .. }
            | Order::RemoteExit(_)
            | Order::Sweep(_)
            | Order::Signal(..) => send_order(init, order),
        }
    }

    /// Takes over the first node's clock, and connects to its network and its folders.
    fn join_first_node(&mut self, start: &RemoteStart) -> io::Result<()> {
        if self.stage == Stage::Running {
            let time_limit = Duration::from_secs(self.limits.time_s.into());
            let time_left = time_limit.saturating_sub(Duration::from_millis(start.elapsed_ms));
            self.deadline = self.deadline.min(Instant::now() + time_left);
        }
        if let (Some(relay), Some(first)) = (&self.relay, &start.relay) {
            relay.join(first)?;
        }
        if let (Some(folders), Some(server)) = (&self.remote_folders, &start.file_server) {
            folders.connect(server)?;
        }
        Ok(())
    }
}

/// Reads the guard's only message, and closes its channel. A guard that gave up has sent nothing.
fn read_alarm(mut alarm: Channel) -> io::Result<Vec<ExceededLimit>> {
    Ok(alarm.receive()?.unwrap_or_default())
}
