//! Inviting, changing and disabling accounts, and the notice that users see.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::harness::{Cluster, PASSWORD, Reply, User, assert_has, wait_until};
use crate::system::support::add_admin;

/// Sets a password through the link of an invitation or a reset.
pub fn follow_link(cluster: &Cluster, link: &str, password: &str) -> Reply {
    let path = link.trim().strip_prefix(&cluster.url).unwrap();
    let fields = [("password", password), ("repeat", password)];
    cluster.anonymous().form(path, &fields)
}

#[test]
fn only_the_newest_link_sets_a_password_and_only_once() {
    let cluster = Cluster::with_workers(0, "");
    let stranger = cluster.anonymous();
    let replaced = cluster
        .admin
        .prints("users add ada --email ada@example.org");
    let link = cluster.admin.prints("users reset ada");
    stranger
        .try_password("ada", "")
        .refusal(401, "unauthenticated");

    follow_link(&cluster, &replaced, PASSWORD).expect(403);
    follow_link(&cluster, &link, "short").expect(422);
    stranger.with_cookie_from(follow_link(&cluster, &link, PASSWORD));
    follow_link(&cluster, &link, PASSWORD).expect(403);
    stranger.try_password("ada", PASSWORD).expect(201);
}

#[test]
fn ending_a_login_closes_its_sockets_and_leaves_the_other_logins() {
    let cluster = Cluster::with_workers(0, "");
    let ada = cluster.user("ada");
    let first = cluster.anonymous().log_in("ada");
    let second = cluster.anonymous().log_in("ada");
    let socket = second.socket("/live/jobs").unwrap();

    let logins = ada.list("users/ada/logins");
    ada.prints(&format!("logins end {}", logins[1]["id"]));

    assert_eq!(socket.close_code(), 1008);
    second.get("/").expect(303);
    first.get("/").expect(200);
}

#[test]
fn a_new_password_takes_the_old_one_and_ends_the_logins() {
    let cluster = Cluster::with_workers(0, "");
    let stranger = cluster.anonymous();
    let ada = cluster.user("ada");
    let browser = stranger.log_in("ada");

    let (_, _, stderr) = ada.run("password", "a guess\nsomething new\n");
    assert_has(stderr, "The present password is wrong");

    let (code, ..) = ada.run("password", &format!("{PASSWORD}\nsomething new\n"));
    assert_eq!(code, 0);
    browser.get("/").expect(303);
    stranger.try_password("ada", PASSWORD).expect(401);
    stranger.try_password("ada", "something new").expect(201);
    // The token that made the change still works.
    ada.get("/api/v1/me").expect(200);
}

#[test]
fn users_change_their_own_address_and_none_of_their_rights() {
    let cluster = Cluster::with_workers(0, "");
    let ada = cluster.user("ada");
    cluster
        .admin
        .prints("users set ada --email ada@example.org");

    ada.prints("users set ada --email=");
    for change in [
        json!({"role": "admin"}),
        json!({"shares": 9}),
        json!({"home_quota_mb": null}),
        json!({"disabled": false}),
    ] {
        ada.patch("users/ada", change).refusal(403, "forbidden");
    }
}

#[test]
fn an_admin_sets_and_lifts_a_users_quota_and_deletes_the_account() {
    let cluster = Cluster::with_workers(0, "");
    let admin = &cluster.admin;
    let ada = cluster.user("ada");
    let put_two_mebibytes = || ada.put("/api/v1/home/files/large", &vec![0; 2 << 20]);

    admin.prints("users set ada --quota 1M");
    put_two_mebibytes().refusal(413, "over_quota");
    admin.prints("users set ada --quota=");
    put_two_mebibytes().expect(200);

    admin.prints("users delete ada");
    ada.get("/api/v1/me").expect(401);
}

#[test]
fn disabling_a_user_ends_every_way_in_at_once() {
    let cluster = Cluster::with_workers(0, "");
    let admin = &cluster.admin;
    let ada = cluster.user("ada");
    let id = ada.submit_spec(json!({"command": "true"}));
    let browser = cluster.anonymous().log_in("ada");
    let sockets = [
        ada.socket(&format!("/api/v1/jobs/{id}/live")),
        browser.socket("/live/nodes"),
        browser.socket(&format!("/live/jobs/{id}")),
    ];

    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| ada.get(&format!("/api/v1/jobs/{id}?wait=80")).status);
        admin.prints("users disable ada");
        assert_eq!(waiting.join().unwrap(), 401);
    });
    for socket in sockets {
        assert_eq!(socket.unwrap().close_code(), 1008);
    }
    let try_password = || cluster.anonymous().try_password("ada", PASSWORD);
    assert_has(try_password().refusal(403, "forbidden"), "disabled");
    let (_, _, stderr) = admin.run("users delete ada", "");
    assert_has(stderr, "has had jobs");

    // Enabling her brings back her password, but neither her token nor her login.
    admin.prints("users enable ada");
    ada.get("/api/v1/me").expect(401);
    browser.get("/").expect(303);
    try_password().expect(201);
}

