//! Accounts: inviting, importing, changing and shutting out; the audit log and the notice.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::harness::{Cluster, PASSWORD, User, assert_has};

fn follow_link(cluster: &Cluster, link: &str, password: &str) -> crate::harness::Reply {
    cluster.anonymous().form(
        link.trim().strip_prefix(&cluster.url).unwrap(),
        &[("password", password), ("repeat", password)],
    )
}

#[test]
fn a_link_sets_a_password_once_and_a_new_password_ends_the_logins() {
    let cluster = Cluster::with_workers(0, "");
    let admin = &cluster.admin;
    let stranger = cluster.anonymous();
    let replaced = admin.prints("users add ada --email ada@example.org");
    let link = admin.prints("users reset ada");
    stranger
        .try_password("ada", "")
        .refusal(401, "unauthenticated");
    follow_link(&cluster, &replaced, PASSWORD).expect(403);
    follow_link(&cluster, &link, "short").expect(422);
    let browser = stranger.with_cookie_from(follow_link(&cluster, &link, PASSWORD));
    follow_link(&cluster, &link, PASSWORD).expect(403);

    let ada = User::with_token(
        &cluster.url,
        stranger.try_password("ada", PASSWORD).expect(201).json()["token"]
            .as_str()
            .unwrap(),
    );
    let other = stranger.log_in("ada");
    let socket = other.socket("/live/jobs").unwrap();
    ada.prints(&format!(
        "logins end {}",
        ada.list("users/ada/logins")[1]["id"]
    ));
    assert_eq!(
        (
            socket.close_code(),
            other.get("/").status,
            browser.get("/").status
        ),
        (1008, 303, 200)
    );
    assert_has(
        ada.run("password", "a guess\nsomething new\n").2,
        "The present password is wrong",
    );
    assert_eq!(
        ada.run("password", &format!("{PASSWORD}\nsomething new\n"))
            .0,
        0
    );
    assert_eq!(
        [
            browser.get("/").status,
            stranger.try_password("ada", PASSWORD).status,
            stranger.try_password("ada", "something new").status
        ],
        [303, 401, 201]
    );

    ada.prints("users set ada --email=");
    for change in [
        json!({"role": "admin"}),
        json!({"shares": 9}),
        json!({"home_quota_mb": null}),
        json!({"disabled": false}),
    ] {
        ada.patch("users/ada", change).refusal(403, "forbidden");
    }
    admin.prints("users set ada --quota 1M");
    ada.put("/api/v1/home/files/large", &vec![0; 2 << 20])
        .refusal(413, "over_quota");
    admin.prints("users set ada --quota=");
    ada.put("/api/v1/home/files/large", &vec![0; 2 << 20])
        .expect(200);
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
    assert_eq!(
        sockets.map(|socket| socket.unwrap().close_code()),
        [1008; 3]
    );
    assert_has(
        cluster
            .anonymous()
            .try_password("ada", PASSWORD)
            .refusal(403, "forbidden"),
        "disabled",
    );
    assert_has(admin.run("users delete ada", "").2, "has had jobs");
    admin.prints("users enable ada");
    assert_eq!(
        [
            ada.get("/api/v1/me").status,
            browser.get("/").status,
            cluster.anonymous().try_password("ada", PASSWORD).status
        ],
        [401, 303, 201]
    );

    admin.cancel(id);
    cluster
        .anonymous()
        .try_password("my secret", "x")
        .expect(401);
    let entries: Vec<String> = admin
        .list("audit?limit=7")
        .iter()
        .rev()
        .map(|entry| {
            format!(
                "{} {}",
                entry["actor"].as_str().unwrap_or("-"),
                entry["action"].as_str().unwrap()
            )
        })
        .collect();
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
    assert!(
        whole.contains("Changed ada: disabled.")
            && !whole.contains("secret")
            && !whole.contains(PASSWORD),
        "{whole}"
    );
    let page = admin.get("/api/v1/audit?actor=ADA&limit=1").json();
    assert_eq!(
        admin.list(&format!(
            "audit?actor=ADA&cursor={}",
            page["next"].as_str().unwrap()
        ))[0]["action"],
        "login"
    );
}

#[test]
fn a_request_that_is_under_way_does_not_outlast_its_users_access() {
    let cluster = Cluster::with_workers(0, "");
    let admin = &cluster.admin;
    let _ = cluster.user("ada");
    admin
        .post(
            "/api/v1/users",
            json!({"name": "root", "password": PASSWORD, "role": "admin"}),
        )
        .expect(201);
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
    assert_eq!(
        (admin.list("users").len(), admin.list("join-tokens").len()),
        (3, 0)
    );
}

