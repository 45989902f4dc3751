//! Heavy work, of which each user gets a share.

use std::io::{Read, Write};
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::json;

use super::{capped_cluster, connect};
use crate::harness::{User, assert_has, shell_in, wait_until};

#[test]
fn a_class_that_submits_one_large_template_at_once_takes_little_memory() {
    let cluster = capped_cluster(0, "");
    let admin = &cluster.admin;
    let data = "1.5,2.5,3.5,4.5\n".repeat(15 << 16);
    let original = admin.submit_texts(json!({"command": "wc data.csv"}), &[("data.csv", &data)]);
    let template = admin
        .post("/api/v1/templates", json!({"name": "lab", "job": original}))
        .id();
    admin
        .patch(&format!("templates/{template}"), json!({"published": true}))
        .expect(200);
    let students: Vec<User> = (0..120)
        .map(|number| cluster.user(&format!("student{number}")))
        .collect();

    std::thread::scope(|scope| {
        for student in &students {
            scope.spawn(|| student.submit_spec(json!({"template": "lab"})));
        }
    });

    let peak_mb = cluster.server.peak_memory_mb();
    assert!(peak_mb < 150, "{peak_mb} MiB");
}

#[test]
fn one_users_hanging_builds_do_not_stop_anothers() {
    let cluster = capped_cluster(1, "");
    let ada = cluster.user("ada");
    let hanging = json!({"build": "echo begun; exec sleep 300", "command": "true"});
    let jobs: Vec<i64> = (0..4).map(|_| ada.submit_spec(hanging.clone())).collect();
    ada.wait_for_output(jobs[1], "begun", 1);

    let bob = cluster.user("bob");
    let id = bob.submit_spec(json!({"build": "touch made", "command": "true"}));
    bob.ends(id, "completed");
    ada.waits(jobs[2], "build");
    cluster.admin.clear_queue();
}

#[test]
fn one_users_slow_downloads_do_not_stop_anothers() {
    let cluster = capped_cluster(0, "");
    let ada = cluster.user("ada");
    let mut noise = vec![0; 32 << 20];
    blake3::Hasher::new().finalize_xof().fill(&mut noise);
    ada.put("/api/v1/home/files/noise", &noise).expect(200);

    let begin = |route: &str| {
        let mut stream = connect(&cluster);
        write!(
            stream,
            "GET /api/v1/home/{route} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {}\r\n\r\n",
            ada.token
        )
        .unwrap();
        stream
    };
    let mut first = begin("archive");
    first.read_exact(&mut [0; 100]).unwrap();
    let _slow: Vec<_> = (0..100)
        .flat_map(|_| ["archive", "files/noise"])
        .map(begin)
        .collect();

    let bob = cluster.user("bob");
    bob.put("/api/v1/home/files/noise", &noise[..1 << 20])
        .expect(200);
    bob.get("/api/v1/home/archive").expect(200);
    bob.get("/api/v1/home/files/noise").expect(200);
    let peak_mb = cluster.server.peak_memory_mb();
    assert!(peak_mb < 200, "{peak_mb} MiB");
}

#[test]
fn views_of_a_full_home_folder_wait_for_each_other_and_not_a_submission_for_them() {
    let cluster = capped_cluster(0, "");
    let ada = cluster.user("ada");
    let bob = cluster.user("bob");
    ada.put("/api/v1/home/files/many/0", b"x").expect(200);
    shell_in(
        &cluster.path("server/homes/users"),
        "cd */many; seq 29999 | xargs touch",
    );

    let browser = cluster.anonymous().log_in("ada");
    let views_done = AtomicU32::new(0);
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                let page = browser.get("/files?path=many").expect(200);
                assert_has(page.text(), "rel=\"next\"");
                views_done.fetch_add(1, Ordering::Relaxed);
            });
        }
        wait_until("the first view", || views_done.load(Ordering::Relaxed) > 0);
        bob.submit_spec(json!({"command": "true"}));
        assert!(
            views_done.load(Ordering::Relaxed) < 8,
            "the submission waited for the views"
        );
    });

    let moved = ada.post("/api/v1/home/move", json!({"from": "many", "to": "moved"}));
    assert_eq!(moved.expect(200).json()["files"], 30_000);
    ada.delete("/api/v1/home/files/moved").expect(204);
    assert_eq!(ada.get("/api/v1/storage").json()["used_bytes"], 0);
}
