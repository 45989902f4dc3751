//! Jobs book cards through specs, scripts and Slurm's and Torque's commands. Plain files stand in for
//! the cards.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::harness::{Cluster, SKEP, Slurm, User, assert_has, program, shell_in, wait_until};

/// Starts a cluster whose node `bee1` has 4 cores, two A100s and a T4.
fn cluster_with_cards() -> Cluster {
    let mut cluster = Cluster::builder().args(&["--no-worker"]).start();
    let mut args = vec!["--cores".to_owned(), "4".to_owned()];
    for (index, model) in ["a100", "a100", "t4"].into_iter().enumerate() {
        let device = cluster.path(format!("card{index}"));
        fs::write(&device, "").unwrap();
        args.push(format!("--gpu={model}={}", device.display()));
    }

    // The worker is not to offer any real cards that the machine has.
    let mut skep = Command::new(SKEP);
    skep.env("CUDA_VISIBLE_DEVICES", "")
        .env("ROCR_VISIBLE_DEVICES", "");
    cluster.add_worker(
        "bee1",
        skep,
        &Vec::from_iter(args.iter().map(String::as_str)),
    );
    cluster
}

#[test]
fn cards_are_booked_shown_kept_over_a_restart_and_accounted_for() {
    let mut cluster = cluster_with_cards();
    let admin = cluster.admin.clone();
    let holder = admin.occupy(json!({"gpus": "a100:2"}));
    admin.starts(holder);
    let waiter = admin.submit_spec(json!({"gpus": "A100", "command": "true"}));
    let message = &admin.waits(waiter, "gpus")["message"];
    assert_has(message, "Waiting for 1 a100 GPU; none is free.");
    assert_has(message, &format!("Your own job {holder} holds 2 GPUs."));
    the_commands_show_cards(&admin, holder);

    cluster.restart_server();
    cluster.wait_for_node("bee1", "up");
    admin.ends(
        admin.submit_spec(json!({"gpus": 1, "command": "true"})),
        "completed",
    );
    admin.waits(waiter, "gpus");
    admin.prints(&format!("scontrol update JobId={waiter} Gres=gpu:t4:1"));
    assert_eq!(admin.ends(waiter, "completed")["gpus"], "t4:1");

    a_queue_limits_cards(&admin);
    admin.clear_queue();
    let rows = admin.list("usage?by=job");
    let row = rows.iter().find(|row| row["job"] == holder).unwrap();
    let cards_per_core = row["gpu_hours"].as_f64().unwrap() / row["core_hours"].as_f64().unwrap();
    assert!((cards_per_core - 2.0).abs() < 1e-6, "{row}");
    assert_has(admin.prints("usage"), "GPU-HOURS");
}

fn the_commands_show_cards(admin: &User, holder: i64) {
    wait_until("the node to show its booked cards", || {
        admin.prints("nodes").contains("2/2 a100, 0/1 t4")
    });
    for (line, expected) in [
        ("sinfo -h -o %G", "gpu:a100:2,gpu:t4:1"),
        ("squeue -h -o %b", "gres:gpu:a100:2"),
        ("scontrol show node bee1", "AllocTRES=cpu=1,gres/gpu=2"),
        ("sacct -P -X -o AllocTRES", "gres/gpu=2,gres/gpu:a100=2"),
        ("pbsnodes", "gpus = 3"),
        (&format!("qstat -f {holder}"), "Resource_List.gpus = 2"),
    ] {
        assert_has(admin.prints(line), expected);
    }
    assert_has(
        admin.get("/metrics").text(),
        "skep_node_gpus_booked{node=\"bee1\"} 2",
    );
}

/// The user's running job has 2 cards.
fn a_queue_limits_cards(admin: &User) {
    let refusal = |gpus: &str| {
        let (code, _, stderr) = admin.run(&format!("run --gpus {gpus} --command true"), "");
        assert_ne!(code, 0);
        stderr
    };
    assert_has(
        refusal("h100:1"),
        "The most that one node has of each model is a100:2, t4:1.",
    );

    admin.prints("queues set batch --max-gpus 1 --max-running-gpus 2");
    assert_has(refusal("2"), "more than queue \"batch\" gives a job (1)");
    admin.waits(
        admin.submit_spec(json!({"gpus": 1, "command": "true"})),
        "user_limit",
    );
}

#[test]
fn steps_divide_their_jobs_cards() {
    let cluster = cluster_with_cards();
    let script = r#"#SBATCH -n 2 --gpus-per-task=a100:1
echo "job $SLURM_GPUS_ON_NODE $CUDA_VISIBLE_DEVICES"
srun sh -c 'echo "task $SLURM_PROCID $CUDA_VISIBLE_DEVICES"' | sort
meet='touch has-$CUDA_VISIBLE_DEVICES; until [ -e has-0 -a -e has-1 ]; do sleep 0.02; done'
srun -n 1 --gres=gpu:1 sh -c "$meet" &
srun -n 1 -G 1 sh -c "$meet"
wait
srun -n 1 --gpus-per-task=3 true 2>&1 | grep -o 'needs 3 GPUs on bee1, where its job has 2'
srun -n 1 --gres=none sh -c 'echo "none [$CUDA_VISIBLE_DEVICES]"'
"#;

    let id = cluster
        .admin
        .submit_texts(json!({"time_limit_s": 60}), &[("job.sh", script)]);

    cluster.admin.ends(id, "completed");
    assert_eq!(
        cluster.admin.log(id),
        "job 2 0,1\ntask 0 0\ntask 1 1\nneeds 3 GPUs on bee1, where its job has 2\nnone []\n"
    );
}

/// This is a part of a test with a real Slurm, whose workers find libraries in its folder `lib`.
pub(super) fn a_job_gets_the_cards_that_slurm_gives_it(slurm: &Slurm, user: &User) {
    let driver = program("gpus/nvml.c");
    shell_in(
        slurm.folder.path(),
        &format!(
            "mkdir lib; cc -shared -fPIC -DSTATE='\"/nowhere\"' -o lib/libnvidia-ml.so.1 {driver:?}"
        ),
    );
    let request_of =
        |job: &serde_json::Value| slurm.prints(&format!("scontrol show job {}", job["slurm_job"]));

    let id = user.submit_spec(json!({"gpus": "t4:1", "command": "echo $SKEP_GPU_IDS"}));
    assert_has(request_of(&user.ends(id, "completed")), "gpu:t4:1");
    assert_eq!(user.log(id), "GPU-card2\n");

    let script = "#SBATCH -n 3 --gpus-per-task=a100:1\nsrun printenv CUDA_VISIBLE_DEVICES | sort\n";
    let id = user.submit_texts(json!({}), &[("job.sh", script)]);
    assert_has(request_of(&user.ends(id, "completed")), "TresPerTask=");
    assert_eq!(user.log(id), "0\n0\n1\n");

    let id = user.submit_spec(json!({"gpus": "h100:1", "command": "true"}));
    user.ends(id, "slurm_refused");
}
