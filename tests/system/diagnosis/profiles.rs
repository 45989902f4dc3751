//! Profiles of a program whose numbers are known.

use serde_json::{Value, json};

use crate::harness::{Cluster, MPIS, User, assert_has, line_of, program};

/// Waits for a job to complete, and returns the profile of its first launch.
fn profile(user: &User, id: i64) -> Value {
    user.ends(id, "completed");
    user.get(&format!("/api/v1/jobs/{id}/profile"))
        .expect(200)
        .json()["launches"][0]
        .take()
}

/// Returns the named fields of each row, as an array.
fn columns(rows: &Value, names: &[&str]) -> Vec<Value> {
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| names.iter().map(|name| row[name].clone()).collect())
        .collect()
}

#[test]
fn traffic_and_calls_are_counted_exactly_under_both_mpis_on_one_node_and_on_two() {
    let cluster = Cluster::with_workers_of(2, 3, "");
    let user = &cluster.admin;
    for (mpi, nodes) in MPIS.into_iter().flat_map(|mpi| [(mpi, 1), (mpi, 2)]) {
        let spec = json!({"mpi": mpi, "nodes": nodes, "ranks": 3, "args": ["100"]});
        let profile = profile(user, user.submit(spec, &program("traffic.c")));
        assert_traffic_is_exact(&profile);
        assert_calls_are_exact(&profile);
        assert_times_add_up(&profile);
    }
}

fn assert_traffic_is_exact(profile: &Value) {
    let fields = ["from", "to", "messages", "bytes", "collective_bytes"];
    let expected = json!([
        [0, 1, 100, 400, 48],
        [0, 2, 1, 48, 40],
        [1, 2, 100, 800, 0],
        [2, 0, 100, 1200, 0],
        [2, 1, 0, 0, 8]
    ]);
    assert_eq!(json!(columns(&profile["traffic"], &fields)), expected);
}

fn assert_calls_are_exact(profile: &Value) {
    let mut calls = columns(&profile["calls"], &["call", "count", "bytes", "ranks"]);
    calls.sort_by_key(Value::to_string);
    assert_eq!(
        json!(calls),
        json!([
            ["MPI_Bcast", 3, 80, 3],
            ["MPI_Comm_split", 3, 0, 3],
            ["MPI_Gather", 3, 16, 3],
            ["MPI_Irecv", 300, 2400, 3],
            ["MPI_Recv", 1, 48, 1],
            ["MPI_Send", 1, 0, 1],
            ["MPI_Send", 1, 48, 1],
            ["MPI_Send", 300, 2400, 3],
            ["MPI_Wait", 300, 0, 3],
        ])
    );

    let is_ring_send = |call: &&Value| call["call"] == "MPI_Send" && call["count"] == 300;
    let all_calls = profile["calls"].as_array().unwrap();
    let ring_send = all_calls.iter().find(is_ring_send).unwrap();
    assert_eq!(ring_send["frame"]["line"], line_of("traffic.c", "ring"));
}

fn assert_times_add_up(profile: &Value) {
    let compute_ns = profile["ranks"][0]["compute_ns"].as_u64().unwrap();
    assert!(
        compute_ns >= 299_000_000,
        "its sleep is not in MPI: {profile}"
    );

    let in_mpi_ns = total(&profile["ranks"], "mpi_ns");
    assert_eq!(total(&profile["calls"], "total_ns"), in_mpi_ns);
    assert_eq!(total(&profile["timeline"], "mpi_ns"), in_mpi_ns);
}

/// Returns the sum of one field over all rows.
fn total(rows: &Value, field: &str) -> u64 {
    let rows = rows.as_array().unwrap();
    rows.iter().map(|row| row[field].as_u64().unwrap()).sum()
}

#[test]
fn every_poll_is_counted_and_so_is_what_the_last_one_finds() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    for (mpi, requests) in MPIS.into_iter().flat_map(|mpi| [(mpi, "1"), (mpi, "2")]) {
        let spec = json!({"mpi": mpi, "ranks": 2, "args": [requests]});
        let id = user.submit(spec, &program("polls.c"));
        let profile = profile(user, id);
        let calls = columns(&profile["calls"], &["call", "count", "bytes"]);
        let polls: Vec<u64> = user
            .log(id)
            .lines()
            .filter_map(|line| line.parse().ok())
            .collect();
        for (kind, call) in ["MPI_Test", "MPI_Testall", "MPI_Testany", "MPI_Testsome"]
            .into_iter()
            .enumerate()
        {
            assert!(
                calls.contains(&json!([call, polls[kind], 0])),
                "{polls:?} {calls:?}"
            );
        }
        assert!(calls.contains(&json!(["MPI_Irecv", 8, 48])), "{calls:?}");
        assert!(user.findings(id).is_empty());
    }
}

#[test]
fn a_long_runs_timeline_is_bounded_and_still_has_every_call() {
    let cluster = Cluster::start();
    let ada = cluster.user("ada");
    let spec = json!({"ranks": 2, "args": ["50000"]});
    let id = ada.submit(spec, &program("traffic.c"));
    let profile = profile(&ada, id);
    let spans = profile["timeline"].as_array().unwrap();
    assert!((100..=2 * 513).contains(&spans.len()), "{}", spans.len());
    assert_eq!(
        total(&profile["timeline"], "count"),
        2 * (3 * 50_000 + 3) + 3
    );

    let trace: Value = serde_json::from_str(&ada.prints(&format!("profile {id} --trace"))).unwrap();
    let slices: Vec<_> = trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["ph"] == "X")
        .collect();
    let end = |slice: &Value| slice["ts"].as_f64().unwrap() + slice["dur"].as_f64().unwrap();
    assert_eq!(slices.len(), spans.len());

    for pair in slices.windows(2) {
        if pair[0]["tid"] == pair[1]["tid"] {
            assert!(end(pair[0]) <= pair[1]["ts"].as_f64().unwrap() + 0.001);
        }
    }
    let page = cluster
        .anonymous()
        .log_in("ada")
        .get(&format!("/jobs/{id}/profile"))
        .expect(200)
        .text();
    for shown in [page, ada.prints(&format!("profile {id}"))] {
        assert_has(
            shown,
            &format!("traffic.c:{}", line_of("traffic.c", "broadcast")),
        );
    }
}

#[test]
fn a_script_has_a_profile_for_each_launch_up_to_eight() {
    let cluster = Cluster::start();
    let command = "mpicc amdahl.c; mpirun -n 2 ./a.out 500 0; for i in 1 2 3 4 5 6 7 8; do mpirun \
         -n 1 ./a.out 0 0; done; mpirun ./a.out 0 0";
    let spec = json!({"ranks": 3, "command": command, "mpi": "mpich"});
    let id = cluster.admin.submit(spec, &program("amdahl.c"));
    cluster.admin.ends(id, "completed");
    let launches = cluster
        .admin
        .get(&format!("/api/v1/jobs/{id}/profile"))
        .json()["launches"]
        .take();
    let sizes: Vec<_> = launches
        .as_array()
        .unwrap()
        .iter()
        .map(|launch| launch["ranks"].as_array().unwrap().len())
        .collect();
    assert_eq!(sizes, [2, 1, 1, 1, 1, 1, 1, 3]);
}
