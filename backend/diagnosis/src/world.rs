//! The ranks of one launch's `MPI_COMM_WORLD`, put together from what each node has seen.

use std::collections::{BTreeMap, HashMap};

use skep_model::signatures::{Datatype, DatatypeRow};
use skep_model::{
    CallSite, CollectiveLog, CollectiveStep, CommunicatorId, LaunchRecords, NodeName, Operation,
    OperationKind, PeerTotals, RankPlace, RankRecords, RankSnapshot, RankState, ThreadCall,
};

use crate::record::MAX_RANKS;

/// This stands in for a call site that is not known.
pub(crate) static UNKNOWN_SITE: CallSite = CallSite {
    call: String::new(),
    frame: None,
    library: None,
};

/// A run of consecutive ranks, from a first to a last.
type RankRun = (u32, u32);

/// One launch, as all of its nodes have reported it.
pub(crate) struct World<'a> {
    pub launch: u64,
    pub program: &'a str,
    pub size: u32,
    /// Ranks that no node has reported are missing here.
    pub ranks: BTreeMap<u32, Rank<'a>>,
    members: HashMap<CommunicatorId, &'a [RankRun]>,
}

/// One rank's snapshot, together with what is needed to read it.
#[derive(Clone, Copy)]
pub(crate) struct Rank<'a> {
    pub node: &'a NodeName,
    pub snapshot: &'a RankSnapshot,
    sites: &'a [CallSite],
}

/// Joins the nodes' parts of each launch, and returns the earliest launch first. A launch that has
/// a rank twice is left out, since it is really several launches.
pub(crate) fn worlds<'a>(
    nodes: impl IntoIterator<Item = (&'a NodeName, &'a [LaunchRecords])>,
) -> Vec<World<'a>> {
    let mut by_launch: BTreeMap<u64, Option<World>> = BTreeMap::new();
    for (node, parts) in nodes {
        for part in parts {
            let slot = by_launch
                .entry(part.launch)
                .or_insert_with(|| Some(World::without_ranks(part)));
            if let Some(world) = slot
                && !world.try_add(node, part)
            {
                *slot = None;
            }
        }
    }
    by_launch
        .into_values()
        .flatten()
        .filter(|world| !world.ranks.is_empty())
        .collect()
}

/// Whether the runs are in order, do not overlap, and name only ranks below `size`.
fn are_valid_runs(runs: &[RankRun], size: u32) -> bool {
    runs.iter()
        .all(|&(first, last)| first <= last && last < size)
        && runs.is_sorted_by(|(_, last), (next_first, _)| last < next_first)
}

impl<'a> World<'a> {
    fn without_ranks(part: &'a LaunchRecords) -> Self {
        Self {
            launch: part.launch,
            program: &part.program,
            size: part.size,
            ranks: BTreeMap::new(),
            members: HashMap::new(),
        }
    }

    /// Adds one node's part. Returns false if that contradicts the parts before it.
    fn try_add(&mut self, node: &'a NodeName, part: &'a LaunchRecords) -> bool {
        if part.size != self.size || part.size as usize > MAX_RANKS {
            return false;
        }

        for (communicator, runs) in &part.members {
            if are_valid_runs(runs, part.size) {
                self.members.insert(*communicator, runs);
            }
        }

        for snapshot in &part.ranks {
            if snapshot.rank >= self.size || self.ranks.contains_key(&snapshot.rank) {
                return false;
            }
            let rank = Rank {
                node,
                snapshot,
                sites: &part.sites,
            };
            self.ranks.insert(snapshot.rank, rank);
        }
        true
    }

    /// Returns the numbers of a communicator's members, if they are known.
    pub fn members(
        &self,
        communicator: CommunicatorId,
    ) -> Option<impl Iterator<Item = u32> + use<'a>> {
        let runs = self.members.get(&communicator)?;
        Some(runs.iter().flat_map(|&(first, last)| first..=last))
    }

    pub fn has_all_ranks(&self) -> bool {
        self.ranks.len() == self.size as usize
    }

    /// Returns the time from `MPI_Init` to `MPI_Finalize` of the rank that took longest.
    pub fn elapsed_ns(&self) -> u64 {
        let times = self.ranks.values().map(|rank| rank.snapshot.elapsed_ns);
        times.max().unwrap_or(0)
    }

    pub fn has_finalized(&self) -> bool {
        self.has_all_ranks() && self.ranks.values().all(|rank| rank.has_finalized())
    }

    /// Returns the ranks whose every message and collective has been followed.
    pub fn ranks_with_records(&self) -> impl Iterator<Item = (Rank<'a>, &'a RankRecords)> {
        self.ranks
            .values()
            .filter_map(|rank| Some((*rank, rank.snapshot.records.as_ref()?)))
    }
}

