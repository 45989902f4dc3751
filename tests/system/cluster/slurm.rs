//! Queues that hand their jobs to a real Slurm of two nodes.

use std::fs;

use serde_json::{Value, json};

use crate::harness::*;

/// The server has no worker, and its default queue is Slurm's. It finds Slurm's commands behind scripts that note
/// each call in `calls`, and `sbatch` keeps its answer back for as long as a file `stall` exists.
fn with_slurm(name: &str, config: &str, test: impl FnOnce(&Slurm, &mut Cluster) + Send) {
    require_root();
    let lan = Lan::new(name, 2);
    lan.at_hub(|| {
        let slurm = Slurm::on(&lan);
        let own = slurm.folder.path().display();
        let note = |name| format!("#!/bin/sh\necho {name} \"$@\" >>{own}/calls\n");
        let stall = format!("for i in $(seq 900); do [ -e {own}/stall ] || break; sleep 0.1; done\n");
        let squeue = note("squeue") + "exec /usr/bin/squeue \"$@\"";
        let sbatch = note("sbatch") + &stall + "exec /usr/bin/sbatch \"$@\"";
        write_files(slurm.folder.path(), &[("bin/squeue", &squeue), ("bin/sbatch", &sbatch), ("scratch/.keep", "")]);
        shell_in(slurm.folder.path(), "chmod +x bin/*");
        let mut cluster = Cluster::builder()
            .listen("10.77.0.1:8080")
            .args(&["--no-worker"])
            .config(&format!("{config}\n[slurm]\npoll_s = 1\nscratch = '{own}/scratch'"))
            .env(vec![("SLURM_CONF", slurm.settings()), ("PATH", format!("{own}/bin:/usr/bin:/usr/sbin:/bin"))])
            .start();
        cluster.admin.prints("queues set big --engine slurm --partition long --account physics --qos normal --default");
        test(&slurm, &mut cluster);
        slurm.wait_until_idle();
    });
}

fn calls(slurm: &Slurm, program: &str) -> Vec<String> {
    let all = fs::read_to_string(slurm.folder.path().join("calls")).unwrap_or_default();
    all.lines()
        .filter(|line| line.starts_with(program))
        .map(Into::into)
        .collect()
}

fn slurm_id(user: &User, id: i64) -> u64 {
    wait_for("Slurm to have the job", || {
        user.job(id)["slurm_job"].as_u64()
    })
}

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
        let ring = user.submit(
            json!({"ranks": 4, "nodes": 2, "time_limit_s": 300}),
            &program("ring.c"),
        );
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
        assert_eq!(
            slurm.prints(&format!(
                "squeue -h -t all -j {} -o %P,%a,%D",
                job["slurm_job"]
            )),
            "long,physics,2"
        );

        crate::system::job_folders::ranks_share_files(user, "openmpi");

        let stuck = user.submit(
            json!({"ranks": 2, "nodes": 2, "args": ["receive"], "mpi": "mpich"}),
            &program("stuck.c"),
        );
        let typo = user.submit_texts(json!({}), &[("typo.c", "int main() { return x; }")]);
        let source =
            "#include <stdio.h>\nint main() { return fputs(\"kept\", fopen(\"out\", \"w\")) < 0; }";
        let array = user.submit_texts(
            json!({"array": "1-2%1", "memory_mb": 200}),
            &[("keep.c", source)],
        );
        let last = user.submit_spec(
            json!({"command": "true", "depends_on": [{"condition": "afterok", "job": array}]}),
        );
        user.waits(last, "dependency");
        user.ends(stuck, "deadlock");
        assert_has(&user.findings(stuck)[0]["message"], "stuck.c:");
        assert_has(&user.ends(typo, "build_failed")["outcome"], "typo.c:1");
        user.ends(last, "completed");
        assert_eq!(user.file(array, "out").text(), "kept");
        let members = user.list(&format!("jobs?array={array}"));
        assert!(seconds_between(&members[0]["finished_at"], &members[1]["started_at"]) >= 0.0);

        slurm.wait_until_idle();
        let states = slurm.prints("squeue -h -t all -o %T");
        assert!(states.lines().all(|state| state == "COMPLETED"), "{states}");
        assert_eq!(
            (
                cluster.nodes().len(),
                fs::read_dir(slurm.folder.path().join("scratch"))
                    .unwrap()
                    .count()
            ),
            (0, 1)
        );
    });
}

