//! The server behind a real nginx, under a path, with the manual's settings.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::json;

use crate::harness::{
    Cluster, Nginx, PASSWORD, SKEP, User, assert_has, free_port, outcome, source,
};

/// Starts a server and its proxy. `change` may edit the manual's `location` block.
fn behind_nginx(change: impl Fn(String) -> String) -> (Cluster, Nginx) {
    let listen = format!("127.0.0.1:{}", free_port());
    let nginx = Nginx::start(&listen, change);
    let config = format!(
        "public_url = 'http://127.0.0.1:{}/skep'\ntrusted_proxies = ['127.0.0.1']",
        nginx.port
    );
    let cluster = Cluster::builder()
        .listen(&listen)
        .args(&["--no-worker"])
        .config(&config)
        .start();
    (cluster, nginx)
}

#[test]
fn workers_commands_sockets_and_every_link_stay_beneath_the_path() {
    let (mut cluster, _nginx) = behind_nginx(|same| same);
    cluster.add_worker("bee1", Command::new(SKEP), &[]);
    let ada = cluster.user("ada");
    let made = ada.upload(
        json!({"ranks": 2}),
        &[
            ("ring.c", source("ring.c").as_bytes()),
            ("data", &vec![7; 3 << 20]),
        ],
    );
    assert_eq!(made.header("location"), "/skep/api/v1/jobs/1");
    assert_has(
        ada.socket("/api/v1/jobs/1/live").unwrap().last().unwrap(),
        "succeeded",
    );
    assert_eq!(
        ada.get("/api/v1/openapi.json").json()["servers"][0]["url"],
        "/skep"
    );
    ada.put("/api/v1/home/files/project/a.c", b"int main() {}")
        .expect(200);

    cluster
        .admin
        .patch("users/ada", json!({"role": "admin"}))
        .expect(200);
    let browser = log_in_beneath_the_path(&cluster);

    let visited = follow_every_link(&browser);
    for page in ["/editor", "/jobs/1/profile", "/nodes/bee1", "/admin/audit"] {
        assert!(visited.contains(page), "{visited:?}");
    }
    assert_has(
        browser.page_after("/admin/nodes", &[]),
        &format!("--server {} --join", cluster.url),
    );

    // The cluster's last checks go through the proxy, so it is dropped first.
    drop(cluster);
}

fn log_in_beneath_the_path(cluster: &Cluster) -> User {
    let stranger = cluster.anonymous();
    let redirect = stranger.get("/jobs");
    assert_eq!(redirect.header("location"), "/skep/login?next=%2Fjobs");

    let fields = [("name", "ada"), ("password", PASSWORD), ("next", "/jobs")];
    let login = stranger.form("/login", &fields);
    assert_eq!(login.header("location"), "/skep/jobs");
    assert_has(login.header("set-cookie"), "Path=/skep/");
    stranger.with_cookie_from(login)
}

/// Crawls the site, and checks that every link works and that every address begins with `/skep`.
/// Returns the paths that it has visited.
fn follow_every_link(browser: &User) -> BTreeSet<String> {
    let mut visited = BTreeSet::new();
    let mut pending = vec!["/".to_owned()];
    while let Some(path) = pending.pop() {
        let page = browser.get(&path);
        assert!(page.status < 400, "{path}: {}", page.status);
        if !page.header("content-type").starts_with("text/html") {
            continue;
        }

        let html = page.text();
        for attribute in ["href", "src", "action"] {
            for rest in html.split(&format!("{attribute}=\"/")).skip(1) {
                let link = rest.split(['"', '#']).next().unwrap();
                let Some(target) = link.strip_prefix("skep") else {
                    panic!("{path} leads to /{link}");
                };
                let without_query = target.split('?').next().unwrap();
                if attribute != "action" && visited.insert(without_query.to_owned()) {
                    pending.push(target.replace("&amp;", "&").replace("&#38;", "&"));
                }
            }
        }
    }
    visited
}

#[test]
fn a_proxy_may_take_the_path_off_and_the_log_has_its_request_id_and_the_real_client() {
    let (cluster, _nginx) = behind_nginx(|block| block.replacen(";", "/;", 1));
    let mut curl = Command::new("curl");
    curl.args([
        "-si",
        "--interface",
        "127.0.0.9",
        "-H",
        "X-Forwarded-For: 192.0.2.1",
        &format!("{}/login", cluster.url),
    ]);
    let (_, answer, _) = outcome(&mut curl);
    assert_has(&answer, "action=\"/skep/login\"");

    let (_, rest) = answer.split_once("x-request-id: ").unwrap();
    let id = rest.lines().next().unwrap();
    let log = cluster.server.output();
    assert_eq!(id.len(), 32);
    assert_has(
        log.lines().find(|line| line.contains(id)).unwrap(),
        "from=127.0.0.9",
    );
    drop(cluster);
}

#[test]
fn a_worker_of_another_protocol_version_says_so() {
    let rewrite_version = "{ rewrite ^/skep/worker/v2/(.*) /skep/worker/v9/$1 break;";
    let (cluster, _nginx) = behind_nginx(|block| block.replacen("{", rewrite_version, 1));
    let mut worker = cluster.spawn_worker(
        "bee1",
        Command::new(SKEP),
        &["--join", &cluster.join_token(1)],
    );
    assert!(!worker.wait().success());
    assert_has(
        worker.output(),
        "The worker speaks protocol v9, and the server (Skep ",
    );
    drop(cluster);
}
