//! Arrays, which run one job many times.

use serde_json::json;

use crate::harness::{Cluster, User, assert_has, outcome, seconds_between, source, write_files};
use crate::system::support::column;

/// A script for members 2, 4 and 6, of which 4 fails. They become jobs 2, 3 and 4.
const SCRIPT: &str = "#SBATCH --array=2-6:2%2 -n 2\n\
     mpirun ./ring | wc -l\n\
     echo $SLURM_ARRAY_TASK_ID of $SLURM_ARRAY_JOB_ID | tee mine\n\
     echo x > same\n\
     [ $SKEP_ARRAY_INDEX != 4 ]\n";

#[test]
fn an_array_is_built_once_and_is_one_row_with_all_of_its_results() {
    let cluster = Cluster::with_workers(2, "");
    let ada = cluster.user("ada");
    let folder = cluster.path("work");
    write_files(
        &folder,
        &[("job.sh", SCRIPT), ("ring.c", &source("ring.c"))],
    );

    let mut run = ada.skep(&["run", "job.sh", "ring.c"]);
    let (code, stdout, stderr) = outcome(run.current_dir(&folder));
    assert_eq!(code, 1);
    assert_eq!(stdout, "2\n2 of 1\n2\n4 of 1\n2\n6 of 1\n");
    assert_has(stderr, "1 of 3 jobs did not succeed. Index 4 (job 3): ");

    the_array_is_listed_as_one_row(&ada);
    the_array_has_all_results_and_each_member_its_own(&ada);
    one_member_runs_again_with_the_arrays_build(&ada);
    members_are_deleted_only_with_the_array(&cluster, &ada);
}

fn the_array_is_listed_as_one_row(ada: &User) {
    let listed = ada.list("jobs");
    assert_eq!(listed.len(), 1);
    assert_eq!(listed[0]["outcome"]["cause"], "array_failed");
    let counts = json!({
        "jobs": 3,
        "limit": 2,
        "waiting": 0,
        "running": 0,
        "succeeded": 2,
        "failed": 1,
        "cancelled": 0,
    });
    assert_eq!(listed[0]["array"], counts);

    let members = column(&ada.list("jobs?array=1"), "member");
    assert_eq!(column(&members, "index"), [2, 4, 6]);
}

fn the_array_has_all_results_and_each_member_its_own(ada: &User) {
    let mut outputs = ada.list("jobs/1/files");
    outputs.retain(|file| file["origin"] == "output");
    let expected = [
        "2/mine",
        "4/mine",
        "6/mine",
        "same",
        "slurm-1_2.out",
        "slurm-1_4.out",
        "slurm-1_6.out",
    ];
    assert_eq!(column(&outputs, "path"), expected);
    assert_eq!(ada.file(1, "4/mine").text(), "4 of 1\n");

    assert_eq!(ada.file(3, "mine").text(), "4 of 1\n");
    assert_eq!(ada.file(3, "job.sh").text(), SCRIPT);
    ada.file(3, "2/mine").expect(404);
}

fn one_member_runs_again_with_the_arrays_build(ada: &User) {
    let id = ada.rerun(4, json!({})).id();
    let again = ada.ends(id, "completed");
    assert_eq!(again["build_reused_from"], 1);
    assert_eq!(again["array"]["jobs"], 1);
    assert_eq!(ada.log(5), "2\n6 of 5\n");
}

fn members_are_deleted_only_with_the_array(cluster: &Cluster, ada: &User) {
    let reply = ada.delete("/api/v1/jobs/2");
    assert_has(reply.refusal(409, "wrong_state"), "part of the array 1");

    ada.delete("/api/v1/jobs/1").expect(204);
    ada.get("/api/v1/jobs/2").expect(404);
    assert!(!cluster.path("server/logs/0/2.jsonl").exists());
}

