//! Every example of the gallery, started as its button starts it.

use serde_json::json;

use crate::harness::{Cluster, assert_has};

const FAULTS: [(&str, &str); 4] = [
    ("broken_deadlock.c", "deadlock"),
    ("broken_crash.c", "crash"),
    ("broken_types.c", "type_mismatch"),
    ("broken_buffering.c", "deadlock"),
];

#[test]
fn each_example_checks_its_result_or_shows_its_fault() {
    let cluster = Cluster::start();
    let (ada, browser) = (cluster.user("ada"), cluster.anonymous().log_in("ada"));
    let page = browser.get("/examples").text();
    let mut files: Vec<_> = page
        .split("formaction=\"/examples/")
        .skip(1)
        .map(|rest| rest.split('"').next().unwrap())
        .collect();
    let on_disk = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples"))
        .unwrap()
        .flatten();
    let mut on_disk: Vec<_> = on_disk
        .filter(|entry| entry.path().is_file())
        .map(|entry| entry.file_name())
        .collect();
    files.sort_unstable();
    on_disk.sort();
    assert_eq!(on_disk, files);

    let start = |file: &&str| {
        browser
            .form(&format!("/examples/{file}"), &[])
            .leads_to_job()
    };
    for (file, id) in files
        .iter()
        .zip(files.iter().map(start).collect::<Vec<_>>())
    {
        let fault = FAULTS
            .iter()
            .find(|(broken, _)| broken == file)
            .map(|(_, kind)| *kind);
        let job = ada.wait(id);
        let log = ada.log(id);
        let marks = ada.list(&format!("jobs/{id}/marks"));
        assert_eq!(
            ada.findings(id)
                .first()
                .map(|found| found["kind"].as_str().unwrap()),
            fault,
            "{file}: {log}"
        );
        assert_eq!(
            marks.first().map(|mark| &mark["file"]),
            fault.map(|_| json!(file)).as_ref(),
            "{marks:?}"
        );
        if fault.is_none() {
            assert_eq!(job["state"], "succeeded", "{file}: {log}");
            assert!(
                *file == "hello.c" || (log.contains("correct") && !log.contains("WRONG")),
                "{file}: {log}"
            );
        }
        if [
            "matrix_send.c",
            "matrix_scatter.c",
            "n_body.c",
            "heat.c",
            "ring.c",
        ]
        .contains(file)
        {
            for again in
                [1, 7].map(|ranks| ada.rerun(id, json!({"ranks": ranks, "args": ["9"]})).id())
            {
                ada.ends(again, "completed");
                assert!(
                    ada.log(again).contains("correct") && ada.findings(again).is_empty(),
                    "{file}"
                );
            }
        }
    }
}

#[test]
fn a_changed_copy_is_kept_and_the_two_matrix_programs_are_compared() {
    let cluster = Cluster::builder().args(&["--cores", "2"]).start();
    let (ada, browser) = (cluster.user("ada"), cluster.anonymous().log_in("ada"));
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
    let (ada, browser) = (cluster.user("ada"), cluster.anonymous().log_in("ada"));
    for language in ["C", "C++", "Fortran", "Python"] {
        browser
            .form("/editor", &[("name", language), ("language", language)])
            .expect(303);
        let id = browser
            .form("/editor/run", &[("folder", language), ("ranks", "2")])
            .expect(200)
            .json()["id"]
            .as_i64()
            .unwrap();
        ada.ends(id, "completed");
        assert_has(ada.log(id), "Hello from rank 1 of 2");
    }
    assert_has(
        browser.form("/editor", &[("name", "C")]).expect(409).text(),
        "already",
    );
}
