//! Every example of the gallery, started as its button starts it.

use std::fs;

use serde_json::json;

use crate::harness::{Cluster, User, assert_has};

/// The examples that are broken on purpose, each with the kind of its finding.
const FAULTS: [(&str, &str); 4] = [
    ("broken_deadlock.c", "deadlock"),
    ("broken_crash.c", "crash"),
    ("broken_types.c", "type_mismatch"),
    ("broken_buffering.c", "deadlock"),
];

/// The examples that take a size as their argument, and work on any number of ranks.
const RESIZABLE: [&str; 5] = [
    "matrix_send.c",
    "matrix_scatter.c",
    "n_body.c",
    "heat.c",
    "ring.c",
];

#[test]
fn each_example_checks_its_result_or_shows_its_fault() {
    let cluster = Cluster::start();
    let ada = cluster.user("ada");
    let browser = cluster.anonymous().log_in("ada");
    let files = examples_on_the_page(&browser);
    assert_eq!(files, examples_on_disk());

    let start = |file: &String| {
        browser
            .form(&format!("/examples/{file}"), &[])
            .leads_to_job()
    };
    let jobs: Vec<i64> = files.iter().map(start).collect();
    for (file, id) in files.iter().zip(jobs) {
        ada.wait(id);
        match FAULTS.iter().find(|(broken, _)| broken == file) {
            Some((_, kind)) => assert_shows_its_fault(&ada, id, file, kind),
            None => assert_is_correct(&ada, id, file),
        }
        if RESIZABLE.contains(&file.as_str()) {
            assert_is_correct_at_other_sizes(&ada, id, file);
        }
    }
}

fn examples_on_the_page(browser: &User) -> Vec<String> {
    let page = browser.get("/examples").text();
    let buttons = page.split("formaction=\"/examples/").skip(1);
    let mut files: Vec<String> = buttons
        .map(|rest| rest.split('"').next().unwrap().to_owned())
        .collect();
    files.sort();
    files
}

fn examples_on_disk() -> Vec<String> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap().flatten() {
        if entry.path().is_file() {
            files.push(entry.file_name().into_string().unwrap());
        }
    }
    files.sort();
    files
}

fn assert_shows_its_fault(user: &User, id: i64, file: &str, kind: &str) {
    let log = user.log(id);
    let findings = user.findings(id);
    assert!(!findings.is_empty(), "{file}: {log}");
    assert_eq!(findings[0]["kind"], kind, "{file}: {log}");

    let marks = user.list(&format!("jobs/{id}/marks"));
    assert_eq!(marks[0]["file"], file, "{marks:?}");
}

fn assert_is_correct(user: &User, id: i64, file: &str) {
    let log = user.log(id);
    assert_eq!(user.job(id)["state"], "succeeded", "{file}: {log}");
    assert!(user.findings(id).is_empty(), "{file}: {log}");
    let marks = user.list(&format!("jobs/{id}/marks"));
    assert!(marks.is_empty(), "{marks:?}");

    if file != "hello.c" {
        assert!(log.contains("correct"), "{file}: {log}");
        assert!(!log.contains("WRONG"), "{file}: {log}");
    }
}

fn assert_is_correct_at_other_sizes(user: &User, id: i64, file: &str) {
    let rerun = |ranks| user.rerun(id, json!({"ranks": ranks, "args": ["9"]})).id();
    for again in [1, 7].map(rerun) {
        user.ends(again, "completed");
        assert!(user.log(again).contains("correct"), "{file}");
        assert!(user.findings(again).is_empty(), "{file}");
    }
}

#[test]
fn a_changed_copy_is_kept_and_the_two_matrix_programs_are_compared() {
    let cluster = Cluster::builder().args(&["--cores", "2"]).start();
    let ada = cluster.user("ada");
    let browser = cluster.anonymous().log_in("ada");
    ada.put(
        "/api/v1/home/files/examples/matrix_send/matrix_send.c",
        b"mine",
    )
    .expect(200);
    let address = browser
        .form("/examples", &[])
        .expect(303)
        .header("location")
        .to_owned();
    for study in ada.list("jobs") {
        ada.ends(study["id"].as_i64().unwrap(), "completed");
    }
    assert_eq!(ada.job(1)["spec"]["folder"], "examples/matrix_send-2");
    assert_eq!(
        ada.get("/api/v1/home/files/examples/matrix_send/matrix_send.c")
            .text(),
        "mine"
    );
    assert_has(browser.get(&address).text(), "<g class=\"series-2\">");
}

#[test]
fn a_new_project_runs_in_each_language() {
    let cluster = Cluster::start();
    let ada = cluster.user("ada");
    let browser = cluster.anonymous().log_in("ada");
    for language in ["C", "C++", "Fortran", "Python"] {
        browser
            .form("/editor", &[("name", language), ("language", language)])
            .expect(303);
        let run = browser.form("/editor/run", &[("folder", language), ("ranks", "2")]);
        let id = run.expect(200).json()["id"].as_i64().unwrap();
        ada.ends(id, "completed");
        assert_has(ada.log(id), "Hello from rank 1 of 2");
    }
    assert_has(
        browser.form("/editor", &[("name", "C")]).expect(409).text(),
        "already",
    );
}
