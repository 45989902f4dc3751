//! The audit log.

use serde_json::{Value, json};

use crate::harness::{Cluster, PASSWORD, assert_has};
use crate::system::support::column;

#[test]
fn the_audit_log_records_who_did_what_and_no_password() {
    let cluster = Cluster::with_workers(0, "");
    let admin = &cluster.admin;
    let stranger = cluster.anonymous();
    let id = cluster.user("ada").submit_spec(json!({"command": "true"}));

    admin.prints("users disable ada");
    stranger.try_password("ada", PASSWORD).expect(403);
    admin.prints("users enable ada");
    stranger.try_password("ada", PASSWORD).expect(201);
    admin.cancel(id);
    // People sometimes type their password in place of their name.
    stranger.try_password("my secret", "x").expect(401);

    let describe = |entry: &Value| {
        let actor = entry["actor"].as_str().unwrap_or("-");
        format!("{actor} {}", entry["action"].as_str().unwrap())
    };
    let newest_first = admin.list("audit?limit=7");
    let entries: Vec<String> = newest_first.iter().rev().map(describe).collect();
    assert_eq!(
        entries,
        [
            "admin user_changed",
            "ada login_failed",
            "admin user_changed",
            "ada login",
            "ada token_made",
            "admin job_cancelled",
            "- login_failed"
        ]
    );

    let whole = admin.prints("audit");
    assert_has(&whole, "Changed ada: disabled.");
    assert!(!whole.contains("secret"), "{whole}");
    assert!(!whole.contains(PASSWORD), "{whole}");

    let first_page = admin.get("/api/v1/audit?actor=ADA&limit=1").json();
    let cursor = first_page["next"].as_str().unwrap();
    let second_page = admin.list(&format!("audit?actor=ADA&cursor={cursor}"));
    assert_eq!(second_page[0]["action"], "login");
}

#[test]
fn the_audit_log_says_only_what_changed_and_is_searched_by_subject() {
    let cluster = Cluster::with_workers(0, "");
    let admin = &cluster.admin;
    cluster.user("ada");
    cluster.user("bob");
    admin.prints("queues set long --max-time 2h");
    admin.prints("groups set class --members ada --shares 2");
    admin.prints("groups set class --add bob --remove ada");
    admin.prints("queues set long --max-time 3h");

    let messages = |subject: &str| {
        let entries = admin.list(&format!("audit?subject={subject}"));
        column(&entries, "message")
    };
    assert_eq!(
        messages("CLASS"),
        [
            "Changed the group class: added bob to its members; removed ada from its members.",
            "Made the group class: added ada to its members; shares 2."
        ]
    );
    assert_eq!(
        messages("long")[0],
        "Changed the queue long: greatest time from 2 h to 3 h."
    );
    assert_eq!(admin.prints("audit --subject class").lines().count(), 3);
}
