//! Puts the waiting jobs in order of priority.
//!
//! Each user's jobs in one queue form a *line*, in order of submission. A job's fair share is what
//! it would be once the jobs before it in its line had run. Only the first job in a line gains from
//! waiting, and only from when it became the first. So lines take turns however long they are.
//! Since that gain has no bound, every job comes to the head of the queue in the end.

mod claims;
pub(crate) mod fair_share;

use foldhash::HashMap;
use skep_model::{JobId, Shape, Timestamp};

use crate::timeline::NodeClass;
use crate::wait::{Explanation, WaitCause};
use crate::{Gate, Pending, Request, Snapshot};
pub(crate) use claims::{ClaimInfo, ClaimTable};
use fair_share::fair_shares;

/// The first job in a line gains one point of priority for each hour that it waits.
const POINTS_PER_SECOND: f64 = 1.0 / 3600.0;

/// A job's turn in a pass, with all that the pass needs to know of most jobs. Going back to the
/// snapshot for each job, out of its order, would spend most of the pass on cache misses.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Turn<'a> {
    pub id: JobId,
    pub shape: &'a Shape,
    /// The job's index in the snapshot's `pending`.
    pub pending_index: u32,
    /// The index of the job's claim in the [`ClaimTable`].
    pub claim: u32,
    pub request: Request,
    pub cores: u32,
    pub is_urgent: bool,
    pub is_first_in_line: bool,
    /// If this is not 0, the turn is not the job's own. It stands for this many *followers*, which
    /// are the members of the job's group that have not been made yet.
    pub followers: u32,
}

impl Turn<'_> {
    pub fn gpus(&self) -> u32 {
        self.request.total_gpus(self.shape)
    }

    /// Returns the most card-seconds that the turn's jobs may use.
    pub fn gpu_work(&self) -> f64 {
        if self.request.gpus == 0 {
            return 0.0;
        }
        f64::from(self.gpus())
            * f64::from(self.request.time_limit_s)
            * f64::from(self.followers.max(1))
    }

    /// Returns the most core-seconds that the turn's jobs may use.
    pub fn work(&self) -> f64 {
        f64::from(self.cores)
            * f64::from(self.request.time_limit_s)
            * f64::from(self.followers.max(1))
    }
}

/// A waiting job that gets no turn in this pass.
pub(crate) struct GatedJob {
    pub pending_index: usize,
    pub class: usize,
    pub cause: WaitCause,
}

pub(crate) struct PriorityOrder<'a> {
    pub claims: ClaimTable<'a>,
    /// The turn with the highest priority comes first.
    pub turns: Vec<Turn<'a>>,
    /// These jobs are in the order of their ids.
    pub gated: Vec<GatedJob>,
}

/// This counts each array's members that run or have asked for a turn so far.
type ArrayCounts = HashMap<JobId, u32>;

pub(crate) fn prioritize<'a>(snapshot: &Snapshot<'a>) -> PriorityOrder<'a> {
    let mut array_counts = ArrayCounts::default();
    for array in snapshot.running.iter().filter_map(|job| job.array) {
        *array_counts.entry(array).or_default() += 1;
    }

    let mut claims = ClaimTable::default();
    let mut turns = Vec::with_capacity(snapshot.pending.len());
    let mut gated = Vec::new();
    for (pending_index, job) in snapshot.pending.iter().enumerate() {
        let claim = claims.intern(snapshot.cluster, job.claim, snapshot.now);
        let class = claims.infos[claim].class;

        let cause = closed_gate(job, &claims.classes[class], snapshot.now)
            .or_else(|| count_towards_array_limit(job, &mut array_counts));
        if let Some(cause) = cause {
            gated.push(GatedJob {
                pending_index,
                class,
                cause,
            });
            continue;
        }

        let turn = Turn {
            id: job.id,
            shape: job.shape,
            pending_index: pending_index as u32,
            claim: claim as u32,
            request: with_known_nodes(job),
            cores: job.request.cores(job.shape),
            is_urgent: matches!(job.gate, Gate::Urgent),
            is_first_in_line: false,
            followers: 0,
        };
        turns.push(turn);
        if job.followers > 0 {
            add_followers(&mut turns, turn, followers_within_limit(job, &array_counts));
        }
    }

    PriorityOrder {
        turns: sort_by_priority(snapshot, &claims, turns),
        claims,
        gated,
    }
}

/// A job with cards has a fixed number of nodes even if it names none. Saying so lets a pass compare
/// its size with those of others.
fn with_known_nodes(job: &Pending) -> Request {
    match job.shape {
        Shape::Shares(shares)
            if job.request.gpus > 0 && shares[0].ranks <= shares[shares.len() - 1].ranks + 1 =>
        {
            Request {
                nodes: Some(shares.len() as u32),
                ..job.request
            }
        }
        _ => job.request,
    }
}

