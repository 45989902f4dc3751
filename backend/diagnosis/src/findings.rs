//! Builds findings out of observations on ranks.

use skep_model::{CallSite, Finding, FindingKind, FindingPart, words};

use crate::world::Rank;

/// A summary quotes this many observations, and only counts the ranks of the rest.
const MAX_QUOTED_OBSERVATIONS: usize = 5;

/// What some ranks did at one line of the program.
pub(crate) struct Observation<'a> {
    pub ranks: Vec<Rank<'a>>,
    pub site: &'a CallSite,
    pub message: String,
}

pub(crate) fn finding(
    kind: FindingKind,
    message: String,
    observations: Vec<Observation>,
    advice: Option<String>,
) -> Finding {
    let mut places = Vec::new();
    let mut parts = Vec::new();
    for Observation {
        ranks,
        site,
        message,
    } in observations
    {
        places.extend(ranks.iter().map(|rank| rank.place(site)));
        parts.push(FindingPart {
            ranks: ranks.iter().map(|rank| rank.number()).collect(),
            message,
            frame: site.frame.clone(),
        });
    }
    places.sort_by_key(|place| place.rank);

    Finding {
        kind,
        message,
        ranks: places,
        parts,
        advice,
        variables: Vec::new(),
    }
}

/// Returns a finding whose message is one observation, followed by the advice.
pub(crate) fn single_finding(kind: FindingKind, observation: Observation, advice: &str) -> Finding {
    let message = format!("{} {advice}", observation.message);
    finding(kind, message, vec![observation], Some(advice.into()))
}

/// Returns a finding whose message is the opening, the first few observations, and the advice.
pub(crate) fn summary_finding(
    kind: FindingKind,
    opening: &str,
    observations: Vec<Observation>,
    advice: Option<String>,
) -> Finding {
    let (quoted, omitted) = observations.split_at(observations.len().min(MAX_QUOTED_OBSERVATIONS));

    let mut sentences = vec![opening.to_owned()];
    sentences.extend(quoted.iter().map(|observation| observation.message.clone()));
    match omitted
        .iter()
        .map(|observation| observation.ranks.len())
        .sum::<usize>()
    {
        0 => {}
        1 => sentences.push("1 more rank is elsewhere.".into()),
        omitted_ranks => sentences.push(format!("{omitted_ranks} more ranks are elsewhere.")),
    }
    sentences.extend(advice.clone());

    finding(kind, sentences.join(" "), observations, advice)
}

/// Names ranks inside a sentence, as in `rank 2` or `ranks 0-3, 7`.
pub(crate) fn rank_names(ranks: &[Rank]) -> String {
    words::ranks(ranks.iter().map(|rank| rank.number()))
}

/// Names ranks at the start of a sentence, as in `Rank 2` or `Ranks 0-3, 7`.
pub(crate) fn subject(ranks: &[Rank]) -> String {
    capitalized(rank_names(ranks))
}

pub(crate) fn capitalized(mut text: String) -> String {
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    text
}
