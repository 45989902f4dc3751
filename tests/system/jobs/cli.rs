//! The `skep` command.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::harness::{Cluster, PASSWORD, SKEP, assert_has, outcome, program};

/// Runs one of the test programs with `skep run`, and returns the command's outcome.
fn skep_run(cluster: &Cluster, file: &str, args: &[&str]) -> (i32, String, String) {
    outcome(cluster.admin.skep(&["run"]).arg(program(file)).args(args))
}

#[test]
fn run_passes_on_its_flags_and_prints_the_programs_output() {
    let cluster = Cluster::start();
    let args = [
        "-n",
        "2",
        "--time",
        "10m",
        "--tag",
        "-e",
        "COLOUR=red",
        "--",
        "-n",
        "a b",
    ];

    let (code, stdout, stderr) = skep_run(&cluster, "echo.cpp", &args);
    assert_eq!(code, 0);
    let mut lines: Vec<&str> = stdout.lines().collect();
    lines.sort_unstable();
    assert_eq!(
        lines,
        [
            "[0] input= args=[-n][a b] colour=red",
            "[1] input= args=[-n][a b] colour=red"
        ]
    );
    assert_has(stderr, "Job 1 succeeded. 2 ranks finished in");
    assert_eq!(cluster.admin.job(1)["time_limit_s"], 600);
}

#[test]
fn run_exits_0_only_on_success() {
    let cluster = Cluster::start();
    let (code, ..) = skep_run(&cluster, "fail.c", &["--", "exit", "3"]);
    assert_eq!(code, 3);
    let (code, ..) = skep_run(&cluster, "fail.c", &["--", "abort", "0"]);
    assert_eq!(code, 1);

    for (file, args, cause) in [
        ("absent.c", &[][..], "Cannot read"),
        ("fail.c", &["-n", "999"], "999 ranks is more"),
        ("fail.c", &["--time", "10"], "needs a unit"),
    ] {
        let (code, stdout, stderr) = skep_run(&cluster, file, args);
        assert_ne!(code, 0);
        assert_eq!(stdout, "");
        assert_has(stderr, cause);
    }
}

/// Runs `skep` in the cluster's folder, and returns its outcome.
fn skep(cluster: &Cluster, args: &[&str]) -> (i32, String, String) {
    outcome(cluster.admin.skep(args).current_dir(cluster.path("")))
}

#[test]
fn a_job_can_be_submitted_listed_read_fetched_run_again_and_deleted() {
    let cluster = Cluster::start();
    fs::create_dir(cluster.path("data")).unwrap();
    fs::write(cluster.path("data/é \"1\".txt"), "honey\n").unwrap();
    let line = "cat data/*; mkdir out; cp data/* out";

    let args = [
        "submit",
        "./data/é \"1\".txt",
        "--name",
        "copy",
        "--command",
        line,
    ];
    let (_, id, _) = skep(&cluster, &args);
    assert_eq!(id, "1\n");

    the_job_is_shown_as_text_and_as_json(&cluster);
    fetch_brings_its_result_and_overwrites_nothing(&cluster);
    it_is_run_again_cancelled_and_deleted(&cluster);
}

fn the_job_is_shown_as_text_and_as_json(cluster: &Cluster) {
    let user = &cluster.admin;
    assert_eq!(user.prints("logs 1 --follow"), "honey\n");
    assert_eq!(user.prints("logs 1"), "honey\n");
    assert_has(user.prints("jobs"), "1    copy  admin  succeeded");
    assert_has(user.prints("show 1"), "The command finished in");
    assert_has(user.prints("nodes"), "up     0/4");

    let json = |line: &str| serde_json::from_str::<Value>(&user.prints(line)).unwrap();
    assert_eq!(json("jobs --json")["items"][0], json("show 1 --json"));
    assert_eq!(json("nodes --json")["items"][0]["cores"], 4);
}

fn fetch_brings_its_result_and_overwrites_nothing(cluster: &Cluster) {
    let fetched = cluster.path("out/é \"1\".txt");
    let (code, ..) = skep(cluster, &["fetch", "1"]);
    assert_eq!(code, 0);
    assert_eq!(fs::read_to_string(&fetched).unwrap(), "honey\n");

    fs::write(&fetched, "mine").unwrap();
    let (_, _, stderr) = skep(cluster, &["fetch", "1"]);
    assert_has(stderr, "exists, so nothing was fetched");
    assert_eq!(fs::read_to_string(&fetched).unwrap(), "mine");
}

fn it_is_run_again_cancelled_and_deleted(cluster: &Cluster) {
    let (_, id, _) = skep(cluster, &["rerun", "1", "--command", "sleep 60"]);
    assert_eq!(id, "2\n");

    // A wrong id fails the command, but the other job is still cancelled.
    let (code, _, stderr) = skep(cluster, &["cancel", "9", "2"]);
    assert_eq!(code, 1);
    assert_eq!(stderr, "skep: There is no job 9.\n");
    cluster.admin.ends(2, "cancelled");

    cluster.admin.prints("delete 1 2");
    let (_, _, stderr) = skep(cluster, &["jobs"]);
    assert_has(stderr, "No jobs");
}

#[test]
fn ctrl_c_cancels_the_job_that_run_follows() {
    let cluster = Cluster::start();
    let mut run = cluster
        .admin
        .skep(&["run", "--command", "echo begun; sleep 60"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut stdout = BufReader::new(run.stdout.take().unwrap()).lines();
    assert_eq!(stdout.next().unwrap().unwrap(), "begun");

    kill_process(Pid::from_child(&run), Signal::INT).unwrap();
    assert!(!run.wait().unwrap().success());
    assert_eq!(cluster.admin.job(1)["state"], "cancelled");
}

#[test]
fn login_saves_a_private_token_that_goes_only_to_its_own_server() {
    let cluster = Cluster::with_workers(0, "");
    cluster.user("ada");
    let skep = |args: &[&str]| {
        let mut command = Command::new(SKEP);
        command
            .env_clear()
            .env("HOME", cluster.path("home"))
            .args(args);
        command
    };
    let (_, _, stderr) = outcome(&mut skep(&["jobs"]));
    assert_has(stderr, "You are not logged in");

    let address = cluster.url.trim_start_matches("http://");
    let mut login = skep(&["login", address, "--user", "ada"])
        .stdin(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    write!(login.stdin.take().unwrap(), "{PASSWORD}\r\n").unwrap();
    assert!(login.wait().unwrap().success());

    let saved = cluster.path("home/.config/skep/login.toml");
    assert_eq!(saved.metadata().unwrap().permissions().mode() & 0o077, 0);
    let (code, ..) = outcome(&mut skep(&["jobs"]));
    assert_eq!(code, 0);

    let other_name = cluster.url.replace("127.0.0.1", "localhost");
    let (_, _, stderr) = outcome(skep(&["jobs"]).env("SKEP_URL", other_name));
    assert_has(stderr, "You are not logged in");
}
