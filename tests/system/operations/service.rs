//! The server as its admin meets it: logs, signals and the files that a package has.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{
    Cluster, Daemon, PASSWORD, SKEP, assert_has, outcome, shell_in, wait_until, write_files,
};

/// Parses the server's output, in which every line but those of its greeting must be JSON.
fn json_records(log: &str) -> Vec<Value> {
    let greeting = ["Skep is", "Open this", "    http"];
    let mut records = Vec::new();
    for line in log.lines() {
        let is_greeting = greeting.iter().any(|start| line.starts_with(start));
        if !line.is_empty() && !is_greeting {
            records.push(serde_json::from_str(line).expect(line));
        }
    }
    records
}

#[test]
fn the_log_has_a_record_with_an_id_for_each_request_and_no_secret() {
    let cluster = Cluster::builder().config("[log]\nformat = 'json'").start();
    let admin = &cluster.admin;
    let nobody = cluster.anonymous();
    let invited = admin
        .post("/api/v1/users", json!({"name": "bob"}))
        .expect(201)
        .json();
    let link = invited["link"]["url"]
        .as_str()
        .unwrap()
        .strip_prefix(&cluster.url)
        .unwrap();
    for path in [
        link,
        &format!("{link}/"),
        &cluster.setup_path,
        &format!("/login?password={PASSWORD}"),
    ] {
        nobody.get(path);
    }
    cluster.user("ada").log_in("ada");
    cluster.join_token(1);
    admin.shell("true");
    let refusal = nobody
        .with_header("x-request-id", "chosen")
        .get("/api/v1/jobs");

    let log = cluster.server.output();
    let records = json_records(&log);
    let request_id = refusal.header("x-request-id");
    let record = records
        .iter()
        .find(|record| record["span"]["id"] == request_id)
        .unwrap();
    assert_eq!(record["path"], "/api/v1/jobs");
    assert_eq!(record["status"], 401);
    assert_eq!(record["from"], "127.0.0.1");

    for secret in ["skep_", "horse", "chosen"] {
        assert!(
            !json!(records).to_string().contains(secret),
            "{secret} is in {log}"
        );
    }
}

#[test]
fn sigterm_lets_a_request_finish_and_leaves_jobs_running() {
    let mut cluster = Cluster::start();
    let user = cluster.admin.clone();
    let spec = json!({"command": "echo begun; until [ -e go ]; do sleep 0.1; done"});
    let id = user.submit_spec(spec);
    user.wait_for_output(id, "begun", 1);
    let mut upload = TcpStream::connect(cluster.url.trim_start_matches("http://")).unwrap();
    let headers = format!(
        "Host: x\r\nAuthorization: Bearer {}\r\nContent-Length: 4",
        user.token
    );
    write!(
        upload,
        "PUT /api/v1/home/files/late HTTP/1.1\r\n{headers}\r\n\r\nla"
    )
    .unwrap();
    wait_until("the upload to begin", || {
        fs::read_dir(cluster.path("server/incoming"))
            .unwrap()
            .count()
            == 1
    });
    cluster.server.signal(Signal::TERM);
    cluster.server.announced("Stopping");
    upload.write_all(b"te").unwrap();
    upload.read_to_end(&mut Vec::new()).unwrap();
    assert!(cluster.server.wait().success());

    cluster.start_server_again();
    cluster.tell_job("server/worker", id, "go");
    user.ends(id, "completed");
    assert_eq!(user.get("/api/v1/home/files/late").text(), "late");
}

#[test]
fn a_worker_takes_its_settings_from_the_file_and_can_hand_over_to_the_service() {
    let cluster = Cluster::with_workers(0, "");
    let systemctl = "#!/bin/sh\necho \"$@\" >>told";
    write_files(
        &cluster.path(""),
        &[
            ("node.toml", "[worker]\ndata = 'bee'\ncores = 3"),
            ("systemctl", systemctl),
        ],
    );
    let join = format!(
        "PATH=$PWD {SKEP} worker --config node.toml --service --name bee --server {} --join",
        cluster.url
    );
    shell_in(
        &cluster.path(""),
        &format!("chmod +x systemctl; {join} {}", cluster.join_token(1)),
    );
    let systemctl_calls = fs::read_to_string(cluster.path("told")).unwrap();
    assert_eq!(
        systemctl_calls.replace(" skep-worker.service\n", ","),
        "stop,start,enable,"
    );

    let mut service = Command::new(SKEP);
    service
        .args(["worker", "--config", "node.toml"])
        .current_dir(cluster.path(""));
    let _worker = Daemon::start(service, cluster.path("bee.log"));
    assert_eq!(cluster.wait_for_node("bee", "up")["cores"], 3);
}

#[test]
fn manual_pages_and_completions_have_the_commands_and_their_flags() {
    let folder = tempfile::tempdir().unwrap();
    shell_in(
        folder.path(),
        &format!(
            r#"{SKEP} man-pages man; grep -q 'also while the server runs' man/skep-admin-backup.1
           . <({SKEP} completions bash); COMP_WORDS=(skep run --ran) COMP_CWORD=2; _skep skep --ran run; [ "$COMPREPLY" = --ranks ]"#
        ),
    );
}

#[test]
fn a_bad_setting_is_refused_with_its_line() {
    let folder = tempfile::tempdir().unwrap();
    for (config, cause) in [
        ("[ldap]\nbase = ''\nurl = 'https://host'", "ldaps://host"),
        (
            "[ldap]\nbase = ''\nfilter = '(uid={name}'",
            "an LDAP filter",
        ),
        ("[ldap]\nbase = ''\nca_file = 'absent.pem'", "No such file"),
        (
            "[mail]\nfrom = 'a@example.org'\nurl = 'host:25'",
            "smtp://host:25",
        ),
        (
            "[mail]\n\nurl = 'smtp://ada:secret@host'",
            "a password needs",
        ),
        ("[mail]\n\nfrom = 'nobody'", "skep@example.org"),
        ("[health]\n\nmin_free_disk = 1", "unknown field"),
    ] {
        write_files(folder.path(), &[("c.toml", config)]);
        let mut server = Command::new(SKEP);
        server.args(["server", "--data", "d", "--config", "c.toml"]);
        server.args(["--listen", "127.0.0.1:0"]);
        let (_, _, stderr) = outcome(server.current_dir(&folder));
        assert!(stderr.contains("line 3"), "{stderr}");
        assert!(stderr.contains(cause), "{stderr}");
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
    let (_, _, stderr) = server(&[]);
    assert_has(stderr, "another server is using it");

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
