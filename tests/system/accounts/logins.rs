//! The first admin, passwords, browser logins and what the pages do with users' text.

use std::fs;

use reqwest::Method;
use reqwest::blocking::multipart::{Form, Part};
use serde_json::json;

use crate::harness::{Cluster, PASSWORD, assert_has};

#[test]
fn the_first_admin_link_works_once_and_there_is_no_default_password() {
    let cluster = Cluster::with_workers(0, "");
    let nobody = cluster.anonymous();
    for password in ["", "admin"] {
        nobody
            .form("/login", &[("name", "admin"), ("password", password)])
            .expect(401);
    }
    let set_up = |path: &str, name, repeat| {
        nobody.form(
            path,
            &[("name", name), ("password", PASSWORD), ("repeat", repeat)],
        )
    };
    set_up("/setup/skep_setup_0", "eve", PASSWORD).expect(403);
    let typo = set_up(&cluster.setup_path, "grace", "correct hose")
        .expect(422)
        .text();
    assert_has(&typo, "The two passwords differ");
    assert_has(&typo, "value=\"grace\"");

    nobody
        .with_cookie_from(set_up(&cluster.setup_path, "grace", PASSWORD))
        .get("/admin/users")
        .expect(200);
    assert_has(
        set_up(&cluster.setup_path, "eve", PASSWORD)
            .expect(403)
            .text(),
        "This link has been used",
    );
}

#[test]
fn guessing_is_throttled_and_locks_out_nobody_else() {
    let cluster = Cluster::with_workers(0, "");
    cluster.user("ada");
    cluster.user("bob");
    let log_in = |name, password| {
        cluster.anonymous().post(
            "/api/v1/login",
            json!({"name": name, "password": password, "token_name": "t"}),
        )
    };
    let statuses: Vec<u16> = (0..8).map(|_| log_in("ada", "a guess").status).collect();
    assert_eq!(statuses[0], 401);
    assert_eq!(statuses[7], 429);

    let throttled = log_in("ADA", PASSWORD).expect(429);
    assert!(throttled.header("retry-after").parse::<u32>().unwrap() > 0);
    cluster
        .anonymous()
        .form("/login", &[("name", "ada"), ("password", PASSWORD)])
        .expect(429);
    for _ in 0..8 {
        log_in("bob", PASSWORD).expect(201);
    }
}

#[test]
fn a_login_gets_a_private_cookie_and_leads_only_to_a_page_of_this_site() {
    let cluster = Cluster::with_workers(0, "");
    cluster.user("ada");
    let nobody = cluster.anonymous();
    let redirect = nobody.get("/jobs?state=failed");
    assert_eq!(
        redirect.header("location"),
        "/login?next=%2Fjobs%3Fstate%3Dfailed"
    );

    for (next, goes_to) in [
        ("/nodes", "/nodes"),
        ("//evil.example", "/"),
        ("/\\evil.example", "/"),
        ("/\t/evil.example", "/"),
        ("http://evil.example", "/"),
    ] {
        let fields = [("name", " Ada "), ("password", PASSWORD), ("next", next)];
        let reply = nobody.form("/login", &fields);
        assert_eq!(reply.header("location"), goes_to);
        assert_has(reply.header("set-cookie"), "HttpOnly");
        assert_has(reply.header("set-cookie"), "SameSite=Lax");
    }
}

#[test]
fn a_login_from_another_site_is_refused() {
    let cluster = Cluster::with_workers(0, "");
    cluster.user("ada");
    let foreign = cluster
        .anonymous()
        .with_header("origin", "http://127.0.0.1:1");

    foreign
        .form("/login", &[("name", "ada"), ("password", PASSWORD)])
        .expect(403);
}

