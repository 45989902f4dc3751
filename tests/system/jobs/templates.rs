//! Saved and published templates.

use serde_json::json;

use crate::harness::{Cluster, assert_has};

#[test]
fn a_template_outlasts_its_job_and_gives_what_a_submission_lacks() {
    let cluster = Cluster::start();
    let ada = cluster.user("ada");
    let bob = cluster.user("bob");
    let spec = json!({
        "command": "cat a b; echo $X $Y $1",
        "env": {"X": "x", "Y": "y"},
        "args": ["one"],
        "time_limit_s": 90,
    });
    let first = ada.submit_texts(spec, &[("a", "A"), ("b", "B")]);
    ada.ends(first, "completed");
    ada.prints(&format!("templates save lab {first} --about week-1"));
    ada.delete(&format!("/api/v1/jobs/{first}")).expect(204);

    assert_eq!(ada.prints("run --template lab"), "ABx y one\n");
    let own = ada.submit_texts(
        json!({"template": "lab", "env": {"Y": "z"}}),
        &[("b", "mine ")],
    );
    assert_eq!(ada.ends(own, "completed")["time_limit_s"], 90);
    assert_eq!(ada.log(own), "Amine x z one\n");

    let (_, _, stderr) = ada.run(&format!("templates save lab {own}"), "");
    assert_has(stderr, "ask to replace it");
    ada.prints(&format!("templates save lab {own} --force"));
    assert_eq!(ada.prints("run --template lab"), "Amine x z one\n");

    assert!(bob.list("templates").is_empty());
    let reply = bob.post("/api/v1/jobs", json!({"template": "lab"}));
    assert_has(reply.refusal(422, "invalid"), "no template \"lab\"");
    bob.post("/api/v1/templates", json!({"name": "theirs", "job": own}))
        .refusal(404, "not_found");
    ada.prints("templates delete lab");
    ada.ends(ada.rerun(own, json!({})).id(), "completed");
}

#[test]
fn an_admin_publishes_settings_to_which_students_bring_their_own_source() {
    let cluster = Cluster::start();
    let admin = &cluster.admin;
    let ada = cluster.user("ada");
    let files = [("solution.c", include_str!("../../../examples/ring.c"))];
    let solution = admin.submit_texts(json!({"ranks": 3}), &files);
    admin.ends(solution, "completed");
    admin.prints(&format!("templates save homework {solution} --no-files"));
    admin.prints("templates publish homework");
    let listed = ada.list("templates");
    assert_eq!(listed[0]["published"], true);
    assert_eq!(listed[0]["files"], json!([]));
    assert_eq!(listed[0]["spec"], json!({"ranks": 3}));
    ada.delete(&format!("/api/v1/templates/{}", listed[0]["id"]))
        .refusal(403, "forbidden");

    let submit = || {
        ada.upload(
            json!({"template": "homework"}),
            &[("mine.c", include_bytes!("../../../examples/hello.c"))],
        )
    };
    assert_eq!(ada.ends(submit().id(), "completed")["ranks"], 3);

    ada.post(
        "/api/v1/templates",
        json!({"name": "homework", "spec": {"ranks": 2}}),
    )
    .expect(201);
    let submitted = submit().id();
    assert_eq!(
        ada.ends(submitted, "completed")["ranks"],
        2,
        "her own comes first"
    );

    ada.prints("templates delete homework");
    admin.prints("templates withdraw homework");
    submit().refusal(422, "invalid");
    assert_has(
        admin.prints("audit"),
        "The template \"homework\" was withdrawn.",
    );
}

#[test]
fn run_on_a_published_template_runs_that_one_and_not_ones_own() {
    let cluster = Cluster::start();
    let ada = cluster.user("ada");
    let template = |text: &str| json!({"name": "lab", "spec": {"command": format!("echo {text}")}});
    let published = cluster
        .admin
        .post("/api/v1/templates", template("published"))
        .id();
    cluster.admin.prints("templates publish lab");
    ada.post("/api/v1/templates", template("own")).id();

    let browser = cluster.anonymous().log_in("ada");
    let job = browser
        .form(&format!("/templates/{published}/run"), &[])
        .leads_to_job();
    ada.ends(job, "completed");
    assert_eq!(ada.log(job), "published\n");
}

#[test]
fn a_source_without_a_main_joins_the_templates_program() {
    let cluster = Cluster::start();
    let ada = cluster.user("ada");
    let files = [
        (
            "driver.c",
            "int solve(void); int main(void) { return solve(); }",
        ),
        ("solve.c", "int solve(void) { return 1; }"),
    ];
    let first = ada.submit_texts(json!({}), &files);
    ada.wait(first);
    ada.prints(&format!("templates save lab {first}"));

    let sources = [("solve.c", "int solve(void) { return 0; }")];
    let own = ada.submit_texts(json!({"template": "lab"}), &sources);
    ada.ends(own, "completed");
}
