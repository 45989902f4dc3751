//! One job, many times.

use serde_json::json;

use crate::harness::{Cluster, assert_has, outcome, source, write_files};

#[test]
fn an_array_is_built_once_and_is_one_row_with_all_of_its_results() {
    let cluster = Cluster::with_workers(2, "");
    let (ada, folder) = (cluster.user("ada"), cluster.path("work"));
    let script = "#SBATCH --array=2-6:2%2 -n 2\nmpirun ./ring | wc -l\necho $SLURM_ARRAY_TASK_ID of $SLURM_ARRAY_JOB_ID | tee mine\necho x > same\n[ $SKEP_ARRAY_INDEX != 4 ]\n";
    write_files(
        &folder,
        &[("job.sh", script), ("ring.c", &source("ring.c"))],
    );
    let (code, printed, said) =
        outcome(ada.skep(&["run", "job.sh", "ring.c"]).current_dir(&folder));
    assert_eq!((code, &*printed), (1, "2\n2 of 1\n2\n4 of 1\n2\n6 of 1\n"));
    assert_has(said, "1 of 3 jobs did not succeed. Index 4 (job 3): ");

    let listed = ada.list("jobs");
    assert_eq!(
        (listed.len(), &listed[0]["outcome"]["cause"]),
        (1, &json!("array_failed"))
    );
    assert_eq!(
        listed[0]["array"],
        json!({"jobs": 3, "limit": 2, "waiting": 0, "running": 0, "succeeded": 2, "failed": 1, "cancelled": 0})
    );
    assert_eq!(
        ada.list("jobs?array=1")
            .iter()
            .map(|job| job["member"]["index"].clone())
            .collect::<Vec<_>>(),
        [2, 4, 6]
    );
    let outputs: Vec<_> = ada
        .list("jobs/1/files")
        .into_iter()
        .filter(|file| file["origin"] == "output")
        .map(|file| file["path"].clone())
        .collect();
    assert_eq!(
        outputs,
        [
            "2/mine",
            "4/mine",
            "6/mine",
            "same",
            "slurm-1_2.out",
            "slurm-1_4.out",
            "slurm-1_6.out"
        ]
    );
    assert_eq!(
        [
            ada.file(1, "4/mine").text(),
            ada.file(3, "mine").text(),
            ada.file(3, "job.sh").text()
        ],
        ["4 of 1\n", "4 of 1\n", script]
    );
    ada.file(3, "2/mine").expect(404);

    let again = ada.ends(ada.rerun(4, json!({})).id(), "completed");
    assert_eq!(
        [&again["build_reused_from"], &again["array"]["jobs"]],
        [1, 1]
    );
    assert_eq!(ada.log(5), "2\n6 of 5\n");
    assert_has(
        ada.delete("/api/v1/jobs/2").refusal(409, "wrong_state"),
        "part of the array 1",
    );
    ada.delete("/api/v1/jobs/1").expect(204);
    ada.get("/api/v1/jobs/2").expect(404);
    assert!(!cluster.path("server/logs/0/2.jsonl").exists());
}

#[test]
fn an_array_keeps_its_limit_across_a_restart_and_is_steered_as_a_whole() {
    let mut cluster = Cluster::with_workers(2, "array_limit = 5");
    let ada = cluster.user("ada");
    assert_has(
        ada.post("/api/v1/jobs", json!({"command": "true", "array": "1-6"}))
            .refusal(422, "invalid"),
        "at most 5 jobs",
    );
    let id = ada.submit_texts(
        json!({"command": "cat data; exec sleep 300", "array": "1-5%2"}),
        &[("data", "up\n")],
    );
    let after = ada.submit_spec(
        json!({"command": "true", "depends_on": [{"condition": "afterany", "job": id}]}),
    );
    let many = json!({"depends_on": vec![json!({"condition": "after", "job": 1}); 1001]});
    assert_has(
        ada.change(after, many).refusal(422, "invalid"),
        "at most 1000 others",
    );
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
