//! What nodes and jobs make of graphics cards. Files stand in for the cards, and small programs in
//! `tests/programs/gpus` stand in for NVIDIA's software.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{
    Cluster, SKEP, User, assert_has, outcome, program, require_root, shell_in, wait_until,
};

const MAIN: &str = "#include <mpi.h>\n#include <stdio.h>\nint twice(int);\nint main(void) {\n\
    int size; MPI_Init(0, 0); MPI_Comm_size(MPI_COMM_WORLD, &size);\n\
    printf(\"%d\\n\", twice(size)); return MPI_Finalize(); }\n";
const KERNEL: &str =
    "__global__ void kernel() {}\nextern \"C\" int twice(int n) { return 2 * n; }\n";

/// Keeps a worker from offering any real cards that the machine has.
fn without_real_cards() -> Vec<(&'static str, String)> {
    vec![
        ("CUDA_VISIBLE_DEVICES", String::new()),
        ("ROCR_VISIBLE_DEVICES", String::new()),
    ]
}

fn output_of(user: &User, spec: Value) -> String {
    let id = user.submit_spec(spec);
    user.ends(id, "completed");
    let log = user.log(id);
    let mut lines: Vec<&str> = log.lines().collect();
    lines.sort_unstable();
    lines.join("|")
}

#[test]
fn a_job_opens_only_its_own_declared_cards_wherever_they_lie() {
    // Every job sees the folder "shared", and no job's id may enter "private".
    let folder = tempfile::tempdir_in("/var/tmp").unwrap();
    let top = folder.path().display();
    shell_in(
        folder.path(),
        &format!(
            "chmod 755 .; mkdir -m 755 shared; mkdir -m 700 private; install {:?} private; \
         for card in shared/a private/b private/c; do basename $card > $card; done; chmod a+r */*",
            program("gpus/nvcc")
        ),
    );
    let config = format!(
        "worker.gpu = ['A100={top}/shared/a', 't4={top}/private/b']\n\
         [[mounts]]\npath = '{top}/shared'"
    );
    let mut cluster = Cluster::builder()
        .args(&["--cores", "2"])
        .config(&config)
        .env(without_real_cards())
        .start();
    let user = cluster.admin.clone();
    let cards = format!(
        "echo $(cat {top}/shared/a {top}/private/[bc] 2> /dev/null) \
         ${{CUDA_VISIBLE_DEVICES-none}}"
    );
    let seen_with = |gpus: Value| output_of(&user, json!({"gpus": gpus, "command": cards}));

    assert_eq!(seen_with(Value::Null), "none");
    assert_eq!(seen_with("a100:1".into()), "a 0");
    assert_eq!(seen_with("t4:1".into()), "b 0");
    assert_eq!(seen_with(2.into()), "a b 0,1");
    let build = json!({"gpus": 2, "build": cards, "command": "true"});
    assert_eq!(output_of(&user, build), "none");
    members_of_an_array_do_not_inherit_each_others_cards(&user, folder.path());

    let sources = [
        ("main.c", MAIN.as_bytes()),
        ("kernel.cu", KERNEL.as_bytes()),
    ];

    let mut skep = Command::new(SKEP);
    skep.envs(without_real_cards())
        .env("PATH", format!("{top}/private:/usr/bin:/bin"));
    cluster.add_worker("bee2", skep, &["--gpu", &format!("t4={top}/private/c")]);
    let id = user
        .upload(json!({"ranks": 2, "gpus": "a100:1"}), &sources)
        .id();
    user.ends(id, "completed");
    assert_has(user.log(id), "4\n4\n");

    fs::rename(folder.path().join("private/c"), folder.path().join("c")).unwrap();
    assert_has(
        &cluster.wait_for_node("bee2", "drained")["reason"],
        "private/c (t4) has vanished",
    );
    fs::rename(folder.path().join("c"), folder.path().join("private/c")).unwrap();
    cluster.wait_for_node("bee2", "up");

    let each_rank = "echo $SKEP_LOCAL_RANK $(cat $SKEP_GPU_IDS) $CUDA_VISIBLE_DEVICES";
    let two_nodes = json!({"ranks": 2, "nodes": 2, "gpus": "t4:1", "command": format!("mpirun sh -c '{each_rank}'")});
    assert_eq!(output_of(&user, two_nodes), "0 b 0|0 c 0");
}

/// Two members run at a time, so a sandbox that is kept may have the other card.
fn members_of_an_array_do_not_inherit_each_others_cards(user: &User, top: &Path) {
    let line = format!(
        "[ \"$(cat {0}/shared/a {0}/private/b 2> /dev/null)\" = $(basename $SKEP_GPU_IDS) ]",
        top.display()
    );
    let id = user.submit_spec(json!({"array": "1-12", "gpus": 1, "command": line}));
    user.ends(id, "completed");
}

