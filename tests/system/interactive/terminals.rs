//! Shells, and terminals in running jobs.

use serde_json::json;

use super::{at_home, save};
use crate::harness::{Cluster, assert_has, source, wait_until};

#[test]
fn a_shell_opens_on_a_full_cluster_and_outlives_its_viewer_the_server_and_the_worker() {
    let mut cluster = Cluster::with_workers(1, "");
    let user = cluster.user("ada");
    let blocker = user.occupy(json!({"ranks": 2}));
    user.starts(blocker);
    save(&user, "ring.c", &source("ring.c"));

    let shell = user.open_shell();
    let mut terminal = user.terminal(&shell, "columns=101&rows=31");
    terminal.shows("ada@bee1");
    terminal.answers("stty size", "31 101");
    terminal.answers(
        "mpicc ring.c -o ring && mpirun -n 3 ./ring; echo code=$?",
        "code=0",
    );
    terminal.type_text("secret=$((6 * 7)); echo sleeping $secret; sleep 100\n");
    terminal.shows("sleeping 42");
    let offset = terminal.offset;

    cluster.restart_server();
    assert_eq!(terminal.ends(), None);
    cluster.workers[0].kill();
    cluster.workers[0].start_again();
    user.terminal(&shell, "").shows("code=0");

    let mut terminal = user.terminal(&shell, &format!("offset={offset}"));
    terminal.type_text("\u{3}");
    terminal.shows("ada@bee1");
    terminal.send(json!({"type": "resize", "columns": 60, "rows": 20}));
    terminal.answers("echo $secret > kept; stty size", "20 60");
    assert!(!terminal.screen.contains("code=0"));
    assert_eq!(at_home(&user, "kept").unwrap(), "42\n");

    terminal.type_text("exit 3\n");
    assert_eq!(terminal.ends().unwrap()["code"], 3);
    wait_until("the shell to be gone", || user.list("shells").is_empty());
    assert_eq!(user.list("jobs").len(), 1);
    user.clear_queue();
}

#[test]
fn a_piped_shell_loses_no_output_and_a_window_holds_output_back() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    // The launcher must not take the rest of the script for its ranks' input.
    let (code, stdout, stderr) =
        user.run("shell", "mpirun cat\nseq 300000; echo oops >&2; exit 5\n");
    let expected: String = (1..=300_000).map(|number| format!("{number}\n")).collect();
    assert!(
        stdout == expected,
        "{} of {} bytes",
        stdout.len(),
        expected.len()
    );
    assert_eq!((code, stderr.as_str()), (5, "oops\n"));

    let shell = user.open_shell();
    let mut slow = user.terminal(&shell, "piped=true&window=4");
    slow.answers("seq 7 9; touch printed", "7\n8\n");
    wait_until("the rest to be printed", || {
        at_home(user, "printed").is_some()
    });
    assert_eq!(slow.offset, 4);
    slow.send(json!({"type": "ack", "offset": 4}));
    slow.shows("9\n");
    user.delete(&shell).expect(204);
}

#[test]
fn a_shell_that_ends_while_its_viewer_is_cut_off_keeps_its_last_output() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let shell = user.open_shell();
    let mut terminal = user.terminal(&shell, "piped=true");
    terminal.answers(
        "(while kill -0 $$; do sleep 0.05; done; touch ended) &> /dev/null & echo waiting; \
         until [ -e go ]; do sleep 0.05; done; echo result; exit 4",
        "waiting\n",
    );
    let offset = terminal.offset;
    drop(terminal);

    save(user, "go", "");
    wait_until("the shell to end", || at_home(user, "ended").is_some());
    // Any stream that closes has the shell's sessions reviewed.
    let mut stranger = user.terminal(&shell, "session=other&offset=0");
    assert_eq!(stranger.ends().unwrap()["reason"], "The shell has ended.");

    let mut terminal = user.terminal(&shell, &format!("offset={offset}"));
    terminal.shows("result\n");
    assert_eq!(terminal.ends().unwrap()["code"], 4);
}

#[test]
fn only_its_owner_gets_into_a_shell_and_only_while_logged_in() {
    let cluster = Cluster::builder().config("shells_per_user = 1").start();
    let ada = cluster.user("ada");
    let shell = ada.open_shell();
    assert_has(
        ada.post("/api/v1/shells", json!({})).expect(409).text(),
        "1 shell",
    );
    for stranger in [&cluster.user("bob"), &cluster.admin] {
        assert_eq!(
            stranger.socket(&format!("{shell}/terminal")).err(),
            Some(404)
        );
        stranger.delete(&shell).expect(404);
    }

    let browser = cluster.anonymous().log_in("ada");
    let mut terminal = browser.terminal(&shell, "");
    terminal.shows("ada@");
    browser.form("/logout", &[]);
    assert_eq!(terminal.close_code(), 1008);

    let mut terminal = ada.terminal(&shell, "");
    terminal.shows("ada@");
    cluster
        .admin
        .patch("users/ada", json!({"disabled": true}))
        .expect(200);
    assert_eq!(terminal.ends(), None);
    wait_until("the shell's processes to be gone", || {
        cluster.supervisors().is_empty()
    });
}