#[test]
fn a_reset_leaves_no_way_in_to_whoever_had_the_old_password() {
    let cluster = Cluster::with_workers(0, "");
    let ada = cluster.user("ada");
    let stranger = cluster.anonymous();
    let (pages, tokens) = std::thread::scope(|scope| {
        let pages = [(); 2].map(|()| {
            scope.spawn(|| stranger.form("/login", &[("name", "ada"), ("password", PASSWORD)]))
        });
        let tokens = [(); 2].map(|()| scope.spawn(|| stranger.try_password("ada", PASSWORD)));
        assert_eq!(
            cluster
                .admin
                .run("password --user ada", "something new\n")
                .0,
            0
        );
        (
            pages.map(|page| page.join().unwrap()),
            tokens.map(|token| token.join().unwrap()),
        )
    });
    assert!(
        pages
            .iter()
            .chain(&tokens)
            .all(|reply| [201, 303, 401].contains(&reply.status))
    );
    assert_eq!(
        ["users/ada/logins", "users/ada/tokens"].map(|path| cluster.admin.list(path).len()),
        [0, 0]
    );
    ada.get("/api/v1/me").expect(401);

    cluster
        .admin
        .prints("users set ada --email wrong@example.org");
    let link = cluster.admin.prints("users reset ada");
    cluster
        .admin
        .prints("users set ada --email right@example.org");
    follow_link(&cluster, &link, PASSWORD).expect(403);
}

#[test]
fn the_last_admin_stays_and_the_servers_shell_recovers_access() {
    let cluster = Cluster::with_workers(0, "");
    let admin = &cluster.admin;
    let is_kept = |name: &str| {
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
    is_kept("admin");
    cluster.user("ada");
    admin.prints("users disable ada");
    let recover = format!(
        "admin recover ADA --data {}",
        cluster.path("server").display()
    );
    assert_has(admin.run(&recover, "short\n").2, "at least 8 characters");
    assert_eq!(admin.run(&recover, &format!("{PASSWORD}\n")).0, 0);
    cluster
        .anonymous()
        .log_in("ada")
        .get("/admin/users")
        .expect(200);
    is_kept("ada");
}

#[test]
fn a_class_is_previewed_and_imported_whole_or_not_at_all() {
    let mut cluster = Cluster::with_workers(0, "");
    let admin = cluster.admin.clone();
    cluster.user("Ada");
    let file = cluster.path("class.csv");
    let import = |text: &str, flags: &str| {
        std::fs::write(&file, text).unwrap();
        admin.run(
            &format!("users import {} --group class{flags}", file.display()),
            "",
        )
    };
    let good = "\u{feff}Name;Login;E-Mail;Password;Group;Shares\r\nAda L;ada;;;tutors;\r\nBob;bob;bob@example.org;;;2\r\nCy;cy;;\"correct horse\";;\r\n;;;;;\r\n";
    let (code, _, said) = import(&format!("{good}Di;di;;short;;\r\nEve;e v e;;;;\r\n"), "");
    assert!(
        code == 1
            && said.contains("Line 6: A password needs")
            && said.contains("Line 7: \"e v e\""),
        "{said}"
    );
    assert_has(
        import(good, " --dry-run").1,
        "2     Ada   exists  user                   tutors, class",
    );
    assert_eq!(
        (admin.list("users").len(), admin.list("groups").len()),
        (2, 0)
    );

    let links = import(good, "").1;
    cluster.restart_server();
    let users: Vec<Value> = admin
        .list("users")
        .iter()
        .skip(1)
        .map(|user| json!([user["name"], user["groups"], user["shares"]]))
        .collect();
    assert_eq!(
        json!(users),
        json!([
            ["Ada", ["class", "tutors"], 1],
            ["bob", ["class"], 2],
            ["cy", ["class"], 1]
        ])
    );
    cluster.anonymous().log_in("cy");
    follow_link(
        &cluster,
        links
            .strip_prefix("username,email,link\nbob,bob@example.org,")
            .unwrap(),
        PASSWORD,
    )
    .expect(303);
    assert_eq!(import(good, "").1, "username,email,link\n");
    assert_has(
        import("email,group\nBob@example.org,TUTORS", "").2,
        "Added 0 users, beside 1",
    );
    assert_eq!(
        admin.get("/api/v1/users/bob").json()["groups"],
        json!(["class", "tutors"])
    );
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
fn an_import_by_address_passes_over_an_address_that_a_user_gave_herself() {
    let cluster = Cluster::with_workers(0, "");
    let eve = cluster.user("eve");
    let admin = &cluster.admin;
    let imported = || {
        let list =
            |request: reqwest::blocking::RequestBuilder| request.body("email\nbob@example.org");
        let import = admin.send(
            reqwest::Method::POST,
            "/api/v1/user-imports?dry_run=true",
            list,
        );
        import.expect(200).json()["items"][0]["name"].clone()
    };

    eve.prints("users set eve --email bob@example.org");
    assert_eq!(imported(), "bob@example.org");

    // Saving her other settings does not confirm it.
    admin
        .post(
            "/api/v1/users",
            json!({"name": "root", "password": PASSWORD, "role": "admin"}),
        )
        .expect(201);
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

#[test]
fn a_token_stops_working_when_it_expires() {
    let cluster = Cluster::with_workers(0, "");
    let ada = cluster.user("ada");
    let [brief, lasting] = ["1s", "90d"].map(|time| {
        let token = ada.prints(&format!("tokens add script --expires {time}"));
        User::with_token(&cluster.url, token.trim())
    });

    crate::harness::wait_until("the token to expire", || {
        brief.get("/api/v1/me").status == 401
    });
    lasting.get("/api/v1/me").expect(200);
    assert!(ada.list("users/ada/tokens")[2]["expires_at"].is_string());

    lasting.prints("tokens add forever");
    assert!(ada.list("users/ada/tokens")[3]["expires_at"].is_string());
}
