//! The members of a communicator must call the same collectives in the same order, with arguments
//! that agree.

mod histories;
mod pairs;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use skep_model::signatures::DatatypeRow;
use skep_model::{CallSite, CollectiveLog, CollectiveStep, CommunicatorId, Finding, FindingKind};

pub(crate) use histories::unequal_histories;
use pairs::pair_mismatches;

use crate::findings::{Observation, capitalized, finding, rank_names};
use crate::world::{Rank, World};

/// A finding names at most this many of the ways in which the members called a collective.
const MAX_SIDES: usize = 4;

const C_AND_FORTRAN_ENDINGS: [&str; 4] = ["c", "f", "f90", "f08"];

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
    /// The function behind an operation that the program has made.
    Function,
    Type,
    Size,
    /// The size of a block that only two members share.
    PairSize,
    /// The choice of `MPI_IN_PLACE`, or the shape of a grid.
    SharedArguments,
}

impl Aspect {
    const ALL: [Self; 7] = [
        Self::Call,
        Self::Root,
        Self::Reduction,
        Self::Function,
        Self::Type,
        Self::Size,
        Self::SharedArguments,
    ];

    /// These decide which messages the members exchange. A call whose members differ only in its
    /// types or its reduction gives a wrong result, but it completes.
    const BLOCKING: [Self; 3] = [Self::Call, Self::Root, Self::Size];

    /// Returns a member's value. It has none if that is unknown, and two if it differs
    /// between what the member sends and what it receives.
    fn values(self, MemberCall { rank, step }: &MemberCall) -> Vec<String> {
        match self {
            Self::Call => match rank.site(step.site).call.as_str() {
                "" => Vec::new(),
                // Both MPIs let one rank name an offset in a file while another does not.
                call => vec![call.replace("_at_all", "_all")],
            },
            Self::Root => Vec::from_iter(step.root.map(|root| format!("root {root}"))),
            Self::Reduction => Vec::from_iter(step.reduction.clone()),
            Self::Function => {
                Vec::from_iter(step.own_reduction.map(|own| own.function.to_string()))
            }
            Self::SharedArguments => Vec::from_iter(step.shared_arguments.clone()),
            Self::Type => step.datatypes.clone(),
            Self::Size | Self::PairSize => step.sizes.iter().map(u64::to_string).collect(),
        }
    }

    /// Returns a member's values as the user knows them. `first` is the first of the members.
    fn words(self, member: &MemberCall, first: &MemberCall) -> Vec<String> {
        let step = member.step;
        match self {
            Self::Function if step.own_reduction == first.step.own_reduction => {
                vec!["one operation of its own".into()]
            }
            Self::Function => vec!["another operation of its own".into()],
            Self::Size => {
                // A task that an earlier release has started gives its sizes without datatypes.
                let rows = step
                    .size_datatypes
                    .iter()
                    .copied()
                    .chain(std::iter::repeat(DatatypeRow::MAX));
                step.sizes
                    .iter()
                    .zip(rows)
                    .map(|(&bytes, row)| member.rank.amount(bytes, row))
                    .collect()
            }
            _ => self.values(member),
        }
    }

    fn rule(self) -> &'static str {
        match self {
            Self::Call => "All ranks must call the same collectives in the same order.",
            Self::Root => "All ranks must name the same root.",
            Self::SharedArguments => "All ranks must make the same choice in this call.",
            Self::Reduction | Self::Function => "All ranks must name the same operation.",
            Self::Type => "What is sent and what is received must have the same type.",
            Self::Size => {
                "What is sent and what is received must have the same size, \
                 which is that of one rank's part."
            }
            Self::PairSize => {
                "What one rank sends to another must be exactly as much as that rank receives from it."
            }
        }
    }
}

/// Whether different functions mean different operations. They need not in two programs, nor in two
/// branches of C++, where each lambda is a function of its own.
fn can_compare_functions(members: &[MemberCall]) -> bool {
    let Some(first) = members.first() else {
        return false;
    };
    let program_of = |member: &MemberCall| member.step.own_reduction.map(|own| own.program);
    let first_site = first.rank.site(first.step.site);

    members.iter().all(|member| {
        let site = member.rank.site(member.step.site);
        let file = site.frame.as_ref().and_then(|frame| frame.file.as_ref());
        let ending = file.and_then(|file| Path::new(file).extension());
        let is_plain =
            ending.is_some_and(|ending| C_AND_FORTRAN_ENDINGS.iter().any(|plain| ending == *plain));
        program_of(member) == program_of(first)
            && (is_plain || (file.is_some() && site == first_site))
    })
}

/// Finds the first of `aspects` on which the members differ.
fn compare<'a>(members: &[MemberCall<'a>], aspects: &[Aspect]) -> Option<Disagreement<'a>> {
    let aspect = aspects.iter().copied().find(|aspect| {
        let values: BTreeSet<String> = members
            .iter()
            .flat_map(|member| aspect.values(member))
            .collect();
        values.len() > 1 && (*aspect != Aspect::Function || can_compare_functions(members))
    })?;

    let mut ranks_by_call: BTreeMap<_, Vec<Rank>> = BTreeMap::new();
    for member in members {
        let site = member.rank.site(member.step.site);
        let call = match &aspect.words(member, &members[0])[..] {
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
    compare(&calls, &Aspect::BLOCKING).or_else(|| {
        let pair = pair_mismatches(members.iter().copied(), communicator)
            .into_iter()
            .find(|pair| pair.ordinal() == ordinal && pair.differs_in_size())?;
        Some(pair.into_disagreement(members.len()))
    })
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
        for &MemberLog { rank, log } in &members {
            for step in &log.steps {
                by_ordinal
                    .entry(step.ordinal)
                    .or_default()
                    .push(MemberCall { rank, step });
            }
        }
        let ranks = members.iter().map(|member| member.rank);
        let first_pair = pair_mismatches(ranks, members.first()?.log.communicator)
            .into_iter()
            .next();
        let last_ordinal = first_pair.as_ref().map_or(u64::MAX, |pair| pair.ordinal());
        by_ordinal
            .range(..=last_ordinal)
            .find_map(|(_, calls)| compare(calls, &Aspect::ALL))
            .or_else(|| Some(first_pair?.into_disagreement(members.len())))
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
