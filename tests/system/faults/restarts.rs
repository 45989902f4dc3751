//! What survives when the server or a worker is killed.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::sync::Mutex;

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{assert_counted_once, wait_for_progress};
use crate::harness::{
    Cluster, Lan, SKEP, mount_config, processes_with, program, shell_in, wait_until,
};
use crate::system::support::job_ids;

#[test]
#[ignore = "it takes root"]
fn a_running_job_outlives_kill_9_of_the_server_and_of_its_workers_with_its_log_whole() {
    Lan::with_cluster("kills", 2, "", |_, cluster| {
        let user = cluster.admin.clone();
        let id = user.submit(json!({"ranks": 4}), &program("count.c"));
        user.wait_for_output(id, "step 5\n", 4);
        let waiting = user.submit_spec(json!({"command": "echo once"}));

        cluster.restart_server();
        wait_for_progress(&user, id);
        for worker in &mut cluster.workers {
            worker.kill();
        }
        cluster.wait_for_node("bee1", "unknown");
        for worker in &mut cluster.workers {
            worker.start_again();
        }
        wait_for_progress(&user, id);

        // The job ends while the server is away.
        cluster.server.kill();
        cluster.tell_job("bee1", id, "enough");
        wait_until("the first node to finish", || {
            cluster.supervisors().len() < 2
        });
        cluster.start_server_again();
        assert_counted_once(&user, id, 4);
        user.ends(waiting, "completed");
        assert_eq!(user.log(waiting), "once\n");
    });
}

#[test]
#[ignore = "it takes root"]
fn killed_again_and_again_under_load_the_server_loses_no_job_and_runs_none_twice() {
    let shared = tempfile::tempdir().unwrap();
    Lan::with_cluster("load", 2, &mount_config(shared.path()), |_, cluster| {
        let user = cluster.admin.clone();
        let line = format!(
            "echo ran >> {}/$SKEP_JOB_ID; seq 300; echo $SKEP_JOB_ID > result",
            shared.path().display()
        );

        let mut acknowledged = Vec::new();
        for round in 0..8 {
            acknowledged.extend(submit_and_kill_the_server(cluster, &line, round));
            cluster.start_server_again();
        }

        assert_eq!(BTreeSet::from_iter(&acknowledged).len(), acknowledged.len());
        let stored = job_ids(&user.list("jobs?limit=1000"));
        assert!(acknowledged.iter().all(|id| stored.contains(id)));

        let numbers: String = (1..=300).map(|number| format!("{number}\n")).collect();
        for id in stored {
            user.ends(id, "completed");
            assert_eq!(user.log(id), numbers);
            assert_eq!(user.file(id, "result").text(), format!("{id}\n"));
            let runs = fs::read_to_string(shared.path().join(id.to_string())).unwrap();
            assert_eq!(runs, "ran\n");
        }
    });
}

/// Submits jobs from three threads, and kills the server when it has acknowledged more than `round`
/// of them. Returns the ids of all that it acknowledged.
fn submit_and_kill_the_server(cluster: &mut Cluster, line: &str, round: usize) -> Vec<i64> {
    let user = cluster.admin.clone();
    let ids = Mutex::new(Vec::new());
    let try_submit = |nodes: u32| {
        let spec = json!({"command": line, "nodes": nodes});
        let request = user.request(Method::POST, "/api/v1/jobs").json(&spec);
        request.send().ok()?.json::<Value>().ok()?["id"].as_i64()
    };
    let submit_three = |nodes: u32| {
        for _ in 0..3 {
            let Some(id) = try_submit(nodes) else {
                return;
            };
            ids.lock().unwrap().push(id);
        }
    };

    std::thread::scope(|scope| {
        for nodes in [1, 1, 2] {
            scope.spawn(move || submit_three(nodes));
        }

        // In even rounds the server dies among the submissions, and in odd ones among the starts
        // and ends.
        while ids.lock().unwrap().len() <= round {
            std::thread::yield_now();
        }
        if round % 2 == 1 {
            let first = ids.lock().unwrap()[0];
            user.wait(first);
        }
        cluster.server.kill();
    });
    ids.into_inner().unwrap()
}

