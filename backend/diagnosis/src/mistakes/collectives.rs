//! The members of a communicator must call the same collectives in the same order, with arguments
//! that agree.

use std::collections::{BTreeMap, BTreeSet};

use skep_model::words::count;
use skep_model::{CallSite, CollectiveLog, CollectiveStep, CommunicatorId, Finding, FindingKind};

use crate::findings::{Observation, capitalized, finding, rank_names, single_finding, subject};
use crate::world::{Rank, UNKNOWN_SITE, World};

/// A finding names at most this many of the ways in which the members called a collective.
const MAX_SIDES: usize = 4;

const SAME_ORDER_RULE: &str =
    "All ranks of a communicator must call the same collectives in the same order.";

/// How the members differ in one collective.
pub(crate) struct Disagreement<'a> {
    sides: Vec<Side<'a>>,
    aspect: Aspect,
    /// The most that one member may have to move before the call ends.
    pub max_bytes: u64,
}

/// Members that called a collective in the same way, at the same line.
struct Side<'a> {
    ranks: Vec<Rank<'a>>,
    /// The call and the argument in question, as in `MPI_Bcast with root 1`.
    call: String,
    site: &'a CallSite,
}

/// One member's call of a collective.
struct MemberCall<'a> {
    rank: Rank<'a>,
    step: &'a CollectiveStep,
}

/// One member's log of a communicator's collectives.
#[derive(Clone, Copy)]
struct MemberLog<'a> {
    rank: Rank<'a>,
    log: &'a CollectiveLog,
}

/// Something about a collective on which all of its members must agree.
#[derive(Clone, Copy, PartialEq)]
enum Aspect {
    Call,
    Root,
    Reduction,
    Type,
    Size,
}

impl Aspect {
    const ALL: [Self; 5] = [
        Self::Call,
        Self::Root,
        Self::Reduction,
        Self::Type,
        Self::Size,
    ];

    /// These decide which messages the members exchange. A call whose members differ only in its
    /// types or its reduction gives a wrong result, but it completes.
    const BLOCKING: [Self; 3] = [Self::Call, Self::Root, Self::Size];

    /// Returns a member's value in words. It has none if that is unknown, and two if it differs
    /// between what the member sends and what it receives.
    fn values(self, MemberCall { rank, step }: &MemberCall) -> Vec<String> {
        match self {
            Self::Call => match rank.site(step.site).call.as_str() {
                "" => Vec::new(),
                call => vec![call.to_owned()],
            },
            Self::Root => Vec::from_iter(step.root.map(|root| format!("root {root}"))),
            Self::Reduction => Vec::from_iter(step.reduction.clone()),
            Self::Type => step.datatypes.clone(),
            Self::Size => step
                .sizes
                .iter()
                .map(|&bytes| count(bytes, "byte"))
                .collect(),
        }
    }

    fn rule(self) -> &'static str {
        match self {
            Self::Call => "All ranks must call the same collectives in the same order.",
            Self::Root => "All ranks must name the same root.",
            Self::Reduction => "All ranks must name the same operation.",
            Self::Type => "What is sent and what is received must have the same type.",
            Self::Size => {
                "What is sent and what is received must have the same size, \
                 which is that of one rank's part."
            }
        }
    }
}

/// Finds the first of `aspects` on which the members differ.
fn compare<'a>(members: &[MemberCall<'a>], aspects: &[Aspect]) -> Option<Disagreement<'a>> {
    let aspect = aspects.iter().copied().find(|aspect| {
        let values: BTreeSet<String> = members
            .iter()
            .flat_map(|member| aspect.values(member))
            .collect();
        values.len() > 1
    })?;

    let mut ranks_by_call: BTreeMap<_, Vec<Rank>> = BTreeMap::new();
    for member in members {
        let site = member.rank.site(member.step.site);
        let call = match &aspect.values(member)[..] {
            [] => continue,
            _ if aspect == Aspect::Call => site.call.clone(),
            [sent, received] => format!("{} to send {sent} and receive {received}", site.call),
            [value, ..] => format!("{} with {value}", site.call),
        };
        ranks_by_call
            .entry((call, site))
            .or_default()
            .push(member.rank);
    }
    let mut sides: Vec<Side> = ranks_by_call
        .into_iter()
        .map(|((call, site), ranks)| Side { ranks, call, site })
        .collect();
    sides.sort_by_key(|side| side.ranks[0].number());

    let sizes = members.iter().flat_map(|member| &member.step.sizes);
    let largest_block = sizes.copied().max().unwrap_or(0);
    Some(Disagreement {
        sides,
        aspect,
        max_bytes: largest_block.saturating_mul(members.len() as u64),
    })
}

/// Finds a disagreement that may keep one collective from ever completing.
pub(crate) fn blocking_disagreement_at<'a>(
    members: &[Rank<'a>],
    communicator: CommunicatorId,
    ordinal: u64,
) -> Option<Disagreement<'a>> {
    let calls: Vec<MemberCall> = members
        .iter()
        .filter_map(|&rank| {
            let step = rank.collective_step(communicator, ordinal)?;
            Some(MemberCall { rank, step })
        })
        .collect();
    compare(&calls, &Aspect::BLOCKING)
}

