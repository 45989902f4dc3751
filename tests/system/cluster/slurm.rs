//! Queues that hand their jobs to a real Slurm of two nodes.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{
    Cluster, Lan, Slurm, User, assert_has, in_seconds, mount_config, program, require_root,
    seconds_between, shell_in, wait_for, wait_until, write_files,
};
use crate::system::job_folders::ranks_share_files;

/// Runs `test` with a server that has no worker, and whose default queue is Slurm's. The server
/// finds Slurm's commands behind scripts that note each call in `calls`. `sbatch` keeps its answer
/// back for as long as a file `stall` exists.
fn with_slurm(name: &str, config: &str, test: impl FnOnce(&Slurm, &mut Cluster) + Send) {
    require_root();
    let lan = Lan::new(name, 2);
    lan.at_hub(|| {
        let slurm = Slurm::on(&lan);
        let own = slurm.folder.path().display();
        let note = |name| format!("#!/bin/sh\necho {name} \"$@\" >>{own}/calls\n");
        let stall =
            format!("for i in $(seq 900); do [ -e {own}/stall ] || break; sleep 0.1; done\n");
        let squeue = note("squeue") + "exec /usr/bin/squeue \"$@\"";
        let sbatch = note("sbatch") + &stall + "exec /usr/bin/sbatch \"$@\"";
        write_files(
            slurm.folder.path(),
            &[
                ("bin/squeue", &squeue),
                ("bin/sbatch", &sbatch),
                ("scratch/.keep", ""),
            ],
        );
        shell_in(slurm.folder.path(), "chmod +x bin/*");
        let mut cluster = Cluster::builder()
            .listen("10.77.0.1:8080")
            .args(&["--no-worker"])
            .config(&format!(
                "{config}\n[slurm]\npoll_s = 1\nscratch = '{own}/scratch'"
            ))
            .env(vec![
                ("SLURM_CONF", slurm.settings()),
                ("LD_LIBRARY_PATH", format!("{own}/lib")),
                ("PATH", format!("{own}/bin:/usr/bin:/usr/sbin:/bin")),
            ])
            .start();
        cluster.admin.prints(
            "queues set big --engine slurm --partition long --account physics --qos normal \
             --default",
        );
        test(&slurm, &mut cluster);
        slurm.wait_until_idle();
    });
}

/// Returns the command lines with which the server has called one of Slurm's programs.
fn calls(slurm: &Slurm, program: &str) -> Vec<String> {
    let all = fs::read_to_string(slurm.folder.path().join("calls")).unwrap_or_default();
    all.lines()
        .filter(|line| line.starts_with(program))
        .map(Into::into)
        .collect()
}

/// Waits until the job is handed to Slurm, and returns its id there.
fn slurm_id(user: &User, id: i64) -> u64 {
    wait_for("Slurm to have the job", || {
        user.job(id)["slurm_job"].as_u64()
    })
}

/// Waits until the job's reason for waiting contains `words`, and returns the job.
#[track_caller]
fn waits_with(user: &User, id: i64, words: &str) -> Value {
    wait_for(words, || {
        Some(user.job(id)).filter(|job| job["waiting"].to_string().contains(words))
    })
}

#[test]
#[ignore = "it takes root"]
fn jobs_are_built_run_and_explained_on_slurms_nodes() {
    with_slurm("slurm-runs", "", |slurm, cluster| {
        let user = &cluster.user("ada");
        a_job_runs_with_its_queues_slurm_options(slurm, user);
        ranks_share_files(user, "openmpi");
        deadlocks_failed_builds_and_arrays_work_as_elsewhere(user);
        an_interactive_allocation_works_in_the_home_folder(user);
        nothing_is_left_behind(slurm, cluster);
        super::gpu_booking::a_job_gets_the_cards_that_slurm_gives_it(slurm, user);
    });
}

fn a_job_runs_with_its_queues_slurm_options(slurm: &Slurm, user: &User) {
    let spec = json!({"ranks": 4, "nodes": 2, "time_limit_s": 300});
    let ring = user.submit(spec, &program("ring.c"));

    let job = user.ends(ring, "completed");
    assert_eq!(
        job["nodes"],
        json!([format!("n1-j{ring}"), format!("n2-j{ring}")])
    );
    assert_has(&job["mpi"], "openmpi/");
    assert_has(
        &calls(slurm, "sbatch")[0],
        "--partition=long --account=physics --qos=normal --ntasks=4",
    );
    let query = format!("squeue -h -t all -j {} -o %P,%a,%D", job["slurm_job"]);
    assert_eq!(slurm.prints(&query), "long,physics,2");
}

