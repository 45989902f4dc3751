//! Replaying a trace of jobs with `skep simulate`.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{SKEP, assert_has, outcome, write_files};

fn simulate(trace: &str, config: &str) -> Result<Value, String> {
    let folder = tempfile::tempdir().unwrap();
    write_files(folder.path(), &[("t.swf", trace), ("c.toml", config)]);
    let mut command = Command::new(SKEP);
    command.args(["simulate", "t.swf", "--config", "c.toml", "--json"]);
    let (code, stdout, stderr) = outcome(command.current_dir(&folder));
    if code == 0 {
        Ok(serde_json::from_str(&stdout).unwrap())
    } else {
        Err(stderr)
    }
}

/// A trace in which the third job fits beside the first, and would be over before the second could
/// start. The fourth job never ran.
const TRACE: &str = "; MaxProcs: 4
1 0 -1 100 2 -1 -1 2 100 -1 1 1 1 -1 1 -1 -1 -1
2 10 -1 100.0 -1 -1 -1 4 200 -1 1 1 1 -1 1 -1 -1 -1
3 20 -1 50 2 -1 -1 2 60 -1 1 1 1 -1 1 -1 -1 -1
4 30 -1 -1 -1 -1 -1 2 60 -1 5 1 1 -1 1 -1 -1 -1
";

#[test]
fn a_trace_gives_the_figures_that_can_be_worked_out_by_hand() {
    let report = simulate(TRACE, "").unwrap();
    let plain = json!({
        "utilisation": 0.7,
        "mean_wait_s": 90.0,
        "max_wait_s": 180.0,
        "bounded_slowdown": 2.5,
    });
    assert_eq!(report["jobs"], 3);
    assert_eq!(report["left_out"], 1);
    assert_eq!(report["first_come_first_served"], plain);
    assert_eq!(
        report["configured"],
        json!({
            "utilisation": 0.875,
            "mean_wait_s": 30.0,
            "max_wait_s": 90.0,
            "bounded_slowdown": 1.3,
        })
    );
    assert_eq!(
        simulate(TRACE, "[scheduler]\nbackfill = false").unwrap()["configured"],
        plain
    );

    let from_windows = format!(
        "\u{feff}{}",
        TRACE.replace('\n', "\r\n").replace(" -1", "\t-1")
    );
    assert_eq!(simulate(&from_windows, ""), Ok(report));
}

#[test]
fn a_bad_trace_or_policy_is_refused_with_its_line() {
    assert_has(
        simulate(&TRACE.replace("100.0", "100,0"), "").unwrap_err(),
        "line 3: \"100,0\" is not a number",
    );
    assert_has(
        simulate(&TRACE[..TRACE.len() - 7], "").unwrap_err(),
        "line 5 has 16 numbers",
    );
    assert_has(simulate("; nothing", "").unwrap_err(), "has no job");
    assert_has(
        simulate(TRACE, "[scheduler]\nbackfil = true").unwrap_err(),
        "line 2",
    );
}
