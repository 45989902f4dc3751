//! Rules about MPI calls, judged on profiles.

use skep_model::{
    CallCost, Finding, FindingKind, Frame, Profile, RankTime, Traffic, VariableTable,
};

use super::{check, succeeded};
use crate::Failure;
use crate::judging::judge;

/// Returns a profile in which all ranks make each call with these bytes, on a line of its own. Each
/// pair of ranks stands for one message of 8 bytes.
fn profile(size: u32, calls: &[(&str, u64)], messages: &[(u32, u32)]) -> Profile {
    let rank = |rank| RankTime {
        rank,
        node: "node".parse().unwrap(),
        compute_ns: 0,
        mpi_ns: 0,
    };
    let cost = |(&(call, bytes), line): (&(&str, u64), u32)| CallCost {
        call: format!("MPI_{call}"),
        frame: Some(Frame {
            function: None,
            file: Some("ring.c".into()),
            line: Some(line),
            source: None,
        }),
        ranks: size,
        count: size.into(),
        bytes,
        ..CallCost::default()
    };
    let traffic = |&(from, to): &(u32, u32)| Traffic {
        from,
        to,
        messages: 1,
        bytes: 8,
        collective_bytes: 0,
    };
    Profile {
        ranks: (0..size).map(rank).collect(),
        calls: calls.iter().zip(1..).map(cost).collect(),
        ranks_per_cell: 1,
        traffic: messages.iter().map(traffic).collect(),
        ..Profile::default()
    }
}

fn failure(keys: &str, profile: &Profile) -> Option<Failure> {
    let check = check(&format!("ranks = {}\n{keys}", profile.ranks.len()));
    let mut observed = succeeded(&[]);
    observed.profile = Some(profile.clone());
    judge(&check, &check.runs(1)[0], &observed, None)
}

/// An empty `cause` means that the run must pass.
#[track_caller]
fn assert_verdict(keys: &str, profile: &Profile, cause: &str) {
    let message = failure(keys, profile)
        .map(|failure| failure.message)
        .unwrap_or_default();
    assert!(
        message.contains(cause) && message.is_empty() == cause.is_empty(),
        "{keys} should say {cause:?}, and says {message:?}"
    );
}

#[test]
fn a_forbidden_call_is_marked_on_its_line() {
    let failure = failure(
        "forbid = 'MPI_Bcast'",
        &profile(2, &[("Barrier", 0), ("Bcast", 0)], &[]),
    )
    .unwrap();
    assert_eq!(
        failure.message,
        "With 2 ranks, the program called MPI_Bcast at ring.c:2, which this check forbids."
    );
    assert_eq!(
        (failure.marks[0].file.as_str(), failure.marks[0].line),
        ("ring.c", 2)
    );
}

#[test]
fn a_forbidden_collective_takes_its_other_forms_with_it() {
    let cases = [
        ("forbid = 'MPI_Bcast'", "Ibcast", "called MPI_Ibcast"),
        (
            "forbid = 'MPI_Bcast'",
            "Bcast_init",
            "called MPI_Bcast_init",
        ),
        ("forbid = 'MPI_Bcast'\nrequire = 'MPI_Ibcast'", "Ibcast", ""),
        ("forbid = 'MPI_Ibcast'", "Bcast", ""),
        ("forbid = 'MPI_Send'", "Isend", ""),
        ("forbid = 'MPI_Reduce'", "Reduce_scatter", ""),
        ("forbid = 'MPI_Recv'", "Mrecv", "called MPI_Recv"),
        (
            "forbid = 'collectives'",
            "Ineighbor_alltoallw",
            "called MPI_Ineighbor_alltoallw",
        ),
        ("forbid = 'collectives'", "Barrier", ""),
        ("forbid = 'collectives'\nrequire = 'MPI_Scan'", "Scan", ""),
    ];
    for (keys, call, cause) in cases {
        assert_verdict(keys, &profile(2, &[(call, 8)], &[]), cause);
    }
}