#[test]
fn a_login_ends_at_the_browsers_next_login_or_at_logout() {
    let cluster = Cluster::with_workers(0, "");
    cluster.user("ada");
    let first = cluster.anonymous().log_in("ada");

    let second = first.log_in("ada");
    first.get("/").expect(303);
    let page = second.get("/").expect(200);
    assert_has(
        page.header("content-security-policy"),
        "default-src 'none'; script-src 'self';",
    );

    second.form("/logout", &[]).expect(303);
    second.get("/").expect(303);
}

#[test]
fn no_secret_is_stored_or_logged_as_it_is() {
    let cluster = Cluster::with_workers(1, "");
    let ada = cluster.user("ada");
    let login = cluster
        .anonymous()
        .form("/login", &[("name", "ada"), ("password", PASSWORD)]);
    let cookie = login.header("set-cookie").split(['=', ';']).nth(1).unwrap();
    let join_token = cluster.join_token(1);
    let stored = [
        "server/skep.db",
        "server/skep.db-wal",
        "server.log",
        "bee1.log",
    ]
    .map(|file| fs::read(cluster.path(file)).unwrap());
    let stored = String::from_utf8_lossy(&stored.concat()).into_owned();
    assert!(stored.contains("$argon2id$"));

    for secret in [PASSWORD, &ada.token, cookie, &join_token, "skep_node_"] {
        assert!(!stored.contains(secret), "{secret}");
    }
}

#[test]
fn a_revoked_token_stops_working() {
    let cluster = Cluster::with_workers(0, "");
    let ada = cluster.user("ada");
    let id = ada.list("users/ada/tokens")[0]["id"].clone();

    ada.delete(&format!("/api/v1/users/ada/tokens/{id}"))
        .expect(204);
    ada.get("/api/v1/me").refusal(401, "unauthenticated");
}

#[test]
fn a_bad_user_is_refused_with_the_cause() {
    let cluster = Cluster::with_workers(0, "");
    let add = |name, password| {
        cluster
            .admin
            .post("/api/v1/users", json!({"name": name, "password": password}))
    };
    let reply = add("a b", PASSWORD);
    assert_has(reply.refusal(422, "invalid"), "cannot be a user name");

    let reply = add("ada", "short");
    assert_has(reply.refusal(422, "invalid"), "at least 8 characters");
    add("ada", PASSWORD).expect(201);
    add("ADA", PASSWORD).refusal(409, "name_taken");
}

#[test]
fn a_refused_form_keeps_what_was_typed_as_text() {
    let cluster = Cluster::start();
    cluster.user("ada");
    let browser = cluster.anonymous().log_in("ada");
    let submit = |ranks: &str| {
        let form = Form::new()
            .text("csrf", browser.csrf.clone())
            .part("file", Part::text("").file_name("<b>.txt"));
        let form = form
            .text("ranks", ranks.to_owned())
            .text("time", "90 s")
            .text("name", "\"><b>")
            .text("command", "echo '<b>'");
        browser.send(Method::POST, "/jobs", |request| request.multipart(form))
    };
    let refused = submit("999").expect(422).text();
    for kept in [
        "999 ranks is more than",
        "value=\"999\"",
        "value=\"90 s\"",
        "<details open>",
    ] {
        assert_has(&refused, kept);
    }
    let accepted = submit("1").expect(303);
    cluster.admin.ends(1, "completed");
    for page in [
        refused,
        browser.get(accepted.header("location")).text(),
        browser.get("/jobs").text(),
    ] {
        assert!(!page.contains("<b>"), "{page}");
        assert_has(page, "&#60;b&#62;");
    }
}

#[test]
fn hashing_passwords_leaves_no_memory_behind() {
    let cluster = Cluster::with_workers(0, "");
    let server = procfs::process::Process::new(cluster.server.id() as i32).unwrap();
    let mebibytes = || server.status().unwrap().rssanon.unwrap() / 1024;
    let before = mebibytes();
    cluster.user("ada");
    for _ in 0..4 {
        cluster.anonymous().log_in("ada");
    }
    assert!(
        mebibytes() < before + 15,
        "from {before} MiB to {}",
        mebibytes()
    );
}
