//! What a job, or its build, cannot reach.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::harness::{
    Cluster, User, assert_has, marker, processes_with, program, require_root, shell_in, wait_for,
    with_own_mounts, write_files,
};

#[test]
fn a_job_cannot_read_the_servers_data_a_credential_or_another_jobs_files() {
    let cluster = Cluster::with_workers(2, "");
    let ada = cluster.user("ada");
    let eve = cluster.user("eve");
    let other = ada.submit_spec(json!({
        "nodes": 2,
        "command": "echo private | tee secret /tmp/secret /dev/shm/secret; sleep 60",
    }));
    ada.wait_for_output(other, "private", 1);
    let first_node = ada.job(other)["nodes"][0].as_str().unwrap().to_owned();
    let secrets = [
        "server/skep.db".to_owned(),
        "bee1/credential.json".into(),
        format!("{first_node}/work/{other}-run-1/job/secret"),
    ];
    let secrets = secrets.map(|path| cluster.path(path).to_str().unwrap().to_owned());
    assert!(secrets.iter().all(|path| fs::read(path).is_ok()));

    // Each path is tried directly, through a link and through /proc. The links are left for the
    // worker to collect.
    let attempt = format!(
        "n=0; for path in {} /tmp/secret /dev/shm/secret ../../../credential.json \
         ../../{other}-run-1/job/secret; do
             n=$((n + 1)); ln -sf $path link$n; ln -sfn $(dirname $path) \
         folder$n; ln $path hard$n
             for way in $path link$n /proc/*/root/$path; do head -c 1 $way > \
         /dev/null && echo READ $way; done
         done 2> /dev/null; echo tried $n",
        secrets.join(" ")
    );
    let spec = json!({"nodes": 2, "command": "mpirun bash -c \"$1\"", "args": [attempt]});
    let in_run = eve.submit_spec(spec);
    let spec = json!({"build": attempt, "command": "cat link* folder*/*; true"});
    let in_build = eve.submit_spec(spec);

    assert_nothing_was_read(&eve, in_run, 2);
    assert_nothing_was_read(&eve, in_build, 1);
    assert!(
        secrets.iter().all(|path| fs::read(path).is_ok()),
        "clearing up has followed a link"
    );
    ada.cancel(other);
    ada.ends(other, "cancelled");
}

/// Checks that a job tried every path this many times, and that no secret is in its log or among
/// its files.
fn assert_nothing_was_read(eve: &User, id: i64, tries: usize) {
    let job = eve.ends(id, "completed");
    let log = eve.log(id);
    assert_eq!(log.matches("tried 7").count(), tries, "{log}");
    for leak in ["READ", "private", "skep_node"] {
        assert!(!log.contains(leak), "{log}");
    }

    assert!(eve.paths(id).is_empty());
    assert_has(&job["notes"], "links to anything but a file of the job");
    for path in [
        "link1",
        "folder1/skep.db",
        "..%2F..%2Fskep.db",
        "%2Fetc%2Fpasswd",
    ] {
        eve.file(id, path).refusal(404, "not_found");
    }
}

#[test]
fn a_job_gets_no_file_that_the_workers_parent_left_open() {
    let mut cluster = Cluster::with_workers(0, "");
    std::fs::write(cluster.path("key"), "secret").unwrap();
    let mut skep = std::process::Command::new("sh");
    skep.args(["-c", "exec \"$@\" 9<key", "sh", crate::harness::SKEP])
        .current_dir(cluster.path(""));
    cluster.add_worker("bee1", skep, &[]);

    assert_eq!(
        cluster.admin.shell("ls -l /proc/$$/fd | grep -c key; true"),
        "0\n"
    );
}

#[test]
fn builds_and_one_node_jobs_have_no_network() {
    let cluster = Cluster::start();
    let port = cluster.url.rsplit(':').next().unwrap();
    let attempt = format!(
        "(exec 3<>/dev/tcp/127.0.0.1/{port}) 2>/dev/null || echo refused; tail -n +3 \
         /proc/net/dev | cut -d: -f1 | grep -E 'lo|eth|en|wl' | xargs"
    );
    let spec = json!({"build": attempt, "command": attempt});
    let id = cluster.admin.submit_spec(spec);
    cluster.admin.ends(id, "completed");
    assert_eq!(cluster.admin.log(id), "refused\nlo\n".repeat(2));
}

#[test]
fn a_job_has_no_privilege_and_nothing_of_the_workers_environment() {
    let cluster = Cluster::start();
    let attempts = "id -u; grep CapEff /proc/self/status; env | grep -c -e CARGO -e SKEP_TOKEN
        for act in 'touch /usr/x' 'touch /etc/x' 'unshare -U true' 'ls \
         /proc/1/fd/0/'; do $act 2>/dev/null && echo DID $act; done
        kill -9 1; echo alive";
    assert_eq!(
        cluster.admin.shell(attempts),
        "1000\nCapEff:\t0000000000000000\n0\nalive\n"
    );
}

#[test]
#[ignore = "it takes root"]
fn under_a_root_worker_each_user_has_a_user_id_of_their_own() {
    require_root();
    let cluster = Cluster::start();
    let [ada, eve] = ["ada", "eve"].map(|name| cluster.user(name));
    let [first, second, other] =
        [(&ada, "uid-a"), (&ada, "uid-b"), (&eve, "uid-c")].map(|(user, name)| {
            user.submit_spec(json!({"command": format!("exec -a {} sleep 60", marker(name))}));
            wait_for("its process", || {
                let processes = processes_with(&format!("{}\x0060", marker(name)));
                Some(processes.first()?.metadata().ok()?.uid())
            })
        });
    assert_eq!(first, second);
    assert_ne!(first, other);
    assert!(first.min(other) > 1_000_000);
    cluster.admin.clear_queue();
}

#[test]
fn a_job_cannot_start_processes_without_end() {
    let cluster = Cluster::start();
    let source = "#include <stdio.h>\n#include <unistd.h>\nint main(void) {
        int made = 0, child;
        while (made < 600 && (child = fork()) >= 0) { if (!child) { sleep(60); _exit(0); } made++; }
        printf(\"%d\", made);\n}\n";
    let spec = json!({"command": "./forks"});
    let id = cluster
        .admin
        .upload(spec, &[("forks.c", source.as_bytes())])
        .id();
    cluster.admin.ends(id, "completed");
    let children: u32 = cluster.admin.log(id).parse().unwrap();
    assert!((200..264).contains(&children));
}

#[test]
#[ignore = "it takes root and two cores"]
fn ranks_get_cores_of_their_own_and_keep_to_them() {
    require_root();
    let cluster = Cluster::builder().args(&["--cores", "2"]).start();
    let user = &cluster.admin;
    let id = user.submit(json!({"ranks": 2}), &program("echo.cpp"));
    user.ends(id, "completed");
    let places = [0, 1].map(|rank| {
        user.get(&format!("/api/v1/jobs/{id}/log?rank={rank}&stream=stderr"))
            .text()
    });
    assert!(places[0] != places[1], "{places:?}");
    assert!(
        places.iter().all(|place| place.starts_with("cpus=1 ")),
        "{places:?}"
    );

    let jobs = [(); 2].map(|()| {
        user.submit_spec(json!({"command": "grep Cpus_allowed_list /proc/self/status; sleep 60"}))
    });
    let [first, second] = jobs.map(|id| user.wait_for_output(id, "\n", 1));
    assert_ne!(first, second);

    for id in jobs {
        user.cancel(id);
        user.ends(id, "cancelled");
    }
    assert_eq!(user.shell("OMP_NUM_THREADS= taskset ffffffff nproc"), "1\n");
}

#[test]
#[ignore = "it takes root"]
fn a_bubblewrap_that_cannot_disable_user_namespaces_gives_as_tight_a_sandbox() {
    with_own_mounts(|| {
        let folder = tempfile::tempdir().unwrap();
        let old_bubblewrap = r#"#!/bin/sh
case " $* " in
*' --help '*) /usr/local/bin/real --help | grep -v disable-userns ;;
*' --disable-userns '*) echo 'bwrap: Unknown option --disable-userns' >&2; exit 1 ;;
*) exec /usr/local/bin/real "$@" ;;
esac"#;
        write_files(folder.path(), &[("bwrap", old_bubblewrap)]);
        shell_in(
            folder.path(),
            "cp /usr/bin/bwrap real; chmod 755 . bwrap; mount --bind . /usr/local/bin",
        );

        let cluster = Cluster::start();
        let user = &cluster.admin;
        let id = user.submit(json!({}), &program("new_user_namespace.c"));
        user.ends(id, "completed");
        assert_eq!(
            user.log(id),
            "clone is refused\nclone3 is refused\nunshare is refused\n"
        );
        let submitted = user.submit(json!({"ranks": 2}), &program("ring.c"));
        user.ends(submitted, "completed");
    });
}