#[test]
#[ignore = "it takes root"]
fn slurms_reasons_refusals_and_endings_are_the_jobs() {
    with_slurm("slurm-ends", "", |slurm, cluster| {
        let user = &cluster.admin;
        let [timed, killed, cancelled] = [(); 3].map(|()| {
            user.submit_spec(json!({"command": "echo 7 > state; echo begun; sleep 300"}))
        });
        [timed, killed, cancelled]
            .iter()
            .for_each(|&id| drop(user.wait_for_output(id, "begun", 1)));
        slurm.prints(&format!(
            "scontrol update JobId={} EndTime=now+1",
            slurm_id(user, timed)
        ));

        let wide = user.submit(json!({"ranks": 4}), &program("ring.c"));
        assert_eq!(waits_with(user, wide, "Resources")["state"], "queued");
        let first = slurm_id(user, wide);
        let start = in_seconds(7200);
        slurm.prints(&format!("scontrol update JobId={first} StartTime=now+7200"));
        let waiting = wait_for("its start", || {
            Some(waits_with(user, wide, "BeginTime")["waiting"]["estimated_start"].clone())
                .filter(Value::is_string)
        });
        assert!(seconds_between(&json!(start), &waiting).abs() < 60.0);
        assert_eq!(user.act(wide, "hold").json()["slurm_job"], Value::Null);
        wait_until("Slurm to drop it", || {
            slurm.prints(&format!("squeue -h -t all -j {first} -o %T")) == "CANCELLED"
        });
        user.act(wide, "release");
        slurm.prints(&format!(
            "scancel {} {}",
            slurm_id(user, wide),
            slurm_id(user, killed)
        ));
        [wide, killed].iter().for_each(|&id| {
            assert_has(&user.ends(id, "cancelled")["outcome"], "Cancelled in Slurm")
        });
        assert_eq!(user.file(killed, "state").text(), "7\n");
        user.cancel(cancelled);
        assert_has(
            &user.ends(cancelled, "cancelled")["outcome"],
            "Cancelled by admin",
        );

        user.set(
            "queues/gone",
            json!({"name": "gone", "engine": "slurm", "partition": "gone"}),
        )
        .expect(200);
        let refused = user.submit_spec(json!({"command": "true", "queue": "gone"}));
        assert_has(
            &user.ends(refused, "slurm_refused")["outcome"],
            "Invalid partition",
        );
        let lacking = user.submit_spec(json!({"command": "true", "mpi": "openmpi/99"}));
        assert_has(
            &user.ends(lacking, "launch_failed")["outcome"],
            "It needs openmpi/99, and Slurm's nodes have openmpi/",
        );
        let scratch = slurm.folder.path().join("scratch");
        assert_has(
            &user.ends(timed, "time_limit")["outcome"],
            "Slurm stopped it",
        );
        assert_eq!(user.file(timed, "state").text(), "7\n");
        slurm.wait_until_idle();
        fs::remove_file(scratch.join(".keep"))
            .and_then(|()| fs::remove_dir(scratch))
            .unwrap();
        let homeless = user.submit_spec(json!({"command": "true"}));
        assert_has(
            &user.ends(homeless, "launch_failed")["outcome"],
            "Cannot make a folder in",
        );
    });
}