/// Says what keeps a job from taking a turn, apart from its array's limit.
fn closed_gate(job: &Pending, class: &NodeClass, now: Timestamp) -> Option<WaitCause> {
    match job.gate {
        Gate::Held => Some(WaitCause::Held),
        Gate::Unfit(waiting) => Some(WaitCause::Unfit(Box::new(Explanation {
            reason: waiting.reason,
            message: waiting.message.clone(),
        }))),
        Gate::After([first, others @ ..]) => Some(WaitCause::Dependencies {
            first: *first,
            others: others.len() as u32,
        }),
        _ if job.eligible_at > now => Some(WaitCause::EarliestStart),
        _ if is_larger_than_class(job, class) => Some(WaitCause::TooFewNodes {
            up: class.nodes.len() as u32,
        }),
        _ => None,
    }
}

fn is_larger_than_class(job: &Pending, class: &NodeClass) -> bool {
    let nodes = job.request.nodes.unwrap_or(0);
    u64::from(job.request.cores(job.shape)) > class.total_cores
        || nodes as usize > class.nodes.len()
}

/// Returns a cause if the job's array has reached its limit. An urgent job is exempt from that.
fn count_towards_array_limit(job: &Pending, counts: &mut ArrayCounts) -> Option<WaitCause> {
    let Some((array, Some(limit))) = job.array else {
        return None;
    };
    if matches!(job.gate, Gate::Urgent) {
        return None;
    }

    let count = counts.entry(array).or_default();
    let members_ahead = *count;
    *count += 1;
    (members_ahead >= limit).then_some(WaitCause::ArrayLimit {
        limit,
        members_ahead,
    })
}

/// Returns how many of a job's followers its array's limit would let run beside it.
fn followers_within_limit(job: &Pending, counts: &ArrayCounts) -> u32 {
    let Some((array, Some(limit))) = job.array else {
        return job.followers;
    };
    let counted = counts.get(&array).copied().unwrap_or(0);
    job.followers.min(limit.saturating_sub(counted))
}

/// Followers take their turns in groups that double in size. So other users' jobs can still come
/// between the first of them, and ten thousand cost only a few turns.
fn add_followers<'a>(turns: &mut Vec<Turn<'a>>, leader: Turn<'a>, mut remaining: u32) {
    let mut group_size: u32 = 1;
    while remaining > 0 {
        let followers = remaining.min(group_size);
        turns.push(Turn {
            followers,
            ..leader
        });
        remaining -= followers;
        group_size = group_size.saturating_mul(2);
    }
}

/// The work of the turns so far in one line, or `None` before its first turn. Jobs that await a
/// reservation are counted apart, so that a job for next week does not hold up those for today.
#[derive(Clone, Copy, Default)]
struct LineWork {
    ready: Option<f64>,
    awaiting_reservation: Option<f64>,
}

/// `turns` must be in order of submission, which also decides between equal priorities.
fn sort_by_priority<'a>(
    snapshot: &Snapshot<'a>,
    claims: &ClaimTable<'a>,
    mut turns: Vec<Turn<'a>>,
) -> Vec<Turn<'a>> {
    let cluster = snapshot.cluster;
    let policy = &cluster.policy;
    let fair_shares = fair_shares(snapshot, &claims.claims);
    let mut lines = vec![LineWork::default(); claims.line_count()];

    let mut sort_keys = Vec::with_capacity(turns.len());
    for (index, turn) in turns.iter_mut().enumerate() {
        let info = claims.infos[turn.claim as usize];
        let line = &mut lines[info.line];
        let line_work = if info.awaits_reservation {
            &mut line.awaiting_reservation
        } else {
            &mut line.ready
        };
        turn.is_first_in_line = line_work.is_none();
        let work_ahead = line_work.unwrap_or(0.0);
        *line_work = Some(work_ahead + policy.cost(turn.work(), turn.gpu_work()));

        let priority = if turn.is_urgent {
            f64::MAX
        } else if policy.first_come_first_served {
            0.0
        } else {
            let factor = fair_shares[turn.claim as usize].factor_after(work_ahead);
            f64::from(cluster.queues[info.queue].priority)
                + f64::from(policy.fair_share_weight) * factor
                + age_points(snapshot, turn)
        };
        sort_keys.push(sort_key(priority, index));
    }

    sort_keys.sort_unstable();
    sort_keys
        .into_iter()
        .map(|key| turns[key as u64 as usize])
        .collect()
}

fn age_points(snapshot: &Snapshot, turn: &Turn) -> f64 {
    if !turn.is_first_in_line {
        return 0.0;
    }
    let job = &snapshot.pending[turn.pending_index as usize];
    let last_turn = snapshot
        .ledger
        .last_turn(job.claim)
        .unwrap_or(Timestamp::from_millis(0));
    let first_since = last_turn.max(job.eligible_at);
    snapshot.now.since(first_since).as_secs_f64() * POINTS_PER_SECOND
}

/// Returns a number that sorts by falling priority and then by index, and has the index as its low
/// 64 bits. Sorting integers is much quicker than sorting pairs with a float.
fn sort_key(priority: f64, index: usize) -> u128 {
    const SIGN_BIT: u64 = 1 << 63;

    // The bits of a float grow with its magnitude, so those of a positive one are inverted.
    let bits = priority.to_bits();
    let falling = if priority.is_sign_negative() {
        bits
    } else {
        !bits ^ SIGN_BIT
    };
    (u128::from(falling) << 64) | index as u128
}
