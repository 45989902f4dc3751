//! Puts the waiting jobs in order of priority.
//!
//! Each user's jobs in one queue form a line, in order of submission. A job's fair share is what it
//! would be once those before it in its line had run, and only the first in a line gains from waiting,
//! from when it became the first. So lines take turns however long they are, and since that gain has
//! no bound, every job comes to the head in the end.

pub(crate) mod fair_share;

use foldhash::HashMap;
use skep_model::{JobId, Shape, Timestamp};

use crate::priority::fair_share::factors;
use crate::timeline::Class;
use crate::wait::Why;
use crate::{Claim, Gate, Pending, Request, Snapshot};

const POINTS_PER_SECOND: f64 = 1.0 / 3600.0;

/// What jobs with the same claim share, as indices.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Kind {
    pub class: usize,
    pub queue: usize,
    pub line: usize,
    /// They are for a reservation that has not begun.
    pub is_early: bool,
}

/// All that a pass needs of most jobs. Going back to the snapshot for each, out of its order, would
/// spend most of the pass waiting for memory.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Turn<'a> {
    pub id: JobId,
    pub shape: &'a Shape,
    /// Into the snapshot's `pending`.
    pub job: u32,
    pub kind: u32,
    pub request: Request,
    pub cores: u32,
    pub is_urgent: bool,
    pub is_first_in_line: bool,
    /// If this is not 0, the turn is not the job's own, and stands for so many of its followers.
    pub followers: u32,
}

impl Turn<'_> {
    /// In core-seconds.
    pub fn work(&self) -> f64 {
        f64::from(self.cores)
            * f64::from(self.request.time_limit_s)
            * f64::from(self.followers.max(1))
    }
}

pub(crate) struct Order<'a> {
    pub classes: Vec<Class>,
    pub kinds: Vec<Kind>,
    /// The first claim of each line.
    pub lines: Vec<&'a Claim>,
    /// The highest priority first.
    pub turns: Vec<Turn<'a>>,
    /// Jobs that have no turn now, by id, each with its class.
    pub gated: Vec<(usize, usize, Why)>,
}

/// Gives each distinct key the next index.
fn intern<K: std::hash::Hash + Eq, V>(
    indices: &mut HashMap<K, usize>,
    values: &mut Vec<V>,
    key: K,
    make: impl FnOnce(&K) -> V,
) -> usize {
    *indices.entry(key).or_insert_with_key(|key| {
        values.push(make(key));
        values.len() - 1
    })
}

/// How many of a job's followers its array's limit would let run beside it.
fn ungated_followers(job: &Pending, in_array: &HashMap<JobId, u32>) -> u32 {
    match job.array {
        Some((array, Some(limit))) => job
            .followers
            .min(limit.saturating_sub(in_array.get(&array).copied().unwrap_or(0))),
        _ => job.followers,
    }
}

/// Followers take their turns in groups that double in size, so that other users' jobs can still come
/// between the first of them, and ten thousand cost only a few turns.
fn turns_of_followers(leader: Turn, mut left: u32) -> impl Iterator<Item = Turn> {
    (0..u32::BITS).map_while(move |doublings| {
        let followers = left.min(1 << doublings);
        left -= followers;
        (followers > 0).then_some(Turn {
            followers,
            ..leader
        })
    })
}

