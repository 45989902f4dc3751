//! The members of a communicator must call the same collectives in the same order, with arguments that agree.

use std::collections::{BTreeMap, BTreeSet};

use skep_model::words::{count, ranks};
use skep_model::{CallSite, CollectiveLog, CollectiveStep, CommunicatorId, Finding, FindingKind};

use crate::world::{Deed, Rank, World, finding, subject};

const MAX_SIDES: usize = 4;

/// How the members differ in one collective.
pub(crate) struct Sides<'a> {
    /// Who did what, and where.
    sides: Vec<(Vec<Rank<'a>>, String, &'a CallSite)>,
    rule: &'static str,
    /// The most that one member may have to move before the call ends.
    pub most_bytes: u64,
}

type Entry<'a> = (Rank<'a>, &'a CollectiveStep);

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

    /// These decide which messages the members exchange. A call whose members differ only in its types or
    /// its reduction gives a wrong result, but it completes.
    const BLOCKING: [Self; 3] = [Self::Call, Self::Root, Self::Size];

    fn values(self, (rank, step): &Entry) -> Vec<String> {
        match self {
            Self::Call => {
                let call = rank.site(step.site).call.clone();
                Vec::from_iter(Some(call).filter(|call| !call.is_empty()))
            }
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
                "What is sent and what is received must have the same size, which is that of one rank's part."
            }
        }
    }
}

/// Finds the first of `aspects` on which the members differ.
fn compare<'a>(entries: &[Entry<'a>], aspects: &[Aspect]) -> Option<Sides<'a>> {
    let differs = |aspect: &Aspect| {
        let values = entries.iter().flat_map(|entry| aspect.values(entry));
        values.collect::<BTreeSet<_>>().len() > 1
    };
    let aspect = aspects.iter().copied().find(differs)?;

    let mut sides: BTreeMap<_, Vec<Rank>> = BTreeMap::new();
    for entry @ &(rank, step) in entries {
        let site = rank.site(step.site);
        let deed = match &aspect.values(entry)[..] {
            [] => continue,
            _ if aspect == Aspect::Call => site.call.clone(),
            [sent, received] => format!("{} to send {sent} and receive {received}", site.call),
            [value, ..] => format!("{} with {value}", site.call),
        };
        sides.entry((deed, site)).or_default().push(rank);
    }
    let mut sides: Vec<_> = sides
        .into_iter()
        .map(|((deed, site), ranks)| (ranks, deed, site))
        .collect();
    sides.sort_by_key(|(ranks, ..)| ranks[0].number());
    let sizes = entries
        .iter()
        .flat_map(|(_, step)| step.sizes.iter().copied());
    let most_bytes = sizes
        .max()
        .unwrap_or(0)
        .saturating_mul(entries.len() as u64);
    Some(Sides {
        sides,
        rule: aspect.rule(),
        most_bytes,
    })
}

/// A disagreement that may keep the collective from ever completing.
pub(crate) fn blocking_disagreement_at<'a>(
    members: &[Rank<'a>],
    communicator: CommunicatorId,
    ordinal: u64,
) -> Option<Sides<'a>> {
    let entry = |&rank: &Rank<'a>| {
        Some((
            rank,
            rank.log(communicator)?
                .steps
                .iter()
                .find(|step| step.ordinal == ordinal)?,
        ))
    };
    compare(
        &members.iter().filter_map(entry).collect::<Vec<_>>(),
        &Aspect::BLOCKING,
    )
}

/// Each communicator's logs. The oldest communicator comes first.
fn logs<'a>(world: &World<'a>) -> Vec<Vec<(Rank<'a>, &'a CollectiveLog)>> {
    let mut logs: BTreeMap<CommunicatorId, (usize, Vec<_>)> = BTreeMap::new();
    for (rank, books) in world.with_books() {
        for (age, log) in books.collectives.iter().enumerate() {
            logs.entry(log.communicator)
                .or_insert((age, Vec::new()))
                .1
                .push((rank, log));
        }
    }
    let mut logs: Vec<_> = logs.into_values().collect();
    logs.sort_by_key(|(age, _)| *age);
    logs.into_iter().map(|(_, logs)| logs).collect()
}

