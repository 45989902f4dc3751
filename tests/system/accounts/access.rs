//! Every route against every role. The tables are checked against the routes that exist, so a new
//! route fails these tests until it has a row.

use std::collections::BTreeSet;
use std::fs;
use std::slice::from_ref;

use reqwest::Method;
use reqwest::blocking::multipart::Form;
use serde_json::{Value, json};

use crate::harness::{Cluster, PASSWORD, User};

/// A cluster in which ada owns what the routes name.
struct Scene {
    cluster: Cluster,
    ada: User,
    bob: User,
}

impl Scene {
    fn new() -> Self {
        let cluster = Cluster::with_workers(1, "");
        cluster
            .admin
            .post(
                "/api/v1/users",
                json!({"name": "root", "password": PASSWORD, "role": "admin"}),
            )
            .expect(201);
        Self {
            ada: cluster.user("ada"),
            bob: cluster.user("bob"),
            cluster,
        }
    }

    fn node_credential(&self, node: &str) -> String {
        let identity: Value = serde_json::from_slice(
            &fs::read(self.cluster.path(node).join("credential.json")).unwrap(),
        )
        .unwrap();
        identity["credential"].as_str().unwrap().into()
    }

    /// Fills in a route's parameters with things that are new, so that no call spoils the next.
    fn fill(&self, route: &str) -> String {
        let mut path = route
            .replace("{path}", "data")
            .replace("{file}", "add.c")
            .replace("{digest}", &"0".repeat(64))
            .replace("users/{name}", "users/ada");
        if path.contains("jobs/{id}") {
            let id = self
                .ada
                .upload(json!({"command": "exec sleep 60"}), &[("data", b"")])
                .json()["id"]
                .as_i64()
                .unwrap();
            self.ada.cancel(id);
            self.ada.wait(id);
            path = path.replace("{id}", &id.to_string());
        }
        if path.contains("templates/{id}") {
            let saved = self
                .ada
                .post("/api/v1/templates", json!({"name": fresh_name()}))
                .id();
            path = path
                .replace("{id}", &saved.to_string())
                .replace("{action}", "delete");
        }
        if path.contains("/home") {
            self.ada
                .put("/api/v1/home/files/data", b"no archive")
                .expect(200);
        }
        if path.contains("join-tokens/{id}") {
            path = path.replace(
                "{id}",
                &self
                    .cluster
                    .admin
                    .post("/api/v1/join-tokens", json!({}))
                    .json()["id"]
                    .to_string(),
            );
        }
        if path.contains("logins/{id}") {
            self.cluster.anonymous().log_in("ada");
            path = path.replace(
                "{id}",
                &self.ada.list("users/ada/logins")[0]["id"].to_string(),
            );
        }
        if path.contains("tokens/{id}") {
            path = path.replace(
                "{id}",
                &self
                    .ada
                    .post("/api/v1/users/ada/tokens", json!({"name": "t"}))
                    .json()["id"]
                    .to_string(),
            );
        }
        if path.contains("/members/") || path.starts_with("/admin/groups/") {
            self.cluster.admin.set("groups/one", json!({})).expect(200);
            path = path.replace("{user}", "ada");
        }
        if path.contains("nodes/{name}") {
            let join =
                json!({"token": self.cluster.join_token(1), "name": "spare", "may_rename": true});
            path = path.replace(
                "{name}",
                self.cluster
                    .anonymous()
                    .post("/worker/v2/join", join)
                    .json()["name"]
                    .as_str()
                    .unwrap(),
            );
        }
        path.replace("s/{name}", "s/one")
            .replace("{section}", "groups")
            .replace("ada/{action}", "ada/save")
            .replace("{action}", "revoke")
    }

