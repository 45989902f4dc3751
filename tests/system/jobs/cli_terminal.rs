//! The commands that connect the user's own terminal to a job or a shell.

use crate::harness::{Cluster, Pty, assert_has, program, wait_until};

#[test]
fn skep_run_shows_a_prompt_and_takes_the_answer_from_a_terminal_or_a_pipe() {
    let cluster = Cluster::start();
    let ada = cluster.user("ada");
    let source = program("asks.c").display().to_string();

    let mut terminal = Pty::start(&ada.skep(&["run", &source, "-n", "2"]));
    terminal.wait_for_text("How many intervals? ");
    wait_until("the job to ask", || ada.job(1)["awaits_input"] == true);
    assert_has(ada.prints("jobs"), "Waiting for typed input.");
    terminal.press("4096\n");
    terminal.wait_for_text("Using 4096.");
    terminal.press("1 2\n\u{4}");
    assert_eq!(terminal.wait_for_exit_code(), Some(0));
    assert_has(
        terminal.screen(),
        "4096\r\nUsing 4096.\r\n1 2\r\nThe rest add up to 3.",
    );
    assert_has(
        ada.prints("logs 1"),
        "How many intervals? 4096\nUsing 4096.\n1 2\n",
    );

    let input = format!("7\n{}", "1\n".repeat(10_000));
    let (code, stdout, stderr) = ada.run(&format!("run {source} --stdin -"), &input);
    assert_eq!(code, 0, "{stderr}");
    assert_eq!(
        stdout,
        "How many intervals? Using 7.\nThe rest add up to 10000.\n"
    );
}

#[test]
fn skep_shell_follows_its_terminal_and_can_be_left_and_entered_again() {
    let mut cluster = Cluster::start();
    let ada = cluster.user("ada");

    let mut first = Pty::start(&ada.skep(&["shell"]));
    wait_until("the terminal to be raw", || first.is_raw());
    first.resize(111, 33);
    first.press("kept=41; until [ \"$(stty size)\" = '33 111' ]; do :; done; echo resized$kept\r");
    first.wait_for_text("resized41");
    cluster.restart_server();
    first.wait_for_text("The connection was cut");
    first.press("echo back$kept\r");
    first.wait_for_text("back41");
    assert_eq!(first.screen().matches("resized41").count(), 1);
    first.press("~.");
    assert_eq!(first.wait_for_exit_code(), Some(0));
    assert!(!first.is_raw());

    let id = ada.list("shells")[0]["id"].to_string();
    let mut second = Pty::start(&ada.skep(&["shells", "attach", &id]));
    second.wait_for_text("back41");
    second.press("exit $kept\r");
    assert_eq!(second.wait_for_exit_code(), Some(41));
    assert!(!second.is_raw());

    let piped = ada.run("shell", "printf 'a\\0\\r\\n'; echo b >&2; (exit 5)");
    assert_eq!(piped, (5, "a\0\r\n".into(), "b\n".into()));
    wait_until("the shells to be gone", || ada.list("shells").is_empty());
}
