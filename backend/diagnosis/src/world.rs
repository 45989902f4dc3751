//! One launch's ranks, put together from what each node has seen.

use std::collections::{BTreeMap, HashMap};

use skep_model::{
    CallSite, CollectiveLog, CommunicatorId, Finding, FindingKind, FindingPart, LaunchRecords,
    NodeName, Operation, PeerTotals, RankPlace, RankRecords, RankSnapshot, RankState,
};

use crate::record::MAX_RANKS;

static NO_SITE: CallSite = CallSite {
    call: String::new(),
    frame: None,
    library: None,
};

#[derive(Clone, Copy)]
pub(crate) struct Rank<'a> {
    pub node: &'a NodeName,
    pub view: &'a RankSnapshot,
    sites: &'a [CallSite],
}

pub(crate) struct World<'a> {
    pub launch: u64,
    pub program: &'a str,
    pub size: u32,
    /// Without those that no node has told of.
    pub ranks: BTreeMap<u32, Rank<'a>>,
    members: HashMap<CommunicatorId, &'a [(u32, u32)]>,
}

/// The earliest first. A launch that has a rank twice is left out, since it is really several.
pub(crate) fn worlds<'a>(
    nodes: impl IntoIterator<Item = (&'a NodeName, &'a [LaunchRecords])>,
) -> Vec<World<'a>> {
    let mut worlds: BTreeMap<u64, Option<World>> = BTreeMap::new();
    for (node, part) in nodes
        .into_iter()
        .flat_map(|(node, parts)| parts.iter().map(move |part| (node, part)))
    {
        let LaunchRecords {
            launch,
            ref program,
            size,
            ..
        } = *part;
        let empty = || {
            Some(World {
                launch,
                program,
                size,
                ranks: BTreeMap::new(),
                members: HashMap::new(),
            })
        };
        worlds
            .entry(launch)
            .or_insert_with(empty)
            .take_if(|world| !world.add(node, part));
    }
    worlds
        .into_values()
        .flatten()
        .filter(|world| !world.ranks.is_empty())
        .collect()
}

impl<'a> World<'a> {
    fn add(&mut self, node: &'a NodeName, part: &'a LaunchRecords) -> bool {
        let is_sound = |runs: &[(u32, u32)]| {
            runs.iter()
                .all(|&(first, last)| first <= last && last < part.size)
                && runs.is_sorted_by(|a, b| a.1 < b.0)
        };
        self.members.extend(
            part.members
                .iter()
                .filter(|(_, runs)| is_sound(runs))
                .map(|(id, runs)| (*id, &runs[..])),
        );
        let add_rank = |view: &'a RankSnapshot| {
            view.rank < self.size
                && self
                    .ranks
                    .insert(
                        view.rank,
                        Rank {
                            node,
                            view,
                            sites: &part.sites,
                        },
                    )
                    .is_none()
        };
        part.size == self.size && part.size as usize <= MAX_RANKS && part.ranks.iter().all(add_rank)
    }

    pub fn members(
        &self,
        communicator: CommunicatorId,
    ) -> Option<impl Iterator<Item = u32> + Clone + use<'a>> {
        Some(
            self.members
                .get(&communicator)?
                .iter()
                .flat_map(|&(first, last)| first..=last),
        )
    }

    pub fn is_whole(&self) -> bool {
        self.ranks.len() == self.size as usize
    }

    pub fn has_finalized(&self) -> bool {
        self.is_whole() && self.ranks.values().all(|rank| rank.has_finalized())
    }

    /// Those whose every message and collective has been followed.
    pub fn with_books(&self) -> impl Iterator<Item = (Rank<'a>, &'a RankRecords)> {
        self.ranks
            .values()
            .filter_map(|rank| Some((*rank, rank.view.records.as_ref()?)))
    }
}

impl<'a> Rank<'a> {
    pub fn number(self) -> u32 {
        self.view.rank
    }

    pub fn site(self, index: u32) -> &'a CallSite {
        self.sites.get(index as usize).unwrap_or(&NO_SITE)
    }

    pub fn current_site(self) -> &'a CallSite {
        self.site(self.view.site.unwrap_or(u32::MAX))
    }

    pub fn has_finalized(self) -> bool {
        matches!(self.view.doing, RankState::Finalizing | RankState::Finished)
    }

    pub fn awaited(self) -> impl Iterator<Item = &'a Operation> + Clone {
        self.view
            .operations
            .iter()
            .filter(|operation| operation.is_awaited)
    }

    pub fn link(self, peer: u32) -> PeerTotals {
        let links = &self.view.links;
        links
            .binary_search_by_key(&peer, |link| link.peer)
            .map_or(PeerTotals::default(), |at| links[at])
    }

    pub fn log(self, communicator: CommunicatorId) -> Option<&'a CollectiveLog> {
        self.view
            .records
            .as_ref()?
            .collectives
            .iter()
            .find(|log| log.communicator == communicator)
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

/// What some ranks did at one line.
pub(crate) struct Deed<'a> {
    pub ranks: Vec<Rank<'a>>,
    pub site: &'a CallSite,
    pub message: String,
}

pub(crate) fn finding(
    kind: FindingKind,
    message: String,
    deeds: Vec<Deed>,
    advice: Option<String>,
) -> Finding {
    let mut ranks: Vec<_> = deeds
        .iter()
        .flat_map(|deed| deed.ranks.iter().map(|rank| rank.place(deed.site)))
        .collect();
    ranks.sort_by_key(|place| place.rank);
    let part = |deed: Deed| FindingPart {
        ranks: deed.ranks.iter().map(|rank| rank.number()).collect(),
        message: deed.message,
        frame: deed.site.frame.clone(),
    };
    Finding {
        kind,
        message,
        ranks,
        parts: deeds.into_iter().map(part).collect(),
        advice,
    }
}

/// A finding whose message is its deeds' sentences.
pub(crate) fn told(
    kind: FindingKind,
    opening: &str,
    deeds: Vec<Deed>,
    advice: Option<String>,
) -> Finding {
    const MAX_SENTENCES: usize = 5;
    let untold: usize = deeds
        .iter()
        .skip(MAX_SENTENCES)
        .map(|deed| deed.ranks.len())
        .sum();
    let rest = (untold > 0).then(|| {
        format!(
            "{untold} more {} elsewhere.",
            if untold == 1 { "rank is" } else { "ranks are" }
        )
    });
    let sentences = deeds
        .iter()
        .take(MAX_SENTENCES)
        .map(|deed| &*deed.message)
        .chain(rest.as_deref());
    let message = [opening]
        .into_iter()
        .chain(sentences)
        .chain(advice.as_deref())
        .collect::<Vec<_>>()
        .join(" ");
    finding(kind, message, deeds, advice)
}

/// `Rank 2`, or `Ranks 0-3, 7`.
pub(crate) fn subject(ranks: &[Rank]) -> String {
    format!(
        "R{}",
        &skep_model::words::ranks(ranks.iter().map(|rank| rank.number()))[1..]
    )
}
