//! Reads the keys of a check that are about its MPI calls.

use skep_model::Invalid;

use super::document::{Table, Value, suggestion};
use super::{Pattern, Rules};
use crate::calls;

/// Above this, a profile's traffic no longer tells one rank from another.
const MAX_PATTERN_RANKS: u32 = 128;

const PATTERNS: [(&str, Pattern); 5] = [
    ("ring", Pattern::Ring),
    ("chain", Pattern::Chain),
    ("star", Pattern::Star),
    ("tree", Pattern::Tree),
    ("all_to_all", Pattern::AllToAll),
];

pub(super) fn read_rules(table: Table, ranks: &[u32]) -> Result<Rules, Invalid> {
    let read_entries = |value: Value| {
        value
            .items()
            .into_iter()
            .map(read_alternatives)
            .collect::<Result<Vec<_>, _>>()
    };
    let rules = Rules {
        require: table.read("require", read_entries)?.unwrap_or_default(),
        forbid: table
            .read("forbid", read_entries)?
            .unwrap_or_default()
            .concat(),
        max_messages: table.read("max_messages", read_budget)?,
        max_bytes: table.read("max_bytes", read_budget)?,
        pattern: table.read("pattern", |value| value.choice(&PATTERNS))?,
        all_ranks: table.switch("all_ranks")?,
        no_findings: table.switch("no_findings")?,
    };

    if let Some(value) = table.get("forbid") {
        let is_forbidden = |call: &String| rules.forbid.contains(call);
        if let Some(entry) = rules
            .require
            .iter()
            .find(|entry| entry.iter().all(is_forbidden))
        {
            return Err(value.refuse(format!("{} is both required and forbidden.", entry[0])));
        }
        if rules.forbid.iter().any(|call| call == calls::INIT) {
            return Err(value.refuse(format!("Every MPI program needs {}.", calls::INIT)));
        }
    }
    if let Some(value) = table.get("pattern")
        && ranks.iter().any(|count| *count > MAX_PATTERN_RANKS)
    {
        return Err(value.refuse(format!(
            "Skep can check a pattern with at most {MAX_PATTERN_RANKS} ranks."
        )));
    }
    Ok(rules)
}

/// Reads an entry such as `MPI_Sendrecv|MPI_Isend`.
fn read_alternatives(value: Value) -> Result<Vec<String>, Invalid> {
    let text = value.text()?;
    let read = |name: &str| match calls::spelling(name) {
        Some(call) => Ok(call.to_owned()),
        None if calls::is_local(name) => Err(value.refuse(format!(
            "Skep does not record {name}, so a check can neither require nor forbid it. It records \
             the calls that communicate, wait, or make a communicator."
        ))),
        None => Err(value.refuse(format!(
            "\"{name}\" is not an MPI call that Skep records.{}",
            suggestion(name, calls::names())
        ))),
    };
    text.split('|').map(str::trim).map(read).collect()
}

/// Reads a whole number, which may be written like `1e6`.
fn read_budget(value: Value) -> Result<u64, Invalid> {
    let budget = value
        .number(0.0..=1e18)
        .ok()
        .filter(|number| number.fract() == 0.0);
    budget
        .map(|number| number as u64)
        .ok_or_else(|| value.must_be("a whole number of 0 or more"))
}
