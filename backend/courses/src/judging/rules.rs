//! Checks what a run did in MPI against a check's rules.
//!
//! A rule that demands something passes only on evidence. A rule that limits something passes only
//! if the profile is whole, so that a run gains nothing by being hard to follow.

use skep_model::words::count;
use skep_model::{CallCost, Profile, Severity, SourceMark};

use super::{Observed, patterns, traffic};
use crate::Check;
use crate::assignment::Rules;
use crate::calls::{self, Transfer};

/// A forbidden call is marked at this many lines at most.
const MAX_MARKS: usize = 10;

pub(super) struct Violation {
    /// The rest of a sentence that begins `With 4 ranks, `.
    pub cause: String,
    pub marks: Vec<SourceMark>,
}

pub(super) fn first_violation(check: &Check, ranks: u32, observed: &Observed) -> Option<Violation> {
    let rules = &check.rules;
    if *rules == Rules::default() {
        return None;
    }
    let unmarked = |cause| Violation {
        cause,
        marks: Vec::new(),
    };

    let Some(profile) = observed
        .profile
        .as_ref()
        .filter(|profile| profile.ranks.len() == ranks as usize)
    else {
        return Some(unmarked(
            "Skep has no record of the program's MPI calls, which this check is about. Every \
             rank must call MPI_Init."
                .into(),
        ));
    };
    if let Some(violation) = forbidden_call(rules, profile) {
        return Some(violation);
    }
    if rules.no_findings
        && let Some(finding) = observed.findings.first()
    {
        return Some(unmarked(format!(
            "the output is right, but the program has a mistake. {}",
            finding.message
        )));
    }

    // One rank has nobody to talk to, so larger runs show whether the calls are made.
    let leaves_it_to_others = ranks == 1 && check.ranks.len() > 1;
    let required = if leaves_it_to_others {
        &[][..]
    } else {
        &rules.require
    };
    gap_in_record(rules, profile)
        .or_else(|| {
            required
                .iter()
                .find_map(|entry| missing_call(entry, profile))
        })
        .or_else(|| traffic::over_budget(rules, profile))
        .or_else(|| patterns::departure(rules.pattern?, profile))
        .or_else(|| {
            rules
                .all_ranks
                .then(|| traffic::idle_ranks(profile))
                .flatten()
        })
        .map(unmarked)
}

/// A call that the check requires by name is allowed, even if `forbid` covers it as another's form.
fn forbidden_call(rules: &Rules, profile: &Profile) -> Option<Violation> {
    let is_forbidden = |cost: &&CallCost| {
        let call = calls::as_written(cost);
        let is_required = rules.require.iter().flatten().any(|name| name == call);
        rules
            .forbid
            .iter()
            .any(|name| name == call || (!is_required && calls::is_forbidden_by(call, name)))
    };
    let mut forbidden: Vec<&CallCost> = profile.calls.iter().filter(is_forbidden).collect();
    forbidden.sort_by_key(|cost| (cost.frame.is_none(), cost.place()));

    let first = forbidden.first()?;
    let location = match (&first.frame, &first.library) {
        (Some(frame), _) => frame.location().unwrap_or_default(),
        (None, Some(library)) => format!(" through {library}"),
        (None, None) => String::new(),
    };
    let mut marks: Vec<SourceMark> = forbidden.iter().filter_map(|cost| mark(cost)).collect();
    marks.dedup();
    marks.truncate(MAX_MARKS);
    Some(Violation {
        cause: format!(
            "the program called {}{location}, which this check forbids.",
            calls::as_written(first)
        ),
        marks,
    })
}

fn mark(cost: &CallCost) -> Option<SourceMark> {
    let frame = cost.frame.as_ref()?;
    Some(SourceMark {
        file: frame.file.clone()?,
        line: frame.line?,
        column: None,
        severity: Severity::Error,
        message: format!("This check forbids {}.", calls::as_written(cost)),
    })
}