#[test]
fn an_idle_shell_ends_and_says_why() {
    let cluster = Cluster::builder()
        .config(r#"shell_idle_time = "1s""#)
        .start();
    let user = &cluster.admin;
    let exit = user.terminal(&user.open_shell(), "").ends().unwrap();
    assert_has(&exit["reason"], "idle for 1 s");
    wait_until("the shell to be gone", || user.list("shells").is_empty());
}

#[test]
fn an_owner_enters_any_node_of_a_running_job_and_debugs_a_rank() {
    let cluster = Cluster::with_workers(2, "");
    let user = cluster.user("ada");
    let spec = json!({"nodes": 2, "command": "echo begun; until [ -e go ]; do sleep 0.05; done; mpirun sleep 100"});
    let id = user.submit_texts(spec, &[("data", "from the first node")]);
    user.wait_for_output(id, "begun", 1);
    let route = format!("/api/v1/jobs/{id}");
    assert_eq!(
        cluster.admin.socket(&format!("{route}/terminal")).err(),
        Some(403)
    );
    assert_eq!(
        user.socket(&format!("{route}/terminal?node=elsewhere"))
            .err(),
        Some(422)
    );

    // No rank has run on that node yet, and the job's folder is there all the same.
    let second = user.job(id)["nodes"][1].as_str().unwrap().to_owned();
    let mut terminal = user.terminal(&route, &format!("node={second}&session=look"));
    terminal.answers(
        "hostname; cat data",
        &format!("{second}\r\nfrom the first node"),
    );
    let debug = "touch go; until pid=$(pgrep -x sleep); do read -t 0.05; done; gdb -q -batch -ex bt -p $pid";
    terminal.answers(debug, "nanosleep");

    user.cancel(id);
    assert_has(&terminal.ends().unwrap()["reason"], "stopped");
    user.ends(id, "cancelled");
}

#[test]
fn an_interactive_allocation_ends_with_its_shell() {
    let cluster = Cluster::with_workers(2, "");
    let user = cluster.user("ada");
    let id = user.submit_spec(json!({"terminal": true, "nodes": 2}));
    user.starts(id);

    let mut terminal = user.terminal(&format!("/api/v1/jobs/{id}"), "");
    terminal.answers(
        "mpirun hostname < /dev/null | sort | xargs; pwd",
        "bee1 bee2\r\n/home/ada",
    );
    // A launch that has failed in front of its user does not decide the outcome.
    terminal.answers("mpirun false < /dev/null; echo code=$?", "code=1");
    terminal.type_text("exit 0\n");
    assert_eq!(terminal.ends().unwrap()["code"], 0);
    user.ends(id, "completed");
}

#[test]
fn output_that_an_allocations_viewer_never_had_goes_to_the_log() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let id = user.submit_spec(json!({"terminal": true}));
    user.starts(id);

    // The window keeps the second line from being sent.
    let mut terminal = user.terminal(&format!("/api/v1/jobs/{id}"), "piped=true&window=5");
    terminal.answers("printf '%s\\n' seen missed; touch printed", "seen\n");
    wait_until("the rest to be printed", || {
        at_home(user, "printed").is_some()
    });
    drop(terminal);

    user.cancel(id);
    user.ends(id, "cancelled");
    assert_eq!(user.log(id), "missed\n");
}

#[test]
fn a_shell_is_closed_when_its_owner_leaves_a_group() {
    let cluster = Cluster::start();
    let ada = cluster.user("ada");
    let bob = cluster.user("bob");
    let set_members = |names| {
        cluster
            .admin
            .set("groups/lab", json!({"members": names}))
            .expect(200)
    };
    set_members(vec!["ada", "bob"]);
    ada.open_shell();
    let kept = bob.open_shell();

    set_members(vec!["bob"]);
    wait_until("the shell to be closed", || ada.list("shells").is_empty());
    bob.delete(&kept).expect(204);
}

#[test]
fn an_allocation_ends_with_the_shell_that_asked_for_it_and_a_batch_job_does_not() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let shell = user.open_shell();
    let mut terminal = user.terminal(&shell, "");
    terminal.answers(
        "sbatch -H --wrap true; salloc -n 1",
        "Granted job allocation 2",
    );

    user.delete(&shell).expect(204);
    user.ends(2, "cancelled");
    assert_eq!(user.job(1)["state"], "held");
    user.clear_queue();
}
