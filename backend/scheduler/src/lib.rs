//! Decides which jobs start where, and why the others wait. Everything here is a pure function.
//!
//! [`choose_shape`] decides, at submission, whether a job can ever run and how it may be laid over nodes.
//! [`plan`] takes a [`Snapshot`], puts the waiting jobs in order of priority, and books them in that
//! order on one timeline, which also holds the running jobs and the reservations. So no core and no
//! memory is booked twice, and a job that starts out of turn delays none that has a booking.

mod cluster;
mod placement;
mod plan;
mod priority;
mod shape;
pub mod simulate;
mod timeline;
mod wait;

use skep_model::{
    Dependency, JobId, Name, NodeAssignment, NodeRequirements, Plan, Shape, Timestamp, UserName,
    Waiting,
};

pub use cluster::{ClusterView, Node, Policy, ScheduledReservation};
pub use plan::{Booking, Schedule, Start, plan};
pub use priority::fair_share::Ledger;
pub use shape::{NeverFits, choose_arch, choose_shape, oversubscription_note};
pub use wait::Wait;

/// The most threads that may share one core.
pub const MAX_OVERSUBSCRIPTION: u32 = 8;

/// How much a job asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Request {
    pub ranks: u32,
    pub nodes: Option<u32>,
    pub threads: u32,
    pub memory_mb: Option<u64>,
    /// What it needs on each node, whatever its ranks there. This takes the place of `memory_mb`.
    pub node_memory_mb: Option<u64>,
    pub time_limit_s: u32,
    pub exclusive: bool,
}

impl From<&Plan> for Request {
    fn from(plan: &Plan) -> Self {
        let &Plan {
            ranks,
            nodes,
            threads,
            memory_mb,
            time_limit_s,
            node_memory_mb,
            exclusive,
            ..
        } = plan;
        Self {
            ranks,
            nodes,
            threads,
            memory_mb,
            time_limit_s,
            exclusive,
            node_memory_mb,
        }
    }
}

impl Request {
    /// The least that it books.
    pub fn cores(&self, shape: &Shape) -> u32 {
        match shape {
            Shape::Packed => self.ranks.saturating_mul(self.threads),
            Shape::Shares(shares) => shares.iter().map(|share| share.cores).sum(),
        }
    }
}

/// Who asks, and for which nodes. A pass is quickest when jobs with equal claims share one.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Claim {
    pub user: UserName,
    pub group: Option<Name>,
    pub needs: NodeRequirements,
}

impl Claim {
    pub fn new(user: &UserName, plan: &Plan) -> Self {
        Self {
            user: user.clone(),
            group: plan.group.clone(),
            needs: plan.needs.clone(),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Running<'a> {
    pub id: JobId,
    pub claim: &'a Claim,
    pub parts: &'a [NodeAssignment],
    pub started_at: Timestamp,
    pub time_limit_s: u32,
    pub array: Option<JobId>,
}

impl Running<'_> {
    fn cores(&self) -> u32 {
        self.parts.iter().map(|part| part.resources.cores).sum()
    }
}

/// What keeps a job from taking its turn.
#[derive(Debug, Clone, Copy)]
pub enum Gate<'a> {
    Open,
    /// It is open, and before all others.
    Urgent,
    Held,
    After(&'a [Dependency]),
    /// It waits for something else than the cluster's nodes, as when [`choose_shape`] no longer accepts it.
    Unfit(&'a Waiting),
}

#[derive(Debug, Clone, Copy)]
pub struct Pending<'a> {
    pub id: JobId,
    pub claim: &'a Claim,
    pub request: Request,
    pub shape: &'a Shape,
    pub gate: Gate<'a>,
    /// Its age counts from here, and it does not start before.
    pub eligible_at: Timestamp,
    /// Its array, and how many of that may run at once.
    pub array: Option<(JobId, Option<u32>)>,
    /// How many more members of its array wait right behind it, which the snapshot leaves out. They count
    /// for other jobs' places and starts. If this job starts, the caller must plan again with some of them.
    pub followers: u32,
}

#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    pub site: &'a ClusterView,
    pub ledger: &'a Ledger,
    /// By id, as is `pending`.
    pub running: &'a [Running<'a>],
    pub pending: &'a [Pending<'a>],
    pub now: Timestamp,
}

#[cfg(test)]
mod tests;
