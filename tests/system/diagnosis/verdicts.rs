//! The right verdict and lines for each faulty program, and none for a correct one. See
//! programs/verdicts/suite.h.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::{Cluster, MPIS, source};

/// One program of a suite, with the verdict that it should get.
struct Program {
    name: String,
    ranks: u32,
    /// The finding that it should get, unless it is correct.
    fault: Option<Fault>,
    /// The lines that the finding should name.
    lines: BTreeSet<u64>,
}

struct Fault {
    kind: String,
    /// Some words of the finding's message.
    words: String,
}

fn programs_in(text: &str) -> Vec<Program> {
    let mut programs: Vec<Program> = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        if let Some(heading) = line.strip_prefix("PROGRAM(") {
            programs.push(Program::from_heading(heading));
        } else if line.ends_with("/* here */") {
            programs.last_mut().unwrap().lines.insert(number);
        }
    }
    programs
}

impl Program {
    /// Parses the arguments of `PROGRAM`: a name, a number of ranks, and for a faulty program two
    /// strings.
    fn from_heading(heading: &str) -> Self {
        let fields: Vec<&str> = heading.split([',', ')']).collect();
        let quoted: Vec<&str> = heading.split('"').collect();
        let fault = quoted.get(3).map(|words| Fault {
            kind: quoted[1].into(),
            words: words.to_string(),
        });
        Self {
            name: fields[0].into(),
            ranks: fields[1].trim().parse().unwrap(),
            fault,
            lines: BTreeSet::new(),
        }
    }

    fn is_judged_rightly(&self, file: &str, cause: &Value, findings: &[Value]) -> bool {
        let Some(Fault { kind, words }) = &self.fault else {
            return cause == "completed" && findings.is_empty();
        };
        let Some(found) = findings.iter().find(|found| found["kind"] == *kind) else {
            return false;
        };
        let places = found["ranks"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|place| place["file"] == file);
        let lines: BTreeSet<u64> = places
            .map(|place| place["line"].as_u64().unwrap())
            .collect();
        let expected_cause = match kind.as_str() {
            "deadlock" => "deadlock",
            "truncation" => "mpi_abort",
            _ => "completed",
        };
        cause == expected_cause
            && findings.iter().all(|other| other["kind"] == *kind)
            && found["message"].as_str().unwrap().contains(words)
            && lines == self.lines
    }
}

/// Runs every program of a suite under both MPIs, on one node and on two. `at_least` guards against
/// a suite that is only partly parsed.
fn check_suite(file: &str, at_least: usize) {
    let cluster = Cluster::with_workers_of(2, 8, "");
    let [text, header] = [file, "suite.h"].map(|name| source(&format!("verdicts/{name}")));
    let programs = programs_in(&text);
    assert!(programs.len() >= at_least);

    let mut wrong = Vec::new();
    for (mpi, nodes) in MPIS.into_iter().flat_map(|mpi| [(mpi, 1), (mpi, 2)]) {
        let submit = |program: &Program| {
            let spec = json!({
                "mpi": mpi,
                "nodes": nodes,
                "ranks": program.ranks,
                "args": [program.name],
                "time_limit_s": 40,
            });
            cluster
                .admin
                .submit_texts(spec, &[(file, &text), ("suite.h", &header)])
        };
        // The other jobs reuse the first one's build, which they can do only once it has ended.
        let first = submit(&programs[0]);
        cluster.admin.starts(first);
        let mut jobs = vec![first];
        jobs.extend(programs[1..].iter().map(submit));

        for (program, id) in programs.iter().zip(jobs) {
            let outcome = cluster.admin.wait(id)["outcome"].take();
            let findings = cluster.admin.findings(id);
            if !program.is_judged_rightly(file, &outcome["cause"], &findings) {
                let messages: Vec<_> = findings
                    .iter()
                    .map(|found| format!("{} {}", found["kind"], found["message"]))
                    .collect();
                wrong.push(format!(
                    "{}, {mpi} on {nodes}: {outcome}\n{messages:#?}\n{}",
                    program.name,
                    cluster.admin.log(id)
                ));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn every_deadlock_is_stopped_and_placed() {
    check_suite("deadlocks.c", 30);
}

#[test]
fn every_mistake_is_found_and_placed() {
    check_suite("mistakes.c", 15);
}

#[test]
fn no_correct_program_is_accused() {
    check_suite("correct.c", 30);
}
