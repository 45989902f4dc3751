//! Logins through a real OpenLDAP.

mod directory;

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Cluster, PASSWORD, User, assert_has, wait_until};
use crate::system::support::token_user;

use self::directory::{Directory, entries};

#[track_caller]
fn with_new_token(cluster: &Cluster, name: &str) -> User {
    token_user(cluster, cluster.anonymous().try_password(name, PASSWORD))
}

/// Logs in, and returns the account's name, role, source, address and groups.
#[track_caller]
fn log_in(cluster: &Cluster, name: &str) -> Value {
    let me = with_new_token(cluster, name).get("/api/v1/me").json();
    json!([
        me["name"],
        me["role"],
        me["source"],
        me["email"],
        me["groups"]
    ])
}

/// Starts a cluster that uses the directory. Its local admin `root` has a namesake there.
fn cluster_with_local_root(directory: &Directory) -> Cluster {
    let cluster = Cluster::with_workers(0, &directory.settings("ldap", "ca"));
    let root = json!({"name": "root", "password": "a local password", "role": "admin"});
    cluster.admin.post("/api/v1/users", root).expect(201);
    cluster
}

#[test]
fn a_refused_login_makes_no_account() {
    let directory = Directory::start();
    let cluster = cluster_with_local_root(&directory);
    let stranger = cluster.anonymous();

    for (name, password) in [
        ("ada", ""),
        ("ada", "wrong"),
        ("", PASSWORD),
        ("*", PASSWORD),
        ("ad*", PASSWORD),
        ("ada)(uid=*", PASSWORD),
        ("ada\0", PASSWORD),
        ("\\61da", PASSWORD),
        ("root", PASSWORD),
    ] {
        stranger
            .try_password(name, password)
            .refusal(401, "unauthenticated");
    }
    let reply = stranger.try_password("eve", PASSWORD);
    assert_has(
        reply.refusal(403, "forbidden"),
        "none of the directory's groups",
    );

    // The directory takes these wide letters for plain ones.
    stranger
        .try_password("ａｄａ", PASSWORD)
        .refusal(401, "unauthenticated");

    assert_eq!(cluster.admin.list("users").len(), 2);
}

#[test]
fn an_account_is_made_at_the_first_login_and_follows_the_directorys_groups() {
    let mut directory = Directory::start();
    let cluster = cluster_with_local_root(&directory);

    let as_staff = json!([
        "Ada",
        "admin",
        "directory",
        "Ada@example.org",
        ["hpc", "tutors"]
    ]);
    assert_eq!(log_in(&cluster, " ADA"), as_staff);

    directory.restart_with(&entries("Bob"));
    let as_user = json!(["Ada", "user", "directory", "Ada@example.org", ["hpc"]]);
    assert_eq!(log_in(&cluster, "ada"), as_user);
}

#[test]
fn an_imported_account_belongs_to_the_directory_from_its_first_login() {
    let directory = Directory::start();
    let cluster = cluster_with_local_root(&directory);
    let admin = &cluster.admin;
    let stranger = cluster.anonymous();
    let list = cluster.path("class.csv");
    fs::write(&list, "username,group\nbob,class\neve,class").unwrap();
    admin.prints(&format!("users import {}", list.display()));

    let bob = json!([
        "bob",
        "user",
        "directory",
        "bob@example.org",
        ["class", "hpc"]
    ]);
    assert_eq!(log_in(&cluster, "bob"), bob);

    // Eve is in none of the directory's groups, so her attempt to log in also ends her token.
    let token = admin.prints("tokens --user eve add left");
    let eve = User::with_token(&cluster.url, token.trim());
    stranger
        .try_password("eve", PASSWORD)
        .refusal(403, "forbidden");
    eve.get("/api/v1/me").expect(401);

    let (_, _, stderr) = admin.run("users reset bob", "");
    assert_has(stderr, "is the directory's");
    admin.prints("users disable bob");
    stranger
        .try_password("bob", PASSWORD)
        .refusal(403, "forbidden");
}

