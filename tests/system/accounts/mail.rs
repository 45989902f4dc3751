//! Mail, through a real SMTP server.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use serde_json::json;

use crate::harness::{Cluster, Daemon, SKEP, assert_has, free_port, wait_for};

fn settings(port: u16) -> String {
    format!(
        "node_grace_s = 2\n\
         [mail]\n\
         url = 'smtp://127.0.0.1:{port}'\n\
         from = 'Skep <skep@example.org>'"
    )
}

fn mail_server(cluster: &Cluster, port: u16) -> Daemon {
    let mut python = Command::new("/usr/bin/python3");
    python
        .args([
            "-m",
            "aiosmtpd",
            "-n",
            "-l",
            &format!("127.0.0.1:{port}"),
            "-c",
            "aiosmtpd.handlers.Mailbox",
        ])
        .arg(cluster.path("inbox"));
    Daemon::start(python, cluster.path("smtp.log"))
}

/// Returns the mails that have arrived, with their soft line breaks removed.
fn inbox(cluster: &Cluster) -> Vec<String> {
    let files = fs::read_dir(cluster.path("inbox/new"))
        .into_iter()
        .flatten();
    let mails = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
    mails.map(|mail| mail.replace("=\n", "")).collect()
}

/// Waits for a mail to this address that contains `text`, and returns it.
#[track_caller]
fn mail_with(cluster: &Cluster, to: &str, text: &str) -> String {
    wait_for(&format!("a mail with {text:?}"), || {
        inbox(cluster)
            .into_iter()
            .find(|mail| mail.contains(&format!("X-RcptTo: {to}\n")) && mail.contains(text))
    })
}

#[test]
fn jobs_invitations_and_lost_nodes_send_mail() {
    let port = free_port();
    let address = format!("127.0.0.1:{}", free_port()).leak();
    let config = format!("public_url = 'http://{address}'\n{}", settings(port));
    let mut cluster = Cluster::builder().listen(address).config(&config).start();
    for name in ["bee2", "bee3"] {
        cluster.add_worker(name, Command::new(SKEP), &[]);
    }
    let _server = mail_server(&cluster, port);

    jobs_send_the_mail_that_they_ask_for(&cluster);

    let link = cluster
        .admin
        .prints("users add bob --email bob@example.org");
    mail_with(&cluster, "bob@example.org", link.trim());

    // Nodes that go down together make one mail.
    cluster
        .admin
        .prints("users set admin --email admin@example.org");
    for worker in &mut cluster.workers {
        worker.kill();
    }
    let alert = mail_with(&cluster, "admin@example.org", "Node bee2 is down");
    assert_has(alert, "Node bee3 is down");

    assert_eq!(inbox(&cluster).len(), 5);
}

/// Runs four jobs, which send three mails in all.
fn jobs_send_the_mail_that_they_ask_for(cluster: &Cluster) {
    let ada = cluster.user("ada");
    let unaddressed = ada.submit_spec(json!({"command": "true", "mail": ["end"]}));
    let job = ada.ends(unaddressed, "completed");
    assert_has(&job["notes"], "your account has no address");

    cluster
        .admin
        .prints("users set ada --email ada@example.org");
    let silent = ada.submit_spec(json!({"command": "true", "mail": ["fail"]}));
    ada.ends(silent, "completed");
    let script = "#PBS -m abe -M lab@example.org\nexit 3\n";
    ada.wait(ada.submit_texts(json!({}), &[("job", script)]));
    let array = json!({"command": "true", "name": "Bcc: x", "array": "1-3", "mail": ["end"]});
    ada.wait(ada.submit_spec(array));

    mail_with(
        cluster,
        "lab@example.org",
        "Subject: [Skep] Job 3 (job) has begun",
    );
    let failure = mail_with(cluster, "lab@example.org", "Job 3 (job) failed");
    assert_has(&failure, "code 3");
    assert_has(&failure, &format!("{}/jobs/3", cluster.url));
    mail_with(cluster, "ada@example.org", "All 3 jobs succeeded.");
}

#[test]
fn a_mail_server_that_hangs_delays_nothing_and_no_mail_is_lost() {
    let hanging = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = hanging.local_addr().unwrap().port();
    let mut cluster = Cluster::builder().config(&settings(port)).start();
    let run = || {
        let spec = json!({"command": "true", "mail": ["begin", "end"], "mail_to": "a@example.org"});
        let id = cluster.admin.submit_spec(spec);
        cluster.admin.ends(id, "completed");
    };

    run();
    let (mut unanswered, _) = hanging.accept().unwrap();
    run();
    unanswered.set_nonblocking(true).unwrap();
    assert!(
        std::io::Read::read(&mut unanswered, &mut [0]).is_err(),
        "the first mail is still waiting for its greeting"
    );

    drop((hanging, unanswered));
    cluster.restart_server();
    let _server = mail_server(&cluster, port);
    for text in [
        "1 (true) has begun",
        "1 (true) succeeded",
        "2 (true) has begun",
        "2 (true) succeeded",
    ] {
        mail_with(&cluster, "a@example.org", text);
    }
}

#[test]
fn an_address_is_confirmed_by_its_link_and_only_for_the_user_who_gave_it() {
    let port = free_port();
    let cluster = Cluster::with_workers(0, &settings(port));
    let _mail = mail_server(&cluster, port);
    let ada = cluster.user("ada");
    cluster.user("bob");
    let is_confirmed = || ada.get("/api/v1/me").json()["email_confirmed"] == true;

    ada.prints("users set ada --email ada@example.org");
    let mail = mail_with(&cluster, "ada@example.org", "/confirm/");
    let (_, rest) = mail.split_once("/confirm/").unwrap();
    let secret = rest.split_whitespace().next().unwrap();
    let link = format!("/confirm/{secret}");

    cluster.anonymous().log_in("bob").get(&link).expect(403);
    assert!(!is_confirmed());
    cluster.anonymous().log_in("ada").get(&link).expect(200);
    assert!(is_confirmed());

    ada.prints("users set ada --email bob@example.org");
    cluster.anonymous().log_in("ada").get(&link).expect(403);
    assert!(!is_confirmed());
}
