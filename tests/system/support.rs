//! Small helpers that tests of several features use.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Cluster, PASSWORD, Reply, SKEP, User, outcome};

/// Creates an admin who, unlike the cluster's own, has a password and can log in to the pages.
pub fn add_admin(cluster: &Cluster, name: &str) {
    let account = json!({"name": name, "password": PASSWORD, "role": "admin"});
    cluster.admin.post("/api/v1/users", account).expect(201);
}

/// Checks that the reply brings a new token, and returns a client that uses it.
#[track_caller]
pub fn token_user(cluster: &Cluster, reply: Reply) -> User {
    let created = reply.expect(201).json();
    User::with_token(&cluster.url, created["token"].as_str().unwrap())
}

/// Runs `skep admin` in the cluster's folder, and returns its [`outcome`].
pub fn skep_admin(cluster: &Cluster, line: &str) -> (i32, String, String) {
    let mut command = Command::new(SKEP);
    command.arg("admin").args(line.split(' '));
    outcome(command.current_dir(cluster.path("")))
}

/// Returns one field of each row.
pub fn column(rows: &[Value], field: &str) -> Vec<Value> {
    rows.iter().map(|row| row[field].clone()).collect()
}

pub fn job_ids(jobs: &[Value]) -> Vec<i64> {
    jobs.iter().map(|job| job["id"].as_i64().unwrap()).collect()
}
