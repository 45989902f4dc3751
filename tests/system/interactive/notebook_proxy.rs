//! The way from a ticket to a notebook, with a stand-in for JupyterLab.

use std::io::Read;

use reqwest::{Method, Url};
use serde_json::json;

use super::save;
use crate::harness::{
    Cluster, Nginx, PASSWORD, Reply, User, assert_has, free_port, source, wait_until,
};

/// Starts a notebook of ada's. Its stand-in listens once her home folder has the file `ready`.
fn start_notebook(ada: &User) -> i64 {
    ada.submit_spec(
        json!({"notebook": true, "environment": "none", "env": {"PATH": "/home/ada/bin"}}),
    )
}

fn ada_with_stand_in(cluster: &Cluster) -> User {
    let ada = cluster.user("ada");
    save(&ada, "bin/jupyter", &source("hostile_jupyter.py"));
    let id = ada.submit_spec(json!({"command": "chmod +x bin/jupyter",  "in_place": true}));
    ada.ends(id, "completed");
    ada
}

fn ask_for_ticket(user: &User, id: i64) -> Reply {
    let with_secret = user.with_header("x-csrf-token", &user.csrf);
    with_secret.post(&format!("/api/v1/jobs/{id}/notebook/ticket"), json!({}))
}

#[track_caller]
fn ticket(user: &User, id: i64) -> Url {
    ask_for_ticket(user, id).expect(200).json()["url"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap()
}

/// Returns a client of this URL's origin, for which every host name means loopback.
fn stranger_at(url: &Url) -> User {
    User::anonymous(&format!("http://127.0.0.1:{}", url.port().unwrap()))
        .with_header("host", url.authority())
}

/// Follows a ticket, and returns a client that has the pass.
#[track_caller]
fn follow(ticket: &Url) -> User {
    let stranger = stranger_at(ticket);
    let redirect = stranger.get(ticket.path()).expect(303);
    assert_has(redirect.header("set-cookie"), "HttpOnly");
    stranger.with_header(
        "cookie",
        redirect.header("set-cookie").split(';').next().unwrap(),
    )
}

/// Checks requests, a large body in each direction, and a WebSocket.
#[track_caller]
fn assert_carries_everything(notebook: &User) {
    let seen = notebook.get("/seen").expect(200).json();
    assert_eq!(seen["host"], "localhost");
    assert!(seen["cookie"].is_null(), "{seen}");

    let large: Vec<u8> = (0..5_000_000_u32)
        .map(|index| (index % 251) as u8)
        .collect();
    assert!(notebook.put("/large", &large).expect(200).body == large);

    let mut socket = notebook.socket("/socket").unwrap();
    socket.send_json(&json!("hello"));
    assert_eq!(socket.next().unwrap(), "hello");
}

#[test]
fn only_the_owner_gets_into_a_notebook_and_only_while_their_access_lasts() {
    let mut cluster = Cluster::start();
    let ada = ada_with_stand_in(&cluster);
    cluster.user("bob");
    let id = start_notebook(&ada);
    let other_id = start_notebook(&ada);

    let link = ticket(&ada, id);
    assert_ne!(link.origin(), Url::parse(&cluster.url).unwrap().origin());
    let notebook = follow(&link);
    let waiting = notebook
        .with_header("accept", "text/html")
        .get("/")
        .expect(503);
    assert_has(waiting.text(), "http-equiv=\"refresh\"");
    save(&ada, "ready", "");
    assert_carries_everything(&notebook);

    a_ticket_works_once_for_its_own_job_and_user(&cluster, &ada, id, other_id);
    other_origins_and_strangers_are_refused(&cluster, &notebook, &link);
    a_name_beneath_localhost_gets_only_its_own_cookies(&ada, id);
    logging_out_cuts_the_streams(&cluster, id);

    cluster.restart_server();
    assert_carries_everything(&notebook);

    let socket = notebook.socket("/socket").unwrap();
    ada.cancel(id);
    socket.wait_until_cut();
    ada.wait(id);
    assert_has(notebook.get("/").refusal(410, "notebook_ended"), "ancelled");
    ask_for_ticket(&ada, id).refusal(409, "wrong_state");

    let other = follow(&ticket(&ada, other_id));
    let socket = other.socket("/socket").unwrap();
    cluster
        .admin
        .patch("users/ada", json!({"disabled": true}))
        .expect(200);
    socket.wait_until_cut();
    other.get("/").expect(403);
    cluster.admin.clear_queue();
}

fn a_ticket_works_once_for_its_own_job_and_user(
    cluster: &Cluster,
    ada: &User,
    id: i64,
    other_id: i64,
) {
    ask_for_ticket(&cluster.admin, id).expect(403);

    let link = ticket(ada, id);
    let other_link = ticket(ada, other_id);
    assert_ne!(link.origin(), other_link.origin());
    stranger_at(&other_link).get(link.path()).expect(403);
    let redirect = stranger_at(&link).get(link.path()).expect(303);
    stranger_at(&link).get(link.path()).expect(403);

    let (_, pass) = redirect
        .header("set-cookie")
        .split(';')
        .next()
        .unwrap()
        .split_once('=')
        .unwrap();
    let misused = format!("skep_notebook_{other_id}={pass}");
    stranger_at(&other_link)
        .with_header("cookie", &misused)
        .get("/")
        .expect(403);

    let lure = ticket(ada, id);
    let bobs_browser = stranger_at(&lure).with_header("cookie", &login_cookie(cluster, "bob"));
    assert_has(
        bobs_browser.get(lure.path()).refusal(403, "forbidden"),
        "another user's notebook",
    );

    let lure = ticket(ada, id);
    let logged_out_browser = stranger_at(&lure).with_header("user-agent", "Mozilla/5.0");
    assert_has(
        logged_out_browser
            .get(lure.path())
            .refusal(403, "forbidden"),
        "Log in to Skep",
    );
}

fn login_cookie(cluster: &Cluster, name: &str) -> String {
    let login = cluster
        .anonymous()
        .form("/login", &[("name", name), ("password", PASSWORD)]);
    login.header("set-cookie").split(';').next().unwrap().into()
}

fn other_origins_and_strangers_are_refused(cluster: &Cluster, notebook: &User, link: &Url) {
    let stranger = stranger_at(link);
    assert_eq!(stranger.socket("/socket").err(), Some(403));
    stranger.get("/api/v1/openapi.json").expect(403);
    let page = User::anonymous(&link.origin().ascii_serialization())
        .with_header("accept", "text/html")
        .with_header("host", "a\"onclick=\"b")
        .get("/<b>")
        .expect(403)
        .text();
    assert!(
        !page.contains("\"onclick") && !page.contains("<b>"),
        "{page}"
    );

    let foreign = notebook.with_header("origin", &cluster.url);
    assert_eq!(foreign.socket("/socket").err(), Some(403));
    foreign.put("/large", b"x").expect(403);
    notebook
        .with_header("service-worker", "script")
        .get("/worker.js")
        .expect(403);
}

fn a_name_beneath_localhost_gets_only_its_own_cookies(ada: &User, id: i64) {
    let link = ticket(&ada.with_header("user-agent", "Firefox/140.0"), id);
    assert_eq!(link.host_str().unwrap(), format!("job-{id}.localhost"));
    let notebook = follow(&link)
        .with_header("cookie", "own=1; skep_session=secret")
        .with_header("authorization", "Bearer secret");

    let reply = notebook.get("/seen").expect(200);
    assert_eq!(reply.json()["cookie"], "own=1");
    assert!(!reply.text().contains("secret"), "{}", reply.text());
    let set_cookies: Vec<_> = reply.headers.get_all("set-cookie").iter().collect();
    assert_eq!(set_cookies, ["own=1; Path=/"]);
    assert_eq!(
        reply.header("content-security-policy"),
        "frame-ancestors 'self'"
    );

    let mut connections: Vec<_> = (0..10)
        .map(|_| notebook.get("/seen").json()["connection"].as_u64())
        .collect();
    connections.dedup();
    assert!(connections.len() < 10, "no connection was used twice");
}

fn logging_out_cuts_the_streams(cluster: &Cluster, id: i64) {
    let browser = cluster.anonymous().log_in("ada");
    let notebook = follow(&ticket(&browser, id));
    let socket = notebook.socket("/socket").unwrap();
    let mut download = notebook.request(Method::GET, "/endless").send().unwrap();
    let mut first = [0; 5];
    download.read_exact(&mut first).unwrap();
    assert_eq!(&first, b"first");

    browser.form("/logout", &[]).expect(303);

    socket.wait_until_cut();
    assert!(download.read(&mut first).is_err());
    notebook.get("/").expect(403);
}

#[test]
fn behind_nginx_a_notebook_has_a_host_name_or_a_port() {
    let listen = format!("127.0.0.1:{}", free_port());
    let port = free_port();
    let nginx = Nginx::with_notebooks(&listen, port);
    let portal = format!("public_url = 'http://127.0.0.1:{}/skep'", nginx.port);
    let with_names = format!(
        "{portal}\nnotebook_url = 'http://*.notebooks.test:{}'",
        nginx.port
    );
    let mut cluster = Cluster::builder()
        .listen(&listen)
        .args(&["--cores", "2"])
        .config(&with_names)
        .start();
    let ada = ada_with_stand_in(&cluster);
    save(&ada, "ready", "");
    let id = start_notebook(&ada);

    let link = ticket(&ada, id);
    assert_eq!(
        link.authority(),
        format!("job-{id}.notebooks.test:{}", nginx.port)
    );
    assert_carries_everything(&follow(&link));

    cluster.restart_server_with(&format!(
        "{portal}\nnotebook_url = 'http://127.0.0.1'\nnotebook_ports = '{port}'"
    ));
    let link = ticket(&ada, id);
    assert_eq!(link.port(), Some(port));
    let notebook = follow(&link);
    assert_carries_everything(&notebook);

    // The only port goes to the next notebook once the first has ended.
    let next_id = start_notebook(&ada);
    assert_has(
        ask_for_ticket(&ada, next_id).refusal(409, "wrong_state"),
        "notebook_ports",
    );
    ada.cancel(id);
    wait_until("the port", || ask_for_ticket(&ada, next_id).status == 200);
    notebook.get("/seen").expect(403);
    let link = ticket(&ada, next_id);
    assert_has(
        stranger_at(&link)
            .get(link.path())
            .header("clear-site-data"),
        "storage",
    );

    ada.clear_queue();
    // The cluster's last checks go through the proxy, so it is dropped first.
    drop(cluster);
}