#[test]
fn an_array_keeps_its_limit_across_a_restart_and_is_steered_as_a_whole() {
    let mut cluster = Cluster::with_workers(2, "array_limit = 5");
    let ada = cluster.user("ada");
    let reply = ada.post("/api/v1/jobs", json!({"command": "true", "array": "1-6"}));
    assert_has(reply.refusal(422, "invalid"), "at most 5 jobs");

    let spec = json!({"command": "cat data; exec sleep 300", "array": "1-5%2"});
    let id = ada.submit_texts(spec, &[("data", "up\n")]);
    let spec = json!({"command": "true", "depends_on": [{"condition": "afterany", "job": id}]});
    let after = ada.submit_spec(spec);
    let many = json!({"depends_on": vec![json!({"condition": "after", "job": 1}); 1001]});
    let reply = ada.change(after, many);
    assert_has(reply.refusal(422, "invalid"), "at most 1000 others");

    let counts =
        || ["running", "waiting", "cancelled"].map(|state| ada.job(id)["array"][state].clone());
    assert_eq!(counts(), [2, 3, 0]);
    ada.waits(id, "array_limit");
    assert_eq!(ada.list("schedule").len(), 2);

    ada.change(id, json!({"time_limit_s": 500})).expect(200);
    assert_eq!(
        [2, 4].map(|member| ada.job(member)["time_limit_s"].clone()),
        [3600, 500]
    );

    ada.act(id, "hold").expect(200);
    ada.cancel(2);
    ada.ends(2, "cancelled");
    cluster.restart_server();
    assert_eq!(counts(), [1, 3, 1]);

    ada.act(id, "release").expect(200);
    ada.wait_for_output(4, "up", 1);
    assert_eq!(counts(), [2, 2, 1]);

    ada.waits(after, "dependency");
    ada.cancel(id);
    assert_eq!(ada.ends(id, "cancelled")["array"]["cancelled"], 5);
    ada.ends(after, "completed");
}

#[test]
fn members_that_wait_far_back_can_be_read_steered_and_waited_for() {
    let mut cluster = Cluster::with_workers(1, "");
    let ada = cluster.user("ada");
    let spec =
        json!({"command": "cat data; echo $SKEP_ARRAY_INDEX", "array": "1-5000", "hold": true});
    let array = ada.submit_texts(spec, &[("data", "index ")]);
    let member = |index: i64| array + index;

    assert_eq!(ada.job(member(4000))["member"]["index"], 4000);
    ada.waits(member(4000), "held");
    assert_eq!(ada.file(member(4000), "data").text(), "index ");
    let last_page = format!("jobs?array={array}&limit=1000&cursor={}", member(4500));
    assert_eq!(ada.list(&last_page).len(), 500);

    let after = ada.submit_spec(json!({
        "command": "true",
        "depends_on": [{"condition": "afterok", "job": array, "index": 3000}],
    }));
    ada.cancel(member(2000));
    cluster.restart_server();
    ada.act(member(3000), "release").expect(200);
    ada.ends(after, "completed");
    assert_eq!(ada.log(member(3000)), "index 3000\n");

    ada.cancel(array);
    let counts = &ada.ends(array, "cancelled")["array"];
    assert_eq!(counts["succeeded"], 1);
    assert_eq!(counts["cancelled"], 4999);

    ada.ends(member(5000), "cancelled");
    let again = ada.rerun(member(5000), json!({})).id();
    ada.ends(again, "completed");
    assert_eq!(ada.log(again), "index 5000\n");
}

#[test]
fn a_later_job_neither_overtakes_a_long_array_nor_is_promised_an_early_start() {
    let cluster = Cluster::with_workers_of(1, 8, "[scheduler]\nfirst_come_first_served = true");
    let ada = cluster.user("ada");
    let blocker = ada.occupy(json!({"ranks": 8}));
    let array = ada.occupy(json!({"array": "1-1000"}));
    let later = ada.occupy(json!({}));
    assert_eq!(later, array + 1001);

    ada.cancel(blocker);
    ada.starts(array);
    assert_eq!(ada.job(array)["array"]["running"], 8);
    let waiting = ada.waits(later, "queue_order");
    assert_eq!(waiting["position"], 993);

    let hours =
        seconds_between(&ada.job(later)["submitted_at"], &waiting["estimated_start"]) / 3600.0;
    assert!((124.0..127.0).contains(&hours), "{hours}");
    ada.clear_queue();
}
