//! Keeps the time that each rank spent at each MPI call, and how much of it no cause has claimed.

use std::collections::BTreeMap;

use skep_model::CallSite;

use super::calls::CallKind;
use super::loss::{Claim, Loss};
use crate::world::{Rank, World};

/// The loop round a call, and the probe itself, take up to this long. That is no useful work.
const CALL_OVERHEAD_NS: f64 = 100.0;

pub(super) struct Ledger<'a> {
    /// The account of each rank is at the index of its number.
    pub accounts: Vec<Account<'a>>,
    pub elapsed_ns: f64,
    pub threads: u32,
    pub network: Network,
}

/// The costs of a slow network. Only what a call takes beyond them is taken for waiting.
#[derive(Clone, Copy)]
pub(super) struct Network {
    latency_ns: f64,
    ns_per_byte: f64,
    /// Even on a busy machine, a small message that is not awaited takes no longer than this.
    pub worst_latency_ns: f64,
}

const SHARED_MEMORY: Network = Network {
    latency_ns: 5e3,
    ns_per_byte: 1.0,
    worst_latency_ns: 50e3,
};
const ETHERNET: Network = Network {
    latency_ns: 100e3,
    ns_per_byte: 10.0,
    worst_latency_ns: 500e3,
};

pub(super) struct Account<'a> {
    pub rank: Rank<'a>,
    /// The computing that no cause has explained yet.
    pub busy_ns: f64,
    pub entries: BTreeMap<&'a CallSite, Entry>,
}

/// What one rank did at one site.
pub(super) struct Entry {
    pub kind: CallKind,
    pub calls: f64,
    pub bytes: f64,
    /// The computing between each of these calls and the call before it.
    pub before_ns: f64,
    pub spent_ns: f64,
    pub unclaimed_ns: f64,
    /// The number of messages that the site has sent to each rank.
    pub sent: BTreeMap<u32, u64>,
    pub received: BTreeMap<u32, u64>,
}

impl Network {
    pub fn transfer_ns(self, messages: f64, bytes: f64) -> f64 {
        messages * self.latency_ns + bytes * self.ns_per_byte
    }
}

impl<'a> Ledger<'a> {
    /// The world must have all of its ranks.
    pub fn of(world: &World<'a>, threads: u32) -> Self {
        let elapsed_ns = world.elapsed_ns() as f64;
        let accounts: Vec<Account> = world
            .ranks
            .values()
            .map(|&rank| Account::of(rank, elapsed_ns))
            .collect();
        let is_on_one_node = accounts
            .iter()
            .all(|account| account.rank.node == accounts[0].rank.node);
        let mut ledger = Self {
            accounts,
            elapsed_ns,
            threads,
            network: if is_on_one_node {
                SHARED_MEMORY
            } else {
                ETHERNET
            },
        };
        ledger.excuse_manager();
        ledger
    }