/// Later ones mostly follow from it.
pub(crate) fn first_disagreement<'a>(world: &World<'a>) -> Option<Sides<'a>> {
    logs(world).into_iter().find_map(|logs| {
        let mut steps: BTreeMap<u64, Vec<Entry>> = BTreeMap::new();
        for (rank, log) in logs {
            log.steps
                .iter()
                .for_each(|step| steps.entry(step.ordinal).or_default().push((rank, step)));
        }
        steps
            .values()
            .find_map(|entries| compare(entries, &Aspect::ALL))
    })
}

impl Sides<'_> {
    pub fn ranks(&self) -> impl Iterator<Item = u32> {
        self.sides
            .iter()
            .flat_map(|(ranks, ..)| ranks)
            .map(|rank| rank.number())
    }

    pub fn sentence(&self) -> String {
        let clause = |(who, deed, site): &(Vec<Rank>, String, &CallSite)| {
            format!(
                "{} called {deed}{}",
                ranks(who.iter().map(|rank| rank.number())),
                site.location()
            )
        };
        let clauses: Vec<_> = self.sides.iter().take(MAX_SIDES).map(clause).collect();
        let others = if clauses.len() > 1 {
            format!(", where {}", clauses[1..].join(", and "))
        } else {
            String::new()
        };
        format!("R{}{others}. {}", &clauses[0][1..], self.rule)
    }

    pub fn finding(self) -> Finding {
        let message = self.sentence();
        let advice = Some(self.rule.to_owned());
        let deed = |(ranks, deed, site): (Vec<_>, String, _)| Deed {
            message: format!(
                "{} called {deed}{}.",
                subject(&ranks),
                CallSite::location(site)
            ),
            ranks,
            site,
        };
        finding(
            FindingKind::CollectiveMismatch,
            message,
            self.sides.into_iter().take(MAX_SIDES).map(deed).collect(),
            advice,
        )
    }
}

/// For ranks that have all finished, and whose logged steps agree.
pub(super) fn unequal_histories(world: &World) -> Option<Finding> {
    let logs = logs(world)
        .into_iter()
        .find(|logs| logs.iter().any(|(_, log)| log.digest != logs[0].1.digest))?;
    let fewest = logs.iter().map(|(_, log)| log.count).min()?;
    let (ahead, behind): (Vec<_>, Vec<_>) = logs.iter().partition(|(_, log)| log.count > fewest);
    let rule = "All ranks of a communicator must call the same collectives in the same order.";
    let Some(&&(first, log)) = ahead.first() else {
        let (other, _) = logs
            .iter()
            .find(|(_, log)| log.digest != logs[0].1.digest)?;
        let message = format!(
            "Somewhere among their {}, ranks {} and {} differ in the call, its root or its operation. {rule}",
            count(fewest, "collective"),
            logs[0].0.number(),
            other.number()
        );
        return Some(finding(
            FindingKind::CollectiveMismatch,
            message,
            Vec::new(),
            None,
        ));
    };
    let site = first.site(
        log.steps
            .iter()
            .find(|step| step.ordinal > fewest)
            .map_or(u32::MAX, |step| step.site),
    );
    let who: Vec<Rank> = ahead.iter().map(|(rank, _)| *rank).collect();
    let call = if site.call.is_empty() {
        "a collective"
    } else {
        &site.call
    };
    let absent = ranks(behind.iter().map(|(rank, _)| rank.number()));
    let said = format!(
        "{} called {call}{}, which {absent} skipped.",
        subject(&who),
        site.location()
    );
    let deed = Deed {
        ranks: who,
        site,
        message: said.clone(),
    };
    Some(finding(
        FindingKind::CollectiveMismatch,
        format!("{said} {rule}"),
        vec![deed],
        Some(rule.into()),
    ))
}
