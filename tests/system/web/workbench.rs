//! What the editor and the submission form rely on.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Cluster, SKEP, User, assert_has, outcome, write_files};
use crate::system::support::job_ids;

#[test]
fn a_file_is_saved_only_over_the_version_that_was_read() {
    let cluster = Cluster::start();
    let ada = cluster.user("ada");
    let path = "/api/v1/home/files/a.c";
    let save =
        |header, tag: &str, text: &str| ada.with_header(header, tag).put(path, text.as_bytes());
    save("if-none-match", "*", "first").expect(200);
    let reply = save("if-none-match", "*", "other");
    assert_has(reply.refusal(412, "changed"), "exists already");
    let first = ada.get(path).header("etag").to_owned();

    // Eight tabs save at once, and exactly one of them wins.
    let texts = ["0", "1", "2", "3", "4", "5", "6", "7"];
    let save_over_first = |text: &str| save("if-match", &first, text).status;
    let statuses = std::thread::scope(|scope| {
        let tabs = texts.map(|text| scope.spawn(move || save_over_first(text)));
        tabs.map(|tab| tab.join().unwrap())
    });
    let winner = ada.get(path).text();
    let expected = texts.map(|text| if text == winner { 200 } else { 412 });
    assert_eq!(statuses, expected);

    // Saving the same text again succeeds, since the answer to the first save may have been lost.
    let again = save("if-match", &first, &winner).expect(200).json();
    assert_eq!(again["digest"].to_string(), ada.get(path).header("etag"));
    ada.delete(path).expect(204);
    let reply = save("if-match", &first, "late");
    assert_has(reply.refusal(412, "changed"), "deleted");
}

#[test]
fn a_login_changes_things_through_the_api_only_with_its_own_secret() {
    let cluster = Cluster::start();
    cluster.user("ada");
    let [ada, again] = ["ada"; 2].map(|name| cluster.anonymous().log_in(name));
    let with = |secret: &str| ada.with_header("x-csrf-token", secret);
    let foreign = with(&ada.csrf).with_header("origin", "http://127.0.0.1:1");
    let statuses = [
        &ada,
        &with(""),
        &with(&again.csrf),
        &foreign,
        &with(&ada.csrf),
    ]
    .map(|user| user.put("/api/v1/home/files/a", b"").status);
    assert_eq!(statuses, [401, 401, 401, 403, 200]);
}

#[test]
fn errors_and_warnings_are_marked_in_each_language_also_after_a_reused_build() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let marks = |id: i64| {
        user.wait(id);
        let place = |mark: &Value| json!([mark["file"], mark["line"], mark["severity"]]);
        let marks = user.list(&format!("jobs/{id}/marks"));
        marks.iter().map(place).collect::<Value>()
    };
    let make = ("lab 1/Makefile", "all:\n\tmpicc src/a.c -o a\n");
    for (files, expected) in [
        (
            &[
                make,
                ("lab 1/src/a.c", "int main(void) {\n  return nothing;\n}\n"),
            ][..],
            json!([["lab 1/src/a.c", 2, "error"]]),
        ),
        (
            &[("a.c", "void f(void);\nint main(void) {\n  f();\n}\n")],
            json!([["a.c", 3, "error"]]),
        ),
        (
            &[(
                "a.f90",
                "program a\n  implicit none\n  x = 1\nend program\n",
            )],
            json!([["a.f90", 3, "error"]]),
        ),
        (
            &[("a.py", "import json\ndef f():\n    json.loads('')\nf()\n")],
            json!([["a.py", 3, "error"]]),
        ),
    ] {
        assert_eq!(marks(user.submit_texts(json!({}), files)), expected);
    }
    let sources = [("a.c", "int main(void) {\n  int *p = 1;\n  return !p;\n}\n")];
    let warned = user.submit_texts(json!({}), &sources);
    assert_eq!(marks(warned), json!([["a.c", 2, "warning"]]));
    assert_eq!(
        marks(user.rerun(warned, json!({})).id()),
        json!([["a.c", 2, "warning"]])
    );
}

#[test]
fn the_copied_commands_make_the_job_that_the_form_describes() {
    let cluster = Cluster::start();
    let ada = cluster.user("ada");
    let browser = cluster.anonymous().log_in("ada");
    let odd = "it's; \"odd\", $HOME.txt";
    write_files(
        &cluster.path("desk"),
        &[("my lab/data/x", "1"), (&format!("my lab/{odd}"), "2")],
    );
    let earlier = ada.submit_spec(json!({"command": "true"}));
    let files = format!("data/x\n{odd}");
    let depend = format!("afterany:{earlier}");
    let command = "cat data/x it*; echo \"$A\" \"$@\" `echo !`";

    let [with_skep, with_curl] = ["skep", "curl"].map(|way| {
        let fields = [
            ("as", way),
            ("chosen", "my lab/"),
            ("files", &files),
            ("name", "-a @b"),
            ("ranks", "2"),
            ("time", "2m"),
            ("memory", "1G"),
            ("args", "-x 'two words'"),
            ("env", "A='$(b) c' B=-"),
            ("command", command),
            ("depend", &depend),
            ("exclusive", "on"),
            ("checks", "off"),
        ];
        let line = browser.form("/jobs/command", &fields).expect(200).text();
        run_in_a_bare_shell(&cluster, &ada, &line);

        let id = job_ids(&ada.list("jobs"))[0];
        let job = ada.ends(id, "completed");
        assert_eq!(job["time_limit_s"], 120, "{line}");
        assert_eq!(ada.log(id), "12$(b) c -x two words !\n", "{line}");
        job
    });
    assert_eq!(with_skep["spec"], with_curl["spec"]);

    browser
        .form("/jobs/command", &[("time", "soon")])
        .refusal(422, "invalid");
}

/// Runs a line in the folder `desk`, with no variables but those that lead to the cluster.
fn run_in_a_bare_shell(cluster: &Cluster, user: &User, line: &str) {
    let binaries = Path::new(SKEP).parent().unwrap();
    let mut shell = Command::new("bash");
    shell.args(["-c", line]).current_dir(cluster.path("desk"));
    shell.env_clear();
    shell.env("PATH", format!("{}:/usr/bin:/bin", binaries.display()));
    shell
        .env("SKEP_URL", &cluster.url)
        .env("SKEP_TOKEN", &user.token);

    let (code, _, stderr) = outcome(&mut shell);
    assert_eq!(code, 0, "{line}: {stderr}");
}