    pub fn account(&self, rank: u32) -> Option<&Account<'a>> {
        self.accounts.get(rank as usize)
    }

    /// Returns the accounts of all ranks but one.
    pub fn others(&self, one: &Account) -> impl Iterator<Item = &Account<'a>> + Clone {
        let number = one.number();
        self.accounts
            .iter()
            .filter(move |account| account.number() != number)
    }

    /// Returns the account for which `measure` is greatest. Of several, it is the first.
    pub fn greatest(&self, measure: impl Fn(&Account<'a>) -> f64) -> &Account<'a> {
        let measured = self
            .accounts
            .iter()
            .rev()
            .map(|account| (measure(account), account));
        let greatest = measured.max_by(|one, other| one.0.total_cmp(&other.0));
        greatest.expect("a world has a rank").1
    }

    /// Takes the time that a loss explains out of the ledger.
    pub fn settle(&mut self, loss: &Loss<'a>) {
        for claim in loss.claims.iter().chain(&loss.knock_on) {
            if let Some(entry) = self.accounts[claim.rank as usize]
                .entries
                .get_mut(claim.site)
            {
                entry.unclaimed_ns = (entry.unclaimed_ns - claim.ns).max(0.0);
            }
        }
        for (&rank, ns) in &loss.explained_computing {
            let account = &mut self.accounts[rank as usize];
            account.busy_ns = (account.busy_ns - ns).max(0.0);
        }
    }

    /// A rank that only hands out tasks to busy workers is idle by design.
    fn excuse_manager(&mut self) {
        let idlest = self.greatest(|account| -account.busy_ns);
        let is_manager = self.accounts.len() >= 3
            && idlest.busy_ns < 0.1 * self.elapsed_ns
            && self.others(idlest).all(|worker| {
                let totals = idlest.rank.totals_with(worker.number());
                totals.sent > 0 && totals.received > 0 && worker.busy_ns > 0.3 * self.elapsed_ns
            });
        if is_manager {
            let number = idlest.number() as usize;
            for entry in self.accounts[number].entries.values_mut() {
                if entry.kind.is_point_to_point() {
                    entry.unclaimed_ns = 0.0;
                }
            }
        }
    }
}

impl<'a> Account<'a> {
    fn of(rank: Rank<'a>, run_ns: f64) -> Self {
        let snapshot = rank.snapshot;
        let compute_ns = snapshot.elapsed_ns.saturating_sub(snapshot.mpi_ns) as f64;
        let mut account = Self {
            rank,
            busy_ns: compute_ns,
            entries: BTreeMap::new(),
        };

        let mut last_work_ns = compute_ns;
        for cost in &snapshot.costs {
            let overhead_ns = cost.calls as f64 * CALL_OVERHEAD_NS;
            let entry = account.entry(rank.site(cost.site));
            entry.calls += cost.calls as f64;
            entry.bytes += cost.bytes as f64;
            entry.before_ns += (cost.before_ns as f64 - overhead_ns).max(0.0);
            entry.spent_ns += cost.ns as f64;
            entry.unclaimed_ns = entry.spent_ns;
            account.busy_ns = (account.busy_ns - overhead_ns).max(0.0);
            last_work_ns -= cost.before_ns as f64;
        }

        // The probe stops a rank's clock at MPI_Finalize, where it waits for the last rank.
        if rank.has_finalized() {
            let entry = account.entry(rank.current_site());
            entry.calls += 1.0;
            entry.before_ns += last_work_ns.max(0.0);
            entry.spent_ns += run_ns - snapshot.elapsed_ns as f64;
            entry.unclaimed_ns = entry.spent_ns;
        }
        account.add_peers();
        account
    }

    fn entry(&mut self, site: &'a CallSite) -> &mut Entry {
        self.entries.entry(site).or_insert_with(|| Entry {
            kind: CallKind::of(&site.call),
            calls: 0.0,
            bytes: 0.0,
            before_ns: 0.0,
            spent_ns: 0.0,
            unclaimed_ns: 0.0,
            sent: BTreeMap::new(),
            received: BTreeMap::new(),
        })
    }

    /// A rank that uses very many tags has no tallies. Its first messages then stand for all.
    fn add_peers(&mut self) {
        let rank = self.rank;
        let mut add = |site: u32, is_sent: bool, peer: u32, count: u64| {
            let entry = self.entry(rank.site(site));
            let counts = if is_sent {
                &mut entry.sent
            } else {
                &mut entry.received
            };
            let total = counts.entry(peer).or_default();
            *total = total.saturating_add(count);
        };
        match rank
            .snapshot
            .records
            .as_ref()
            .and_then(|records| records.tallies.as_ref())
        {
            Some(tallies) => {
                for tally in tallies {
                    add(tally.site, tally.is_sent, tally.peer, tally.count);
                }
            }
            None => {
                for event in &rank.snapshot.events {
                    add(event.site, event.is_sent, event.peer, 1);
                }
            }
        }
    }

    pub fn number(&self) -> u32 {
        self.rank.number()
    }

    /// Sums a figure over the entries of some kinds.
    pub fn total(
        &self,
        is_wanted: impl Fn(CallKind) -> bool,
        figure: impl Fn(&Entry) -> f64,
    ) -> f64 {
        self.entries
            .values()
            .filter(|entry| is_wanted(entry.kind))
            .map(figure)
            .sum()
    }

    /// Returns the entry with the most unclaimed time, among those of some kinds.
    pub fn longest_wait(&self, is_wanted: impl Fn(CallKind) -> bool) -> Option<&Entry> {
        let wanted = self.entries.values().filter(|entry| is_wanted(entry.kind));
        wanted.max_by(|one, other| one.unclaimed_ns.total_cmp(&other.unclaimed_ns))
    }

    /// Returns the ranks whose messages this one may have waited for at an entry.
    pub fn senders(&self, entry: &Entry) -> Vec<u32> {
        if entry.kind != CallKind::Wait {
            return entry.received.keys().copied().collect();
        }
        let links = self.rank.snapshot.links.iter();
        links
            .filter(|link| link.received > 0)
            .map(|link| link.peer)
            .collect()
    }

    /// Claims up to `limit_ns`. `available` says how much an entry could give, and all give the same
    /// part of that.
    pub fn claim(
        &self,
        limit_ns: f64,
        available: impl Fn(&CallSite, &Entry) -> f64,
    ) -> Vec<Claim<'a>> {
        let mut claims = Vec::new();
        for (&site, entry) in &self.entries {
            let ns = available(site, entry).min(entry.unclaimed_ns);
            if ns > 0.0 && limit_ns > 0.0 {
                claims.push(Claim {
                    rank: self.number(),
                    site,
                    ns,
                });
            }
        }
        let total_ns: f64 = claims.iter().map(|claim| claim.ns).sum();
        for claim in &mut claims {
            claim.ns *= (limit_ns / total_ns).min(1.0);
        }
        claims
    }

    /// Claims up to `limit_ns` from the entries of some kinds.
    pub fn claim_from(
        &self,
        limit_ns: f64,
        is_wanted: impl Fn(CallKind) -> bool,
    ) -> Vec<Claim<'a>> {
        self.claim(limit_ns, |_, entry| {
            if is_wanted(entry.kind) {
                entry.unclaimed_ns
            } else {
                0.0
            }
        })
    }

    /// Claims up to `limit_ns` from the calls in which this rank spent longer than a late one did.
    pub fn claim_wait_for(&self, late: &Account, limit_ns: f64) -> Vec<Claim<'a>> {
        self.claim(limit_ns, |site, entry| {
            if entry.kind == CallKind::IndependentFile {
                return 0.0;
            }
            entry.spent_ns - late.entries.get(site).map_or(0.0, |entry| entry.spent_ns)
        })
    }
}
