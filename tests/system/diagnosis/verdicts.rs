//! The right verdict and lines for each faulty program, and none for a correct one. See
//! programs/verdicts/suite.h.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::{Cluster, MPIS, source};

/// One program of a suite, with the verdict that it should get.
#[derive(Clone)]
struct Program {
    name: String,
    ranks: u32,
    /// The finding that it should get, unless it is correct.
    fault: Option<Fault>,
    /// The lines that the finding should name.
    lines: BTreeSet<u64>,
}

#[derive(Clone)]
struct Fault {
    /// The finding has one of these kinds.
    kinds: Vec<String>,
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
            kinds: quoted[1].split('|').map(Into::into).collect(),
            words: words.to_string(),
        });
        Self {
            name: fields[0].into(),
            ranks: fields[1].trim().parse().unwrap(),
            fault,
            lines: BTreeSet::new(),
        }
    }

    fn needs_thread_level(&self) -> bool {
        ["thread", "funneled", "serialized"]
            .iter()
            .any(|level| self.name.contains(level))
    }

    fn is_judged_rightly(&self, file: &str, cause: &Value, findings: &[Value]) -> bool {
        let Some(Fault { kinds, words }) = &self.fault else {
            return cause == "completed" && findings.is_empty();
        };
        let is_expected = |found: &Value| kinds.iter().any(|kind| found["kind"] == *kind);
        let Some(found) = findings.first() else {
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
        // A failure's ranks are at one line. The second line of the mistake behind it is only a part.
        let mut lines_with_parts = lines.clone();
        let parts = found["parts"].as_array().unwrap();
        lines_with_parts.extend(
            parts
                .iter()
                .filter_map(|part| part["frame"]["line"].as_u64()),
        );

        let expected_cause = match found["kind"].as_str().unwrap() {
            "deadlock" => "deadlock",
            "truncation" | "mpi_error" | "mpi_abort" => "mpi_abort",
            "crash" | "failed_check" => "signal",
            // A block that is too long makes MPI end the job.
            "collective_mismatch" if kinds.iter().any(|kind| kind == "mpi_error") => "mpi_abort",
            _ => "completed",
        };
        cause == expected_cause
            && findings.iter().all(is_expected)
            && found["message"].as_str().unwrap().contains(words)
            && (lines == self.lines
                || (found["kind"] == "mpi_error" && lines_with_parts == self.lines))
    }
}

/// One job of a suite.
struct Run {
    program: Program,
    mpi: &'static str,
    nodes: u32,
    is_strict: bool,
}

/// A file of programs, which are built together.
struct Suite {
    file: &'static str,
    text: String,
    programs: Vec<Program>,
}

impl Suite {
    /// `at_least` guards against a suite that is only partly parsed.
    fn read(file: &'static str, at_least: usize) -> Self {
        let text = source(&format!("verdicts/{file}"));
        let programs = programs_in(&text);
        assert!(programs.len() >= at_least);
        Self {
            file,
            text,
            programs,
        }
    }

    /// Runs each program under both MPIs, on one node and on two.
    fn runs_everywhere(&self) -> Vec<Run> {
        let mut runs = Vec::new();
        for (mpi, nodes) in MPIS.into_iter().flat_map(|mpi| [(mpi, 1), (mpi, 2)]) {
            runs.extend(self.programs.iter().map(|program| Run {
                program: program.clone(),
                mpi,
                nodes,
                is_strict: false,
            }));
        }
        runs
    }

    /// Takes fewer jobs than [`Self::runs_everywhere`]. A faulty program runs under both MPIs, under
    /// one of them on two nodes. The correct ones share their jobs, and run in both modes.
    fn runs_by_turns(&self) -> Vec<Run> {
        let (faulty, mut correct): (Vec<Program>, Vec<Program>) = self
            .programs
            .iter()
            .cloned()
            .partition(|program| program.fault.is_some());
        let shared_sizes: BTreeSet<u32> = correct
            .extract_if(.., |program| !program.needs_thread_level())
            .map(|program| program.ranks)
            .collect();
        correct.extend(shared_sizes.into_iter().map(|ranks| Program {
            name: "all".into(),
            ranks,
            fault: None,
            lines: BTreeSet::new(),
        }));

        let faulty = faulty
            .iter()
            .map(|program| (program, program.name.contains("strict")));
        let correct = correct
            .iter()
            .flat_map(|program| [(program, false), (program, true)]);
        let mut runs = Vec::new();
        for (turn, (program, is_strict)) in (0..).zip(faulty.chain(correct)) {
            for (offset, mpi) in (0..).zip(MPIS) {
                let nodes = program.ranks.min(1 + (turn + offset) % 2);
                runs.push(Run {
                    program: program.clone(),
                    mpi,
                    nodes,
                    is_strict,
                });
            }
        }
        runs
    }

    fn check(&self, mut runs: Vec<Run>) {
        let cluster = Cluster::with_workers_of(2, 8, "");
        let header = source("verdicts/suite.h");
        let submit = |run: &Run| {
            let spec = json!({
                "mpi": run.mpi,
                "nodes": run.nodes,
                "ranks": run.program.ranks,
                "args": [run.program.name],
                "strict": run.is_strict,
                "time_limit_s": 60,
            });
            cluster
                .admin
                .submit_texts(spec, &[(self.file, &self.text), ("suite.h", &header)])
        };

        let build_of = |run: &Run| (run.mpi, run.is_strict);
        runs.sort_by_key(build_of);
        let mut wrong = Vec::new();
        for runs in runs.chunk_by(|run, next| build_of(run) == build_of(next)) {
            // The other jobs reuse the first one's build, which they can do only once it has ended.
            let first = submit(&runs[0]);
            cluster.admin.starts(first);
            let mut jobs = vec![first];
            jobs.extend(runs[1..].iter().map(submit));

            for (run, id) in runs.iter().zip(jobs) {
                let outcome = cluster.admin.wait(id)["outcome"].take();
                let findings = cluster.admin.findings(id);
                if !run
                    .program
                    .is_judged_rightly(self.file, &outcome["cause"], &findings)
                {
                    wrong.push(run.describe(&outcome, &findings, &cluster.admin.log(id)));
                }
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }
}

impl Run {
    fn describe(&self, outcome: &Value, findings: &[Value], log: &str) -> String {
        let Self {
            program,
            mpi,
            nodes,
            is_strict,
        } = self;
        let messages: Vec<_> = findings
            .iter()
            .map(|found| format!("{} {}", found["kind"], found["message"]))
            .collect();
        format!(
            "{}, {mpi} on {nodes}, strict {is_strict}: {outcome}\n{messages:#?}\n{log}",
            program.name
        )
    }
}

fn check_everywhere(file: &'static str, at_least: usize) {
    let suite = Suite::read(file, at_least);
    suite.check(suite.runs_everywhere());
}

/// Checks a file that has faulty programs, and correct twins that look much like them.
pub(super) fn check_twins(file: &'static str, at_least: usize) {
    let suite = Suite::read(file, at_least);
    suite.check(suite.runs_by_turns());
}

#[test]
fn every_deadlock_is_stopped_and_placed() {
    check_everywhere("deadlocks.c", 30);
}

#[test]
fn every_mistake_is_found_and_placed() {
    check_everywhere("mistakes.c", 15);
}

#[test]
fn no_correct_program_is_accused() {
    check_everywhere("correct.c", 30);
}
