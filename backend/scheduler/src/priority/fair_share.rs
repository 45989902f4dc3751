//! Who has used how much, and what that makes of their priority.
//!
//! The cluster is shared among the groups that want it now, by their shares. Each group's part is
//! shared among its users, by theirs. A user without a group is a group of one. Usage is counted in
//! core-seconds, into which [`Policy::cost`] turns the use of cards.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use skep_model::{Name, Timestamp, UserName};

use crate::{Claim, ClusterView, Policy, Snapshot};

/// The group's weight in the fair-share factor. It is large, so that groups come before their users.
const GROUP_WEIGHT: f64 = 0.8;
/// Usage is compared with at least this many seconds of the whole cluster. Otherwise a single
/// second's usage could look like a lot.
const MIN_TOTAL_USAGE_S: f64 = 3600.0;

/// All that the scheduler remembers from one pass to the next.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Ledger {
    /// The usage of each user under each group.
    usage: BTreeMap<(UserName, Option<Name>), Usage>,
    /// When each user's first job in each queue last started.
    turns: BTreeMap<UserName, BTreeMap<Name, Timestamp>>,
}

/// An amount of usage, which fades with the policy's half-life.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Usage {
    core_s: f64,
    as_of: Timestamp,
}

impl Usage {
    fn faded(self, now: Timestamp, policy: &Policy) -> f64 {
        let half_lives = now.since(self.as_of).as_secs_f64() / f64::from(policy.half_life);
        self.core_s * (-half_lives).exp2()
    }
}

impl Ledger {
    /// Adds the usage of a job that has ended.
    pub fn charge(
        &mut self,
        user: &UserName,
        group: Option<&Name>,
        core_s: f64,
        ended_at: Timestamp,
        policy: &Policy,
    ) {
        let added = Usage {
            core_s,
            as_of: ended_at,
        };
        let usage = self
            .usage
            .entry((user.clone(), group.cloned()))
            .or_insert(Usage {
                core_s: 0.0,
                ..added
            });

        let as_of = usage.as_of.max(ended_at);
        *usage = Usage {
            core_s: usage.faded(as_of, policy) + added.faded(as_of, policy),
            as_of,
        };
    }

    /// Notes a start that was [`crate::Start::in_turn`].
    pub fn note_turn(&mut self, user: &UserName, queue: &Name, started_at: Timestamp) {
        let turns_by_queue = self.turns.entry(user.clone()).or_default();
        let last_turn = turns_by_queue.entry(queue.clone()).or_insert(started_at);
        *last_turn = started_at.max(*last_turn);
    }

    /// Corrects every remembered time. This must be called when the clock has been set.
    pub fn correct_times(&mut self, corrected: impl Fn(Timestamp) -> Timestamp) {
        for usage in self.usage.values_mut() {
            usage.as_of = corrected(usage.as_of);
        }
        for turn in self.turns.values_mut().flat_map(BTreeMap::values_mut) {
            *turn = corrected(*turn);
        }
    }

    pub(super) fn last_turn(&self, claim: &Claim) -> Option<Timestamp> {
        self.turns
            .get(&claim.user)?
            .get(&claim.needs.queue)
            .copied()
    }
}

/// One user's fair-share factor. It is 1 with no usage, and falls towards 0.
#[derive(Debug, Clone, Copy)]
pub(super) struct FairShare {
    group: RelativeUsage,
    user: RelativeUsage,
}

/// Usage as a multiple of what is due.
#[derive(Debug, Clone, Copy)]
struct RelativeUsage {
    now: f64,
    /// A further core-second of the user's adds this much.
    per_core_s: f64,
}

impl FairShare {
    /// Returns the factor as it would be after this much more work.
    pub fn factor_after(&self, core_s: f64) -> f64 {
        let factor = |usage: RelativeUsage| 1.0 / (1.0 + usage.now + usage.per_core_s * core_s);
        GROUP_WEIGHT * factor(self.group) + (1.0 - GROUP_WEIGHT) * factor(self.user)
    }
}

/// A user who works under one group, or under none.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Account<'a> {
    user: &'a UserName,
    group: Option<&'a Name>,
}

/// One of those among whom the whole cluster is shared.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Shareholder<'a> {
    Group(&'a Name),
    LoneUser(&'a UserName),
}

impl<'a> Account<'a> {
    fn of(claim: &'a Claim) -> Self {
        Self {
            user: &claim.user,
            group: claim.group.as_ref(),
        }
    }

    fn shareholder(self) -> Shareholder<'a> {
        match self.group {
            Some(group) => Shareholder::Group(group),
            None => Shareholder::LoneUser(self.user),
        }
    }
}