impl<'a> Rank<'a> {
    pub fn number(self) -> u32 {
        self.snapshot.rank
    }

    pub fn site(self, index: u32) -> &'a CallSite {
        self.sites.get(index as usize).unwrap_or(&UNKNOWN_SITE)
    }

    /// Returns the site of the call that the rank is in, or else of its last call.
    pub fn current_site(self) -> &'a CallSite {
        self.snapshot
            .site
            .map_or(&UNKNOWN_SITE, |index| self.site(index))
    }

    /// Returns the call of each thread that is inside MPI, with the index that its operations have.
    pub fn calls(self) -> Vec<(u32, ThreadCall)> {
        let snapshot = self.snapshot;
        if snapshot.thread_calls.is_empty() || snapshot.doing != RankState::Waiting {
            let site = snapshot.site.unwrap_or(u32::MAX);
            return vec![(
                0,
                ThreadCall {
                    site,
                    needs: snapshot.needs,
                },
            )];
        }
        (0..).zip(snapshot.thread_calls.iter().copied()).collect()
    }

    pub fn has_finalized(self) -> bool {
        matches!(
            self.snapshot.doing,
            RankState::Finalizing | RankState::Finished
        )
    }

    pub fn has_records(self) -> bool {
        self.snapshot.records.is_some()
    }

    /// Whether the rank's messages are counted by envelope, and not only in total.
    pub fn has_tallies(self) -> bool {
        self.snapshot
            .records
            .as_ref()
            .is_some_and(|records| records.tallies.is_some())
    }

    pub fn awaited_operations(self) -> impl Iterator<Item = &'a Operation> {
        self.snapshot
            .operations
            .iter()
            .filter(|operation| operation.is_awaited)
    }

    /// Returns the receives that the rank has begun and not completed.
    pub fn posted_receives(self) -> impl Iterator<Item = &'a Operation> {
        self.snapshot
            .operations
            .iter()
            .filter(|operation| operation.kind == OperationKind::Receive)
    }

    pub fn totals_with(self, peer: u32) -> PeerTotals {
        let totals = &self.snapshot.links;
        match totals.binary_search_by_key(&peer, |totals| totals.peer) {
            Ok(index) => totals[index],
            Err(_) => PeerTotals::default(),
        }
    }

    pub fn collective_log(self, communicator: CommunicatorId) -> Option<&'a CollectiveLog> {
        let logs = &self.snapshot.records.as_ref()?.collectives;
        logs.iter().find(|log| log.communicator == communicator)
    }

    /// Returns how the rank called one collective of a communicator, if its log still has that.
    pub fn collective_step(
        self,
        communicator: CommunicatorId,
        ordinal: u64,
    ) -> Option<&'a CollectiveStep> {
        let log = self.collective_log(communicator)?;
        log.steps.iter().find(|step| step.ordinal == ordinal)
    }

    pub fn datatype(self, row: DatatypeRow) -> Option<&'a Datatype> {
        self.snapshot.records.as_ref()?.datatypes.get(row as usize)
    }

    /// Gives a size in the count and the datatype that the rank named, as in `4 MPI_INT`.
    pub fn amount(self, bytes: u64, row: DatatypeRow) -> String {
        self.datatype(row)
            .unwrap_or(&Datatype::default())
            .amount(bytes)
    }

    pub fn place(self, site: &CallSite) -> RankPlace {
        let frame = site.frame.as_ref();
        RankPlace {
            rank: self.number(),
            node: self.node.clone(),
            file: frame.and_then(|frame| frame.file.clone()),
            line: frame.and_then(|frame| frame.line),
            stack: None,
            waits_for: Vec::new(),
        }
    }
}