pub(crate) fn order<'a>(snapshot: &Snapshot<'a>) -> Order<'a> {
    let Snapshot {
        site,
        ledger,
        pending,
        now,
        ..
    } = *snapshot;
    let mut classes = Vec::new();
    let mut kinds = Vec::new();
    let mut lines = Vec::new();
    let mut claims = Vec::new();
    let mut class_of = HashMap::default();
    let mut kind_of = HashMap::default();
    let mut line_of = HashMap::default();
    let mut in_array: HashMap<JobId, u32> = HashMap::default();
    snapshot
        .running
        .iter()
        .filter_map(|job| job.array)
        .for_each(|array| *in_array.entry(array).or_default() += 1);

    let mut open = Vec::with_capacity(pending.len());
    let mut gated = Vec::new();
    for (at, job) in pending.iter().enumerate() {
        let claim = job.claim;
        let kind = intern(&mut kind_of, &mut kinds, std::ptr::from_ref(claim), |_| {
            claims.push(claim);
            let key = (&claim.needs, Class::barred_for(site, &claim.user));
            let own = claim
                .needs
                .reservation
                .as_ref()
                .and_then(|name| site.reservation(name));
            Kind {
                is_early: own.is_some_and(|own| {
                    own.window_from(now).is_none_or(|window| window.start > now)
                }),
                class: intern(&mut class_of, &mut classes, key, |(needs, barred)| {
                    Class::new(site, needs, barred.clone(), true)
                }),
                queue: site
                    .queues
                    .iter()
                    .position(|queue| queue.name == claim.needs.queue)
                    .unwrap_or(0),
                line: intern(
                    &mut line_of,
                    &mut lines,
                    (&claim.user, &claim.needs.queue),
                    |_| claim,
                ),
            }
        });
        match gate(snapshot, job, &classes[kinds[kind].class], &mut in_array) {
            Some(why) => gated.push((at, kinds[kind].class, why)),
            None => {
                let turn = Turn {
                    id: job.id,
                    shape: job.shape,
                    job: at as u32,
                    kind: kind as u32,
                    request: job.request,
                    cores: job.request.cores(job.shape),
                    is_urgent: matches!(job.gate, Gate::Urgent),
                    is_first_in_line: false,
                    followers: 0,
                };
                open.push(turn);
                if job.followers > 0 {
                    open.extend(turns_of_followers(turn, ungated_followers(job, &in_array)));
                }
            }
        }
    }

    let factors = factors(snapshot, &claims);
    let policy = &site.policy;
    // A job for next week is in a line apart, so that it does not hold up those for today.
    let mut work_before: Vec<[Option<f64>; 2]> = vec![[None; 2]; lines.len()];
    let mut ranked = Vec::with_capacity(open.len());
    for turn in &mut open {
        let at = turn.job as usize;
        let kind = turn.kind as usize;
        let Kind {
            queue,
            line,
            is_early,
            ..
        } = kinds[kind];
        let in_line = &mut work_before[line][usize::from(is_early)];
        let before = in_line.replace(in_line.unwrap_or(0.0) + turn.work());
        turn.is_first_in_line = before.is_none();
        let age_s = || {
            let first_since = ledger
                .last_turn(lines[line])
                .unwrap_or(Timestamp::from_millis(0))
                .max(pending[at].eligible_at);
            now.since(first_since).as_secs_f64()
        };
        let priority = match before {
            _ if turn.is_urgent => f64::MAX,
            _ if policy.first_come_first_served => 0.0,
            _ => {
                let share = f64::from(policy.fair_share_weight)
                    * factors[kind].after(before.unwrap_or(0.0));
                f64::from(site.queues[queue].priority)
                    + share
                    + before.map_or_else(age_s, |_| 0.0) * POINTS_PER_SECOND
            }
        };
        ranked.push((descending(priority), ranked.len()));
    }
    ranked.sort_unstable_by_key(|&(priority, at)| u128::from(priority) << 64 | at as u128);
    let turns = ranked.into_iter().map(|(_, at)| open[at]).collect();
    Order {
        classes,
        kinds,
        lines,
        turns,
        gated,
    }
}

/// A whole number that sorts in the opposite order.
fn descending(number: f64) -> u64 {
    if number.is_sign_negative() {
        number.to_bits()
    } else {
        !number.to_bits() ^ 1 << 63
    }
}

fn gate(
    snapshot: &Snapshot,
    job: &Pending,
    class: &Class,
    in_array: &mut HashMap<JobId, u32>,
) -> Option<Why> {
    let now = snapshot.now;
    match job.gate {
        Gate::Held => return Some(Why::Held),
        Gate::Unfit(waiting) => {
            return Some(Why::Unfit((waiting.reason, waiting.message.clone()).into()));
        }
        Gate::After(&[first, ref others @ ..]) => {
            return Some(Why::Dependency(first, others.len() as u32));
        }
        _ if job.eligible_at > now => return Some(Why::EarliestStart),
        _ => {}
    }
    if u64::from(job.request.cores(job.shape)) > class.cores
        || job
            .request
            .nodes
            .is_some_and(|nodes| nodes as usize > class.nodes.len())
    {
        return Some(Why::Nodes {
            up: class.nodes.len() as u32,
        });
    }
    let (array, limit) = job
        .array
        .filter(|_| !matches!(job.gate, Gate::Urgent))
        .and_then(|(array, limit)| Some((array, limit?)))?;
    let before = in_array.entry(array).or_default();
    *before += 1;
    (*before > limit).then_some(Why::ArrayLimit {
        limit,
        before: *before - 1,
    })
}