    fn check(
        &self,
        rows: &[(&str, [u16; 4])],
        roles: [&[User]; 4],
        call: impl Fn(&User, Method, &str) -> u16,
    ) {
        for (route, statuses) in rows {
            let (method, template) = route.split_once(' ').unwrap();
            for (role, (users, expected)) in ["stranger", "other user", "owner", "admin"]
                .iter()
                .zip(roles.iter().zip(statuses))
            {
                for user in *users {
                    let path = self.fill(template);
                    let is_socket = path.contains("/live");
                    let status = if is_socket {
                        user.socket(&path).map_or_else(|status| status, |_| 101)
                    } else {
                        call(user, method.parse().unwrap(), &path)
                    };
                    assert_eq!(status, *expected, "{route} as {role}");
                    self.cancel_all();
                }
            }
        }
    }

    fn cancel_all(&self) {
        let admin = &self.cluster.admin;
        for job in admin.get("/api/v1/jobs?limit=2").json()["items"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|job| job["outcome"].is_null())
        {
            admin.post(&format!("/api/v1/jobs/{}/cancel", job["id"]), json!({}));
            admin.wait(job["id"].as_i64().unwrap());
        }
    }
}

fn fresh_name() -> String {
    static NEXT: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
    format!(
        "new{}",
        NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed)
    )
}

fn routes_of(rows: &[(&str, [u16; 4])]) -> BTreeSet<String> {
    rows.iter().map(|(route, _)| route.to_string()).collect()
}

