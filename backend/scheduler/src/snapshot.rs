//! The input of a pass: the jobs that run and the jobs that wait, at one moment.

use skep_model::{
    Dependency, JobId, Name, NodeAssignment, NodeRequirements, Plan, Shape, Timestamp, UserName,
    Waiting,
};

use crate::{ClusterView, Ledger};

/// How much a job asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Request {
    pub ranks: u32,
    pub nodes: Option<u32>,
    pub threads: u32,
    pub memory_mb: Option<u64>,
    /// The memory that the job needs on each node, however many ranks it has there. This takes the
    /// place of `memory_mb`.
    pub node_memory_mb: Option<u64>,
    /// The number of cards on each node. Their model is among the needs of the job's claim. A pass
    /// copies every request, and a wider number would make those larger.
    pub gpus: u8,
    pub time_limit_s: u32,
    pub exclusive: bool,
}

impl From<&Plan> for Request {
    fn from(plan: &Plan) -> Self {
        Self {
            ranks: plan.ranks,
            nodes: plan.nodes,
            threads: plan.threads,
            memory_mb: plan.memory_mb,
            node_memory_mb: plan.node_memory_mb,
            gpus: plan.gpus_per_node().try_into().unwrap_or(u8::MAX),
            time_limit_s: plan.time_limit_s,
            exclusive: plan.exclusive,
        }
    }
}

impl Request {
    /// Returns the cards that the job books on all of its nodes together. A job with cards is packed
    /// only in a Slurm queue, and may then get more.
    pub fn total_gpus(&self, shape: &Shape) -> u32 {
        if self.gpus == 0 {
            return 0;
        }
        let nodes = match shape {
            Shape::Packed => self.nodes.unwrap_or(1),
            Shape::Shares(shares) => shares.len() as u32,
        };
        nodes.saturating_mul(self.gpus.into())
    }

    /// Returns the fewest cores that the job books. A job that takes whole nodes may book more.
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

/// A job that holds resources now.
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
    pub(crate) fn gpus(&self) -> u32 {
        self.parts.iter().map(|part| part.gpus.len() as u32).sum()
    }

    pub(crate) fn cores(&self) -> u32 {
        self.parts.iter().map(|part| part.resources.cores).sum()
    }
}

/// Whether a waiting job may take its turn, and if not, what keeps it from that.
#[derive(Debug, Clone, Copy)]
pub enum Gate<'a> {
    Open,
    /// The job may take its turn, and comes before all others.
    Urgent,
    Held,
    /// The job waits for these dependencies, which are not met yet.
    After(&'a [Dependency]),
    /// The job waits for something other than the cluster's nodes, as when [`crate::choose_shape`]
    /// no longer accepts it.
    Unfit(&'a Waiting),
}

/// A job that waits.
#[derive(Debug, Clone, Copy)]
pub struct Pending<'a> {
    pub id: JobId,
    pub claim: &'a Claim,
    pub request: Request,
    pub shape: &'a Shape,
    pub gate: Gate<'a>,
    /// The job does not start before this time, and its age counts from it.
    pub eligible_at: Timestamp,
    /// The job's array, and how many of that array's members may run at once.
    pub array: Option<(JobId, Option<u32>)>,
    /// The number of further members of the job's array that wait right behind it, and that the
    /// snapshot leaves out. They count for other jobs' positions and starts. If this job starts,
    /// the caller must plan again with some of them.
    pub followers: u32,
}

#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    pub cluster: &'a ClusterView,
    pub ledger: &'a Ledger,
    /// These jobs must be sorted by id, and so must those of `pending`.
    pub running: &'a [Running<'a>],
    pub pending: &'a [Pending<'a>],
    pub now: Timestamp,
}
