//! Who has used how much, and what that makes of their priority.
//!
//! The cluster is shared among the groups that want it now, by their shares, and each group's part
//! among its users by theirs. A user without a group is a group of one.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use skep_model::{Name, Timestamp, UserName};

use crate::{Claim, Policy, Snapshot};

/// How much of the fair-share factor is the group's, so that groups come before their users.
const GROUP_PART: f64 = 0.8;
/// Usage is compared with at least this much of the whole cluster, or a second's would look like a lot.
const LEAST_USAGE_S: f64 = 3600.0;

#[derive(Debug, Clone, Copy, PartialEq)]
struct Used {
    core_s: f64,
    at: Timestamp,
}

impl Used {
    fn by(self, now: Timestamp, policy: &Policy) -> f64 {
        self.core_s * (-now.since(self.at).as_secs_f64() / f64::from(policy.half_life)).exp2()
    }
}

/// All that the scheduler remembers from one pass to the next.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Ledger {
    used: BTreeMap<(UserName, Option<Name>), Used>,
    /// When each user's first job in each queue last started.
    turns: BTreeMap<UserName, BTreeMap<Name, Timestamp>>,
}

impl Ledger {
    /// For a job that has ended.
    pub fn charge(
        &mut self,
        user: &UserName,
        group: Option<&Name>,
        core_s: f64,
        at: Timestamp,
        policy: &Policy,
    ) {
        let used = self
            .used
            .entry((user.clone(), group.cloned()))
            .or_insert(Used { core_s: 0.0, at });
        let latest = used.at.max(at);
        *used = Used {
            core_s: used.by(latest, policy) + Used { core_s, at }.by(latest, policy),
            at: latest,
        };
    }

    /// For a start that was [`crate::Start::in_turn`].
    pub fn note_turn(&mut self, user: &UserName, queue: &Name, at: Timestamp) {
        let last = self
            .turns
            .entry(user.clone())
            .or_default()
            .entry(queue.clone())
            .or_insert(at);
        *last = at.max(*last);
    }

    /// Call this when the clock has been set.
    pub fn correct_times(&mut self, corrected: impl Fn(Timestamp) -> Timestamp) {
        for used in self.used.values_mut() {
            used.at = corrected(used.at);
        }
        for turn in self.turns.values_mut().flat_map(BTreeMap::values_mut) {
            *turn = corrected(*turn);
        }
    }

    pub(crate) fn last_turn(&self, claim: &Claim) -> Option<Timestamp> {
        self.turns
            .get(&claim.user)?
            .get(&claim.needs.queue)
            .copied()
    }
}

/// One user's fair-share factor, from 1 with no usage down towards 0.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Factor {
    /// For the group and for the user: usage over its due, and how much a further core-second adds.
    excess: [(f64, f64); 2],
}

impl Factor {
    /// As it would be after this much more work.
    pub fn after(&self, core_s: f64) -> f64 {
        let [group, user] = self
            .excess
            .map(|(now, rate)| 1.0 / (1.0 + now + rate * core_s));
        GROUP_PART * group + (1.0 - GROUP_PART) * user
    }
}

type Account<'a> = (&'a UserName, Option<&'a Name>);

/// The factor of each of `waiting`.
pub(crate) fn factors<'a>(snapshot: &Snapshot<'a>, waiting: &[&'a Claim]) -> Vec<Factor> {
    let Snapshot {
        site,
        ledger,
        running,
        now,
        ..
    } = *snapshot;
    let branch_of = |(user, group): Account<'a>| group.ok_or(user);
    let own_shares = |user: &UserName| {
        site.shares
            .get(user)
            .map_or(1.0, |&shares| f64::from(shares))
    };
    let mut by_user: HashMap<Account, f64> = HashMap::default();
    // In order, so that sums are the same every time.
    let mut branches: BTreeMap<Result<&Name, &UserName>, (f64, f64)> = BTreeMap::new();
    let mut active = HashSet::default();
    for claim in waiting
        .iter()
        .chain(running.iter().map(|job| &job.claim))
        .filter(|claim| active.insert((&claim.user, claim.group.as_ref())))
    {
        branches
            .entry(branch_of((&claim.user, claim.group.as_ref())))
            .or_default()
            .1 += own_shares(&claim.user);
    }
    let past = ledger
        .used
        .iter()
        .map(|((user, group), used)| ((user, group.as_ref()), used.by(now, &site.policy)));
    let present = running.iter().map(|job| {
        (
            (&job.claim.user, job.claim.group.as_ref()),
            f64::from(job.cores()) * now.since(job.started_at).as_secs_f64(),
        )
    });
    for (account, core_s) in past.chain(present) {
        if let Some((usage, _)) = branches.get_mut(&branch_of(account)) {
            *usage += core_s;
            *by_user.entry(account).or_default() += core_s;
        }
    }

    let shares: HashMap<&Name, f64> = site
        .groups
        .iter()
        .map(|group| (&group.name, group.shares.into()))
        .collect();
    let shares_of = |branch: &Result<&Name, _>| {
        branch.map_or_else(own_shares, |name| {
            shares.get(name).map_or(1.0, |shares| shares.max(1.0))
        })
    };
    let all_shares: f64 = branches.keys().map(shares_of).sum();
    let least = LEAST_USAGE_S
        * site
            .nodes
            .iter()
            .map(|node| f64::from(node.resources.cores))
            .sum::<f64>()
            .max(1.0);
    let all_usage = branches
        .values()
        .map(|(usage, _)| usage)
        .sum::<f64>()
        .max(least);
    let factor = |claim: &&'a Claim| {
        let branch = branch_of((&claim.user, claim.group.as_ref()));
        let (usage, users) = branches[&branch];
        let part = shares_of(&branch) / all_shares;
        // As many users with this one's shares as the group has shares among its users.
        let users = users / own_shares(&claim.user);
        let due = all_usage * part;
        let own_due = usage.max(least * part) / users;
        let own = by_user
            .get(&(&claim.user, claim.group.as_ref()))
            .copied()
            .unwrap_or(0.0);
        // While this user gets some work done, the others in the group are taken to get as much.
        Factor {
            excess: [(usage / due, users / due), (own / own_due, 1.0 / own_due)],
        }
    };
    waiting.iter().map(factor).collect()
}
