//! The ways in which workers come to share a folder, and what happens where they have none.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::ranks_share_files;
use crate::harness::{Cluster, MPIS, SKEP, assert_has, outcome, require_root, wait_until};

#[test]
#[ignore = "it takes root"]
fn unprivileged_workers_share_a_folder_through_fuse() {
    require_root();
    let mut cluster = Cluster::with_workers(0, "");
    cluster.add_unprivileged_worker("plain1", 0o666, &["--address", "127.0.0.2"]);
    cluster.add_unprivileged_worker("plain2", 0o666, &["--address", "127.0.0.3"]);
    for mpi in MPIS {
        ranks_share_files(&cluster.admin, mpi);
    }
}

#[test]
#[ignore = "it takes root"]
fn a_node_without_fuse_takes_only_one_node_jobs_and_says_what_to_change() {
    require_root();
    let mut cluster = Cluster::with_workers(1, "");
    cluster.add_unprivileged_worker("plain", 0o600, &[]);
    let user = &cluster.admin;
    let node = cluster.wait_for_node("plain", "up");
    assert_has(&node["unenforced"], "chmod 666 /dev/fuse");

    let refusal = user.post("/api/v1/jobs", json!({"nodes": 2, "command": "true"}));
    assert_has(refusal.expect(422).text(), "can share a job's folder");
    let wide = user.submit_spec(json!({"ranks": 4, "command": "true"}));
    let job = user.ends(wide, "completed");
    assert_eq!(job["nodes"].as_array().unwrap().len(), 1);
    let id = user.submit_spec(json!({"hosts": ["plain"], "command": "touch made"}));
    user.ends(id, "completed");

    let without_device = "mount --bind /dev/null /dev/fuse && exec \"$0\" doctor";
    let (code, stdout, _) =
        outcome(Command::new("unshare").args(["--mount", "sh", "-c", without_device, SKEP]));
    assert_eq!(code, 0, "{stdout}");
    assert_has(stdout, "It takes only one-node jobs");
}

#[test]
#[ignore = "it takes root"]
fn workers_with_shared_storage_need_no_fuse_and_leave_nothing_there() {
    require_root();
    for is_privileged in [true, false] {
        let mut cluster = Cluster::with_workers(0, "");
        let storage = cluster.path("storage");
        fs::create_dir(&storage).unwrap();
        std::os::unix::fs::chown(&storage, Some(65534), None).unwrap();
        for (name, address) in [("bee1", "127.0.0.2"), ("bee2", "127.0.0.3")] {
            let args = [
                "--address",
                address,
                "--shared-storage",
                storage.to_str().unwrap(),
            ];
            if is_privileged {
                cluster.add_worker(name, Command::new(SKEP), &args);
            } else {
                cluster.add_unprivileged_worker(name, 0o600, &args);
            }
        }
        let user = &cluster.admin;
        ranks_share_files(user, "mpich");
        let spec =
            json!({"nodes": 2, "command": "mpirun grep -c fuse.skep /proc/mounts; mpirun true"});
        let id = user.submit_spec(spec);
        user.ends(id, "completed");
        assert!(user.log(id).starts_with('0'), "{}", user.log(id));

        wait_until("the storage to be cleared", || {
            storage.read_dir().unwrap().count() == 1
        });
    }
}