#[derive(Default)]
struct ShareholderTotals {
    core_s: f64,
    /// The sum of the shares of its users who have a job now.
    user_shares: f64,
}

/// The usage of the shareholders that have a waiting or a running job.
#[derive(Default)]
struct ActiveUsage<'a> {
    /// These are kept in order, so that sums over them round alike every time.
    shareholders: BTreeMap<Shareholder<'a>, ShareholderTotals>,
    core_s_by_account: HashMap<Account<'a>, f64>,
}

impl<'a> ActiveUsage<'a> {
    fn new(snapshot: &Snapshot<'a>, waiting: &[&'a Claim]) -> Self {
        let Snapshot {
            cluster,
            ledger,
            running,
            now,
            ..
        } = *snapshot;
        let mut usage = Self::default();

        let mut seen = HashSet::default();
        for claim in waiting
            .iter()
            .copied()
            .chain(running.iter().map(|job| job.claim))
        {
            let account = Account::of(claim);
            if seen.insert(account) {
                let totals = usage.shareholders.entry(account.shareholder()).or_default();
                totals.user_shares += user_shares(cluster, account.user);
            }
        }

        for ((user, group), past) in &ledger.usage {
            let group = group.as_ref();
            usage.add(Account { user, group }, past.faded(now, &cluster.policy));
        }
        for job in running {
            let core_s = cluster.policy.cost(job.cores(), job.gpus())
                * now.since(job.started_at).as_secs_f64();
            usage.add(Account::of(job.claim), core_s);
        }
        usage
    }

    fn add(&mut self, account: Account<'a>, core_s: f64) {
        if let Some(totals) = self.shareholders.get_mut(&account.shareholder()) {
            totals.core_s += core_s;
            *self.core_s_by_account.entry(account).or_default() += core_s;
        }
    }
}

fn user_shares(cluster: &ClusterView, user: &UserName) -> f64 {
    cluster.shares.get(user).copied().map_or(1.0, f64::from)
}

/// Returns the fair share of each claim in `waiting`.
pub(super) fn fair_shares<'a>(snapshot: &Snapshot<'a>, waiting: &[&'a Claim]) -> Vec<FairShare> {
    let cluster = snapshot.cluster;
    let usage = ActiveUsage::new(snapshot, waiting);

    let group_shares: HashMap<&Name, f64> = cluster
        .groups
        .iter()
        .map(|group| (&group.name, f64::from(group.shares.max(1))))
        .collect();
    let shares_of = |shareholder: Shareholder| match shareholder {
        Shareholder::Group(group) => group_shares.get(group).copied().unwrap_or(1.0),
        Shareholder::LoneUser(user) => user_shares(cluster, user),
    };
    let all_shares: f64 = usage.shareholders.keys().copied().map(shares_of).sum();

    let all_cores: f64 = cluster
        .nodes
        .iter()
        .map(|node| {
            cluster
                .policy
                .cost(node.resources.cores, node.resources.cards.count())
        })
        .sum();
    let min_core_s = MIN_TOTAL_USAGE_S * all_cores.max(1.0);
    let all_core_s: f64 = usage
        .shareholders
        .values()
        .map(|totals| totals.core_s)
        .sum();

    let fair_share = |account: Account<'a>| {
        let group = &usage.shareholders[&account.shareholder()];
        let group_fraction = shares_of(account.shareholder()) / all_shares;
        let group_due = all_core_s.max(min_core_s) * group_fraction;

        // The group counts as this many users who all have this user's shares. While this user gets
        // some work done, each of those is taken to get as much.
        let equal_users = group.user_shares / user_shares(cluster, account.user);
        let user_due = group.core_s.max(min_core_s * group_fraction) / equal_users;
        let user_core_s = usage.core_s_by_account.get(&account).unwrap_or(&0.0);

        FairShare {
            group: RelativeUsage {
                now: group.core_s / group_due,
                per_core_s: equal_users / group_due,
            },
            user: RelativeUsage {
                now: user_core_s / user_due,
                per_core_s: 1.0 / user_due,
            },
        }
    };
    waiting
        .iter()
        .map(|claim| fair_share(Account::of(claim)))
        .collect()
}
