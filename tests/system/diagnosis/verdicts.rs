//! The right verdict and lines for each faulty program, and none for a correct one. See programs/verdicts/suite.h.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::{Cluster, MPIS, source};

#[derive(Default)]
struct Program {
    name: String,
    ranks: u32,
    /// The kind of its finding, and some of that one's words.
    fault: Option<(String, String)>,
    lines: BTreeSet<u64>,
}

fn programs_in(text: &str) -> Vec<Program> {
    let mut programs: Vec<Program> = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        if let Some(heading) = line.strip_prefix("PROGRAM(") {
            let (words, quoted): (Vec<_>, Vec<_>) = (
                heading.split([',', ')']).collect(),
                heading.split('"').collect(),
            );
            let fault = quoted
                .get(3)
                .map(|said| (quoted[1].into(), said.to_string()));
            programs.push(Program {
                name: words[0].into(),
                ranks: words[1].trim().parse().unwrap(),
                fault,
                ..Default::default()
            });
        } else if line.ends_with("/* here */") {
            programs.last_mut().unwrap().lines.insert(number);
        }
    }
    programs
}

impl Program {
    fn is_judged_rightly(&self, file: &str, cause: &Value, findings: &[Value]) -> bool {
        let Some((kind, words)) = &self.fault else {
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
        let expected_cause = match &**kind {
            "deadlock" => "deadlock",
            "truncation" => "mpi_abort",
            _ => "completed",
        };
        cause == expected_cause
            && findings.iter().all(|other| other["kind"] == *kind)
            && found["message"].as_str().unwrap().contains(words)
            && places
                .map(|place| place["line"].as_u64().unwrap())
                .collect::<BTreeSet<_>>()
                == self.lines
    }
}

/// Under both MPIs, on one node and on two.
fn judge(file: &str, at_least: usize) {
    let cluster = Cluster::with_workers_of(2, 8, "");
    let [text, header] = [file, "suite.h"].map(|name| source(&format!("verdicts/{name}")));
    let programs = programs_in(&text);
    assert!(programs.len() >= at_least);
    let mut wrong = Vec::new();
    for (mpi, nodes) in MPIS.into_iter().flat_map(|mpi| [(mpi, 1), (mpi, 2)]) {
        let submit = |program: &Program| {
            let spec = json!({"mpi": mpi, "nodes": nodes, "ranks": program.ranks, "args": [program.name], "time_limit_s": 40});
            cluster
                .admin
                .submit_texts(spec, &[(file, &text), ("suite.h", &header)])
        };
        for (program, id) in programs
            .iter()
            .zip(programs.iter().map(submit).collect::<Vec<_>>())
        {
            let outcome = cluster.admin.wait(id)["outcome"].take();
            let findings = cluster.admin.findings(id);
            if !program.is_judged_rightly(file, &outcome["cause"], &findings) {
                let said: Vec<_> = findings
                    .iter()
                    .map(|found| format!("{} {}", found["kind"], found["message"]))
                    .collect();
                wrong.push(format!(
                    "{}, {mpi} on {nodes}: {outcome}\n{said:#?}\n{}",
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
    judge("deadlocks.c", 30);
}

#[test]
fn every_mistake_is_found_and_placed() {
    judge("mistakes.c", 15);
}

#[test]
fn no_correct_program_is_accused() {
    judge("correct.c", 30);
}
