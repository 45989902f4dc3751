//! Scaling studies. Their arithmetic has unit tests of its own.

use serde_json::{Value, json};

use crate::harness::{Cluster, Reply, User, assert_has, program, seconds_between, source};
use crate::system::support::column;

fn results(user: &User, id: i64) -> Value {
    user.get(&format!("/api/v1/jobs/{id}/scaling"))
        .expect(200)
        .json()
}

#[test]
fn a_study_builds_once_and_runs_each_size_in_turn_with_nothing_beside_it() {
    let mut cluster = Cluster::start();
    let ada = cluster.user("ada");
    let spec =
        json!({"name": "=sleep", "ranks": 6, "args": ["50", "300"], "scaling": {"repeats": 2}});
    let id = ada.submit(spec, &program("amdahl.c"));
    ada.starts(id);
    let beside = ada.submit_spec(json!({"command": "sleep 0.2"}));
    cluster.restart_server();
    assert_has(
        &ada.ends(id, "completed")["notes"],
        "oversubscribed at its largest size",
    );

    the_sizes_ran_in_turn_without_builds_of_their_own(&ada, id);
    no_two_runs_overlapped(&ada, id, beside);

    let points = results(&ada, id)["points"].take();
    let points = points.as_array().unwrap();
    the_figures_agree_with_the_profiles(&ada, points);
    the_csv_has_a_row_for_each_size(&ada, id, points);

    // One run of a study is run again as a plain job.
    let run = points[1]["runs"][0]["job"].as_i64().unwrap();
    let again = ada.ends(ada.rerun(run, json!({})).id(), "completed");
    assert_eq!(again["ranks"], 2);
    assert_eq!(again["array"], Value::Null);
    assert_eq!(again["build_reused_from"], id);
}

fn the_sizes_ran_in_turn_without_builds_of_their_own(ada: &User, study: i64) {
    let runs = ada.list(&format!("jobs?array={study}"));
    assert_eq!(column(&runs, "ranks"), [1, 2, 4, 6, 1, 2, 4, 6]);
    for run in runs {
        let events = ada.list(&format!("jobs/{}/events", run["id"]));
        assert!(events.iter().all(|event| event["kind"] != "build_started"));
    }
}

fn no_two_runs_overlapped(ada: &User, study: i64, other_job: i64) {
    let mut runs = ada.list(&format!("jobs?array={study}"));
    runs.push(ada.wait(other_job));
    runs.sort_by_key(|run| run["started_at"].to_string());
    for pair in runs.windows(2) {
        let gap_s = seconds_between(&pair[0]["finished_at"], &pair[1]["started_at"]);
        assert!(gap_s >= 0.0, "{runs:#?}");
    }
}

fn median(point: &Value, figure: &str) -> f64 {
    point[figure]["median"].as_f64().unwrap()
}

fn the_figures_agree_with_the_profiles(ada: &User, points: &[Value]) {
    let processors = std::thread::available_parallelism().unwrap().get();
    let oversubscribed = [false, processors < 2, processors < 4, true];
    assert_eq!(column(points, "oversubscribed"), oversubscribed);

    let serial_s = median(&points[0], "time_s");
    for (point, ranks) in points.iter().zip([1.0, 2.0, 4.0, 6.0]) {
        let run = &point["runs"][0];
        let profile = ada
            .get(&format!("/api/v1/jobs/{}/profile", run["job"]))
            .json();
        let profiled_s = profile["launches"][0]["elapsed_ns"].as_f64().unwrap() / 1e9;
        assert!((profiled_s - run["time_s"].as_f64().unwrap()).abs() < 1e-6);

        // The program sleeps for 50 ms, and for its share of another 300 ms.
        assert!(point["time_s"]["min"].as_f64().unwrap() >= 0.049 + 0.3 / ranks);

        let implied_serial_s = median(point, "efficiency") * ranks * median(point, "time_s");
        assert!((implied_serial_s - serial_s).abs() < 1e-9);
    }
}

fn the_csv_has_a_row_for_each_size(ada: &User, id: i64, points: &[Value]) {
    let csv = ada.prints(&format!("scaling {id} {id} --csv"));
    assert_eq!(csv.lines().count(), 9);

    let second_row = csv.lines().nth(2).unwrap();
    let start = format!("{id},'=sleep,2,2,{:.6},", median(&points[1], "time_s"));
    assert!(second_row.starts_with(&start), "{csv}");
}

