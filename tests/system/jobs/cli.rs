//! The `skep` command.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::harness::{Cluster, PASSWORD, SKEP, assert_has, outcome, program};

/// The exit code, stdout and stderr.
#[test]
fn run_prints_the_programs_output_and_exits_0_only_on_success() {
    let cluster = Cluster::start();
    let run = |file: &str, args: &[&str]| {
        outcome(cluster.admin.skep(&["run"]).arg(program(file)).args(args))
    };
    let (code, stdout, stderr) = run(
        "echo.cpp",
        &[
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
        ],
    );
    let mut lines: Vec<&str> = stdout.lines().collect();
    lines.sort_unstable();
    assert_eq!(
        (code, lines),
        (
            0,
            vec![
                "[0] input= args=[-n][a b] colour=red",
                "[1] input= args=[-n][a b] colour=red"
            ]
        )
    );
    assert_has(stderr, "Job 1 succeeded. 2 ranks finished in");
    assert_eq!(cluster.admin.job(1)["time_limit_s"], 600);

    assert_eq!(run("fail.c", &["--", "exit", "3"]).0, 3);
    assert_eq!(run("fail.c", &["--", "abort", "0"]).0, 1);
    let refusals = [
        (run("absent.c", &[]), "Cannot read"),
        (run("fail.c", &["-n", "999"]), "999 ranks is more"),
        (run("fail.c", &["--time", "10"]), "needs a unit"),
    ];
    for ((code, stdout, stderr), cause) in refusals {
        assert!(code != 0 && stdout.is_empty());
        assert_has(stderr, cause);
    }
}

#[test]
fn a_job_can_be_submitted_listed_read_fetched_run_again_and_deleted() {
    let cluster = Cluster::start();
    let skep = |args: &[&str]| outcome(cluster.admin.skep(args).current_dir(cluster.path("")));
    let json = |args: &[&str]| serde_json::from_str::<Value>(&skep(args).1).unwrap();
    fs::create_dir(cluster.path("data")).unwrap();
    fs::write(cluster.path("data/é \"1\".txt"), "honey\n").unwrap();
    let line = "cat data/*; mkdir out; cp data/* out";
    assert_eq!(
        skep(&[
            "submit",
            "./data/é \"1\".txt",
            "--name",
            "copy",
            "--command",
            line
        ])
        .1,
        "1\n"
    );
    assert_eq!(skep(&["logs", "1", "--follow"]).1, "honey\n");
    assert_eq!(skep(&["logs", "1"]).1, "honey\n");
    assert_has(skep(&["jobs"]).1, "1    copy  admin  succeeded");
    assert_has(skep(&["show", "1"]).1, "The command finished in");
    assert_has(skep(&["nodes"]).1, "up     0/4");
    assert_eq!(
        json(&["jobs", "--json"])["items"][0],
        json(&["show", "1", "--json"])
    );
    assert_eq!(json(&["nodes", "--json"])["items"][0]["cores"], 4);

    let fetched = cluster.path("out/é \"1\".txt");
    assert_eq!(skep(&["fetch", "1"]).0, 0);
    assert_eq!(fs::read_to_string(&fetched).unwrap(), "honey\n");
    fs::write(&fetched, "mine").unwrap();
    assert_has(skep(&["fetch", "1"]).2, "exists, so nothing was fetched");
    assert_eq!(fs::read_to_string(&fetched).unwrap(), "mine");

    assert_eq!(skep(&["rerun", "1", "--command", "sleep 60"]).1, "2\n");
    let (code, _, stderr) = skep(&["cancel", "9", "2"]);
    assert_eq!((code, stderr.as_str()), (1, "skep: There is no job 9.\n"));
    cluster.admin.ends(2, "cancelled");
    assert_eq!(skep(&["delete", "1", "2"]).0, 0);
    assert_has(skep(&["jobs"]).2, "No jobs");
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
    assert_has(outcome(&mut skep(&["jobs"])).2, "You are not logged in");
    let mut login = skep(&[
        "login",
        cluster.url.trim_start_matches("http://"),
        "--user",
        "ada",
    ])
    .stdin(Stdio::piped())
    .stderr(Stdio::null())
    .spawn()
    .unwrap();
    write!(login.stdin.take().unwrap(), "{PASSWORD}\r\n").unwrap();
    assert!(login.wait().unwrap().success());
    assert_eq!(
        cluster
            .path("home/.config/skep/login.toml")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o077,
        0
    );
    assert_eq!(outcome(&mut skep(&["jobs"])).0, 0);
    assert_has(
        outcome(skep(&["jobs"]).env("SKEP_URL", cluster.url.replace("127.0.0.1", "localhost"))).2,
        "You are not logged in",
    );
}

#[test]
fn doctor_checks_the_sandbox_mpi_compilers_and_cgroups() {
    let (code, stdout, _) = outcome(Command::new(SKEP).arg("doctor"));
    assert_eq!(code, 0, "{stdout}");
    for line in [
        "ok       sandbox",
        "ok       MPI test",
        "ok       Fortran compiler",
        "cgroups",
    ] {
        assert_has(&stdout, line);
    }
}

#[test]
fn the_server_refuses_a_bad_setting_and_a_data_folder_that_is_in_use() {
    let cluster = Cluster::with_workers(0, "");
    let server = |args: &[&str]| {
        outcome(
            Command::new(SKEP)
                .current_dir(cluster.path(""))
                .args(["server", "--listen", "127.0.0.1:0", "--data", "server"])
                .args(args),
        )
    };
    assert_has(server(&[]).2, "another server is using it");
    fs::write(
        cluster.path("bad.toml"),
        "\u{feff}stop_grace_s = 1\r\nupload_limit = 5\r\n",
    )
    .unwrap();
    let (code, _, stderr) = server(&["--config", "bad.toml"]);
    assert_eq!(code, 1);
    assert_has(&stderr, "line 2");
    assert_has(&stderr, "unknown field `upload_limit`");
}
