//! What goes into a job and what comes back: arguments, input, output and files.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Cluster, assert_has, program, wait_until};
use crate::system::support::column;

#[test]
fn ranks_get_their_arguments_and_input_and_every_nodes_files_come_back() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;
    let source = fs::read(program("echo.cpp")).unwrap();
    let spec = json!({
        "nodes": 2,
        "args": [":", "-n", "$HOME", "two words", ""],
        "env": {"COLOUR": "a 'b'"},
        "stdin": "data/in.txt",
    });
    let id = user
        .upload(spec, &[("echo.cpp", &source), ("data/in.txt", b"honey\n")])
        .id();
    user.ends(id, "completed");

    let stdout = |rank| {
        user.get(&format!("/api/v1/jobs/{id}/log?stream=stdout&rank={rank}"))
            .text()
    };
    assert_eq!(
        stdout(0),
        "input=honey args=[:][-n][$HOME][two words][] colour=a 'b'\n"
    );
    assert_eq!(
        stdout(1),
        "input= args=[:][-n][$HOME][two words][] colour=a 'b'\n"
    );

    let files = user.list(&format!("jobs/{id}/files"));
    let paths = ["data/in.txt", "echo", "echo.cpp", "rank0.txt", "rank1.txt"];
    let origins = ["input", "build", "input", "output", "output"];
    assert_eq!(column(&files, "path"), paths);
    assert_eq!(column(&files, "origin"), origins);
    assert_eq!(user.file(id, "rank1.txt").text(), "from 1");
}

#[test]
fn running_again_reuses_the_build_and_starts_from_the_inputs() {
    let cluster = Cluster::start();
    let ada = cluster.user("ada");
    let bob = cluster.user("bob");
    let source = fs::read(program("ring.c")).unwrap();
    let spec = json!({"command": "ls; cat z.txt; echo changed > z.txt; touch made"});
    let files: [(&str, &[u8]); 2] = [("ring.c", &source), ("z.txt", b"original\n")];
    let first = ada.upload(spec.clone(), &files).id();
    assert!(ada.ends(first, "completed")["build_reused_from"].is_null());
    assert_eq!(ada.file(first, "z.txt").text(), "changed\n");

    let again = ada.rerun(first, json!({"ranks": 3})).expect(201).json();
    assert_eq!(again["build_reused_from"], first);
    assert_eq!(again["ranks"], 3);
    let again = again["id"].as_i64().unwrap();
    ada.delete(&format!("/api/v1/jobs/{first}")).expect(204);
    ada.ends(again, "completed");
    assert_eq!(ada.log(again), "ring\nring.c\nz.txt\noriginal\n");
    ada.get(&format!("/api/v1/jobs/{first}/log"))
        .refusal(404, "not_found");

    // Neither another user nor a changed source gets the old build.
    let edited = [source.as_slice(), b"\n"].concat();
    for (user, files) in [(&bob, files), (&ada, [("ring.c", &edited), files[1]])] {
        let id = user.upload(spec.clone(), &files).id();
        assert!(user.ends(id, "completed")["build_reused_from"].is_null());
    }
}

#[test]
fn files_are_served_as_downloads_whatever_their_name_or_mode() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let line =
        r#"mkfifo pipe; mkdir 'a b'; echo '<script>' > 'a b/é"?.html'; chmod 0 'a b'/* 'a b' ."#;
    let id = user.submit_spec(json!({"command": line}));
    user.ends(id, "completed");
    let file = user.file(id, "a%20b/%C3%A9%22%3F.html").expect(200);
    assert_eq!(file.text(), "<script>\n");
    assert_eq!(file.header("content-type"), "application/octet-stream");
    assert_eq!(
        file.header("content-disposition"),
        "attachment; filename=\"___.html\"; filename*=UTF-8''%C3%A9%22%3F%2Ehtml"
    );
    assert_eq!(file.header("x-content-type-options"), "nosniff");

    wait_until("the job's folder to be removed", || {
        !cluster
            .path(format!("server/worker/work/{id}-run-1"))
            .exists()
    });
}

#[test]
fn output_and_results_past_their_limits_are_cut_and_the_job_says_so() {
    let cluster = Cluster::builder()
        .config("output_limit_mb = 1\nresult_limit_mb = 1")
        .start();
    let user = &cluster.admin;
    let spec = json!({"command": "seq 1000000; echo small > kept; head -c 2M /dev/zero > dump"});
    let id = user.submit_spec(spec);
    assert_has(
        user.ends(id, "results_incomplete")["outcome"]["message"]
            .as_str()
            .unwrap(),
        "left out 1 file, such as \"dump\"",
    );

    let log = user.log(id);
    assert!(log.starts_with("1\n2\n"));
    assert!(log.ends_with("\n1000000\n"));
    assert!(log.len() < 1 << 20);
    assert_has(log, "of output is left out here");
    assert_eq!(user.file(id, "kept").text(), "small\n");
}

fn text_of(frames: &[Value]) -> String {
    frames
        .iter()
        .filter_map(|frame| frame["text"].as_str())
        .collect()
}

#[test]
fn the_socket_sends_output_as_it_comes_and_continues_from_an_offset() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let spec =
        json!({"command": "trap 'echo second; exit' TERM; printf 'first, '; sleep 60 & wait"});
    let id = user.submit_spec(spec);
    let mut live = user.socket(&format!("/api/v1/jobs/{id}/live")).unwrap();
    assert_eq!(live.next().unwrap()["job"]["state"], "running");

    let first = live.next().unwrap();
    assert_eq!(first["type"], "output");
    assert_eq!(first["text"], "first, ");
    assert_eq!(first["stream"], "stdout");

    user.cancel(id);
    let rest: Vec<Value> = live.collect();
    assert_eq!(text_of(&rest), "second\n");
    assert_eq!(rest.last().unwrap()["job"]["state"], "cancelled");

    let replay = |offset: &Value| {
        user.socket(&format!("/api/v1/jobs/{id}/live?offset={offset}"))
            .unwrap()
            .collect::<Vec<_>>()
    };
    assert_eq!(text_of(&replay(&json!(0))), "first, second\n");
    assert_eq!(text_of(&replay(&first["offset"])), "second\n");
    assert_eq!(replay(&json!(u64::MAX)).len(), 1);
}

#[test]
fn the_whole_log_keeps_each_ranks_unfinished_line_apart() {
    let cluster = Cluster::with_workers_of(1, 2, "");
    let source = r#"
        #include <mpi.h>
        #include <stdio.h>
        int main(void) {
            int rank;
            MPI_Init(0, 0);
            MPI_Comm_rank(MPI_COMM_WORLD, &rank);
            printf("rank %d begins", rank);
            fflush(stdout);
            while (!fopen("go", "r")) {}
            printf(" and ends%s", rank ? "" : "\n");
            return MPI_Finalize();
        }"#;
    let admin = &cluster.admin;
    let job = admin.submit_texts(json!({"ranks": 2}), &[("halves.c", source)]);
    admin.wait_for_output(job, "begins", 2);
    cluster.tell_job("bee1", job, "go");
    admin.ends(job, "completed");

    let log = admin.log(job);
    let mut lines: Vec<&str> = log.lines().collect();
    lines.sort();
    assert_eq!(lines, ["rank 0 begins and ends", "rank 1 begins and ends"]);
}