#[test]
#[ignore = "it takes root"]
fn a_restart_neither_loses_a_job_nor_submits_it_twice_and_one_query_covers_all() {
    let shared = tempfile::tempdir().unwrap();
    with_slurm(
        "slurm-restart",
        &mount_config(shared.path()),
        |slurm, cluster| {
            let user = cluster.admin.clone();
            let folder = shared.path().display();
            let line = format!(
                "echo before; until [ -e {folder}/go ]; do sleep 0.1; done; mpirun hostname"
            );
            let running = user.submit_spec(json!({"command": line, "ranks": 4}));
            user.wait_for_output(running, "before", 1);
            let pending = user.submit_spec(json!({"command": "echo once"}));
            let script = slurm.prints(&format!(
                "scontrol write batch_script {} -",
                slurm_id(&user, pending)
            ));
            let secret = script
                .split_once("SKEP_JOIN=")
                .unwrap()
                .1
                .lines()
                .next()
                .unwrap();
            let fetch = |secret: &str, job| {
                let route = format!("/worker/v2/tasks/{job}-run-1/uploads");
                User::with_token("http://10.77.0.1:8080", &format!("{secret}:n1"))
                    .post(&route, json!({"contents": []}))
                    .status
            };
            assert_eq!(
                [
                    fetch(secret, running),
                    fetch(&secret.replace("job_2", "job_1"), running)
                ],
                [404, 401]
            );

            // The server dies while its sbatch is under way, and that succeeds only after the next has started.
            let stall = slurm.folder.path().join("stall");
            fs::write(&stall, "").unwrap();
            let caught = user.submit_spec(json!({"command": "echo once"}));
            wait_until("its sbatch", || calls(slurm, "sbatch").len() == 3);
            cluster.restart_server();
            fs::remove_file(stall).unwrap();
            slurm_id(&user, caught);
            fs::write(shared.path().join("go"), "").unwrap();

            user.ends(running, "completed");
            assert_eq!(
                (
                    user.log(running).matches("before").count(),
                    user.log(running).matches("n2-j1").count()
                ),
                (1, 2)
            );
            for id in [pending, caught] {
                user.ends(id, "completed");
                assert_eq!(user.log(id), "once\n");
            }
            assert_eq!(
                (calls(slurm, "sbatch").len(), fetch(secret, pending)),
                (3, 401)
            );
            assert_eq!(
                std::collections::HashSet::<_>::from_iter(calls(slurm, "squeue")).len(),
                1,
                "no query names a job"
            );

            // Slurm vouches that the lost attempt has stopped, though its node never comes back.
            let line = format!("[ -e {folder}/again ] || {{ echo begun; sleep 300; }}");
            let lost = user.submit_spec(json!({"command": line, "requeue": true}));
            user.wait_for_output(lost, "begun", 1);
            let node = slurm.prints(&format!("squeue -h -j {} -o %N", slurm_id(&user, lost)));
            fs::write(shared.path().join("again"), "").unwrap();
            slurm.prints(&format!(
                "scontrol update NodeName={node} State=DOWN Reason=test"
            ));
            assert_eq!(user.ends(lost, "completed")["attempt"], 2);
        },
    );
}

#[test]
fn without_slurm_a_job_says_so_and_can_move_to_the_clusters_own_queue() {
    let cluster = Cluster::builder()
        .env(vec![("SLURM_CONF", "/dev/null".into())])
        .start();
    let user = &cluster.admin;
    assert_has(
        user.set("queues/big", json!({"name": "big", "partition": "long"}))
            .refusal(422, "invalid"),
        "engine is slurm",
    );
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
        let array = user.submit_spec(
            json!({"build": "true", "command": "true", "memory_mb": 64, "array": "1"}),
        );
        user.ends(array, "completed");

        let asked = calls(slurm, "sbatch");
        assert_has(&asked[0], "--mem=2304M");
        assert_has(&asked[1], "--mem=2304M");
        assert_has(&asked[2], "--mem-per-cpu=72M");
    });
}
