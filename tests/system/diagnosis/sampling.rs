//! Samples of programs whose processor time at each line is known, and comparisons of them.

use serde_json::{Value, json};

use crate::harness::{Cluster, MPIS, User, assert_has, line_of, program, source};

const HOT: &str = "sampling/hot.c";

fn profile(user: &User, id: i64) -> Value {
    user.ends(id, "completed");
    user.get(&format!("/api/v1/jobs/{id}/profile")).json()["launches"][0].take()
}

fn milliseconds(ns: &Value) -> f64 {
    ns.as_f64().unwrap() / 1e6
}

fn hot_line(profile: &Value, line: usize) -> &Value {
    let lines = profile["computing"]["lines"].as_array().unwrap();
    let found = lines.iter().find(|spot| spot["frame"]["line"] == line);
    found.unwrap_or_else(|| panic!("line {line} is not among {lines:#?}"))
}

#[test]
fn samples_find_the_lines_of_all_threads_and_two_versions_are_compared() {
    let cluster = Cluster::start();
    let ada = cluster.user("ada");
    let first = ada.submit(json!({"ranks": 2, "args": ["240"]}), &program(HOT));
    let profile = profile(&ada, first);

    // The bounds are wide, since a busy machine's ticks may miss a thread several times in a row.
    let own = hot_line(&profile, line_of(HOT, "own"));
    assert!(
        (120.0..400.0).contains(&milliseconds(&own["total_ns"])),
        "{own}"
    );
    assert_eq!(own["call"], Value::Null);
    let library = hot_line(&profile, line_of(HOT, "library"));
    assert_eq!(library["call"], "memcpy");
    assert_eq!(library["frame"]["function"], "copy");

    let computing = &profile["computing"];
    assert!(
        (300.0..550.0).contains(&milliseconds(&computing["busy_ns"])),
        "{computing}"
    );
    assert!(milliseconds(&computing["file_io_ns"]) > 10.0, "{computing}");
    assert!(milliseconds(&profile["startup"]["before_init_ns"]) >= 150.0);

    let page = cluster
        .anonymous()
        .log_in("ada")
        .get(&format!("/jobs/{first}/profile"));
    for shown in [page.text(), ada.prints(&format!("profile {first}"))] {
        assert_has(shown, "memcpy(to, from, size);");
    }
    a_later_version_is_compared_with_the_first(&cluster, &ada, first);
}

fn a_later_version_is_compared_with_the_first(cluster: &Cluster, ada: &User, first: i64) {
    let moved = format!("\n\n{}", source(HOT));
    let second = ada.submit_texts(json!({"args": ["0"]}), &[("hot.c", &moved)]);
    ada.ends(second, "completed");

    let line = line_of(HOT, "library");
    let pair = format!("hot.c:{}, was hot.c:{line}", line + 2);
    let page = cluster
        .anonymous()
        .log_in("ada")
        .get(&format!("/jobs/{second}/compare"));
    for shown in [
        page.text(),
        ada.prints(&format!("profile {second} --compare {first}")),
    ] {
        assert_has(&shown, &pair);
        assert_has(&shown, "It had 1 rank instead of 2.");
    }

    // A rerun is compared with its original, and not with the last job of its name.
    let rerun = ada.rerun(first, json!({"ranks": 1, "args": ["0"]})).id();
    ada.ends(rerun, "completed");
    let comparison: Value =
        serde_json::from_str(&ada.prints(&format!("profile {rerun} --json --compare"))).unwrap();
    assert_eq!(comparison["before"]["job"], first);

    let bob = cluster.user("bob");
    let bobs = bob.submit(json!({"args": ["0", "0"]}), &program("amdahl.c"));
    bob.ends(bobs, "completed");
    for (job, other) in [(bobs, first), (first, bobs)] {
        bob.get(&format!("/api/v1/jobs/{job}/comparison?with={other}"))
            .expect(404);
    }
}

#[test]
fn python_has_its_own_lines_sampled() {
    let cluster = Cluster::start();
    let script = "from mpi4py import MPI\n\
                  import time\n\
                  def spin(end):\n    \
                      while time.thread_time() < end: sum(range(10000))\n\
                  spin(time.thread_time() + 0.15)\n";
    let id = cluster
        .admin
        .submit_texts(json!({}), &[("spin.py", script)]);
    let profile = profile(&cluster.admin, id);
    let frame = &hot_line(&profile, 4)["frame"];
    assert_eq!(frame["file"], "spin.py");
    assert_eq!(frame["function"], "spin");
}

#[test]
fn sampling_disturbs_no_sleep_signal_timer_small_stack_or_child() {
    let cluster = Cluster::start();
    for mpi in MPIS {
        let id = cluster
            .admin
            .submit(json!({"mpi": mpi}), &program("sampling/bystander.c"));
        let profile = profile(&cluster.admin, id);
        assert_has(&profile["computing"]["lines"], "bystander.c");
    }
}
