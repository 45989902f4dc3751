//! Every route against every role. The tables are checked against the routes that exist, so a new
//! route fails these tests until it has a row.

mod api;
mod course_pages;
mod courses;
mod pages;
mod quizzes;
mod workers;

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::fs;
use std::sync::atomic::{AtomicU32, Ordering};

use reqwest::Method;
use serde_json::{Value, json};

use self::courses::CourseFixture;
use crate::harness::{Cluster, User};
use crate::system::support::add_admin;

/// A method and a route, with the status that each of the [`ROLES`] gets.
type Row = (&'static str, [u16; 4]);

const ROLES: [&str; 4] = ["stranger", "other user", "owner", "admin"];

/// A cluster in which ada owns what the routes name. Bob is another user, and root is an admin.
struct Fixture {
    cluster: Cluster,
    ada: User,
    bob: User,
    course: OnceCell<CourseFixture>,
}

impl Fixture {
    fn new() -> Self {
        let cluster = Cluster::with_workers(1, "");
        add_admin(&cluster, "root");
        let ada = cluster.user("ada");
        let bob = cluster.user("bob");
        Self {
            cluster,
            ada,
            bob,
            course: OnceCell::new(),
        }
    }

    fn node_credential(&self, node: &str) -> String {
        let saved = fs::read(self.cluster.path(node).join("credential.json")).unwrap();
        let identity: Value = serde_json::from_slice(&saved).unwrap();
        identity["credential"].as_str().unwrap().into()
    }

    /// Fills in a route's parameters with things that are new, so that no call spoils the next.
    fn fill(&self, route: &str) -> String {
        let Self { cluster, ada, .. } = self;
        let mut path = self
            .fill_quiz(self.fill_course(route))
            .replace("{path}", "data")
            .replace("{file}", "add.c")
            .replace("{id}/source", "{id}/source?file=data")
            .replace("shells/{id}", "shells/1")
            .replace("{digest}", &"0".repeat(64))
            .replace("users/{name}", "users/ada");

        if path.contains("jobs/{id}") {
            let id = self.cancelled_job();
            if path.contains("share") {
                ada.set(&format!("jobs/{id}/shares/user/root"), json!({}))
                    .expect(200);
            }
            path = path
                .replace("{id}", &id.to_string())
                .replace("{kind}/{name}", "user/root");
        }
        if path.contains("templates/{id}") {
            let saved = ada.post("/api/v1/templates", json!({"name": fresh_name()}));
            path = path.replace("{id}", &saved.id().to_string());
            path = path.replace("{action}", "delete");
        }
        if path.contains("environments/{id}") {
            path = path
                .replace("{id}", &self.unbuilt_environment().to_string())
                .replace("{action}", "delete");
        }
        if path.contains("/home") {
            ada.put("/api/v1/home/files/data", b"no archive")
                .expect(200);
        }
        if path.contains("join-tokens/{id}") {
            let token = cluster.admin.post("/api/v1/join-tokens", json!({})).json();
            path = path.replace("{id}", &token["id"].to_string());
        }
        if path.contains("logins/{id}") {
            cluster.anonymous().log_in("ada");
            let logins = ada.list("users/ada/logins");
            path = path.replace("{id}", &logins[0]["id"].to_string());
        }
        if path.contains("tokens/{id}") {
            let token = ada.post("/api/v1/users/ada/tokens", json!({"name": "t"}));
            path = path.replace("{id}", &token.json()["id"].to_string());
        }
        if path.contains("/members/") || path.starts_with("/admin/groups/") {
            cluster.admin.set("groups/one", json!({})).expect(200);
            path = path.replace("{user}", "ada");
        }
        if path.contains("nodes/{name}") {
            path = path.replace("{name}", &self.spare_node());
        }

        path.replace("s/{name}", "s/one")
            .replace("{section}", "groups")
            .replace("ada/{action}", "ada/save")
            .replace("{action}", "revoke")
    }

    /// Returns a new job of ada's, which has a file named `data` and has ended.
    fn cancelled_job(&self) -> i64 {
        let spec = json!({"command": "exec sleep 60"});
        let id = self.ada.upload(spec, &[("data", b"")]).id();
        self.ada.cancel(id);
        self.ada.wait(id);
        id
    }

    /// Returns a new environment of ada's, whose build has ended without success.
    fn unbuilt_environment(&self) -> i64 {
        let request = json!({"name": fresh_name(), "packages": ["absent"]});
        let environment = self
            .ada
            .post("/api/v1/environments", request)
            .expect(201)
            .json();
        let job = environment["build_job"].as_i64().unwrap();
        self.ada.act(job, "cancel");
        self.ada.wait(job);
        environment["id"].as_i64().unwrap()
    }

    /// Enrols a node that has no worker, and returns its name.
    fn spare_node(&self) -> String {
        let token = self.cluster.join_token(1);
        let request = json!({"token": token, "name": "spare", "may_rename": true});
        let reply = self.cluster.anonymous().post("/worker/v2/join", request);
        reply.json()["name"].as_str().unwrap().to_owned()
    }

    /// Calls each route as each client of each role, and compares the status with the route's row.
    fn check(
        &self,
        rows: &[Row],
        clients: [&[User]; 4],
        call: impl Fn(&User, Method, &str) -> u16,
    ) {
        for (route, statuses) in rows {
            let (method, template) = route.split_once(' ').unwrap();
            let mut unspoilt_path = None;
            for (index, role) in ROLES.iter().enumerate() {
                for user in clients[index] {
                    let path = unspoilt_path.take().unwrap_or_else(|| self.fill(template));
                    let status = if path.contains("/live") {
                        user.socket(&path).err().unwrap_or(101)
                    } else {
                        call(user, method.parse().unwrap(), &path)
                    };
                    assert_eq!(status, statuses[index], "{route} as {role}");

                    // A call that reads, or is refused, leaves all as it was for the next.
                    if method == "GET" || matches!(status, 401 | 403 | 404) {
                        unspoilt_path = Some(path);
                    } else {
                        self.cancel_newest_jobs();
                    }
                }
            }
        }
    }

    /// Calls each route to a job as bob, with whom that job is shared. He gets what the owner gets
    /// from the routes that only read it, and 403 from all others.
    fn check_viewer(&self, rows: &[Row], viewer: &User, call: impl Fn(&User, Method, &str) -> u16) {
        let id = self.cancelled_job();
        self.ada
            .set(&format!("jobs/{id}/shares/user/bob"), json!({}))
            .expect(200);

        for (route, [_, _, for_owner, _]) in
            rows.iter().filter(|(route, _)| route.contains("jobs/{id}"))
        {
            let (method, template) = route.split_once(' ').unwrap();
            let path = template
                .replace("{id}/source", "{id}/source?file=data")
                .replace("{id}", &id.to_string())
                .replace("{path}", "data")
                .replace("{kind}/{name}", "user/bob");
            let only_reads = match template.rsplit('/').next().unwrap() {
                "save" | "edit" => true,
                "shares" | "notebook" => false,
                // The page has only a heading unless its socket opens.
                "terminal" => !path.starts_with("/api"),
                _ => method == "GET",
            };

            let status = if path.contains("/live")
                || (path.starts_with("/api") && path.ends_with("/terminal"))
            {
                viewer.socket(&path).err().unwrap_or(101)
            } else {
                call(viewer, method.parse().unwrap(), &path)
            };
            assert_eq!(
                status,
                if only_reads { *for_owner } else { 403 },
                "{route} as a viewer"
            );
        }
    }

    /// Cancels the two newest jobs, unless they have ended.
    fn cancel_newest_jobs(&self) {
        let admin = &self.cluster.admin;
        for job in admin.list("jobs?limit=2") {
            if job["outcome"].is_null() {
                let id = job["id"].as_i64().unwrap();
                admin.act(id, "cancel");
                admin.wait(id);
            }
        }
    }
}

fn fresh_name() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("new{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

fn routes_of(rows: &[Row]) -> BTreeSet<String> {
    rows.iter().map(|(route, _)| route.to_string()).collect()
}