#[test]
fn a_required_call_must_move_data_between_ranks() {
    let either = "require = 'MPI_Sendrecv|MPI_Isend'";
    assert_verdict(either, &profile(2, &[("Isend", 8)], &[(0, 1)]), "");
    assert_verdict(
        either,
        &profile(2, &[("Send", 8)], &[(0, 1)]),
        "never called MPI_Sendrecv or MPI_Isend",
    );
    assert_verdict(
        either,
        &profile(2, &[("Isend", 0), ("Send", 8)], &[(0, 1)]),
        "moved no data",
    );
    assert_verdict(
        either,
        &profile(2, &[("Isend", 8)], &[(0, 0), (1, 1)]),
        "moved no data",
    );
    assert_verdict(
        "require = 'MPI_Bcast'",
        &profile(2, &[("Bcast", 0)], &[]),
        "moved no data",
    );
    assert_verdict(
        "require = 'MPI_Bcast'",
        &profile(1, &[("Bcast", 0)], &[]),
        "",
    );
    assert_verdict(
        "require = 'MPI_Bcast'",
        &profile(1, &[], &[]),
        "never called",
    );
    assert_verdict(
        "require = ['MPI_Init', 'MPI_Barrier']",
        &profile(2, &[("Barrier", 0)], &[]),
        "",
    );
}

#[test]
fn one_rank_need_not_send_if_the_check_has_larger_runs() {
    let check = check("ranks = [1, 2]\nrequire = 'MPI_Send'\nall_ranks = true\npattern = 'ring'");
    let has_passed = check.runs(1).into_iter().map(|run| {
        let mut observed = succeeded(&[]);
        observed.profile = Some(profile(run.ranks, &[], &[]));
        judge(&check, &run, &observed, None).is_none()
    });
    assert_eq!(has_passed.collect::<Vec<_>>(), [true, false]);
}

#[test]
fn a_method_of_mpi4py_counts_as_the_call_that_it_is_named_after() {
    let from_line = |source: &str| {
        let mut profile = profile(2, &[("Send", 8), ("Mrecv", 8)], &[(1, 0)]);
        for frame in profile.calls.iter_mut().flat_map(|cost| &mut cost.frame) {
            frame.file = Some("sum.py".into());
            frame.source = Some(source.into());
        }
        profile
    };
    let keys = "require = 'MPI_Reduce'\nforbid = 'MPI_Send'";
    assert_verdict(keys, &from_line("total = comm.reduce(part)"), "");
    assert_verdict(
        keys,
        &from_line("hand_over(part)  # comm.reduce(part)"),
        "called MPI_Send",
    );
    assert_verdict(
        keys,
        &from_line("comm.send(functools.reduce(add, parts), 0)"),
        "called MPI_Send",
    );
}

#[test]
fn no_limit_is_met_by_a_record_with_a_gap() {
    let lost_at = |call: &str| Profile {
        lost_at: Some(call.into()),
        ..profile(2, &[], &[])
    };
    let cases = [
        (
            "forbid = 'MPI_Bcast'",
            profile(2, &[("Barrier", 0); Profile::MAX_CALLS], &[]),
            "too many places",
        ),
        (
            "forbid = 'MPI_Bcast'",
            lost_at("a callback"),
            "after a callback",
        ),
        ("forbid = 'MPI_Bcast'", lost_at("MPI_Cancel"), ""),
        (
            "forbid = 'MPI_Bcast'",
            profile(2, &[("Start", 0)], &[]),
            "MPI_Start",
        ),
        (
            "forbid = 'MPI_Bcast'",
            profile(2, &[("Send_init", 8), ("Start", 0)], &[]),
            "",
        ),
        ("max_messages = 5", lost_at("MPI_Send"), "after MPI_Send"),
        (
            "no_findings = true",
            lost_at("MPI_Cancel"),
            "after MPI_Cancel",
        ),
        (
            "max_bytes = 5",
            profile(2, &[("Put", 0)], &[]),
            "what MPI_Put moves",
        ),
    ];
    for (keys, profile, cause) in cases {
        assert_verdict(keys, &profile, cause);
    }

    let check = check("forbid = 'MPI_Bcast'");
    let without_profile = judge(&check, &check.runs(1)[0], &succeeded(&[]), None).unwrap();
    assert!(without_profile.message.contains("must call MPI_Init"));
}

#[test]
fn budgets_count_what_leaves_a_rank() {
    let mut sent = profile(
        2,
        &[("Allreduce", 100), ("Bcast", 10)],
        &[(0, 1), (1, 0), (1, 1)],
    );
    sent.traffic[0].collective_bytes = 10;
    assert_verdict("max_messages = 2\nmax_bytes = 126", &sent, "");
    assert_verdict(
        "max_messages = 1",
        &sent,
        "sent 2 point-to-point messages, and this check allows 1.",
    );
    assert_verdict("max_bytes = 125", &sent, "sent 126 bytes");
    sent.traffic[0].messages = u64::MAX;
    assert_verdict("max_messages = 2", &sent, "allows 2.");
}

