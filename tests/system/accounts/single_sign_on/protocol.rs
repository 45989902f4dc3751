//! What Skep makes of answers that are wrong, and of a provider that changes or fails.

use std::fs;

use serde_json::{Value, json};

use super::provider::{CLIENT_SECRET, Campus};
use crate::harness::{PASSWORD, Reply, assert_has};

fn ada() -> Value {
    json!({"preferred_username": "ada", "groups": ["hpc"]})
}

#[track_caller]
fn assert_refused(reply: Reply, status: u16, reason: &str) {
    let reply = reply.expect(status);
    assert_eq!(reply.header("set-cookie"), "");
    assert_has(reply.text(), reason);
}

#[test]
fn a_callback_works_once_and_only_in_the_browser_that_began_it() {
    let campus = Campus::start("");
    let login = campus.visit("1", ada());
    let other = campus.visit("1", ada());

    let mut wrong_state = login.clone();
    wrong_state.parameters.get_mut("state").unwrap().push('0');
    let mut no_cookie = login.clone();
    no_cookie.cookie.clear();
    let mut other_ticket = login.clone();
    other_ticket.cookie = format!(
        "{}={}",
        login.cookie.split_once('=').unwrap().0,
        other.cookie.split_once('=').unwrap().1
    );
    for wrong in [wrong_state, no_cookie, other_ticket] {
        assert_refused(campus.come_back(&wrong), 403, "another browser");
    }

    // PKCE keeps a code that was stolen before its use out of the thief's own login.
    let mut stolen_code = other.clone();
    stolen_code.parameters.insert(
        "code".into(),
        campus.visit("1", ada()).parameters["code"].clone(),
    );
    assert_refused(campus.come_back(&stolen_code), 403, "did not accept");
    assert_eq!(campus.cluster.admin.list("users").len(), 1);

    campus.come_back(&login).expect(303);
    assert_refused(campus.come_back(&login), 403, "out of date");
    let mut replayed_code = campus.visit("1", ada());
    replayed_code
        .parameters
        .insert("code".into(), login.parameters["code"].clone());
    assert_refused(campus.come_back(&replayed_code), 403, "did not accept");

    for (name, value, reason) in [
        ("iss", "http://127.0.0.3", "cannot be used"),
        ("error", "access_denied", "cancelled"),
    ] {
        let mut changed = campus.visit("1", ada());
        changed.parameters.insert(name.into(), value.into());
        assert_refused(campus.come_back(&changed), 403, reason);
    }
}

#[test]
fn an_id_token_counts_only_if_it_is_for_this_login_and_has_a_published_key() {
    let campus = Campus::start("");
    campus.log_in("1", ada());

    campus.change(json!({"keyId": "second"}));
    campus.log_in("1", ada());

    for (claims, forgery, cause) in [
        (json!({"aud": "wiki"}), None, "Invalid audiences"),
        (
            json!({"aud": ["skep", "wiki"]}),
            None,
            "not a trusted audience",
        ),
        (json!({"azp": "wiki"}), None, "azp"),
        (json!({"iss": "http://127.0.0.3"}), None, "Invalid issuer"),
        (json!({"nonce": "other"}), None, "Invalid nonce"),
        (json!({"exp": 1000}), None, "Expired"),
        (json!({}), Some("foreign key"), "Crypto error"),
        (json!({}), Some("no signature"), "No signature"),
    ] {
        campus.change(json!({"changedClaims": claims, "forgery": forgery}));
        assert_refused(campus.try_login("2", ada()), 403, "cannot be used");
        assert_has(campus.cluster.server.output(), cause);
    }

    // The userinfo is then about somebody else than the token.
    campus.change(json!({"changedClaims": {"sub": "1"}, "forgery": null}));
    campus.try_login("2", ada()).expect(503);
    assert_eq!(campus.cluster.admin.list("users").len(), 2);
}

#[test]
fn while_the_provider_is_down_local_accounts_log_in_and_nobody_loses_anything() {
    let campus = Campus::start("user_groups = ['hpc']");
    let cluster = &campus.cluster;
    let stranger = cluster.anonymous();
    let root = json!({"name": "root", "password": PASSWORD, "role": "admin"});
    cluster.admin.post("/api/v1/users", root).expect(201);

    campus.change(json!({"downAt": "/"}));
    assert_refused(stranger.get("/login/sso"), 503, "does not work just now");
    stranger.log_in("root").get("/admin/users").expect(200);

    campus.change(json!({"downAt": null}));
    let browser = campus.log_in("1", ada());
    for endpoint in ["/token", "/me"] {
        campus.change(json!({"downAt": endpoint}));
        assert_refused(campus.try_login("1", ada()), 503, "does not work just now");
        browser.get("/jobs").expect(200);
    }
}

#[test]
fn a_wrong_secret_is_found_by_the_check_and_is_in_no_log() {
    let campus = Campus::start("");
    let cluster = &campus.cluster;
    let check = format!(
        "admin check-sso --config {}",
        cluster.path("skep.toml").display()
    );
    let report = cluster.admin.prints(&check);
    assert_has(&report, "accepts client_id and the secret");
    assert_has(&report, "Everybody whom the provider knows may log in");

    let callback = format!("{}/login/sso/callback", cluster.url);
    campus.change(json!({"callback": callback, "clientSecret": "another"}));
    let (code, report, _) = cluster.admin.run(&check, "");
    assert_eq!(code, 1);
    assert_has(&report, "invalid_client");

    campus.try_login("1", ada()).expect(503);
    let log = cluster.server.output();
    assert_has(&log, "Check client_id and the secret");
    let first_word = CLIENT_SECRET.split(' ').next().unwrap();
    assert!(!log.contains(first_word) && !report.contains(first_word));

    fs::write(campus.secret_file(), "another").unwrap();
    campus.log_in("1", ada());
}