/// Returns the members' logs of each communicator. The oldest communicator comes first.
fn logs_by_communicator<'a>(world: &World<'a>) -> Vec<Vec<MemberLog<'a>>> {
    let mut by_id: BTreeMap<CommunicatorId, (usize, Vec<MemberLog>)> = BTreeMap::new();
    for (rank, records) in world.ranks_with_records() {
        for (creation_order, log) in records.collectives.iter().enumerate() {
            let (_, members) = by_id
                .entry(log.communicator)
                .or_insert((creation_order, Vec::new()));
            members.push(MemberLog { rank, log });
        }
    }

    let mut communicators: Vec<_> = by_id.into_values().collect();
    communicators.sort_by_key(|(creation_order, _)| *creation_order);
    communicators
        .into_iter()
        .map(|(_, members)| members)
        .collect()
}

/// Only the first disagreement is of interest, since later ones mostly follow from it.
pub(crate) fn first_disagreement<'a>(world: &World<'a>) -> Option<Disagreement<'a>> {
    logs_by_communicator(world).into_iter().find_map(|members| {
        let mut by_ordinal: BTreeMap<u64, Vec<MemberCall>> = BTreeMap::new();
        for MemberLog { rank, log } in members {
            for step in &log.steps {
                by_ordinal
                    .entry(step.ordinal)
                    .or_default()
                    .push(MemberCall { rank, step });
            }
        }
        by_ordinal
            .values()
            .find_map(|calls| compare(calls, &Aspect::ALL))
    })
}

impl Side<'_> {
    fn clause(&self) -> String {
        format!(
            "{} called {}{}",
            rank_names(&self.ranks),
            self.call,
            self.site.location()
        )
    }
}

impl Disagreement<'_> {
    pub fn ranks(&self) -> impl Iterator<Item = u32> {
        self.sides
            .iter()
            .flat_map(|side| &side.ranks)
            .map(|rank| rank.number())
    }

    pub fn message(&self) -> String {
        let clauses: Vec<String> = self
            .sides
            .iter()
            .take(MAX_SIDES)
            .map(Side::clause)
            .collect();
        let mut sentence = capitalized(clauses[0].clone());
        if clauses.len() > 1 {
            sentence += &format!(", where {}", clauses[1..].join(", and "));
        }
        format!("{sentence}. {}", self.aspect.rule())
    }

    pub fn into_finding(self) -> Finding {
        let message = self.message();
        let advice = Some(self.aspect.rule().to_owned());
        let observations = self
            .sides
            .into_iter()
            .take(MAX_SIDES)
            .map(|side| Observation {
                message: format!("{}.", capitalized(side.clause())),
                ranks: side.ranks,
                site: side.site,
            })
            .collect();
        finding(
            FindingKind::CollectiveMismatch,
            message,
            observations,
            advice,
        )
    }
}

/// Compares the digests of the members' whole histories. It is meant for ranks that have all
/// finished, and whose logged steps agree.
pub(super) fn unequal_histories(world: &World) -> Option<Finding> {
    logs_by_communicator(world).into_iter().find_map(|members| {
        let first = members.first()?;
        let differing = members
            .iter()
            .find(|member| member.log.digest != first.log.digest)?;

        let common_count = members.iter().map(|member| member.log.count).min()?;
        if members.iter().any(|member| member.log.count > common_count) {
            return Some(skipped_collective(&members, common_count));
        }

        let message = format!(
            "Somewhere among their {}, ranks {} and {} differ in the call, its root or its \
             operation. {SAME_ORDER_RULE}",
            count(common_count, "collective"),
            first.rank.number(),
            differing.rank.number()
        );
        Some(finding(
            FindingKind::CollectiveMismatch,
            message,
            Vec::new(),
            None,
        ))
    })
}

/// All members have called `common_count` collectives, and at least one has called more.
fn skipped_collective(members: &[MemberLog], common_count: u64) -> Finding {
    let (ahead, behind): (Vec<MemberLog>, Vec<MemberLog>) = members
        .iter()
        .partition(|member| member.log.count > common_count);
    let callers: Vec<Rank> = ahead.iter().map(|member| member.rank).collect();
    let absent: Vec<Rank> = behind.iter().map(|member| member.rank).collect();

    let MemberLog { rank, log } = ahead[0];
    let extra_step = log.steps.iter().find(|step| step.ordinal > common_count);
    let site = extra_step.map_or(&UNKNOWN_SITE, |step| rank.site(step.site));
    let call = if site.call.is_empty() {
        "a collective"
    } else {
        &site.call
    };

    let message = format!(
        "{} called {call}{}, which {} skipped.",
        subject(&callers),
        site.location(),
        rank_names(&absent)
    );
    let observation = Observation {
        ranks: callers,
        site,
        message,
    };
    single_finding(
        FindingKind::CollectiveMismatch,
        observation,
        SAME_ORDER_RULE,
    )
}
