//! Which account a login gets, and what that account then has.

use std::fs;

use serde_json::{Value, json};

use super::provider::Campus;
use crate::harness::{PASSWORD, User, assert_has, in_seconds, outcome, seconds_between};

fn named(name: &str) -> Value {
    json!({"preferred_username": name})
}

fn with_address(name: &str, address: &str, is_verified: bool) -> Value {
    json!({"preferred_username": name, "email": address, "email_verified": is_verified})
}

#[track_caller]
fn me(user: &User) -> Value {
    user.get("/api/v1/me").expect(200).json()
}

/// Makes the course `mpi` from a class list.
fn enrol(campus: &Campus, list: &str) {
    let admin = &campus.cluster.admin;
    admin.prints("courses set mpi");
    admin
        .send(
            reqwest::Method::POST,
            "/api/v1/courses/mpi/members",
            |request| request.body(list.to_owned()),
        )
        .expect(200);
}

fn is_enrolled(user: &User) -> bool {
    user.get("/api/v1/courses/mpi").status == 200
}

#[test]
fn an_account_follows_its_subject_and_a_name_takes_over_nothing() {
    let campus = Campus::start("trust_names = true");
    let cluster = &campus.cluster;
    let admin = &cluster.admin;
    cluster.user("bob");
    enrol(&campus, "username\nada\nbob-2");

    let ada = campus.log_in("1", named("ada"));
    assert!(is_enrolled(&ada));
    assert_eq!(me(&ada)["identity"]["subject"], "1");
    assert_eq!(me(&campus.log_in("1", named("countess")))["name"], "ada");
    assert_eq!(me(&campus.log_in("2", named("ADA")))["name"], "ADA-2");
    assert_eq!(me(&campus.log_in("3", named("bob")))["name"], "bob-3");
    let impostor = me(&campus.log_in("4", named("admin")));
    assert_eq!([&impostor["name"], &impostor["role"]], ["admin-2", "user"]);

    assert_has(
        cluster
            .anonymous()
            .try_password("ada", PASSWORD)
            .refusal(401, "unauthenticated"),
        "--sso",
    );
    assert_has(admin.run("users reset ada", "").2, "single sign-on");

    admin.prints("users disable ada");
    assert_has(
        campus.try_login("1", named("ada")).expect(403).text(),
        "disabled",
    );
    admin.prints("users disable bob");
    assert_has(
        campus.try_login("5", named("bob")).expect(403).text(),
        "disabled",
    );
}

#[test]
fn where_users_choose_their_names_only_a_verified_address_finds_what_waits() {
    let campus = Campus::start("");
    let admin = &campus.cluster.admin;
    let squatter = campus.log_in("1", named("ada"));
    enrol(&campus, "username,email\nada,ada@example.org\ncy,");
    let list = campus.cluster.path("staff.csv");
    fs::write(
        &list,
        "username,email,group\ndi,di@example.org,\nada,ada@example.org,staff",
    )
    .unwrap();
    admin.prints(&format!("users import {}", list.display()));

    assert!(!is_enrolled(&squatter));
    assert_eq!(me(&squatter)["groups"], json!([]));
    assert!(!is_enrolled(&campus.log_in("2", named("cy"))));
    let unverified = with_address("ada@example.org", "ada@example.org", false);
    assert!(!is_enrolled(&campus.log_in("3", unverified)));
    let ada = campus.log_in("4", with_address("al", "Ada@example.org", true));
    assert!(is_enrolled(&ada));
    assert_eq!(me(&ada)["groups"], json!(["staff"]));

    assert_eq!(
        me(&campus.log_in("5", with_address("di", "di@example.org", false)))["name"],
        "di-2"
    );
    assert_eq!(
        me(&campus.log_in("6", with_address("diana", "di@example.org", true)))["name"],
        "di"
    );
    assert_eq!(
        me(&campus.log_in("7", with_address("ed", "di@example.org", true)))["name"],
        "ed"
    );
}

