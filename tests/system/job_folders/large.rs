//! Many files and large ones, on their way to a node and back.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{Cluster, SKEP, outcome, require_root, wait_for, wait_until};

/// Returns bytes that differ from place to place, so that a misplaced piece shows.
pub fn noise(seed: &str, bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    blake3::Hasher::new()
        .update(seed.as_bytes())
        .finalize_xof()
        .fill(&mut noise);
    noise
}

fn files_in(folder: PathBuf) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).collect()
}

#[test]
fn a_result_is_not_lost_among_twenty_thousand_frames() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let id = user.submit_spec(json!({
        "command": "mkdir frames; cd frames; seq 20001 | xargs touch; head -c 5M /dev/zero > \
             ../final.h5",
    }));
    user.ends(id, "completed");
    assert_eq!(user.paths(id).len(), 20_002);
    assert_eq!(user.file(id, "final.h5").body.len(), 5 << 20);
}

#[test]
fn downloads_take_a_range() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let id = user.submit_spec(json!({"command": "printf 0123456789 > digits"}));
    user.ends(id, "completed");
    user.put("/api/v1/home/files/digits", b"0123456789")
        .expect(200);

    for path in [
        &format!("/api/v1/jobs/{id}/files/digits"),
        "/api/v1/home/files/digits",
    ] {
        let tag = user.get(path).header("etag").to_owned();
        let get = |range: &str, tag: &str| {
            user.send(Method::GET, path, |request| {
                request.header("range", range).header("if-range", tag)
            })
        };
        let part = get("bytes=3-5", &tag).expect(206);
        assert_eq!(part.text(), "345");
        assert_eq!(part.header("content-range"), "bytes 3-5/10");
        assert_eq!(
            get("bytes=3-5", "\"other\"").expect(200).text(),
            "0123456789"
        );
        get("bytes=10-", &tag).expect(416);
    }
}

#[test]
fn staging_goes_on_from_what_the_node_has_and_replaces_a_spoilt_start() {
    let cluster = Cluster::with_workers(1, "");
    let user = &cluster.admin;
    for (seed, is_spoilt) in [("whole", false), ("spoilt", true)] {
        let input = noise(seed, 6 << 20);
        let mut start = input[..3 << 20].to_vec();
        if is_spoilt {
            start[0] ^= 1;
        }
        let part = cluster.path(format!("bee1/cache/{}.part", blake3::hash(&input)));
        fs::write(&part, start).unwrap();

        let spec = json!({"command": "cp input copy"});
        let id = user.upload(spec, &[("input", &input)]).id();
        user.ends(id, "completed");
        assert!(user.file(id, "copy").body == input);
        assert!(!part.exists());
    }
    assert_eq!(cluster.server.output().matches("status=206").count(), 2);
}

#[test]
fn collecting_shows_its_progress_and_goes_on_after_the_server_restarts() {
    let mut cluster = Cluster::with_workers(1, "");
    let result = noise("result", 6 << 20);
    let command = "echo ready; until rm go 2>/dev/null; do sleep 0.05; done";
    let id = cluster.admin.submit_spec(json!({"command": command}));
    cluster.admin.wait_for_output(id, "ready", 1);
    fs::write(
        cluster.path(format!("bee1/work/{id}-run-1/job/result")),
        &result,
    )
    .unwrap();

    // The lock is what a request that was cut off holds, until the server notices.
    let uploads = cluster.path(format!("server/incoming/job-{id}"));
    fs::create_dir(&uploads).unwrap();
    let part = uploads.join(format!("{}.part", blake3::hash(&result)));
    fs::write(&part, &result[..2 << 20]).unwrap();
    let lock = fs::File::open(&part).unwrap();
    lock.lock().unwrap();
    cluster.tell_job("bee1", id, "go");
    let transfer = wait_for("its progress", || {
        Some(cluster.admin.job(id)["transfer"].clone())
            .filter(|transfer| transfer["done_bytes"].as_u64() >= Some(2 << 20))
    });
    assert_eq!(transfer["direction"], "collecting");
    assert_eq!(transfer["total_bytes"], 6 << 20);

    cluster.restart_server();
    drop(lock);
    let user = &cluster.admin;
    assert!(user.ends(id, "completed")["transfer"].is_null());
    assert!(user.file(id, "result").body == result);
    assert_eq!(files_in(uploads), [] as [PathBuf; 0]);
}

#[test]
fn a_nodes_cache_drops_what_was_used_longest_ago() {
    let mut cluster = Cluster::with_workers(0, "");
    cluster.add_worker("bee1", Command::new(SKEP), &["--cache-size", "2.5MiB"]);
    let inputs = ["a", "b", "a", "c"].map(|seed| noise(seed, 1 << 20));
    for input in &inputs {
        let spec = json!({"command": "test -s input"});
        let id = cluster.admin.upload(spec, &[("input", input)]).id();
        cluster.admin.ends(id, "completed");
    }

    let cached = |input: &[u8]| {
        cluster
            .path(format!("bee1/cache/{}", blake3::hash(input)))
            .exists()
    };
    wait_until("the cache to be trimmed", || !cached(&inputs[1]));
    assert!(cached(&inputs[0]));
    assert!(cached(&inputs[3]));
}

#[test]
#[ignore = "it takes root"]
fn jobs_that_only_read_a_large_input_share_one_copy_and_a_writer_gets_its_own() {
    require_root();
    let cluster = Cluster::with_workers_of(2, 5, "");
    let user = &cluster.admin;
    let input = noise("shared", 16 << 20);
    user.put("/api/v1/home/files/project/data/input", &input)
        .expect(200);
    let submit = |mut spec: Value| {
        spec["folder"] = "project".into();
        user.submit_spec(spec)
    };
    let finish = |id: i64| {
        user.prints(&format!("signal {id} USR1"));
        user.ends(id, "completed");
    };
    let reading =
        "trap 'sha256sum < data/input; exit 0' USR1; sha256sum < data/input; sleep 100 & wait";
    let readers = [(); 5].map(|()| submit(json!({"command": reading, "hosts": ["bee1"]})));
    let [sum, ..] = readers.map(|id| user.wait_for_output(id, "-\n", 1));

    // Five copies would take 80 MiB.
    let used_mb = disk_use_mb(&cluster.path("bee1"));
    assert!(used_mb < 32, "{used_mb} MiB");
    assert!(user.file(readers[0], "data/input").body == input);

    for id in &readers[1..] {
        finish(*id);
    }

    let writing = "ln data/input alias; mpirun bash -c '[ $(hostname) = bee1 ] || printf X | dd \
         of=data/input conv=notrunc'";
    let writer = submit(json!({"command": writing, "nodes": 2}));
    let mover = submit(json!({"command": "mv data moved", "hosts": ["bee1"]}));
    for id in [writer, mover] {
        user.ends(id, "completed");
    }
    for path in ["data/input", "alias"] {
        assert!(user.file(writer, path).body == [b"X", &input[1..]].concat());
    }
    assert!(user.file(mover, "moved/input").body == input);

    finish(readers[0]);
    assert_eq!(user.log(readers[0]), sum.repeat(2));
    assert_eq!(
        user.list(&format!("jobs/{}/files", readers[0]))[0]["origin"],
        "input"
    );
}

/// Returns the size of a worker's data folder, without the image that its sandboxes share.
fn disk_use_mb(folder: &Path) -> u64 {
    let mut du = Command::new("du");
    du.args(["-sm", "--exclude=image-*"]).arg(folder);
    let (_, stdout, _) = outcome(&mut du);
    stdout.split('\t').next().unwrap().parse().unwrap()
}