#[test]
fn every_api_route_answers_each_role_as_it_should() {
    // A stranger, another user, the owner, an admin.
    let rows = [
        ("GET /api/v1/jobs", [401, 200, 200, 200]),
        ("POST /api/v1/jobs", [401, 201, 201, 201]),
        ("GET /api/v1/jobs/{id}", [401, 404, 200, 200]),
        ("DELETE /api/v1/jobs/{id}", [401, 404, 204, 204]),
        ("POST /api/v1/jobs/{id}/cancel", [401, 404, 200, 200]),
        ("POST /api/v1/jobs/{id}/rerun", [401, 404, 201, 201]),
        ("PATCH /api/v1/jobs/{id}", [401, 404, 409, 409]),
        ("POST /api/v1/jobs/{id}/hold", [401, 404, 409, 409]),
        ("POST /api/v1/uploads", [401, 200, 200, 200]),
        ("PUT /api/v1/uploads/{digest}", [401, 422, 422, 422]),
        ("POST /api/v1/jobs/{id}/collect", [401, 404, 409, 409]),
        ("POST /api/v1/jobs/{id}/signal", [401, 404, 409, 409]),
        ("POST /api/v1/jobs/{id}/release", [401, 404, 409, 409]),
        ("POST /api/v1/jobs/{id}/expedite", [401, 403, 403, 409]),
        ("GET /api/v1/jobs/{id}/events", [401, 404, 200, 200]),
        ("GET /api/v1/jobs/{id}/log", [401, 404, 200, 200]),
        ("GET /api/v1/jobs/{id}/live", [401, 404, 101, 101]),
        ("GET /api/v1/jobs/{id}/files", [401, 404, 200, 200]),
        ("GET /api/v1/jobs/{id}/files/{path}", [401, 404, 200, 200]),
        ("POST /api/v1/jobs/{id}/save", [401, 404, 200, 200]),
        ("POST /api/v1/plans", [401, 200, 200, 200]),
        // A home folder is its user's alone, so others find nothing of ada's in theirs.
        ("GET /api/v1/home", [401, 200, 200, 200]),
        ("GET /api/v1/storage", [401, 200, 200, 200]),
        ("POST /api/v1/storage/free", [401, 422, 422, 422]),
        ("GET /api/v1/home/files", [401, 200, 200, 200]),
        ("GET /api/v1/home/files/{path}", [401, 404, 200, 404]),
        ("DELETE /api/v1/home/files/{path}", [401, 404, 204, 404]),
        ("POST /api/v1/home/move", [401, 404, 200, 404]),
        ("POST /api/v1/home/unpack", [401, 404, 422, 404]),
        ("PUT /api/v1/home/files/{path}", [401, 200, 200, 200]),
        ("GET /api/v1/schedule", [401, 200, 200, 200]),
        ("GET /api/v1/timeline", [401, 200, 200, 200]),
        ("GET /api/v1/usage", [401, 200, 200, 200]),
        ("GET /api/v1/usage.csv", [401, 200, 200, 200]),
        ("GET /api/v1/queues", [401, 200, 200, 200]),
        ("GET /api/v1/groups", [401, 200, 200, 200]),
        ("GET /api/v1/reservations", [401, 200, 200, 200]),
        ("PUT /api/v1/queues/{name}", [401, 403, 403, 200]),
        ("DELETE /api/v1/queues/{name}", [401, 403, 403, 200]),
        ("PUT /api/v1/groups/{name}", [401, 403, 403, 200]),
        (
            "PUT /api/v1/groups/{name}/members/{user}",
            [401, 403, 403, 200],
        ),
        (
            "DELETE /api/v1/groups/{name}/members/{user}",
            [401, 403, 403, 200],
        ),
        ("DELETE /api/v1/groups/{name}", [401, 403, 403, 200]),
        ("PUT /api/v1/reservations/{name}", [401, 403, 403, 200]),
        ("DELETE /api/v1/reservations/{name}", [401, 403, 403, 200]),
        ("PUT /api/v1/nodes/{name}/labels", [401, 403, 403, 200]),
        ("GET /api/v1/nodes", [401, 200, 200, 200]),
        ("POST /api/v1/nodes/{name}/revoke", [401, 403, 403, 200]),
        ("GET /api/v1/nodes/{name}", [401, 200, 200, 200]),
        ("GET /api/v1/nodes/{name}/history", [401, 200, 200, 200]),
        ("GET /api/v1/nodes/{name}/events", [401, 200, 200, 200]),
        ("POST /api/v1/nodes/{name}/drain", [401, 403, 403, 200]),
        ("POST /api/v1/nodes/{name}/resume", [401, 403, 403, 200]),
        ("DELETE /api/v1/nodes/{name}", [401, 403, 403, 204]),
        ("GET /api/v1/overview", [401, 200, 200, 200]),
        ("GET /api/v1/overview/history", [401, 200, 200, 200]),
        ("GET /api/v1/jobs/{id}/diagnosis", [401, 404, 200, 200]),
        ("GET /api/v1/jobs/{id}/marks", [401, 404, 200, 200]),
        ("GET /api/v1/jobs/{id}/archive", [401, 404, 200, 200]),
        ("GET /api/v1/jobs/{id}/images", [401, 404, 200, 200]),
        ("GET /api/v1/jobs/{id}/images/{path}", [401, 404, 422, 422]),
        ("GET /api/v1/home/archive", [401, 200, 200, 200]),
        ("GET /api/v1/home/images/{path}", [401, 422, 422, 422]),
        ("GET /api/v1/templates", [401, 200, 200, 200]),
        ("POST /api/v1/templates", [401, 201, 201, 201]),
        ("PATCH /api/v1/templates/{id}", [401, 403, 403, 404]),
        ("DELETE /api/v1/templates/{id}", [401, 404, 204, 404]),
        ("GET /api/v1/jobs/{id}/ranks", [401, 404, 200, 200]),
        ("GET /api/v1/jobs/{id}/profile", [401, 404, 200, 200]),
        ("GET /api/v1/jobs/{id}/trace", [401, 404, 200, 200]),
        ("GET /api/v1/jobs/{id}/scaling", [401, 404, 404, 404]),
        ("GET /api/v1/jobs/{id}/scaling.csv", [401, 404, 404, 404]),
        ("GET /api/v1/jobs/{id}/metrics", [401, 404, 200, 200]),
        ("GET /metrics", [401, 200, 200, 200]),
        ("GET /api/v1/audit", [401, 403, 403, 200]),
        ("GET /api/v1/notice", [200; 4]),
        ("PUT /api/v1/notice", [401, 403, 403, 200]),
        ("GET /api/v1/users/{name}", [401, 403, 200, 200]),
        ("PATCH /api/v1/users/{name}", [401, 403, 200, 200]),
        ("DELETE /api/v1/users/{name}", [401, 403, 403, 409]),
        (
            "POST /api/v1/users/{name}/password-link",
            [401, 403, 403, 201],
        ),
        ("GET /api/v1/users/{name}/logins", [401, 403, 200, 200]),
        (
            "DELETE /api/v1/users/{name}/logins/{id}",
            [401, 403, 204, 204],
        ),
        ("POST /api/v1/user-imports", [401, 403, 403, 422]),
        ("GET /api/v1/join-tokens", [401, 403, 403, 200]),
        ("DELETE /api/v1/join-tokens/{id}", [401, 403, 403, 204]),
        ("POST /api/v1/join-tokens", [401, 403, 403, 201]),
        ("GET /api/v1/users", [401, 403, 403, 200]),
        ("POST /api/v1/users", [401, 403, 403, 201]),
        ("GET /api/v1/me", [401, 200, 200, 200]),
        ("POST /api/v1/login", [201, 201, 201, 201]),
        ("GET /api/v1/users/{name}/tokens", [401, 403, 200, 200]),
        ("POST /api/v1/users/{name}/tokens", [401, 403, 201, 201]),
        (
            "DELETE /api/v1/users/{name}/tokens/{id}",
            [401, 403, 204, 204],
        ),
        // Last, since an admin's call ends the owner's token.
        ("PUT /api/v1/users/{name}/password", [401, 403, 204, 204]),
    ];
    let scene = Scene::new();
    let Scene { cluster, ada, bob } = &scene;
    let document = cluster.anonymous().get("/api/v1/openapi.json").json();
    let operations = document["paths"]
        .as_object()
        .unwrap()
        .iter()
        .flat_map(|(path, item)| {
            item.as_object()
                .unwrap()
                .keys()
                .map(move |method| format!("{} {path}", method.to_uppercase()))
        });
    assert_eq!(routes_of(&rows), operations.collect());

    let bearer = |token: &str| User::with_token(&cluster.url, token);

    // A browser's cookie reads, and changes nothing.
    let browser = cluster.anonymous().log_in("root");
    for (route, _) in rows
        .iter()
        .filter(|(route, _)| !route.starts_with("GET") && !route.ends_with("login"))
    {
        let (method, template) = route.split_once(' ').unwrap();
        assert_eq!(
            browser
                .send(method.parse().unwrap(), &scene.fill(template), |request| {
                    request
                })
                .status,
            401,
            "{route}"
        );
    }

    let strangers = [
        cluster.anonymous(),
        bearer("skep_api_0"),
        bearer(&scene.node_credential("bee1")),
        bearer(&cluster.join_token(1)),
    ];
    scene.check(
        &rows,
        [
            &strangers,
            from_ref(bob),
            from_ref(ada),
            from_ref(&cluster.admin),
        ],
        |user, method, path| {
            let body = match path.rsplit('/').next().unwrap() {
                "jobs" | "plans" => json!({"command": "true"}),
                "drain" => json!({"reason": "test"}),
                "notice" => json!({"text": ""}),
                "uploads" => json!({"contents": []}),
                "signal" => json!({"signal": "USR1"}),
                "ada" => json!({}),
                "password" => json!({"password": PASSWORD, "current_password": PASSWORD}),
                "labels" => json!({"labels": []}),
                _ if path.contains("reservations") => {
                    json!({"start": "2099-01-01T00:00:00Z", "end": "2099-01-02T00:00:00Z"})
                }
                _ if method == Method::PATCH && path.contains("/templates") => {
                    json!({"published": true})
                }
                _ if method == Method::PATCH => json!({"ranks": 1}),
                "templates" => json!({"name": fresh_name()}),
                "move" => json!({"from": "data", "to": "moved"}),
                "unpack" => json!({"path": "data"}),
                "users" => json!({"name": fresh_name(), "password": PASSWORD}),
                "tokens" => json!({"name": "t"}),
                "login" => json!({"name": "ada", "password": PASSWORD, "token_name": "t"}),
                _ => json!({}),
            };
            user.send(method, path, |request| request.json(&body))
                .status
        },
    );
}

