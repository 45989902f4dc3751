//! A job starts with the files of the jobs before it.

use serde_json::{Value, json};

use crate::harness::{Cluster, assert_has};

fn after(condition: &str, job: i64) -> Value {
    json!([{"condition": condition, "job": job}])
}

/// A script that goes on from its newest checkpoint until it is warned of its time limit, and keeps
/// only the last checkpoint.
const RESTARTING: &str = r#"#!/bin/bash
#SBATCH -N 2 --signal=B:USR1@59
step=$(cat "$(ls -t start checkpoints/* 2>/dev/null | head -1)")
echo "from step $step"
trap 'mkdir -p checkpoints; rm -f checkpoints/*; srun -n 2 bash -c "[ \$SLURM_PROCID = 0 ] || echo $((step + 10)) > checkpoints/$step"; exit' USR1
sleep 100 & wait
"#;

#[test]
fn a_chain_of_three_jobs_goes_on_from_its_checkpoints() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;
    let submit = |depends_on: Value| {
        user.submit_texts(
            json!({"time_limit_s": 60, "depends_on": depends_on}),
            &[("job.sh", RESTARTING), ("start", "0\n")],
        )
    };
    let first = submit(json!([]));
    let second = submit(after("afterok", first));
    let third = submit(after("afterok", second));

    let job = user.ends(third, "completed");
    assert_has(&job["notes"], &format!("files from job {second}."));
    assert_eq!(
        [first, second, third].map(|id| user.log(id)),
        ["from step 0\n", "from step 10\n", "from step 20\n"]
    );

    let mut checkpoints = user.paths(third);
    checkpoints.retain(|path| path.starts_with("checkpoints/"));
    assert_eq!(checkpoints, ["checkpoints/10", "checkpoints/20"]);

    user.delete(&format!("/api/v1/jobs/{second}")).expect(204);
    let again = user.rerun(third, json!({})).id();
    user.ends(again, "completed");
    assert_eq!(user.log(again), "from step 20\n");
}

#[test]
fn a_result_replaces_the_upload_that_it_was_made_from() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let run = |mut spec: Value, state: &str| {
        spec["command"] = "cat state; echo run >> state".into();
        let id = user.submit_texts(spec, &[("state", state)]);
        user.ends(id, "completed");
        id
    };
    let first = run(json!({}), "start\n");
    let after_first = json!({"depends_on": after("afterok", first)});

    let unchanged = run(after_first.clone(), "start\n");
    assert_eq!(user.log(unchanged), "start\nrun\n");
    assert_has(&user.job(unchanged)["notes"], "newer than the uploaded one");

    let edited = run(after_first, "edited\n");
    assert_eq!(user.log(edited), "edited\n");
    assert_has(
        &user.job(edited)["notes"],
        "It starts with the uploaded version",
    );

    let spec = json!({"depends_on": after("afterok", first), "inherit": false});
    let independent = run(spec, "start\n");
    assert_eq!(user.log(independent), "start\n");
}

#[test]
fn a_job_gets_the_results_of_an_array_and_is_told_of_those_that_differ() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let source = user.submit_spec(json!({"command": "echo 10 > base; echo 1 > /scratch/left"}));
    let command = "i=$SKEP_ARRAY_INDEX; echo $(($(cat base) + i)) > part-$i; echo $i >> log";
    let spec = json!({"array": "1-3", "command": command, "depends_on": after("afterok", source)});
    let array = user.submit_spec(spec);
    let sum = user.submit_spec(json!({
        "command": "cat /scratch/left base part-* */log",
        "depends_on": after("afterok", array),
    }));

    user.ends(sum, "completed");
    assert_eq!(user.log(sum), "1\n10\n11\n12\n13\n1\n2\n3\n");
    assert_has(
        user.job(array)["notes"].to_string().replace('\\', ""),
        r#"such as "1/log" and "3/log""#,
    );
}

#[test]
fn members_that_take_turns_see_what_the_one_before_wrote_and_deleted() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let command = "ls | xargs; rm -f first turn-*; touch turn-$SKEP_ARRAY_INDEX; echo \
         $SKEP_ARRAY_INDEX >> all";
    let spec = json!({"array": "1-3%1", "command": command});
    let array = user.submit_texts(spec, &[("first", "")]);
    let spec = json!({"command": "ls | xargs; cat all", "depends_on": after("afterok", array)});
    let last = user.submit_spec(spec);

    user.ends(last, "completed");
    assert_eq!(user.log(array), "first\nall turn-1\nall turn-2\n");
    assert_eq!(user.log(last), "all turn-3\n1\n2\n3\n");
}

#[test]
fn files_pass_over_a_cancelled_job_and_are_not_deleted_while_they_are_awaited() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let first = user.submit_spec(json!({"command": "echo 1 > state"}));
    let spec = json!({"command": "true", "hold": true, "depends_on": after("afterany", first)});
    let skipped = user.submit_spec(spec);
    let spec = json!({"command": "cat state", "depends_on": after("afterany", skipped)});
    let last = user.submit_spec(spec);
    user.ends(first, "completed");

    let refusal = user
        .delete(&format!("/api/v1/jobs/{first}"))
        .refusal(409, "wrong_state");
    assert_has(
        refusal,
        &format!("Job {skipped} is to start with the files"),
    );

    user.cancel(skipped);
    user.ends(last, "completed");
    assert_eq!(user.log(last), "1\n");
}

#[test]
fn nothing_is_inherited_from_another_users_job() {
    let cluster = Cluster::start();
    let spec = json!({"command": "touch private"});
    let theirs = cluster.user("ada").submit_spec(spec);
    let user = &cluster.admin;
    let own = user.submit_spec(json!({"command": "ls", "depends_on": after("afterok", theirs)}));
    user.ends(own, "completed");
    assert_eq!(user.log(own), "");
}

#[test]
fn a_branch_that_changes_nothing_does_not_undo_the_changes_of_another() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let next = |job, command: &str| {
        user.submit_spec(json!({"command": command, "depends_on": after("afterok", job)}))
    };
    let spec = json!({"command": "echo A | tee gone older > /dev/null; mkdir d; echo A > d/x"});
    let top = user.submit_spec(spec);
    let changer = next(
        top,
        "rm -r gone d; echo B | tee d older > /dev/null; touch -d 2020-01-01 older",
    );
    let branches = [next(changer, "true"), next(top, "true")]
        .map(|job| json!({"condition": "afterok", "job": job}));
    let bottom = user.submit_spec(json!({"command": "grep -r . *", "depends_on": branches}));

    user.ends(bottom, "completed");
    assert_eq!(user.log(bottom), "d:B\nolder:B\n");
}

#[test]
fn a_later_job_runs_the_program_and_reads_the_input_that_an_earlier_one_made() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let source = "#include <stdio.h>\nint main(void) { printf(\"%c\\n\", getchar()); }\n";
    let spec = json!({"command": "echo x > in.dat"});
    let first = user.submit_texts(spec, &[("first.c", source)]);
    let next = |stdin: &str| {
        user.submit_spec(
            json!({"command": "./first", "stdin": stdin, "depends_on": after("afterok", first)}),
        )
    };

    let reader = next("in.dat");
    user.ends(reader, "completed");
    assert_eq!(user.log(reader), "x\n");
    let job = user.ends(next("other.dat"), "exit_code");
    assert_has(&job["outcome"]["message"], "has no file");
}