#[test]
fn skep_scale_leaves_out_a_size_that_fails_and_says_so() {
    let cluster = Cluster::with_workers(2, "");
    let line = format!(
        "scale {} --sizes 3,1,2 --nodes 2 --repeats 1 -- 0 10 2",
        program("amdahl.c").display()
    );
    let (code, stdout, stderr) = cluster.admin.run(&line, "");
    assert_eq!(code, 1, "{stderr}");

    for words in [
        "0 of 1",
        "failed with 1 rank, and does not count",
        "Speed-up is taken to be 2 at 2 ranks.",
    ] {
        assert_has(&stdout, words);
    }
    let runs = cluster.admin.list("jobs?array=1");
    assert_eq!(
        runs.iter()
            .map(|run| run["nodes"].as_array().unwrap().len())
            .collect::<Vec<_>>(),
        [1, 2, 2]
    );
}

#[test]
fn a_weak_study_gives_each_size_its_own_arguments() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let amdahl = program("amdahl.c");
    let stdout = user.prints(&format!(
        "scale {} --weak --sizes 1,2 --repeats 1 -- 0 {{100*ranks}}",
        amdahl.display()
    ));
    assert_has(stdout, "SCALED SPEED-UP");

    let points = results(user, 1)["points"].take();
    let time_ratio = median(&points[0], "time_s") / median(&points[1], "time_s");
    assert!((median(&points[1], "efficiency") - time_ratio).abs() < 1e-9);
    assert!(median(&points[1], "time_s") >= 0.099);
    assert!(points[1]["before_init_s"].as_f64().unwrap() > 0.0);

    let run = points[1]["runs"][0]["job"].as_i64().unwrap();
    let again = user.rerun(run, json!({"hold": true})).json();
    assert_eq!(again["spec"]["args"], json!(["0", "200"]));
}

fn submit_study(user: &User, spec: Value) -> Reply {
    user.upload(spec, &[("amdahl.c", source("amdahl.c").as_bytes())])
}

#[test]
fn a_study_that_cannot_mean_much_is_refused_or_remarked_on() {
    let cluster = Cluster::start();
    let user = &cluster.admin;

    for (spec, words) in [
        (json!({"ranks": 1, "scaling": {}}), "two sizes or more"),
        (json!({"scaling": {"sizes": [0, 2]}}), "at least 1 rank"),
        (json!({"scaling": {"repeats": 21}}), "1 to 20 repeats"),
        (
            json!({"scaling": {"weak": true}, "args": ["{ranks+1}"]}),
            "cannot work out {ranks+1}",
        ),
        (json!({"scaling": {"repeat": 2}}), "unknown field `repeat`"),
        (json!({"scaling": {}, "array": "1-3"}), "both an array and"),
        (
            json!({"scaling": {"sizes": [1, 4000]}}),
            "4000 ranks is more than",
        ),
    ] {
        assert_has(
            &submit_study(user, spec).expect(422).json()["detail"],
            words,
        );
    }

    the_sizes_of_a_study_cannot_be_changed(user);
    a_study_with_a_fixed_rank_count_or_part_of_a_node_is_remarked_on(user);
}

fn the_sizes_of_a_study_cannot_be_changed(user: &User) {
    let held = submit_study(user, json!({"scaling": {}, "hold": true})).id();
    let study = results(user, held);
    let points = study["points"].as_array().unwrap();
    assert_eq!(column(points, "ranks"), [1, 2, 4]);
    assert_has(
        user.change(held, json!({"ranks": 2})).text(),
        "keeps its sizes",
    );
    user.clear_queue();
}

fn a_study_with_a_fixed_rank_count_or_part_of_a_node_is_remarked_on(user: &User) {
    user.set("queues/small", json!({"max_cores": 2}))
        .expect(200);
    let command = "mpirun -n 1 ./amdahl 0 0";
    let fixed = submit_study(
        user,
        json!({
            "scaling": {"repeats": 1},
            "queue": "small",
            "command": command,
            "build": "mpicc amdahl.c -o amdahl",
        }),
    )
    .id();
    let job = user.ends(fixed, "completed");
    assert_has(&job["notes"], "does not give it whole nodes");
    assert_has(&results(user, fixed)["remarks"], "started 1 rank, not 2");
}
