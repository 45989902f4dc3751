//! Stored content that has been damaged is noticed, named and repaired.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use serde_json::json;

use crate::harness::{Cluster, User, assert_has};
use crate::system::support::skep_admin;

/// Submits a held job that has this content as `notes.dat`, and returns its id.
fn job_with_notes(user: &User, content: &[u8]) -> i64 {
    user.upload(
        json!({"command": "true", "hold": true}),
        &[("notes.dat", content)],
    )
    .id()
}

/// Returns the path at which the server stores this content.
fn blob(cluster: &Cluster, content: &[u8]) -> PathBuf {
    let digest = blake3::hash(content).to_string();
    cluster.path(format!("server/blobs/{}/{digest}", &digest[..2]))
}

fn flip_a_byte(path: PathBuf) {
    File::options()
        .write(true)
        .open(path)
        .unwrap()
        .write_all_at(b"!", 1)
        .unwrap();
}

fn truncate(path: PathBuf) {
    File::options()
        .write(true)
        .open(path)
        .unwrap()
        .set_len(3)
        .unwrap();
}

fn remove(path: PathBuf) {
    fs::remove_file(path).unwrap();
}

#[test]
fn a_damaged_file_is_refused_by_name_and_anybodys_upload_repairs_it() {
    let cluster = Cluster::with_workers(0, "");
    let ada = cluster.user("ada");
    let bob = cluster.user("bob");
    let content = b"precious notes";
    let job = job_with_notes(&ada, content);

    for damage in [flip_a_byte, truncate, remove] {
        damage(blob(&cluster, content));
        for reply in [
            ada.file(job, "notes.dat"),
            ada.get(&format!("/api/v1/jobs/{job}/archive?path=.")),
            ada.rerun(job, json!({})),
        ] {
            assert_has(reply.refusal(500, "damaged"), "\"notes.dat\"");
        }

        let bobs = job_with_notes(&bob, content);
        assert_eq!(bob.file(bobs, "notes.dat").expect(200).body, content);
        assert_eq!(ada.file(job, "notes.dat").expect(200).body, content);
    }
}

#[test]
fn a_large_damaged_file_never_arrives_whole_and_the_command_uploads_it_again() {
    let cluster = Cluster::with_workers(0, "");
    let user = &cluster.admin;
    let content = vec![7; 65 << 20];
    let local = cluster.path("notes.dat");
    fs::write(&local, &content).unwrap();
    let upload = format!("submit --hold --command true {}", local.display());
    user.prints(&upload);
    let route = "/api/v1/jobs/1/files/notes.dat";

    flip_a_byte(blob(&cluster, &content));
    assert!(user.try_get(route).is_none(), "the download must break off");
    let download = format!(
        "fetch 1 notes.dat --output {}",
        cluster.path("got").display()
    );
    let (code, _, stderr) = user.run(&download, "");
    assert_ne!(code, 0);
    assert_has(stderr, "\"notes.dat\" is damaged");

    user.prints(&upload);
    assert!(user.get(route).expect(200).body == content);
}

#[test]
fn jobs_with_a_damaged_input_name_it_and_drain_no_node() {
    let cluster = Cluster::with_workers(1, "");
    let user = &cluster.admin;
    for size in [100, 5 << 20] {
        let content = vec![7; size];
        let submit = || {
            user.upload(
                json!({"command": "true", "hold": true}),
                &[("mesh.bin", &content)],
            )
            .id()
        };
        let jobs = [submit(), submit(), submit(), submit()];
        flip_a_byte(blob(&cluster, &content));

        for job in jobs {
            user.act(job, "release").expect(200);
            let ended = user.ends(job, "launch_failed");
            assert_has(&ended["outcome"]["message"], "mesh.bin");
        }
    }
    assert_eq!(cluster.nodes()[0]["state"], "up");
}

#[test]
fn a_node_fetches_again_what_is_damaged_in_its_cache() {
    let cluster = Cluster::with_workers(1, "");
    let user = &cluster.admin;
    let first = user.submit_texts(json!({"command": "cat input"}), &[("input", "intact\n")]);
    user.ends(first, "completed");

    flip_a_byte(cluster.path(format!("bee1/cache/{}", blake3::hash(b"intact\n"))));
    let second = user.rerun(first, json!({})).id();
    user.ends(second, "completed");
    assert_eq!(user.log(second), "intact\n");
}

#[test]
fn check_backup_and_restore_fail_and_name_what_is_damaged() {
    let cluster = Cluster::start();
    let ada = cluster.user("ada");
    let held = job_with_notes(&ada, b"precious notes");
    let job = ada.submit_spec(json!({"command": "echo printed; echo written >out"}));
    ada.ends(job, "completed");
    let (code, stdout, _) = skep_admin(&cluster, "check --data server");
    assert_eq!(code, 0);
    assert_has(stdout, "2 stored files are sound");

    truncate(blob(&cluster, b"precious notes"));
    remove(blob(&cluster, b"written\n"));
    flip_a_byte(cluster.path(format!("server/logs/0/{job}.jsonl")));

    for line in [
        "check --data server",
        "backup --data server saved",
        "restore --data restored saved",
    ] {
        let (code, _, stderr) = skep_admin(&cluster, line);
        assert_ne!(code, 0, "{line}");
        assert_has(&stderr, &format!("\"notes.dat\" of job {held} is damaged"));
        assert_has(&stderr, &format!("\"out\" of job {job} is missing"));
        assert_has(&stderr, &format!("log of job {job} is damaged"));
    }
    assert!(cluster.path("restored/skep.db").exists());
}

#[test]
fn decay_that_changes_no_time_is_noticed_right_after_a_good_download() {
    let cluster = Cluster::with_workers(0, "");
    let user = &cluster.admin;
    let content = vec![7; 5 << 20];
    let job = job_with_notes(user, &content);
    let stored = blob(&cluster, &content);
    let modified = stored.metadata().unwrap().modified().unwrap();
    let decay = || {
        user.file(job, "notes.dat").expect(200);
        flip_a_byte(stored.clone());
        File::open(&stored).unwrap().set_modified(modified).unwrap();
    };

    decay();
    job_with_notes(user, &content);
    assert!(user.file(job, "notes.dat").expect(200).body == content);

    File::open(&stored).unwrap().set_modified(modified).unwrap();
    decay();
    assert_has(
        user.file(job, "notes.dat").refusal(500, "damaged"),
        "notes.dat",
    );
}