#[test]
fn a_request_that_is_under_way_does_not_outlast_its_users_access() {
    let cluster = Cluster::with_workers(0, "");
    let admin = &cluster.admin;
    cluster.user("ada");
    add_admin(&cluster, "root");
    admin.prints("users set ada --role admin");
    let token = admin.prints("tokens --user ada add slow");
    User::with_token(&cluster.url, token.trim()).prints("join-tokens add");
    let body = r#"{"name": "eve", "role": "admin"}"#;
    let mut line = String::new();
    let mut stream = TcpStream::connect(cluster.url.trim_start_matches("http://")).unwrap();
    let head = format!(
        "Host: x\r\nAuthorization: Bearer {}\r\nContent-Length: {}",
        token.trim(),
        body.len()
    );
    write!(
        stream,
        "POST /api/v1/users HTTP/1.1\r\n{head}\r\nExpect: 100-continue\r\n\r\n"
    )
    .unwrap();
    let mut answer = BufReader::new(stream.try_clone().unwrap());
    // The server asks for the body once it knows who is calling.
    while !line.ends_with("100 Continue\r\n\r\n") {
        assert_ne!(answer.read_line(&mut line).unwrap(), 0);
    }
    admin.prints("users set ada --role user");
    stream.write_all(body.as_bytes()).unwrap();
    answer.read_line(&mut line).unwrap();
    assert_has(line, "401 Unauthorized");
    assert_eq!(admin.list("users").len(), 3);
    assert_eq!(admin.list("join-tokens").len(), 0);
}

#[test]
fn a_reset_leaves_no_way_in_to_whoever_had_the_old_password() {
    let cluster = Cluster::with_workers(0, "");
    let admin = &cluster.admin;
    let ada = cluster.user("ada");
    let stranger = cluster.anonymous();
    let log_in = || stranger.form("/login", &[("name", "ada"), ("password", PASSWORD)]);
    let ask_for_token = || stranger.try_password("ada", PASSWORD);

    std::thread::scope(|scope| {
        let attempts = [
            scope.spawn(log_in),
            scope.spawn(log_in),
            scope.spawn(ask_for_token),
            scope.spawn(ask_for_token),
        ];
        let (code, ..) = admin.run("password --user ada", "something new\n");
        assert_eq!(code, 0);

        for attempt in attempts {
            let reply = attempt.join().unwrap();
            assert!([201, 303, 401].contains(&reply.status));
        }
    });

    assert!(admin.list("users/ada/logins").is_empty());
    assert!(admin.list("users/ada/tokens").is_empty());
    ada.get("/api/v1/me").expect(401);
}

#[test]
fn correcting_an_address_voids_the_link_that_was_sent_to_the_wrong_one() {
    let cluster = Cluster::with_workers(0, "");
    let admin = &cluster.admin;
    cluster.user("ada");
    admin.prints("users set ada --email wrong@example.org");
    let link = admin.prints("users reset ada");

    admin.prints("users set ada --email right@example.org");
    follow_link(&cluster, &link, PASSWORD).expect(403);
}

#[test]
fn the_last_admin_stays_and_the_servers_shell_recovers_access() {
    let cluster = Cluster::with_workers(0, "");
    let admin = &cluster.admin;
    let assert_stays_admin = |name: &str| {
        let path = format!("users/{name}");
        for reply in [
            admin.patch(&path, json!({"role": "user", "shares": 2})),
            admin.patch(&path, json!({"disabled": true})),
            admin.delete(&format!("/api/v1/{path}")),
        ] {
            assert_has(reply.refusal(409, "wrong_state"), "the last admin");
        }
        assert_eq!(admin.get(&format!("/api/v1/{path}")).json()["shares"], 1);
    };
    assert_stays_admin("admin");

    cluster.user("ada");
    admin.prints("users disable ada");
    let recover = format!(
        "admin recover ADA --data {}",
        cluster.path("server").display()
    );
    let (_, _, stderr) = admin.run(&recover, "short\n");
    assert_has(stderr, "at least 8 characters");
    let (code, ..) = admin.run(&recover, &format!("{PASSWORD}\n"));
    assert_eq!(code, 0);

    cluster
        .anonymous()
        .log_in("ada")
        .get("/admin/users")
        .expect(200);
    assert_stays_admin("ada");
}

#[test]
fn the_notice_is_text_on_every_page_until_it_is_taken_down() {
    let mut cluster = Cluster::with_workers(0, "");
    cluster.user("ada");
    cluster.admin.prints("notice <b>Friday");
    cluster.restart_server();
    let stranger = cluster.anonymous();
    let browser = cluster.anonymous().log_in("ada");
    for page in [
        stranger.get("/login"),
        stranger.get("/absent"),
        browser.get("/"),
        browser.get("/admin/users"),
    ] {
        assert_has(page.text(), "&#60;b&#62;Friday");
    }
    cluster.admin.set("notice", json!({"text": ""})).expect(200);
    assert!(!browser.get("/").text().contains("Friday"));
}

#[test]
fn a_token_stops_working_when_it_expires() {
    let cluster = Cluster::with_workers(0, "");
    let ada = cluster.user("ada");
    let [short_lived, long_lived] = ["1s", "90d"].map(|time| {
        let token = ada.prints(&format!("tokens add script --expires {time}"));
        User::with_token(&cluster.url, token.trim())
    });

    wait_until("the token to expire", || {
        short_lived.get("/api/v1/me").status == 401
    });
    long_lived.get("/api/v1/me").expect(200);
    assert!(ada.list("users/ada/tokens")[2]["expires_at"].is_string());

    long_lived.prints("tokens add forever");
    assert!(ada.list("users/ada/tokens")[3]["expires_at"].is_string());
}