#[test]
fn the_role_and_the_groups_follow_the_claims_at_each_login() {
    let campus = Campus::start(
        "user_groups = ['hpc']\nadmin_groups = ['ops']\ngroups = { 'CS 301' = 'cs301' }",
    );
    let in_groups = |groups: &[&str]| json!({"preferred_username": "ada", "groups": groups});
    let standing = |user: &User| {
        let me = me(user);
        json!([me["role"], me["groups"]])
    };

    campus.try_login("1", in_groups(&["CS 301"])).expect(403);
    assert_eq!(campus.cluster.admin.list("users").len(), 1);
    let browser = campus.log_in("1", in_groups(&["ops", "CS 301", "choir"]));
    assert_eq!(standing(&browser), json!(["admin", ["cs301"]]));

    // The link for the first local admin does not hand over this admin's account.
    let namesake = [
        ("name", "ada"),
        ("password", PASSWORD),
        ("repeat", PASSWORD),
    ];
    campus
        .cluster
        .anonymous()
        .form(&campus.cluster.setup_path, &namesake)
        .expect(409);

    campus.try_login("1", named("ada")).expect(403);
    browser.get("/api/v1/me").expect(401);

    // The ID token's claim wins over the userinfo's.
    campus.change(json!({"changedClaims": {"groups": ["hpc"]}}));
    campus.log_in("1", in_groups(&["ops", "CS 301"]));
    assert_eq!(standing(&browser), json!(["user", []]));

    // A link does not bring back the tokens of somebody who has left.
    browser.page_after("/tokens", &[("name", "laptop"), ("days", "")]);
    campus.change(json!({"changedClaims": {"groups": []}}));
    campus.try_login("1", named("ada")).expect(403);
    let admin = &campus.cluster.admin;
    assert_eq!(admin.list("users/ada/tokens").len(), 1);
    admin.prints("users link ada --subject 1");
    assert!(admin.list("users/ada/tokens").is_empty());
}

#[test]
fn an_admin_links_and_unlinks_an_account() {
    let campus = Campus::start("");
    let cluster = &campus.cluster;
    let admin = &cluster.admin;
    let bobs_script = cluster.user("bob");
    campus.log_in("1", named("bob"));

    assert_has(admin.run("users link bob", "").2, "no confirmed address");
    assert_has(
        admin.run("users link bob --subject 1", "").2,
        "belongs to bob-2",
    );
    admin.prints("users delete bob-2");
    admin.prints("users link bob --subject 1");
    let browser = campus.log_in("1", named("robert"));
    assert_eq!(me(&browser)["name"], "bob");
    assert_eq!(me(&bobs_script)["source"], "oidc");
    cluster
        .anonymous()
        .try_password("bob", PASSWORD)
        .expect(401);

    admin.prints("users unlink bob");
    browser.get("/api/v1/me").expect(401);
    bobs_script.get("/api/v1/me").expect(401);
    assert_eq!(me(&campus.log_in("1", named("robert")))["name"], "robert");
    let audit = admin.get("/api/v1/audit").text();
    assert_has(&audit, "Linked bob to the subject");
    assert_has(&audit, "no longer linked");

    let root = json!({"name": "root", "password": PASSWORD, "role": "admin"});
    admin.post("/api/v1/users", root).expect(201);
    assert_has(admin.run("users link root --subject 2", "").2, "last admin");
}

#[test]
fn the_command_logs_in_with_a_token_from_the_page_that_expires() {
    let campus = Campus::start("token_days = 10");
    let cluster = &campus.cluster;
    let browser = campus.log_in("1", named("ada"));
    let page = browser.page_after("/tokens", &[("name", "laptop"), ("days", "")]);
    let (_, rest) = page.split_once("<pre>").unwrap();
    fs::write(cluster.path("pasted"), rest.split_once("</pre>").unwrap().0).unwrap();

    let mut login = cluster.anonymous().skep(&["login", "--sso"]);
    login
        .env("XDG_CONFIG_HOME", cluster.path("config"))
        .stdin(fs::File::open(cluster.path("pasted")).unwrap());
    assert_has(outcome(&mut login).2, "as ada");

    let expiry = &browser.list("users/ada/tokens")[0]["expires_at"];
    let days = seconds_between(&in_seconds(0).into(), expiry) / (24.0 * 3600.0);
    assert_eq!(days.round(), 10.0);
}
