//! Ends a task in stages: first with SIGTERM and a grace period, and then by force.

use std::io;
use std::time::{Duration, Instant};

use anyhow::bail;
use skep_model::{ExceededLimit, TaskEnd};

use super::Supervisor;
use crate::ipc::Channel;
use crate::ipc::messages::{Order, ToInit};

/// Init has this long to hand over the last output and records before it is killed as well.
const KILL_TIMEOUT: Duration = Duration::from_secs(7);
/// A rank that outlives its peers takes their end for a failure of the network, and says so. So the
/// processes of a job on several nodes are frozen for a moment before SIGTERM, until the other
/// nodes have frozen theirs. Each node times the job by itself, so at the time limit they may be
/// this far apart.
const FREEZE_AT_TIME_LIMIT: Duration = Duration::from_secs(1);
/// An order to stop reaches all nodes at once, so a shorter freeze is enough.
const FREEZE_ON_ORDER: Duration = Duration::from_millis(100);
/// The first node must be killed before the others, or its `mpirun` would complain of losing them.
const OTHER_NODES_EXTRA_GRACE: Duration = Duration::from_secs(2);

/// How far a task is on its way to its end. It never goes back to an earlier stage.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Running,
    Stopping,
    Killing,
}

impl Supervisor<'_> {
    /// Does whatever has fallen due: the early signal, SIGTERM after a freeze, or the next stage.
    pub(super) fn on_timers(&mut self, init: &mut Channel) -> anyhow::Result<()> {
        if is_due(self.early_signal_due())
            && let Some(early) = self.early_signal
        {
            self.has_sent_early_signal = true;
            send_order(init, Order::Signal(early.signal, early.target))?;
        }

        if is_due(self.stop_due) {
            self.stop_due = None;
            send_order(init, Order::Stop)?;
        }

        if Instant::now() >= self.deadline {
            match self.stage {
                Stage::Running => self.advance(init, Stage::Stopping, TaskEnd::TimeLimit)?,
                Stage::Stopping => self.advance(init, Stage::Killing, TaskEnd::Stopped)?,
                Stage::Killing => bail!("its sandbox did not answer"),
            }
        }
        Ok(())
    }

    /// Moves the time limit, and the early signal with it. The worker may repeat the order.
    pub(super) fn extend(&mut self, time_limit_s: u32) {
        if self.stage != Stage::Running || time_limit_s <= self.limits.time_s {
            return;
        }
        self.deadline += Duration::from_secs((time_limit_s - self.limits.time_s).into());
        self.limits.time_s = time_limit_s;

        // A job that was warned of its old limit is warned again, unless that is due already.
        if std::mem::take(&mut self.has_sent_early_signal) {
            self.has_sent_early_signal = is_due(self.early_signal_due());
        }
    }

    pub(super) fn early_signal_due(&self) -> Option<Instant> {
        if self.stage != Stage::Running || self.has_sent_early_signal {
            return None;
        }
        let lead_s = self.early_signal?.lead_s_within(self.limits.time_s);
        self.deadline
            .checked_sub(Duration::from_secs(lead_s.into()))
    }

    pub(super) fn kill_for_exceeding(
        &mut self,
        init: &mut Channel,
        limit: ExceededLimit,
    ) -> io::Result<()> {
        if self.ending.is_none() {
            self.result.excess = Some(limit);
        }
        self.advance(init, Stage::Killing, TaskEnd::Stopped)
    }

    /// Moves on to `stage`, unless the task has reached it already.
    pub(super) fn advance(
        &mut self,
        init: &mut Channel,
        stage: Stage,
        cause: TaskEnd,
    ) -> io::Result<()> {
        if stage <= self.stage {
            return Ok(());
        }

        let freeze = if cause == TaskEnd::TimeLimit {
            FREEZE_AT_TIME_LIMIT
        } else {
            FREEZE_ON_ORDER
        };
        self.stage = stage;
        self.ending.get_or_insert(cause);
        if stage == Stage::Killing {
            self.begin_killing(init)
        } else {
            self.begin_stopping(init, freeze)
        }
    }

    fn begin_stopping(&mut self, init: &mut Channel, freeze: Duration) -> io::Result<()> {
        let now = Instant::now();
        self.deadline = now + Duration::from_secs(self.limits.stop_grace_s.into());
        if !self.has_peers {
            return send_order(init, Order::Stop);
        }

        self.deadline += freeze;
        if !self.is_first_node {
            self.deadline += OTHER_NODES_EXTRA_GRACE;
        }
        self.stop_due = Some(now + freeze);
        send_order(init, Order::Freeze)
    }

    fn begin_killing(&mut self, init: &mut Channel) -> io::Result<()> {
        self.deadline = Instant::now() + KILL_TIMEOUT;
        self.stop_due = None;
        send_order(init, Order::Kill)?;
        // A process that is waiting for a remote file cannot be killed until its call fails.
        self.remote_folders = None;
        Ok(())
    }
}

fn is_due(time: Option<Instant>) -> bool {
    time.is_some_and(|time| time <= Instant::now())
}

/// Sends an order to init. It is no error if init has just exited, since its last messages are
/// still to be read.
pub(super) fn send_order(init: &mut Channel, order: Order) -> io::Result<()> {
    use io::ErrorKind::{BrokenPipe, ConnectionReset};

    match init.send(&ToInit::Order(order)) {
        Err(error) if matches!(error.kind(), BrokenPipe | ConnectionReset) => Ok(()),
        other => other,
    }
}