fn deadlocks_failed_builds_and_arrays_work_as_elsewhere(user: &User) {
    let spec = json!({"ranks": 2, "nodes": 2, "args": ["receive"], "mpi": "mpich"});
    let stuck = user.submit(spec, &program("stuck.c"));
    let typo = user.submit_texts(json!({}), &[("typo.c", "int main() { return x; }")]);
    let source =
        "#include <stdio.h>\nint main() { return fputs(\"kept\", fopen(\"out\", \"w\")) < 0; }";
    let spec = json!({"array": "1-2%1", "memory_mb": 200});
    let array = user.submit_texts(spec, &[("keep.c", source)]);
    let spec = json!({"command": "true", "depends_on": [{"condition": "afterok", "job": array}]});
    let last = user.submit_spec(spec);
    user.waits(last, "dependency");

    user.ends(stuck, "deadlock");
    assert_has(&user.findings(stuck)[0]["message"], "stuck.c:");
    assert_has(&user.ends(typo, "build_failed")["outcome"], "typo.c:1");

    user.ends(last, "completed");
    assert_eq!(user.file(array, "out").text(), "kept");
    let members = user.list(&format!("jobs?array={array}"));
    assert!(seconds_between(&members[0]["finished_at"], &members[1]["started_at"]) >= 0.0);
}

fn an_interactive_allocation_works_in_the_home_folder(user: &User) {
    let id = user.submit_spec(json!({"terminal": true}));
    user.starts(id);
    let extension = user.post(&format!("/api/v1/jobs/{id}/extend"), json!({"seconds": 60}));
    assert_has(extension.text(), "Slurm");

    let mut terminal = user.terminal(&format!("/api/v1/jobs/{id}"), "");
    terminal.type_text("echo $USER > visitor; exit\n");
    user.ends(id, "completed");
    assert_eq!(user.get("/api/v1/home/files/visitor").text(), "ada\n");
}

fn nothing_is_left_behind(slurm: &Slurm, cluster: &Cluster) {
    slurm.wait_until_idle();
    let states = slurm.prints("squeue -h -t all -o %T");
    assert!(states.lines().all(|state| state == "COMPLETED"), "{states}");
    assert!(cluster.nodes().is_empty());

    // Only the test's own `.keep` remains.
    let scratch = fs::read_dir(slurm.folder.path().join("scratch")).unwrap();
    assert_eq!(scratch.count(), 1);
}

#[test]
#[ignore = "it takes root"]
fn slurms_reasons_refusals_and_endings_are_the_jobs() {
    with_slurm("slurm-ends", "", |slurm, cluster| {
        let user = &cluster.admin;
        let spec = json!({"command": "echo 7 > state; echo begun; sleep 300"});
        let [timed, killed, cancelled] = [(); 3].map(|()| user.submit_spec(spec.clone()));
        for id in [timed, killed, cancelled] {
            user.wait_for_output(id, "begun", 1);
        }
        // Slurm takes a while to notice a time limit, so the other checks come meanwhile.
        slurm.prints(&format!(
            "scontrol update JobId={} EndTime=now+1",
            slurm_id(user, timed)
        ));

        let wide = user.submit(json!({"ranks": 4}), &program("ring.c"));
        a_waiting_job_shows_slurms_reason_and_start(slurm, user, wide);
        a_held_job_leaves_slurm_until_it_is_released(slurm, user, wide);

        let slurm_ids = format!("{} {}", slurm_id(user, wide), slurm_id(user, killed));
        slurm.prints(&format!("scancel {slurm_ids}"));
        for id in [wide, killed] {
            assert_has(&user.ends(id, "cancelled")["outcome"], "Cancelled in Slurm");
        }
        assert_eq!(user.file(killed, "state").text(), "7\n");

        user.cancel(cancelled);
        let job = user.ends(cancelled, "cancelled");
        assert_has(&job["outcome"], "Cancelled by admin");

        a_wrong_partition_or_mpi_is_named(user);

        let job = user.ends(timed, "time_limit");
        assert_has(&job["outcome"], "Slurm stopped it");
        assert_eq!(user.file(timed, "state").text(), "7\n");

        a_missing_scratch_folder_is_named(slurm, user);
    });
}