/// Returns a command that runs `skep` with the stand-in driver in `folder`, and with a `/dev` of its
/// own. That has these files of NVIDIA's, which only a group may open.
fn skep_with_driver(folder: &Path, devices: &str) -> Command {
    let script = format!(
        "mount -t tmpfs -o mode=755 tmpfs dev && cd dev && mkdir shm pts && \
         cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty . && \
         for name in {devices}; do mknod -m 660 $name c 1 5 && chgrp 4242 $name; done && \
         cd .. && mount --bind dev /dev && exec {SKEP} \"$@\""
    );
    let mut skep = Command::new("unshare");
    skep.args(["--mount", "sh", "-c", &script, "sh"])
        .current_dir(folder);
    skep.envs(without_real_cards())
        .env("CUDA_VISIBLE_DEVICES", "1,GPU-card2")
        .env("LD_LIBRARY_PATH", folder);
    skep
}

#[test]
#[ignore = "it takes root"]
fn nvidias_cards_are_found_fenced_read_and_missed() {
    require_root();
    let driver = tempfile::tempdir().unwrap();
    let folder = driver.path();
    shell_in(
        folder,
        &format!(
            "mkdir dev; gcc -shared -fPIC -DSTATE='{folder:?}' {:?} -o libnvidia-ml.so.1; \
         gcc -shared -fPIC {:?} -o libcuda.so.1; chmod a+rx *",
            program("gpus/nvml.c"),
            program("gpus/cuda.c")
        ),
    );
    let devices = "nvidia0 nvidia1 nvidia2 nvidiactl nvidia-uvm";
    let mut cluster = Cluster::builder().args(&["--no-worker"]).start();
    cluster.add_worker("bee1", skep_with_driver(folder, devices), &[]);
    let user = &cluster.admin;

    // Only a job with a card may use fallocate, and only in its shared memory.
    let list = "echo $(cd /dev; ls -d nvidia* 2> /dev/null) \
                $(for file in /dev/shm/a /job/a; do touch $file; \
                for size in 9000 5000; do fallocate -l $size $file 2> /dev/null; done; \
                stat -c %s $file; done)";
    assert_eq!(output_of(user, json!({"command": list})), "0 0");
    let line = format!("{list}; exec sleep 300");
    let busy = user.submit_spec(json!({"gpus": "a100:1", "command": line}));
    let idle = user.submit_spec(json!({"gpus": "t4:1", "command": line}));
    assert_eq!(
        user.wait_for_output(busy, "\n", 1),
        "nvidia-uvm nvidia2 nvidiactl 9000 0\n"
    );
    assert_eq!(
        user.wait_for_output(idle, "\n", 1),
        "nvidia-uvm nvidia0 nvidiactl 9000 0\n"
    );

    let (_, report, _) = outcome(skep_with_driver(folder, devices).arg("doctor"));
    assert_has(
        &report,
        "nvidia_a100 (/dev/nvidia2), tesla_t4 (/dev/nvidia0)",
    );
    assert_has(&report, "cuInit works in a sandbox, and CUDA finds 2 cards");
    readings_are_shown_and_the_idle_job_is_told(user, busy, idle);

    // The readings stop, and the samples that lack them still come.
    fs::write(folder.join("hang"), "").unwrap();
    wait_until("the readings to stop", || {
        let node = &cluster.nodes()[0];
        node["gpus"][0]["load"].is_null() && !node["health"].is_null()
    });
    fs::rename(folder.join("hang"), folder.join("vanish")).unwrap();
    wait_until("the card to be missed", || {
        cluster.nodes()[0]["reason"] == "Its GPU GPU-card2 (tesla_t4) has vanished."
    });
    cluster.wait_for_node("bee1", "drained");
}

fn readings_are_shown_and_the_idle_job_is_told(user: &User, busy: i64, idle: i64) {
    let metrics = |id: i64| user.get(&format!("/api/v1/jobs/{id}/metrics")).json();
    wait_until("a remark", || {
        metrics(idle)["remarks"]
            .to_string()
            .contains("left its GPU idle")
    });
    let card = &metrics(busy)["gpus"][0];
    assert_eq!(card["id"], "GPU-card1");
    assert_eq!(card["points"][0]["load"], 0.8);
    assert_eq!(card["points"][0]["memory_used_mb"], 1024);
    user.clear_queue();
    assert_has(&user.job(idle)["notes"], "left its GPU idle");
    assert_eq!(user.job(busy)["notes"], json!([]));
    assert_has(
        user.prints(&format!("show {busy}")),
        "0 on bee1: 80% busy, and up to 1",
    );

    let history = user.get("/api/v1/nodes/bee1/history").json();
    assert_eq!(history["gpus"][1]["points"][0]["memory_used_mb"], 2048);
    assert_has(user.prints("nodes show bee1"), "0: nvidia_a100, 80% busy");
    assert_has(
        user.get("/metrics").text(),
        "skep_gpu_busy_ratio{gpu=\"GPU-card1\",model=\"nvidia_a100\",node=\"bee1\"} 0.8\n",
    );
}
