//! One quota covers all that a user stores.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Cluster, SKEP, User, assert_has, outcome, wait_until};
use crate::system::support::token_user;

const MIB: u64 = 1 << 20;

fn storage(user: &User) -> Value {
    user.get("/api/v1/storage").expect(200).json()
}

fn used_mb(user: &User, part: &str) -> u64 {
    storage(user)[part].as_u64().unwrap() / MIB
}

fn blob_bytes(cluster: &Cluster) -> u64 {
    let mut du = Command::new("du");
    du.args(["-sb", "server/blobs"]);
    let (_, stdout, _) = outcome(du.current_dir(cluster.path("")));
    stdout.split('\t').next().unwrap().parse().unwrap()
}

#[test]
fn files_results_and_logs_count_and_deleting_them_frees_the_disk() {
    let cluster = Cluster::with_workers(1, "");
    let ada = cluster.user("ada");
    let input = vec![1; 2 * MIB as usize];
    let spec = json!({
        "command": "head -c 3M /dev/urandom >out$SKEP_ARRAY_INDEX; yes $(seq 50) | head -c 1M",
        "array": "1-2",
    });
    let array = ada.upload(spec, &[("input", &input)]).id();
    ada.ends(array, "completed");
    ada.post("/api/v1/templates", json!({"name": "again", "job": array}))
        .id();
    assert_eq!(used_mb(&ada, "job_file_bytes"), 8);
    assert_eq!(used_mb(&ada, "log_bytes"), 2);
    assert_eq!(
        storage(&ada)["largest_jobs"][0]["bytes"].as_u64().unwrap() / MIB,
        10
    );

    ada.put("/api/v1/home/files/input", &input).expect(200);
    assert_eq!(used_mb(&ada, "home_bytes"), 2);
    assert_eq!(used_mb(&ada, "job_file_bytes"), 6);
    assert_has(ada.prints("storage"), "10 MiB of");

    let (_, _, stderr) = ada.run("storage free --older-than 1d", "");
    assert_has(stderr, "Deleted 0 jobs");
    let (_, _, stderr) = ada.run("storage free --older-than 0s", "");
    assert_has(stderr, "Deleted 1 job");

    ada.prints("templates delete again");
    ada.prints("home delete input");
    assert_eq!(storage(&ada)["used_bytes"], 0);
    wait_until("the disk to be freed", || blob_bytes(&cluster) < MIB);
}

#[test]
fn only_admins_see_what_others_store() {
    let cluster = Cluster::with_workers(0, "");
    cluster
        .user("ada")
        .put("/api/v1/home/files/notes", b"four")
        .expect(200);
    cluster
        .user("bob")
        .get("/api/v1/storage?user=ada")
        .expect(404);
    assert_eq!(
        cluster.admin.get("/api/v1/storage?user=ada").json()["home_bytes"],
        4
    );
}

#[test]
fn a_result_past_the_quota_stays_on_the_node_until_its_owner_makes_room() {
    let cluster = Cluster::with_workers(1, "home_quota_mb = 10");
    let ada = cluster.user("ada");
    let write = json!({"command": "head -c 6M /dev/urandom >large; echo 1 >small"});
    let first = ada.submit_spec(write.clone());
    ada.ends(first, "completed");
    ada.upload(json!({"command": "true"}), &[("input", &vec![1; 5 << 20])])
        .refusal(413, "over_quota");

    let second = ada.submit_spec(write);
    let ended = ada.ends(second, "results_incomplete");
    assert_has(&ended["outcome"]["message"], "quota");
    assert_eq!(used_mb(&ada, "used_bytes"), 6);

    ada.prints(&format!("delete {first}"));
    ada.prints(&format!("collect {second}"));
    wait_until("the result to be collected", || {
        ada.job(second)["folder_kept_until"].is_null()
    });
    assert_eq!(ada.file(second, "large").body.len(), 6 << 20);
}

#[test]
fn a_user_over_the_quota_loses_nothing_and_their_jobs_wait_for_room() {
    let cluster = Cluster::with_workers(1, "");
    let ada = cluster.user("ada");
    ada.put("/api/v1/home/files/large", &vec![1; 2 << 20])
        .expect(200);
    let job = ada.submit_spec(json!({"command": "true", "hold": true}));

    cluster.admin.prints("users set ada --quota 1M");
    wait_until("the quota to be noticed", || {
        ada.get("/metrics")
            .text()
            .contains("skep_users_over_quota 1")
    });
    ada.act(job, "release").expect(200);
    ada.waits(job, "storage");
    ada.post("/api/v1/jobs", json!({"command": "true"}))
        .refusal(413, "over_quota");
    assert_eq!(ada.get("/api/v1/home/files/large").body.len(), 2 << 20);
    cluster.user("bob").shell("true");

    ada.prints("home delete large");
    ada.ends(job, "completed");
}

#[test]
fn a_job_from_before_the_quota_runs_and_keeps_its_results() {
    let released = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/releases/format-3/data");
    let mut cluster = Cluster::builder()
        .args(&["--no-worker"])
        .config("home_quota_mb = 0")
        .data(released)
        .start();
    cluster.add_worker("newcomer", Command::new(SKEP), &[]);
    let ada = cluster.anonymous().log_in("ada");

    let held = ada.list("jobs?state=held")[0]["id"].as_i64().unwrap();
    cluster.admin.act(held, "release").expect(200);
    ada.ends(held, "completed");

    // What the migration has counted is exactly what deleting gives back.
    let reply = cluster
        .admin
        .post("/api/v1/users/ada/tokens", json!({"name": "t"}));
    let ada = token_user(&cluster, reply);
    ada.post("/api/v1/storage/free", json!({"older_than_s": 0}))
        .expect(200);
    for template in ada.list("templates") {
        ada.delete(&format!("/api/v1/templates/{}", template["id"]))
            .expect(204);
    }
    let left = storage(&ada);
    assert_eq!(left["job_file_bytes"], 0);
    assert_eq!(left["log_bytes"], 0);
}

#[test]
fn an_upload_that_is_on_its_way_takes_no_room_from_results() {
    let cluster = Cluster::with_workers(1, "home_quota_mb = 20");
    let ada = cluster.user("ada");
    ada.put("/api/v1/home/files/mesh", &vec![1; 15 * MIB as usize])
        .expect(200);

    let (reader, mut writer) = std::io::pipe().unwrap();
    let digest = blake3::hash(b"a replacement");
    let route = format!("/api/v1/uploads/{digest}?size={}&offset=0", 15 * MIB);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            ada.request(reqwest::Method::PUT, &route)
                .body(reqwest::blocking::Body::new(reader))
                .send()
        });
        // This is more than the buffers on the way can hold, so the server has begun to take it in.
        std::io::Write::write_all(&mut writer, &vec![2; 14 * MIB as usize]).unwrap();
        ada.shell("echo 1 > result");
        drop(writer);
    });
}
