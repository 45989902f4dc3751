//! Importing a class from a spreadsheet.

use std::fs;

use reqwest::Method;
use serde_json::{Value, json};

use super::users::follow_link;
use crate::harness::{Cluster, PASSWORD, assert_has};
use crate::system::support::add_admin;

/// A class as a spreadsheet program on Windows saves it.
const CLASS: &str = "\u{feff}Name;Login;E-Mail;Password;Group;Shares\r\n\
     Ada L;ada;;;tutors;\r\n\
     Bob;bob;bob@example.org;;;2\r\n\
     Cy;cy;;\"correct horse\";;\r\n\
     ;;;;;\r\n";

/// Starts a cluster on which one member of the class already has an account.
fn cluster_with_ada() -> Cluster {
    let cluster = Cluster::with_workers(0, "");
    cluster.user("Ada");
    cluster
}

/// Imports a sheet into the group `class`, and returns the command's outcome.
fn import(cluster: &Cluster, sheet: &str, flags: &str) -> (i32, String, String) {
    let file = cluster.path("class.csv");
    fs::write(&file, sheet).unwrap();
    let line = format!("users import {} --group class{flags}", file.display());
    cluster.admin.run(&line, "")
}

#[track_caller]
fn assert_nothing_was_imported(cluster: &Cluster) {
    assert_eq!(cluster.admin.list("users").len(), 2);
    assert!(cluster.admin.list("groups").is_empty());
}

#[test]
fn a_sheet_with_bad_rows_names_them_all_and_imports_nothing() {
    let cluster = cluster_with_ada();
    let sheet = format!("{CLASS}Di;di;;short;;\r\nEve;e v e;;;;\r\n");

    let (code, _, stderr) = import(&cluster, &sheet, "");
    assert_eq!(code, 1, "{stderr}");
    assert_has(&stderr, "Line 6: A password needs");
    assert_has(&stderr, "Line 7: \"e v e\"");
    assert_nothing_was_imported(&cluster);
}

#[test]
fn a_dry_run_shows_each_row_and_imports_nothing() {
    let cluster = cluster_with_ada();

    let (_, preview, _) = import(&cluster, CLASS, " --dry-run");
    assert_has(
        preview,
        "2     Ada   exists  user                   tutors, class",
    );
    assert_nothing_was_imported(&cluster);
}

#[test]
fn imported_users_have_their_groups_and_shares_and_a_password_or_a_link() {
    let mut cluster = cluster_with_ada();
    let (_, links, _) = import(&cluster, CLASS, "");
    cluster.restart_server();

    let users = cluster.admin.list("users");
    let summary = |user: &Value| json!([user["name"], user["groups"], user["shares"]]);
    let imported: Value = users[1..].iter().map(summary).collect();
    let expected = json!([
        ["Ada", ["class", "tutors"], 1],
        ["bob", ["class"], 2],
        ["cy", ["class"], 1]
    ]);
    assert_eq!(imported, expected);

    cluster.anonymous().log_in("cy");
    let bobs_link = links
        .strip_prefix("username,email,link\nbob,bob@example.org,")
        .unwrap();
    follow_link(&cluster, bobs_link, PASSWORD).expect(303);

    // Importing the class again invites nobody a second time.
    let (_, links, _) = import(&cluster, CLASS, "");
    assert_eq!(links, "username,email,link\n");
}

#[test]
fn an_import_finds_an_existing_user_by_address_and_a_group_in_any_case() {
    let cluster = cluster_with_ada();
    import(&cluster, CLASS, "");

    let (_, _, stderr) = import(&cluster, "email,group\nBob@example.org,TUTORS", "");
    assert_has(stderr, "Added 0 users, beside 1");
    let bob = cluster.admin.get("/api/v1/users/bob").json();
    assert_eq!(bob["groups"], json!(["class", "tutors"]));
}

#[test]
fn an_import_by_address_passes_over_an_address_that_a_user_gave_herself() {
    let cluster = Cluster::with_workers(0, "");
    let eve = cluster.user("eve");
    let admin = &cluster.admin;
    let imported = || {
        let route = "/api/v1/user-imports?dry_run=true";
        let reply = admin.send(Method::POST, route, |request| {
            request.body("email\nbob@example.org")
        });
        reply.expect(200).json()["items"][0]["name"].clone()
    };

    eve.prints("users set eve --email bob@example.org");
    assert_eq!(imported(), "bob@example.org");

    // Saving her other settings does not confirm it.
    add_admin(&cluster, "root");
    let browser = cluster.anonymous().log_in("root");
    browser
        .form(
            "/users/eve/save",
            &[("email", "bob@example.org"), ("shares", "2")],
        )
        .expect(303);
    assert_eq!(imported(), "bob@example.org");

    browser.form("/users/eve/confirm-address", &[]).expect(303);
    assert_eq!(imported(), "eve");
}

fn import_through_api(cluster: &Cluster, sheet: &str) -> Value {
    let reply = cluster
        .admin
        .send(Method::POST, "/api/v1/user-imports", |request| {
            request.body(sheet.to_owned())
        });
    reply.expect(200).json()
}

#[test]
fn an_import_flags_a_row_that_may_be_about_somebody_else() {
    let cluster = Cluster::with_workers(0, "");
    import_through_api(&cluster, "username,email\nada,ada@example.org\n");
    let second = import_through_api(&cluster, "username,email\nada,other.ada@example.org\n");
    assert_has(
        &second["notes"][0],
        "Line 2: the address other.ada@example.org differs from that of the account ada",
    );
    assert_eq!(second["items"][0]["email"], "ada@example.org");
}

#[test]
fn names_that_differ_only_in_case_cannot_both_exist() {
    let cluster = Cluster::with_workers(0, "");
    let admin = &cluster.admin;
    admin.set("groups/CS301", json!({})).expect(200);
    let reply = admin.set("groups/cs301", json!({}));
    assert_has(
        reply.refusal(409, "name_taken"),
        "There is already a group \"CS301\"",
    );

    admin
        .set("queues/BATCH", json!({}))
        .refusal(409, "name_taken");

    import_through_api(&cluster, "username,group\nada,cs301\n");
    assert_eq!(
        admin.list("groups"),
        [json!({"name": "CS301", "shares": 1, "members": ["ada"]})]
    );
}