fn a_waiting_job_shows_slurms_reason_and_start(slurm: &Slurm, user: &User, id: i64) {
    assert_eq!(waits_with(user, id, "Resources")["state"], "queued");

    let in_slurm = slurm_id(user, id);
    let start = json!(in_seconds(7200));
    slurm.prints(&format!(
        "scontrol update JobId={in_slurm} StartTime=now+7200"
    ));
    let estimate = wait_for("its start", || {
        let job = waits_with(user, id, "BeginTime");
        Some(job["waiting"]["estimated_start"].clone()).filter(Value::is_string)
    });
    assert!(seconds_between(&start, &estimate).abs() < 60.0);
}

fn a_held_job_leaves_slurm_until_it_is_released(slurm: &Slurm, user: &User, id: i64) {
    let query = format!("squeue -h -t all -j {} -o %T", slurm_id(user, id));

    assert_eq!(user.act(id, "hold").json()["slurm_job"], Value::Null);
    wait_until("Slurm to drop it", || slurm.prints(&query) == "CANCELLED");
    user.act(id, "release");
}

fn a_wrong_partition_or_mpi_is_named(user: &User) {
    user.set(
        "queues/gone",
        json!({"name": "gone", "engine": "slurm", "partition": "gone"}),
    )
    .expect(200);
    let refused = user.submit_spec(json!({"command": "true", "queue": "gone"}));
    let job = user.ends(refused, "slurm_refused");
    assert_has(&job["outcome"], "Invalid partition");

    let lacking = user.submit_spec(json!({"command": "true", "mpi": "openmpi/99"}));
    let job = user.ends(lacking, "launch_failed");
    assert_has(
        &job["outcome"],
        "It needs openmpi/99, and Slurm's nodes have openmpi/",
    );
}

fn a_missing_scratch_folder_is_named(slurm: &Slurm, user: &User) {
    slurm.wait_until_idle();
    let scratch = slurm.folder.path().join("scratch");
    fs::remove_file(scratch.join(".keep")).unwrap();
    fs::remove_dir(scratch).unwrap();

    let id = user.submit_spec(json!({"command": "true"}));
    let job = user.ends(id, "launch_failed");
    assert_has(&job["outcome"], "Cannot make a folder in");
}

#[test]
#[ignore = "it takes root"]
fn a_restart_neither_loses_a_job_nor_submits_it_twice_and_one_query_covers_all() {
    let shared = tempfile::tempdir().unwrap();
    let config = mount_config(shared.path());
    with_slurm("slurm-restart", &config, |slurm, cluster| {
        let user = cluster.admin.clone();
        let folder = shared.path().display();
        let line =
            format!("echo before; until [ -e {folder}/go ]; do sleep 0.1; done; mpirun hostname");
        let running = user.submit_spec(json!({"command": line, "ranks": 4}));
        user.wait_for_output(running, "before", 1);
        let pending = user.submit_spec(json!({"command": "echo once"}));

        // The pending job's secret opens no other job, even with that job's number put into it.
        let secret = join_secret(slurm, &user, pending);
        assert_eq!(upload_status(&secret, running), 404);
        let altered = secret.replace("job_2", "job_1");
        assert_eq!(upload_status(&altered, running), 401);

        let interrupted = restart_during_the_third_sbatch(slurm, cluster);

        fs::write(shared.path().join("go"), "").unwrap();
        user.ends(running, "completed");
        let log = user.log(running);
        assert_eq!(log.matches("before").count(), 1);
        assert_eq!(log.matches("n2-j1").count(), 2);

        for id in [pending, interrupted] {
            user.ends(id, "completed");
            assert_eq!(user.log(id), "once\n");
        }
        assert_eq!(calls(slurm, "sbatch").len(), 3);
        assert_eq!(upload_status(&secret, pending), 401);
        let queries: HashSet<String> = calls(slurm, "squeue").into_iter().collect();
        assert_eq!(queries.len(), 1, "no query names a job");

        a_job_whose_node_goes_down_runs_again(slurm, &user, shared.path());
    });
}

