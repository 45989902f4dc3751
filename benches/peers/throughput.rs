//! Many jobs that do nothing.

use std::sync::Mutex;

use serde_json::json;

use crate::harness::Cluster;
use crate::harness::Slurm;
use crate::{BUBBLEWRAP, command, medians, printed_by, rate, report, report_memory, scale};

/// Every system is told that the machine has this many cores.
const SLOTS: usize = 16;
/// Where scripts/install-packages puts it.
const HYPERQUEUE_PYTHON: &str = "/var/tmp/skep-hyperqueue/bin/python";

fn cluster() -> Cluster {
    Cluster::builder()
        .args(&["--cores", &SLOTS.to_string()])
        .config("array_limit = 100000")
        .start()
}

fn hyperqueue_rate(tasks: usize) -> f64 {
    let script = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/benches/peers/hyperqueue_rate.py"
    );
    let printed = printed_by(command(HYPERQUEUE_PYTHON).args([
        script,
        &tasks.to_string(),
        &SLOTS.to_string(),
    ]));
    // Its server describes itself first.
    printed.lines().last().unwrap().parse().unwrap()
}

pub fn burst() {
    let cluster = cluster();
    let jobs = 300 * scale();
    let user = cluster.admin.keeping_connections();
    let mut burst = || {
        let ids = Mutex::new(Vec::new());
        let submit = || {
            let id = user.submit_spec(json!({"command": "/usr/bin/true"}));
            ids.lock().unwrap().push(id);
        };
        let wait = || {
            ids.lock()
                .unwrap()
                .iter()
                .rev()
                .take(2 * SLOTS)
                .for_each(|&id| drop(user.ends(id, "completed")))
        };
        let rate = rate(jobs, 4, submit, wait);
        ["failed", "running", "queued"]
            .iter()
            .for_each(|state| assert!(user.list(&format!("jobs?state={state}")).is_empty()));
        rate
    };
    let bare = || {
        assert!(
            command(BUBBLEWRAP)
                .arg("/usr/bin/true")
                .status()
                .unwrap()
                .success()
        )
    };
    let [skep, floor] = medians(5, [&mut burst, &mut || rate(jobs, SLOTS, bare, || ())]);
    let mut others = vec![("bubblewrap", floor)];
    if scale() == 1 {
        let slurm = Slurm::start(SLOTS);
        others.push((
            "Slurm",
            rate(
                jobs,
                4,
                || drop(slurm.submit("-o /dev/null", "true")),
                || slurm.wait_until_idle(),
            ),
        ));
    }
    report(&format!("{jobs} trivial jobs"), "a second", skep, &others);
}

pub fn array() {
    let cluster = cluster();
    let tasks = 10_000 * scale();
    let user = cluster.admin.keeping_connections();
    let run = || {
        let id =
            user.submit_spec(json!({"command": "/usr/bin/true", "array": format!("1-{tasks}")}));
        while user.wait(id)["outcome"].is_null() {}
        user.ends(id, "completed");
    };
    let what = format!("An array of {tasks}");
    let mut skep = || rate(1, 1, run, || ()) * tasks as f64;
    if scale() == 1 {
        let [skep, hyperqueue] = medians(3, [&mut skep, &mut || hyperqueue_rate(tasks)]);
        report(&what, "a second", skep, &[("HyperQueue", hyperqueue)]);
    } else {
        report(&what, "a second", skep(), &[]);
    }
    report_memory(&cluster);
}

/// They are held, so that neither system is also running them.
pub fn submissions() {
    let cluster = cluster();
    let jobs = 3000 * scale();
    let user = cluster.admin.keeping_connections();
    let skep = rate(
        jobs,
        16,
        || _ = user.submit_spec(json!({"command": "true", "hold": true})),
        || (),
    );
    let what = format!("{jobs} submissions from 16 clients");
    if scale() > 1 {
        report(&what, "a second", skep, &[]);
        return report_memory(&cluster);
    }
    let by_command = rate(
        jobs,
        16,
        || {
            drop(printed_by(&mut user.skep(&[
                "submit",
                "--hold",
                "--command",
                "true",
            ])))
        },
        || (),
    );
    let slurm = Slurm::start(SLOTS);
    let sbatch = [(
        "sbatch",
        rate(jobs, 16, || drop(slurm.submit("--hold", "true")), || ()),
    )];
    report(&what, "a second", skep, &sbatch);
    report("    with \"skep submit\"", "a second", by_command, &sbatch);
}