#[test]
fn every_page_answers_each_role_as_it_should() {
    // A stranger is sent to log in. 303 for the others means that it was done.
    const TO_LOGIN: u16 = 0;
    let rows = [
        ("GET /", [TO_LOGIN, 200, 200, 200]),
        ("GET /jobs", [TO_LOGIN, 200, 200, 200]),
        ("POST /jobs", [TO_LOGIN, 303, 303, 303]),
        ("POST /jobs/plan", [TO_LOGIN, 200, 200, 200]),
        ("POST /jobs/example", [TO_LOGIN, 303, 303, 303]),
        ("GET /jobs/{id}", [TO_LOGIN, 404, 200, 200]),
        ("GET /jobs/{id}/profile", [TO_LOGIN, 404, 200, 200]),
        ("GET /jobs/{id}/files", [TO_LOGIN, 404, 200, 200]),
        ("POST /jobs/{id}/edit", [TO_LOGIN, 404, 303, 303]),
        ("POST /jobs/{id}/save", [TO_LOGIN, 404, 303, 303]),
        ("POST /jobs/many", [TO_LOGIN, 303, 303, 303]),
        ("POST /jobs/command", [TO_LOGIN, 200, 200, 200]),
        ("GET /live/editor/jobs/{id}", [303, 404, 101, 101]),
        ("GET /editor", [TO_LOGIN, 200, 200, 200]),
        ("POST /editor", [TO_LOGIN, 303, 303, 303]),
        ("POST /editor/run", [TO_LOGIN, 422, 422, 422]),
        ("GET /files", [TO_LOGIN, 200, 200, 200]),
        ("POST /files", [TO_LOGIN, 303, 303, 303]),
        ("GET /examples", [TO_LOGIN, 200, 200, 200]),
        ("POST /examples", [TO_LOGIN, 303, 303, 303]),
        ("POST /examples/{file}", [TO_LOGIN, 303, 303, 303]),
        ("GET /templates", [TO_LOGIN, 200, 200, 200]),
        ("POST /templates", [TO_LOGIN, 303, 303, 303]),
        ("POST /templates/{id}/{action}", [TO_LOGIN, 404, 303, 404]),
        ("GET /help", [TO_LOGIN, 200, 200, 200]),
        ("GET /help/api", [TO_LOGIN, 200, 200, 200]),
        ("POST /jobs/{id}/cancel", [TO_LOGIN, 404, 303, 303]),
        ("POST /jobs/{id}/rerun", [TO_LOGIN, 404, 303, 303]),
        ("POST /jobs/{id}/delete", [TO_LOGIN, 404, 303, 303]),
        ("POST /jobs/{id}/hold", [TO_LOGIN, 404, 303, 303]),
        ("POST /jobs/{id}/collect", [TO_LOGIN, 404, 409, 409]),
        ("POST /jobs/{id}/signal", [TO_LOGIN, 404, 422, 422]),
        ("POST /jobs/{id}/release", [TO_LOGIN, 404, 303, 303]),
        ("POST /jobs/{id}/expedite", [TO_LOGIN, 403, 403, 303]),
        ("POST /jobs/{id}/change", [TO_LOGIN, 404, 409, 409]),
        ("POST /jobs/start", [TO_LOGIN, 200, 200, 200]),
        ("GET /queue", [TO_LOGIN, 200, 200, 200]),
        ("GET /timeline", [TO_LOGIN, 200, 200, 200]),
        ("GET /usage", [TO_LOGIN, 200, 200, 200]),
        ("GET /storage", [TO_LOGIN, 200, 200, 200]),
        ("GET /confirm/{token}", [TO_LOGIN, 403, 403, 403]),
        ("POST /storage", [TO_LOGIN, 303, 303, 303]),
        ("GET /live/queue", [303, 101, 101, 101]),
        ("GET /live/timeline", [303, 101, 101, 101]),
        ("GET /admin/{section}", [TO_LOGIN, 403, 403, 200]),
        ("POST /admin/{section}", [TO_LOGIN, 403, 403, 303]),
        ("GET /admin/groups/{name}", [TO_LOGIN, 403, 403, 200]),
        ("POST /admin/groups/{name}", [TO_LOGIN, 403, 403, 303]),
        ("GET /nodes", [TO_LOGIN, 200, 200, 200]),
        ("GET /live/jobs", [303, 101, 101, 101]),
        ("GET /live/jobs/{id}", [303, 404, 101, 101]),
        ("GET /live/nodes", [303, 101, 101, 101]),
        ("GET /tokens", [TO_LOGIN, 200, 200, 200]),
        ("POST /tokens", [TO_LOGIN, 303, 303, 303]),
        ("POST /tokens/{id}/revoke", [TO_LOGIN, 404, 303, 404]),
        ("GET /admin/users", [TO_LOGIN, 403, 403, 200]),
        ("POST /admin/users", [TO_LOGIN, 403, 403, 303]),
        ("GET /admin/nodes", [TO_LOGIN, 403, 403, 200]),
        ("POST /admin/nodes", [TO_LOGIN, 403, 403, 303]),
        (
            "POST /admin/nodes/{name}/{action}",
            [TO_LOGIN, 403, 403, 303],
        ),
        (
            "POST /admin/join-tokens/{id}/revoke",
            [TO_LOGIN, 403, 403, 303],
        ),
        ("GET /nodes/{name}", [TO_LOGIN, 200, 200, 200]),
        ("GET /live/nodes/{name}", [303, 101, 101, 101]),
        ("GET /users/{name}", [TO_LOGIN, 403, 200, 200]),
        ("POST /users/{name}/{action}", [TO_LOGIN, 403, 303, 303]),
        ("POST /admin/import", [TO_LOGIN, 403, 403, 422]),
        ("POST /admin/import/confirm", [TO_LOGIN, 403, 403, 422]),
        ("GET /admin", [303; 4]),
        ("GET /admin/audit", [TO_LOGIN, 403, 403, 200]),
        ("GET /admin/notice", [TO_LOGIN, 403, 403, 200]),
        ("POST /admin/notice", [TO_LOGIN, 403, 403, 303]),
        ("GET /welcome/{token}", [403; 4]),
        ("GET /login", [200; 4]),
        ("GET /setup/{token}", [403; 4]),
        ("GET /static/{name}", [200; 4]),
    ];
    let tested_with_logins = [
        "POST /login",
        "POST /logout",
        "POST /setup/{token}",
        "POST /welcome/{token}",
    ]
    .map(String::from);
    let declared = include_str!("../../../frontend/src/lib.rs")
        .split(".route(")
        .skip(1)
        .flat_map(|route| {
            let (path, handlers) = route.trim_start()[1..].split_once('"').unwrap();
            ["get", "post"]
                .into_iter()
                .filter(move |method| handlers.contains(&format!("{method}(")))
                .map(move |method| format!("{} {path}", method.to_uppercase()))
        });
    assert_eq!(
        routes_of(&rows)
            .into_iter()
            .chain(tested_with_logins)
            .collect::<BTreeSet<_>>(),
        declared.collect()
    );

    let scene = Scene::new();
    let cluster = &scene.cluster;
    let [bob, ada, admin] = ["bob", "ada", "root"].map(|name| [cluster.anonymous().log_in(name)]);
    let call = |user: &User, method: Method, path: &str| {
        let reply = match (method.as_str(), path) {
            ("GET", _) => user.get(
                &path
                    .replace("{name}", "app.js")
                    .replace("/setup/{token}", &cluster.setup_path),
            ),
            (_, "/jobs" | "/jobs/plan" | "/admin/import") => user.send(method, path, |request| {
                request.multipart(
                    Form::new()
                        .text("csrf", user.csrf.clone())
                        .text("command", "true"),
                )
            }),
            _ => user.form(
                path,
                &[
                    ("name", &fresh_name()),
                    ("password", PASSWORD),
                    ("uses", "1"),
                    ("add", "ada"),
                    ("action", "delete"),
                ],
            ),
        };
        if reply.header("location").starts_with("/login") {
            TO_LOGIN
        } else {
            reply.status
        }
    };
    scene.check(
        &rows,
        [
            &[cluster.anonymous(), cluster.admin.clone()],
            &bob,
            &ada,
            &admin,
        ],
        call,
    );

    // No form works without its token, or from another site, and no socket opens from one.
    let mut without_token = admin[0].clone();
    without_token.csrf.clone_from(&bob[0].csrf);
    let foreign = admin[0].with_header("origin", "http://127.0.0.1:1");
    for (route, _) in rows.iter().chain(&[
        ("POST /logout", [0; 4]),
        ("GET /api/v1/jobs/{id}/live", [0; 4]),
    ]) {
        match route.split_once(' ').unwrap() {
            ("POST", template) => {
                let path = scene.fill(template);
                assert_eq!(
                    [&without_token, &foreign].map(|user| call(user, Method::POST, &path)),
                    [403, 403],
                    "{route}"
                );
            }
            (_, template) if template.contains("/live") => {
                assert_eq!(
                    foreign.socket(&scene.fill(template)).err(),
                    Some(403),
                    "{route}"
                )
            }
            _ => {}
        }
    }
}