#[test]
fn every_rank_must_move_data() {
    let cases = [
        (profile(1, &[], &[]), ""),
        (profile(2, &[], &[(1, 0)]), ""),
        (profile(4, &[("Allreduce", 8)], &[]), ""),
        (profile(4, &[("Win_create", 0), ("Put", 0)], &[]), ""),
        (
            profile(
                4,
                &[("Allreduce", 0), ("Barrier", 0), ("Win_create", 0)],
                &[],
            ),
            "ranks 0-3 sent no data",
        ),
        (
            profile(4, &[], &[(0, 1), (2, 2)]),
            "ranks 2, 3 sent no data",
        ),
    ];
    for (profile, cause) in cases {
        assert_verdict("all_ranks = true", &profile, cause);
    }
}

#[test]
fn a_finding_fails_only_a_check_that_asks_for_none() {
    let mut observed = succeeded(&[]);
    observed.profile = Some(profile(1, &[], &[]));
    observed.findings.push(Finding {
        variables: Vec::new(),
        kind: FindingKind::UnreceivedMessage,
        message: "Nobody received it.".into(),
        ranks: Vec::new(),
        parts: Vec::new(),
        advice: None,
    });
    let failures = ["all_ranks = true", "no_findings = true"]
        .map(check)
        .map(|check| judge(&check, &check.runs(1)[0], &observed, None));
    assert_eq!(failures[0], None);
    assert_eq!(failures[1].as_ref().unwrap().findings, observed.findings);
}

#[test]
fn a_report_keeps_no_variables() {
    let table = VariableTable {
        function: "main".into(),
        file: None,
        columns: Vec::new(),
        rows: Vec::new(),
        omitted_ranks: 0,
    };
    let mut observed = succeeded(&[]);
    observed.findings.push(Finding {
        kind: FindingKind::Crash,
        message: "It crashed.".into(),
        ranks: Vec::new(),
        parts: Vec::new(),
        advice: None,
        variables: vec![table],
    });
    let check = check("no_findings = true");
    let failure = judge(&check, &check.runs(1)[0], &observed, None).unwrap();
    assert_eq!(failure.findings[0].variables, []);
}

/// Returns the messages of a program, with the patterns that they fit from 6 ranks on.
fn programs(size: u32) -> [(Vec<(u32, u32)>, &'static str); 7] {
    let to_each = |from: fn(u32) -> u32| (1..size).map(|rank| (from(rank), rank)).collect();
    let pairs = (0..size).flat_map(|from| (0..size).map(move |to| (from, to)));
    [
        (
            (0..size).map(|rank| (rank, (rank + 1) % size)).collect(),
            "ring",
        ),
        (
            (0..size).map(|rank| ((rank + 1) % size, rank)).collect(),
            "ring",
        ),
        (to_each(|rank| rank - 1), "chain"),
        ((0..size - 1).map(|rank| (rank, size - 1)).collect(), "star"),
        (to_each(|rank| (rank - 1) / 2), "tree"),
        (to_each(|rank| rank & (rank - 1)), "tree"),
        (pairs.collect(), "all_to_all"),
    ]
}

#[test]
fn each_pattern_takes_its_own_programs_and_no_others() {
    for size in [1, 2, 3, 4, 5, 6, 8, 13, 32] {
        for (messages, own) in programs(size) {
            let profile = profile(size, &[], &messages);
            assert_verdict(&format!("pattern = '{own}'"), &profile, "");
            for other in ["ring", "chain", "star", "tree", "all_to_all"] {
                if size >= 6 && other != own {
                    assert_verdict(
                        &format!("pattern = '{other}'"),
                        &profile,
                        "breaks the check's pattern",
                    );
                }
            }
        }
    }
    assert_verdict("pattern = 'star'", &profile(2, &[], &[]), "no rank sent");
    assert_verdict(
        "pattern = 'ring'",
        &profile(2, &[], &[(0, 1)]),
        "rank 1 sent nothing to rank 0",
    );
    assert_verdict(
        "pattern = 'ring'",
        &profile(4, &[], &[(0, 2)]),
        "rank 0 sent to rank 2",
    );
}