/// Returns the secret that a job's batch script holds, with which its nodes join the server.
fn join_secret(slurm: &Slurm, user: &User, id: i64) -> String {
    let in_slurm = slurm_id(user, id);
    let script = slurm.prints(&format!("scontrol write batch_script {in_slurm} -"));
    let (_, rest) = script.split_once("SKEP_JOIN=").unwrap();
    rest.lines().next().unwrap().to_owned()
}

/// Offers results for a job as the node `n1`, and returns the status.
fn upload_status(secret: &str, job: i64) -> u16 {
    let node = User::with_token("http://10.77.0.1:8080", &format!("{secret}:n1"));
    let route = format!("/worker/v2/tasks/{job}-run-1/uploads");
    node.post(&route, json!({"contents": []})).status
}

/// Submits a job, and returns its id. The server dies while the job's `sbatch` is under way, and
/// that succeeds only after the next server has started.
fn restart_during_the_third_sbatch(slurm: &Slurm, cluster: &mut Cluster) -> i64 {
    let stall = slurm.folder.path().join("stall");
    fs::write(&stall, "").unwrap();
    let id = cluster.admin.submit_spec(json!({"command": "echo once"}));
    wait_until("its sbatch", || calls(slurm, "sbatch").len() == 3);
    cluster.restart_server();
    fs::remove_file(stall).unwrap();
    slurm_id(&cluster.admin, id);
    id
}

/// Slurm vouches that the lost attempt has stopped, though its node never comes back.
fn a_job_whose_node_goes_down_runs_again(slurm: &Slurm, user: &User, shared: &Path) {
    let folder = shared.display();
    let line = format!("[ -e {folder}/again ] || {{ echo begun; sleep 300; }}");
    let lost = user.submit_spec(json!({"command": line, "requeue": true}));
    user.wait_for_output(lost, "begun", 1);

    let node = slurm.prints(&format!("squeue -h -j {} -o %N", slurm_id(user, lost)));
    fs::write(shared.join("again"), "").unwrap();
    slurm.prints(&format!(
        "scontrol update NodeName={node} State=DOWN Reason=test"
    ));
    assert_eq!(user.ends(lost, "completed")["attempt"], 2);
}

#[test]
fn without_slurm_a_job_says_so_and_can_move_to_the_clusters_own_queue() {
    let cluster = Cluster::builder()
        .env(vec![("SLURM_CONF", "/dev/null".into())])
        .start();
    let user = &cluster.admin;
    let reply = user.set("queues/big", json!({"name": "big", "partition": "long"}));
    assert_has(reply.refusal(422, "invalid"), "engine is slurm");

    user.set("queues/big", json!({"name": "big", "engine": "slurm"}))
        .expect(200);
    let id = user.submit(json!({"queue": "big", "ranks": 2}), &program("ring.c"));
    assert_eq!(
        waits_with(user, id, "Waiting for Slurm to answer")["waiting"]["reason"],
        "slurm"
    );
    user.change(id, json!({"queue": "batch"})).expect(200);
    user.ends(id, "completed");
}

#[test]
#[ignore = "it takes root"]
fn a_partition_that_takes_no_jobs_for_now_only_makes_a_job_wait() {
    with_slurm("slurm-drained", "", |slurm, cluster| {
        let user = &cluster.admin;
        slurm.prints("scontrol update PartitionName=long State=DRAIN");
        let id = user.submit_spec(json!({"command": "true"}));
        waits_with(user, id, "inactive or drain");

        slurm.prints("scontrol update PartitionName=long State=UP");
        user.ends(id, "completed");
    });
}

#[test]
#[ignore = "it takes root"]
fn the_allocation_of_a_small_job_has_memory_for_its_build() {
    with_slurm("slurm-memory", "", |slurm, cluster| {
        let user = &cluster.admin;
        let job = user.submit_spec(json!({"build": "true", "command": "true", "memory_mb": 64}));
        user.ends(job, "completed");
        let spec = json!({"build": "true", "command": "true", "memory_mb": 64, "array": "1"});
        let array = user.submit_spec(spec);
        user.ends(array, "completed");

        let submissions = calls(slurm, "sbatch");
        assert_has(&submissions[0], "--mem=2304M");
        assert_has(&submissions[1], "--mem=2304M");
        assert_has(&submissions[2], "--mem-per-cpu=72M");
    });
}