#[test]
fn a_nodes_credential_opens_only_the_jobs_that_are_on_that_node() {
    let mut scene = Scene::new();
    scene.cluster.add_worker(
        "bee2",
        std::process::Command::new(crate::harness::SKEP),
        &[],
    );
    let Scene { cluster, ada, bob } = &scene;
    let id = ada
        .upload(
            json!({"command": "echo begun; sleep 60"}),
            &[("data", b"ada's")],
        )
        .json()["id"]
        .as_i64()
        .unwrap();
    ada.wait_for_output(id, "begun", 1);
    let digest = fs::read_dir(cluster.path("bee1/cache"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .file_name()
        .into_string()
        .unwrap();
    let bobs = bob.submit_spec(json!({"command": "sleep 60"}));
    assert_eq!(
        [ada.job(id), bob.job(bobs)].map(|job| job["nodes"][0].clone()),
        ["bee1", "bee1"]
    );

    let [here, elsewhere] =
        ["bee1", "bee2"].map(|node| User::with_token(&cluster.url, &scene.node_credential(node)));
    let fetch = |user: &User, job| {
        user.get(&format!("/worker/v2/tasks/{job}-run-1/contents/{digest}"))
            .status
    };
    let store = |user: &User| {
        user.post(
            &format!("/worker/v2/tasks/{id}-run-1/uploads"),
            json!({"contents": []}),
        )
        .status
    };
    assert_eq!(
        [fetch(&here, id), store(&here), fetch(&here, bobs)],
        [200, 200, 404]
    );
    assert_eq!([fetch(&elsewhere, id), store(&elsewhere)], [404, 404]);
    for user in [&cluster.anonymous(), ada, &cluster.admin] {
        assert_eq!(
            [
                fetch(user, id),
                store(user),
                user.socket("/worker/v2/connect").err().unwrap()
            ],
            [401; 3]
        );
        user.post(
            "/worker/v2/join",
            json!({"token": user.token, "name": "x", "may_rename": true}),
        )
        .refusal(401, "unauthenticated");
    }
    scene.cancel_all();
    assert_eq!([fetch(&here, id), store(&here)], [404, 404]);
}
