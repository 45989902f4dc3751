//! Advice on programs that are slow for a known reason, and the arrows of a short run.
//!
//! The analysis itself is tested on exact records, in the diagnosis crate. A real run is held to its
//! cause only if its own profile says that the machine left it alone.

use serde_json::{Value, json};

use crate::harness::{Cluster, MPIS, User, assert_has, line_of, program};

/// A cause in `slow.c`, with its ranks and the part of the run that it is built to cost.
type Case = (&'static str, u32, f64);

const CASES: [Case; 8] = [
    ("imbalance", 3, 0.44),
    ("serial_part", 3, 0.5),
    ("late_sender", 2, 0.5),
    ("chain", 3, 0.67),
    ("tiny_messages", 2, 0.5),
    ("loop_of_sends", 3, 0.5),
    ("needless_barriers", 3, 0.56),
    ("file_io", 2, 0.5),
];
/// The kernel does not count every delay, such as that of a slow disk. So a run may be repeated.
const ATTEMPTS: usize = 4;

fn launches(user: &User, id: i64) -> Vec<Value> {
    user.ends(id, "completed");
    let reply = user.get(&format!("/api/v1/jobs/{id}/profile")).expect(200);
    reply.json()["launches"].as_array().unwrap().clone()
}

fn was_disturbed(profile: &Value) -> bool {
    let starts = profile["rank_starts_ns"].as_array().unwrap();
    profile["starved_share"].as_f64().unwrap() > 0.1
        || starts
            .iter()
            .any(|start| start.as_u64().unwrap() > 20_000_000)
}

fn is_as_built(profile: &Value, (cause, _, share): Case, is_tuned: bool) -> bool {
    let advice = profile["advice"].as_array().unwrap();
    let is_right = match advice.first() {
        None => is_tuned,
        Some(first) => {
            !is_tuned
                && first["cause"] == cause
                && (first["share"].as_f64().unwrap() - share).abs() < 0.25
        }
    };
    is_right && profile["unjudged"].is_null()
}

/// Runs the cases in one job, which has a profile for each.
fn check(user: &User, spec: &Value, cases: &[Case], is_tuned: bool) {
    let mut cases = cases.to_vec();
    let mut wrong = Vec::new();
    for _ in 0..ATTEMPTS {
        let twin = if is_tuned { "tuned" } else { "" };
        let runs: Vec<String> = cases
            .iter()
            .map(|(cause, ranks, _)| format!("mpirun -n {ranks} ./a.out {cause} {twin}"))
            .collect();
        let mut spec = spec.clone();
        spec["command"] = format!("mpicc -g -fopenmp slow.c && {}", runs.join(" && ")).into();
        let profiles = launches(user, user.submit(spec, &program("slow.c")));
        assert_eq!(profiles.len(), cases.len());

        wrong.clear();
        for (case, profile) in std::mem::take(&mut cases).into_iter().zip(profiles) {
            if !was_disturbed(&profile) && !is_as_built(&profile, case, is_tuned) {
                wrong.push(json!([
                    case.0,
                    twin,
                    profile["unjudged"],
                    profile["advice"]
                ]));
                cases.push(case);
            }
        }
        if cases.is_empty() {
            return;
        }
    }
    panic!("{wrong:#?}");
}

#[test]
fn each_cause_is_named_with_its_size_and_its_tuned_twin_gets_no_advice() {
    let cluster = Cluster::with_workers_of(1, 3, "");
    for is_tuned in [false, true] {
        check(&cluster.admin, &json!({"ranks": 3}), &CASES, is_tuned);
        check(
            &cluster.admin,
            &json!({"ranks": 1, "threads": 2}),
            &[("idle_threads", 1, 0.5)],
            is_tuned,
        );
    }
}

#[test]
fn what_the_api_says_on_speed_is_in_the_commands_and_the_pages_and_is_no_finding() {
    let cluster = Cluster::start();
    let ada = cluster.user("ada");
    let (code, _, at_the_end) = ada.run(
        &format!(
            "run {} -n 2 --interactive=true -- late_sender",
            program("slow.c").display()
        ),
        "",
    );
    assert_eq!(code, 0, "{at_the_end}");
    assert!(ada.findings(1).is_empty());

    let profile = launches(&ada, 1).remove(0);
    let browser = cluster.anonymous().log_in("ada");
    let page = |path: &str| browser.get(path).expect(200).text();
    let Some(advice) = profile["advice"].get(0) else {
        assert!(
            was_disturbed(&profile) || profile["unjudged"].is_null(),
            "{profile}"
        );
        return;
    };
    for printed in [at_the_end, ada.prints("show 1"), ada.prints("profile 1")] {
        assert_has(printed, advice["message"].as_str().unwrap());
    }
    for shown in [page("/jobs/1"), page("/jobs/1/profile")] {
        assert_has(&shown, "Why it is slow");
        assert_has(
            shown,
            &format!("/jobs/1/source?file=slow.c#L{}", advice["lines"][0]["line"]),
        );
    }
}

#[test]
fn a_ring_across_two_nodes_is_drawn_in_order_with_the_message_that_nobody_received() {
    let cluster = Cluster::with_workers_of(2, 2, "");
    let ada = cluster.user("ada");
    let line = |mark| line_of("token.c", mark);
    for mpi in MPIS {
        let id = ada.submit(
            json!({"mpi": mpi, "nodes": 2, "ranks": 3}),
            &program("token.c"),
        );
        let profile = launches(&ada, id).remove(0);
        let place = |end: &Value| {
            let call = end["call"]
                .as_u64()
                .map(|index| &profile["calls"][index as usize]["frame"]["line"]);
            json!([end["step"], call])
        };
        let messages = profile["messages"].as_array().unwrap().iter();
        let drawn: Vec<Value> = messages
            .map(|message| {
                json!([
                    message["from"],
                    message["to"],
                    message["tag"],
                    place(&message["sent"]),
                    place(&message["received"])
                ])
            })
            .collect();
        let expected = [
            json!([0, 1, 7, [0, line("pass")], [1, line("take")]]),
            json!([1, 0, 9, [2, line("stray")], [null, null]]),
            json!([1, 2, 7, [3, line("pass")], [4, line("take")]]),
            json!([2, 0, 7, [5, line("pass")], [6, line("home")]]),
        ];
        assert_eq!(drawn, expected);

        let trace = ada.get(&format!("/api/v1/jobs/{id}/trace")).json();
        let flows = trace["traceEvents"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|event| event["cat"] == "message");
        assert_eq!(
            flows
                .map(|event| event["ph"].as_str().unwrap())
                .collect::<String>(),
            "sfisfsf"
        );
        assert_has(ada.prints(&format!("profile {id}")), "never");
    }
}