/// Says why the profile cannot show that the run kept within the rules' limits.
fn gap_in_record(rules: &Rules, profile: &Profile) -> Option<String> {
    let limits_traffic =
        rules.max_messages.is_some() || rules.max_bytes.is_some() || rules.pattern.is_some();
    if rules.forbid.is_empty() && !limits_traffic && !rules.no_findings {
        return None;
    }
    let cannot_tell = |reason: String| {
        Some(format!(
            "Skep cannot tell whether the program keeps this check's rules, because {reason}."
        ))
    };

    if profile.calls.len() >= Profile::MAX_CALLS
        || profile.calls.iter().any(|cost| cost.call.is_empty())
    {
        return cannot_tell("it calls MPI from too many places".into());
    }
    if let Some(lost_at) = &profile.lost_at {
        // After a call that it cannot model, the probe still counts calls. It sees none in a callback.
        let still_counts_calls = calls::spelling(lost_at).is_some();
        if limits_traffic || rules.no_findings || !still_counts_calls {
            return cannot_tell(format!("it could not follow the messages after {lost_at}"));
        }
    }

    let is_uncounted = |cost: &&CallCost| {
        matches!(
            calls::transfer(&cost.call),
            Transfer::OneSided | Transfer::Uncounted
        )
    };
    if limits_traffic && let Some(cost) = profile.calls.iter().find(is_uncounted) {
        return cannot_tell(format!("it does not count what {} moves", cost.call));
    }

    let has_call =
        |is_wanted: fn(&str) -> bool| profile.calls.iter().any(|cost| is_wanted(&cost.call));
    let starts_unknown_request =
        has_call(|call| call.starts_with("MPI_Start")) && !has_call(|call| call.ends_with("_init"));
    if starts_unknown_request
        && (limits_traffic || rules.forbid.iter().any(|name| calls::is_collective(name)))
    {
        return cannot_tell("it does not know the request that MPI_Start began".into());
    }
    None
}

/// Says why one entry of `require` is not met.
fn missing_call(entry: &[String], profile: &Profile) -> Option<String> {
    if entry.iter().any(|name| name == calls::INIT) {
        return None;
    }
    let is_meant = |cost: &&CallCost| {
        entry
            .iter()
            .any(|name| calls::is_meant_by(calls::as_written(cost), name))
    };
    let made: Vec<&CallCost> = profile
        .calls
        .iter()
        .filter(|cost| cost.count > 0)
        .filter(is_meant)
        .collect();
    let Some(first) = made.first() else {
        return Some(format!(
            "the program never called {}, which this check requires.",
            calls::any_of(entry)
        ));
    };

    if profile.ranks.len() == 1 || made.iter().any(|cost| may_move_data(cost, profile)) {
        return None;
    }
    let times: u64 = made
        .iter()
        .fold(0, |sum, cost| sum.saturating_add(cost.count));
    Some(format!(
        "the program called {} {}, but that moved no data from one rank to another. This check \
         requires a call that does.",
        calls::as_written(first),
        count(times, "time"),
    ))
}

/// This is false only if the profile proves that the call was empty, or stayed within one rank.
fn may_move_data(cost: &CallCost, profile: &Profile) -> bool {
    // The probe counts no bytes for a collective on an intercommunicator.
    let has_intercommunicator = || {
        profile
            .calls
            .iter()
            .any(|cost| cost.call == "MPI_Intercomm_create")
    };
    match calls::transfer(&cost.call) {
        Transfer::PointToPoint => {
            cost.bytes > 0 && traffic::between_ranks(profile).any(|traffic| traffic.bytes > 0)
        }
        Transfer::RoutedCollective | Transfer::UnroutedCollective => {
            cost.bytes > 0 || has_intercommunicator()
        }
        Transfer::OneSided | Transfer::Uncounted | Transfer::File | Transfer::Nothing => true,
    }
}
