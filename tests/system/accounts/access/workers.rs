//! The routes that workers call.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::Fixture;
use crate::harness::{SKEP, User};

/// Asks for the content with this digest on behalf of a job, and returns the status.
fn download(client: &User, job: i64, digest: &str) -> u16 {
    let route = format!("/worker/v2/tasks/{job}-run-1/contents/{digest}");
    client.get(&route).status
}

/// Offers results on behalf of a job, and returns the status.
fn upload(client: &User, job: i64) -> u16 {
    let route = format!("/worker/v2/tasks/{job}-run-1/uploads");
    client.post(&route, json!({"contents": []})).status
}

#[test]
fn a_nodes_credential_opens_only_the_jobs_that_are_on_that_node() {
    let mut fixture = Fixture::new();
    fixture.cluster.add_worker("bee2", Command::new(SKEP), &[]);
    let Fixture {
        cluster, ada, bob, ..
    } = &fixture;
    let spec = json!({"command": "echo begun; sleep 60"});
    let adas = ada.upload(spec, &[("data", b"ada's")]).id();
    ada.wait_for_output(adas, "begun", 1);
    let mut cached = fs::read_dir(cluster.path("bee1/cache")).unwrap();
    let digest = cached.next().unwrap().unwrap().file_name();
    let digest = digest.to_str().unwrap();
    let bobs = bob.submit_spec(json!({"command": "sleep 60"}));
    assert_eq!(ada.job(adas)["nodes"][0], "bee1");
    assert_eq!(bob.job(bobs)["nodes"][0], "bee1");

    let own_node = User::with_token(&cluster.url, &fixture.node_credential("bee1"));
    assert_eq!(download(&own_node, adas, digest), 200);
    assert_eq!(upload(&own_node, adas), 200);
    assert_eq!(download(&own_node, bobs, digest), 404);

    let other_node = User::with_token(&cluster.url, &fixture.node_credential("bee2"));
    assert_eq!(download(&other_node, adas, digest), 404);
    assert_eq!(upload(&other_node, adas), 404);

    // This job works on a copy, so not even its own node gets at a home folder through it.
    for node in [&own_node, &other_node] {
        let task = format!("/worker/v2/tasks/{adas}-run-1");
        assert_eq!(
            node.socket(&format!("{task}/services/homes")).err(),
            Some(404)
        );
        node.post(&format!("{task}/homes"), json!({})).expect(404);
    }

    for user in [&cluster.anonymous(), ada, &cluster.admin] {
        assert_eq!(download(user, adas, digest), 401);
        assert_eq!(upload(user, adas), 401);
        assert_eq!(user.socket("/worker/v2/connect").err(), Some(401));
        let join = json!({"token": user.token, "name": "x", "may_rename": true});
        user.post("/worker/v2/join", join)
            .refusal(401, "unauthenticated");
    }

    fixture.cancel_newest_jobs();
    assert_eq!(download(&own_node, adas, digest), 404);
    assert_eq!(upload(&own_node, adas), 404);
}
