//! Jobs and builds that would go on without end. Each gives up by itself well past its limit, in
//! case that fails.

use std::process::Command;

use serde_json::json;

use crate::harness::{Cluster, SKEP, User, assert_has, program, source, with_own_mounts};

/// Submits a job that uses up the resource that `way` names, in its build or in its run.
fn submit_runaway(user: &User, way: &str, in_build: bool) -> i64 {
    let compile = "gcc runaway.c -o runaway";
    let run = format!("./runaway {way}");
    let build = if in_build {
        format!("{compile} && {run}")
    } else {
        compile.into()
    };
    user.submit_texts(
        json!({"build": build, "command": run, "memory_mb": 200}),
        &[("runaway.c", &source("runaway.c"))],
    )
}

/// Runs `test` beside a job that keeps forking and writing, and that fails if it ever cannot.
fn beside_a_neighbour(cluster: &Cluster, test: impl FnOnce(&User)) {
    let user = &cluster.admin;
    let line = "set -e; echo begun; until [ -e enough ]; do head -c 100000 /dev/zero > own; \
         sleep 0.02; done";
    let neighbour = user.submit_spec(json!({"command": line, "time_limit_s": 300}));
    user.wait_for_output(neighbour, "begun", 1);
    test(user);
    cluster.tell_job("bee1", neighbour, "enough");
    user.ends(neighbour, "completed");
    assert_eq!(user.log(neighbour), "begun\n");
}

#[test]
fn each_kind_of_runaway_ends_with_its_cause_in_a_build_too_and_harms_no_neighbour() {
    let cluster = Cluster::with_workers(
        1,
        "output_limit_mb = 1\ndisk_limit_mb = 20\ndisk_file_limit = 2000\nbuild_memory_mb = 200",
    );
    let has_cgroups = !cluster.nodes()[0]["unenforced"]
        .to_string()
        .contains("cgroup");
    beside_a_neighbour(&cluster, |user| {
        for (way, cause, words) in [
            ("forks", "process_limit", "processes and threads on bee1"),
            ("memory", "memory_limit", "200 MiB of memory"),
            ("output", "output_limit", "printed more than 64 MiB"),
            ("files", "file_limit", "had more than 2000 files"),
            ("disk", "disk_limit", "took more than 20 MiB of disk"),
            ("deleted", "disk_limit", "took more than 20 MiB of disk"),
        ] {
            if has_cgroups || !matches!(way, "forks" | "memory") {
                let [run, build] =
                    [false, true].map(|in_build| submit_runaway(user, way, in_build));
                assert_has(&user.ends(run, cause)["outcome"], words);
                assert_has(&user.ends(build, "build_failed")["outcome"], words);
            }
        }
    });
}

#[test]
#[ignore = "it takes root"]
fn the_job_that_fills_a_nodes_disk_is_stopped_before_it_is_full() {
    with_own_mounts(|| {
        let config = "[health]\nmin_free_disk_mb = 60";
        let mut cluster = Cluster::builder()
            .args(&["--no-worker"])
            .config(config)
            .small_disk("bee1")
            .start();
        cluster.add_worker("bee1", Command::new(SKEP), &[]);
        cluster.disk.as_ref().unwrap().fill_but_for(100);
        beside_a_neighbour(&cluster, |user| {
            for (way, cause) in [("disk", "disk_limit"), ("files", "file_limit")] {
                let id = submit_runaway(user, way, false);
                let job = user.ends(id, cause);
                assert_has(&job["outcome"], "was filling the disk of bee1");
                assert!(user.list(&format!("jobs/{id}/files")).len() <= 102);
            }
        });
    });
}

#[test]
fn system_calls_that_computing_has_no_use_for_are_refused_in_a_build_too() {
    let cluster = Cluster::start();
    let build = "gcc calls.c -o calls && ./calls";
    let spec = json!({"build": build, "command": "./calls"});
    let id = cluster.admin.submit(spec, &program("calls.c"));
    cluster.admin.ends(id, "completed");
    assert_eq!(
        cluster.admin.log(id),
        "refused: keyctl io_uring userfaultfd bpf vsock fallocate\n".repeat(2)
    );
}