#[test]
#[ignore = "it takes root"]
fn a_script_waits_between_two_mpiruns_for_a_server_that_is_away_beyond_the_grace_period() {
    Lan::with_cluster("outage", 2, "node_grace_s = 6", |_, cluster| {
        let user = cluster.admin.clone();
        // The script itself times the outage, with its second mpirun waiting meanwhile.
        let script = "mpirun sh -c 'hostname > from-$(hostname)'; echo first; until [ -e go ]; do \
             sleep 0.02; done
            (sleep 7; touch outage-is-long) & mpirun cat from-bee2";
        let id = user.submit_spec(json!({"nodes": 2, "command": script, "time_limit_s": 120}));
        user.wait_for_output(id, "first", 1);
        cluster.server.kill();
        cluster.tell_job("bee1", id, "go");
        wait_until("a long outage", || {
            cluster
                .path(format!("bee1/work/{id}-run-1/job/outage-is-long"))
                .exists()
        });
        cluster.start_server_again();
        assert_eq!(user.ends(id, "completed")["attempt"], 1);
        assert_eq!(user.log(id), "first\nbee2\nbee2\n");
    });
}

#[test]
fn a_job_goes_on_starting_ranks_after_its_workers_binary_is_replaced() {
    let mut cluster = Cluster::with_workers(0, "");
    let user = cluster.admin.clone();
    let installed = cluster.path("skep");
    // Another process copies the binary, since a file that any thread here has open for writing
    // cannot be run.
    let install =
        |cluster: &Cluster| shell_in(&cluster.path(""), &format!("cp {SKEP} new && mv new skep"));
    install(&cluster);
    cluster.add_worker("bee1", Command::new(&installed), &[]);
    let script = "echo before; until [ -e go ]; do sleep 0.02; done; mpirun -n 2 echo after";
    let id = user.submit_spec(json!({"ranks": 2, "command": script, "time_limit_s": 120}));
    user.wait_for_output(id, "before", 1);
    install(&cluster);
    cluster.workers[0].signal(Signal::TERM);
    assert!(cluster.workers[0].wait().success());

    cluster.wait_for_node("bee1", "unknown");
    cluster.workers[0].start_again();
    cluster.wait_for_node("bee1", "up");
    cluster.tell_job("bee1", id, "go");
    user.ends(id, "completed");
    assert_eq!(user.log(id), "before\nafter\nafter\n");
}

#[test]
fn acknowledged_jobs_survive_kill_9_and_no_id_is_used_twice() {
    let mut cluster = Cluster::with_workers(0, "");
    let user = cluster.admin.clone();
    let ids: Vec<i64> = (0..20)
        .map(|_| user.submit_spec(json!({"command": "true"})))
        .collect();
    user.cancel(ids[19]);
    user.delete(&format!("/api/v1/jobs/{}", ids[19]))
        .expect(204);
    cluster.restart_server();
    assert!(
        ids[..19]
            .iter()
            .all(|&id| user.job(id)["state"] == "queued")
    );
    assert_eq!(user.submit_spec(json!({"command": "true"})), ids[19] + 1);
}

#[test]
fn the_servers_own_worker_ends_with_it_and_takes_its_job_back() {
    let mut cluster = Cluster::start();
    let user = cluster.admin.clone();
    let id = user.submit_spec(json!({
        "command": "echo begun; until [ -e enough ]; do sleep 0.02; done",
        "time_limit_s": 120,
    }));
    user.wait_for_output(id, "begun", 1);
    cluster.server.kill();
    wait_until("the worker to exit", || {
        processes_with(&format!("--server\0{}/\0", cluster.url)).is_empty()
    });
    cluster.start_server_again();
    cluster.tell_job("server/worker", id, "enough");
    user.ends(id, "completed");
    assert_eq!(user.log(id), "begun\n");
    assert_eq!(cluster.nodes().len(), 1);
}
