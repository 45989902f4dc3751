//! Tests of assignments, judging and grades, through the crate's public functions.

mod comparison;
mod data;
mod definition;
mod grades;
mod rules;
mod schedule;

use jiff::tz::TimeZone;
use proptest::test_runner::{Config, RngSeed};
use skep_model::{Cause, FilePath, Outcome, Timestamp};

use crate::Check;
use crate::assignment::{ReadAssignment, read_folder};
use crate::judging::{Observed, Output};

/// The server's zone has summer time, and needs no database of zones.
fn zone() -> TimeZone {
    TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap()
}

fn time(text: &str) -> Timestamp {
    Timestamp::from_millis(text.parse::<jiff::Timestamp>().unwrap().as_millisecond())
}

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Reads a folder that has the definition, these files, and a solution.
fn read(definition: impl AsRef<[u8]>, files: &[(&str, &str)]) -> Result<ReadAssignment, String> {
    let mut folder: Vec<(FilePath, Vec<u8>)> = vec![(
        "assignment.toml".parse().unwrap(),
        definition.as_ref().to_vec(),
    )];
    for (path, text) in files.iter().chain(&[("solution/main.c", "int main() {}")]) {
        folder.push((path.parse().unwrap(), text.as_bytes().to_vec()));
    }
    read_folder(&folder, &zone()).map_err(|refusal| refusal.0)
}

/// Returns the check that has these keys.
fn check(keys: &str) -> Check {
    let read = read(
        format!("title = 'T'\n[[check]]\n{keys}"),
        &[("checker/judge.py", "")],
    );
    read.unwrap().assignment.checks.remove(0)
}

/// Returns an output in which each rank printed one of the texts.
fn output(texts: &[&str]) -> Output {
    Output(
        (0..)
            .zip(texts.iter().map(|text| text.to_string()))
            .collect(),
    )
}

fn succeeded(printed: &[&str]) -> Observed {
    Observed {
        outcome: Outcome::new(Cause::Completed, "It succeeded."),
        output: Ok(output(printed)),
        errors: String::new(),
        findings: Vec::new(),
        marks: Vec::new(),
        profile: None,
    }
}
