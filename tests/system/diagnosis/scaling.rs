//! Scaling studies. The arithmetic has its tests beside it.

use serde_json::{Value, json};

use crate::harness::{Cluster, User, assert_has, program, seconds_between, source};

fn results(user: &User, id: i64) -> Value {
    user.get(&format!("/api/v1/jobs/{id}/scaling"))
        .expect(200)
        .json()
}

fn each(rows: &Value, name: &str) -> Value {
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| row[name].clone())
        .collect()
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
    ada.ends(id, "completed");
    let mut runs = ada.list(&format!("jobs?array={id}"));
    assert_eq!(each(&json!(runs), "ranks"), json!([1, 2, 4, 6, 1, 2, 4, 6]));
    assert!(runs.iter().all(|run| {
        ada.list(&format!("jobs/{}/events", run["id"]))
            .iter()
            .all(|event| event["kind"] != "build_started")
    }));
    runs.push(ada.wait(beside));
    runs.sort_by_key(|run| run["started_at"].to_string());
    assert!(
        runs.is_sorted_by(|a, b| seconds_between(&a["finished_at"], &b["started_at"]) >= 0.0),
        "{runs:#?}"
    );

    let points = results(&ada, id)["points"].take();
    let processors = std::thread::available_parallelism().unwrap().get();
    assert_eq!(
        each(&points, "oversubscribed"),
        json!([false, processors < 2, processors < 4, true])
    );
    let figure = |at: usize, name: &str, part: &str| points[at][name][part].as_f64().unwrap();
    for (at, ranks) in [1.0, 2.0, 4.0, 6.0].into_iter().enumerate() {
        let own = ada
            .get(&format!(
                "/api/v1/jobs/{}/profile",
                points[at]["runs"][0]["job"]
            ))
            .json();
        assert!(
            (own["launches"][0]["elapsed_ns"].as_f64().unwrap() / 1e9
                - points[at]["runs"][0]["time_s"].as_f64().unwrap())
            .abs()
                < 1e-6
        );
        assert!(figure(at, "time_s", "min") >= 0.049 + 0.3 / ranks);
        assert!(
            (figure(at, "efficiency", "median") * ranks * figure(at, "time_s", "median")
                - figure(0, "time_s", "median"))
            .abs()
                < 1e-9
        );
    }
    let csv = ada.prints(&format!("scaling {id} {id} --csv"));
    assert_eq!(csv.lines().count(), 9);
    assert!(
        csv.lines().nth(2).unwrap().starts_with(&format!(
            "{id},'=sleep,2,2,{:.6},",
            figure(1, "time_s", "median")
        )),
        "{csv}"
    );

    let again = ada.ends(
        ada.rerun(points[1]["runs"][0]["job"].as_i64().unwrap(), json!({}))
            .id(),
        "completed",
    );
    assert_eq!(
        json!([again["ranks"], again["array"], again["build_reused_from"]]),
        json!([2, null, id])
    );
}

#[test]
fn skep_scale_leaves_out_a_size_that_fails_and_says_so() {
    let cluster = Cluster::with_workers(2, "");
    let line = format!(
        "scale {} --sizes 3,1,2 --nodes 2 --repeats 1 -- 0 10 2",
        program("amdahl.c").display()
    );
    let (code, printed, said) = cluster.admin.run(&line, "");
    assert_eq!(code, 1, "{said}");
    for words in [
        "0 of 1",
        "failed with 1 rank, and does not count",
        "Speed-up is taken to be 2 at 2 ranks.",
    ] {
        assert_has(&printed, words);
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
fn a_study_that_cannot_mean_much_is_refused_or_remarked_on() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let text = source("amdahl.c");
    let submit = |spec| user.upload(spec, &[("amdahl.c", text.as_bytes())]);
    for (spec, words) in [
        (json!({"ranks": 1, "scaling": {}}), "two sizes or more"),
        (json!({"scaling": {"sizes": [0, 2]}}), "at least 1 rank"),
        (json!({"scaling": {"repeats": 21}}), "1 to 20 repeats"),
        (json!({"scaling": {"repeat": 2}}), "unknown field `repeat`"),
        (json!({"scaling": {}, "array": "1-3"}), "both an array and"),
        (
            json!({"scaling": {"sizes": [1, 4000]}}),
            "4000 ranks is more than",
        ),
    ] {
        assert_has(&submit(spec).expect(422).json()["detail"], words);
    }
    let held = submit(json!({"scaling": {}, "hold": true})).id();
    assert_eq!(
        each(&results(user, held)["points"], "ranks"),
        json!([1, 2, 4])
    );
    assert_has(
        user.change(held, json!({"ranks": 2})).text(),
        "keeps its sizes",
    );
    user.clear_queue();

    user.set("queues/small", json!({"max_cores": 2}))
        .expect(200);
    let command = "mpirun -n 1 ./amdahl 0 0";
    let fixed = submit(
        json!({"scaling": {"repeats": 1}, "queue": "small", "command": command, "build": "mpicc amdahl.c -o amdahl"}),
    )
    .id();
    assert_has(
        &user.ends(fixed, "completed")["notes"],
        "does not give it whole nodes",
    );
    assert_has(&results(user, fixed)["remarks"], "started 1 rank, not 2");
}
