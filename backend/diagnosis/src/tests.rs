//! Records that no run in the tests makes: those of an earlier release, and those of a large launch.

use serde_json::json;
use skep_model::{
    CallSite, Cause, Finding, FindingKind, LaunchRecords, Outcome, RankSnapshot, RankState,
    ThreadCall, Violation,
};

use crate::{RunConditions, explain, trim_rank};

fn findings_of(launch: LaunchRecords, cause: Cause) -> Vec<Finding> {
    let node = "bee".parse().unwrap();
    let (explanation, _) = explain([(&node, &[launch][..])], &RunConditions::default());
    explanation.findings(&mut Outcome::new(cause, "It ended."), None, None)
}

#[test]
fn an_earlier_releases_collectives_are_compared_in_bytes() {
    let rank = |rank: u32, bytes: u64| {
        let step = json!({"ordinal": 1, "site": 0, "sizes": [bytes]});
        let log = json!({"communicator": 1, "count": 1, "digest": 0, "steps": [step]});
        json!({"rank": rank, "doing": "finished", "books": {"tallies": [], "collectives": [log]}})
    };
    let launch = json!({
        "launch": 0, "program": "a.out", "size": 2, "members": [],
        "sites": [{"call": "MPI_Bcast"}], "ranks": [rank(0, 4), rank(1, 8)],
    });

    let findings = findings_of(serde_json::from_value(launch).unwrap(), Cause::Completed);
    let expected =
        "Rank 0 called MPI_Bcast with 4 bytes, where rank 1 called MPI_Bcast with 8 bytes.";
    assert!(findings[0].message.starts_with(expected), "{findings:?}");
}

#[test]
fn a_finding_describes_only_a_few_of_a_ranks_threads() {
    let sites = (0..128).map(|index| CallSite {
        call: format!("MPI_Call{index}"),
        ..CallSite::default()
    });
    let rank = RankSnapshot {
        doing: RankState::Waiting,
        still_ms: 60_000,
        thread_calls: (0..128)
            .map(|site| ThreadCall { site, needs: None })
            .collect(),
        ..RankSnapshot::default()
    };
    let launch = LaunchRecords {
        size: 1,
        sites: sites.collect(),
        ranks: vec![rank],
        ..LaunchRecords::default()
    };
    assert_eq!(findings_of(launch, Cause::TimeLimit)[0].parts.len(), 8);
}

#[test]
fn one_of_many_ranks_keeps_its_first_violations_and_its_last() {
    let violation_at = |site| Violation {
        kind: FindingKind::LeakedHandle,
        site,
        other_site: None,
        count: 1,
        message: String::new(),
        advice: String::new(),
    };
    let mut rank = RankSnapshot {
        violations: (0..64).map(violation_at).collect(),
        ..RankSnapshot::default()
    };
    trim_rank(&mut rank, 1000);
    assert_eq!(rank.violations, [0, 1, 2, 63].map(violation_at));
}
