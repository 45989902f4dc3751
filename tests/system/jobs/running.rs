//! Extending, requeueing and sharing a running job.

use serde_json::json;

use crate::harness::{Cluster, assert_has, seconds_between};

#[test]
fn an_extension_moves_the_limit_and_the_early_signal_on_every_node() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;
    let script = "#!/bin/bash\n#SBATCH -N 2 --signal=B:USR1@4\n\
                  trap 'echo warned' USR1\nsrun sleep 100 &\nuntil wait; do :; done\n";
    let id = user.submit_texts(json!({"time_limit_s": 6}), &[("job.sh", script)]);
    user.wait_for_output(id, "warned", 1);
    user.prints(&format!("extend {id} 4s"));

    let job = user.ends(id, "time_limit");
    assert_has(&job["outcome"]["message"], "10 s");
    assert!(seconds_between(&job["started_at"], &job["finished_at"]) >= 10.0);
    assert_eq!(user.log(id).matches("warned").count(), 2);
    assert_has(
        user.prints(&format!("history {id}")),
        "Given 4 s more by admin",
    );
}

#[test]
fn a_requeued_script_starts_again_and_is_told_how_often() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let script = "#!/bin/bash\n#SBATCH -n 1\necho \"restart ${SLURM_RESTART_COUNT-none}\" | tee said\n\
                  [ \"$SLURM_RESTART_COUNT\" = 2 ] || exec sleep 100\n";
    let id = user.submit_texts(json!({}), &[("job.sh", script)]);
    for said in ["restart none", "restart 1"] {
        user.wait_for_output(id, said, 1);
        user.prints(&format!("requeue {id}"));
    }

    assert_eq!(user.ends(id, "completed")["attempt"], 3);
    assert_eq!(user.file(id, "said").text(), "restart 2\n");
    assert_has(user.act(id, "requeue").expect(409).text(), "can be rerun");
}

#[test]
fn a_viewer_follows_a_shared_job_until_the_share_is_taken_back() {
    let cluster = Cluster::start();
    let ada = cluster.user("ada");
    let bob = cluster.user("bob");
    let id = ada.submit_spec(json!({"command": "echo 42 > answer; echo ready; exec sleep 100"}));
    assert_has(
        ada.run(&format!("share {id} --group nobody"), "").2,
        "There is no group",
    );
    assert_has(ada.prints(&format!("share {id} --user bob")), "bob");

    assert_has(bob.prints("jobs --shared"), "ada");
    bob.wait_for_output(id, "ready", 1);
    assert_eq!(bob.file(id, "answer").text(), "42\n");

    let live = bob.socket(&format!("/api/v1/jobs/{id}/live")).unwrap();
    ada.prints(&format!("share {id} --user bob --remove"));
    assert_eq!(live.close_code(), 1000);
    bob.file(id, "answer").expect(404);
    ada.clear_queue();
}

#[test]
fn a_job_that_works_in_place_requeues_itself_and_keeps_its_files_there() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let script = "#!/bin/bash\n#SBATCH -n 1\necho step >> checkpoint\necho > /job/private\n\
                  [ $(wc -l < checkpoint) = 3 ] || { scontrol requeue $SLURM_JOB_ID; sleep 100; }\n";
    let id = user.submit_texts(json!({"in_place": true}), &[("job.sh", script)]);

    assert_eq!(user.ends(id, "completed")["attempt"], 3);
    assert!(!user.paths(id).concat().contains("_attempt"));
}

#[test]
fn a_viewer_gets_no_copy_of_the_folder_that_a_job_works_in() {
    let cluster = Cluster::with_workers(0, "");
    let ada = cluster.user("ada");
    let bob = cluster.user("bob");
    ada.put("/api/v1/home/files/main.c", b"int main() {}")
        .expect(200);
    let id = ada.submit_spec(json!({"in_place": true, "main": "main.c"}));
    ada.prints(&format!("share {id} --user bob"));

    ada.file(id, "main.c").expect(200);
    bob.file(id, "main.c").expect(403);
    let browser = cluster.anonymous().log_in("bob");
    let page = browser.get(&format!("/jobs/{id}")).expect(200).text();
    assert!(!page.contains("files?path="));
    browser.form(&format!("/jobs/{id}/edit"), &[]).expect(403);
    ada.clear_queue();
}