#[test]
fn while_the_directory_is_down_only_local_accounts_log_in() {
    let mut directory = Directory::start();
    let cluster = cluster_with_local_root(&directory);
    let stranger = cluster.anonymous();
    log_in(&cluster, "ada");

    directory.server.kill();
    stranger
        .try_password("ada", PASSWORD)
        .refusal(503, "directory_down");
    stranger
        .try_password("root", "a local password")
        .expect(201);

    directory.edit(&[]);
    log_in(&cluster, "ada");
}

#[test]
fn no_password_goes_to_a_server_that_is_not_trusted() {
    let directory = Directory::start();
    let trusting = Cluster::with_workers(0, &directory.settings("ldaps", "ca"));
    assert_eq!(log_in(&trusting, "bob")[0], "bob");

    for scheme in ["ldap", "ldaps"] {
        let cluster = Cluster::with_workers(0, &directory.settings(scheme, "other"));
        cluster
            .anonymous()
            .try_password("bob", PASSWORD)
            .refusal(503, "directory_down");
        assert_has(cluster.server.output(), "certificate");
    }
}

#[test]
fn an_account_follows_its_entry_and_not_its_name() {
    let mut directory = Directory::start();
    let cluster = Cluster::with_workers(0, &directory.settings("ldap", "ca"));
    with_new_token(&cluster, "bob")
        .put("/api/v1/home/files/diary", b"private")
        .expect(200);

    let bob_renamed = ("uid: bob", "uid: robert");
    let eve_gets_his_name = ("uid: eve", "uid: bob");
    directory.edit(&[
        bob_renamed,
        eve_gets_his_name,
        ("memberUid: root", "memberUid: robert"),
    ]);

    let successor = with_new_token(&cluster, "bob");
    assert_eq!(successor.get("/api/v1/me").json()["name"], "bob-2");
    successor.get("/api/v1/home/files/diary").expect(404);
    with_new_token(&cluster, "robert")
        .get("/api/v1/home/files/diary")
        .expect(200);

    for name in ["bob", "bob-2"] {
        cluster.admin.prints(&format!("users unlink {name}"));
    }
    assert_eq!(log_in(&cluster, "bob")[0], "bob");
}

#[test]
fn somebody_who_leaves_the_directory_is_shut_out_without_logging_in() {
    let mut directory = Directory::start();
    let settings = directory
        .settings("ldap", "ca")
        .replace("[ldap]", "[ldap]\nrecheck_s = 1");
    let cluster = Cluster::with_workers(0, &settings);
    let bob = with_new_token(&cluster, "bob");
    let browser = cluster.anonymous().log_in("bob");
    let ada = with_new_token(&cluster, "ada");
    let status = |user: &User| user.get("/api/v1/me").status;

    directory.server.kill();
    wait_until("a recheck to fail", || {
        cluster.server.output().contains("The directory at")
    });
    assert_eq!(status(&bob), 200);
    directory.server.start_again();

    let bobs_id = format!("{:.8}", blake3::hash(b"Bob").to_hex());
    for leaving in [("memberUid: bob\n", ""), (&*bobs_id, "00000000")] {
        directory.edit(&[leaving]);
        wait_until("bob to be shut out", || status(&bob) == 401);
        assert_eq!(status(&browser), 401);
        assert_eq!(status(&ada), 200);
        assert_has(cluster.admin.prints("users"), "left");

        directory.edit(&[]);
        wait_until("bob to be let in again", || status(&bob) == 200);
    }
}

#[test]
fn users_keep_their_accounts_when_another_attribute_becomes_the_id() {
    let directory = Directory::start();
    let settings = directory.settings("ldap", "ca");
    let mut cluster = Cluster::with_workers(0, &settings);
    assert_eq!(log_in(&cluster, "bob")[0], "bob");

    cluster.restart_server_with(&settings.replace("[ldap]", "[ldap]\nid_attribute = 'mail'"));
    assert_eq!(log_in(&cluster, "bob")[0], "bob");
}
