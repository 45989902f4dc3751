//! What the editor and the form stand on.

use std::process::Command;

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{Cluster, SKEP, assert_has, outcome, write_files};

#[test]
fn a_file_is_saved_only_over_the_version_that_was_read() {
    let cluster = Cluster::start();
    let ada = cluster.user("ada");
    let path = "/api/v1/home/files/a.c";
    let save =
        |header, tag: &str, text: &str| ada.with_header(header, tag).put(path, text.as_bytes());
    save("if-none-match", "*", "first").expect(200);
    assert_has(
        save("if-none-match", "*", "other").refusal(412, "changed"),
        "exists already",
    );
    let first = ada.get(path).header("etag").to_owned();
    let statuses: Vec<u16> = std::thread::scope(|scope| {
        let tabs: Vec<_> = (0..8)
            .map(|tab| {
                scope.spawn({
                    let save = &save;
                    let first = &first;
                    move || save("if-match", first, &tab.to_string()).status
                })
            })
            .collect();
        tabs.into_iter().map(|tab| tab.join().unwrap()).collect()
    });
    let winner = ada.get(path).text();
    assert_eq!(
        statuses,
        (0..8)
            .map(|tab| if tab.to_string() == winner { 200 } else { 412 })
            .collect::<Vec<_>>()
    );
    // As when the answer to a save was lost.
    let again = save("if-match", &first, &winner).expect(200).json();
    assert_eq!(again["digest"].to_string(), ada.get(path).header("etag"));
    ada.delete(path).expect(204);
    assert_has(
        save("if-match", &first, "late").refusal(412, "changed"),
        "deleted",
    );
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
        json!(
            user.list(&format!("jobs/{id}/marks"))
                .iter()
                .map(place)
                .collect::<Vec<_>>()
        )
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
    let warned = user.submit_texts(
        json!({}),
        &[("a.c", "int main(void) {\n  int *p = 1;\n  return !p;\n}\n")],
    );
    assert_eq!(marks(warned), json!([["a.c", 2, "warning"]]));
    assert_eq!(
        marks(user.rerun(warned, json!({})).id()),
        json!([["a.c", 2, "warning"]])
    );
}

#[test]
fn the_copied_commands_make_the_job_that_the_form_describes() {
    let cluster = Cluster::start();
    let (ada, browser) = (cluster.user("ada"), cluster.anonymous().log_in("ada"));
    let odd = "it's; \"odd\", $HOME.txt";
    write_files(
        &cluster.path("desk"),
        &[("my lab/data/x", "1"), (&format!("my lab/{odd}"), "2")],
    );
    let earlier = ada.submit_spec(json!({"command": "true"}));
    let files = format!("data/x\n{odd}");
    let depend = format!("afterany:{earlier}");
    let command = "cat data/x it*; echo \"$A\" \"$@\" `echo !`";
    let mut jobs = ["skep", "curl"].map(|way| {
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
        let path = format!(
            "{}:/usr/bin:/bin",
            std::path::Path::new(SKEP).parent().unwrap().display()
        );
        let mut shell = Command::new("bash");
        shell
            .args(["-c", &line])
            .current_dir(cluster.path("desk"))
            .env_clear();
        let (code, _, said) = outcome(shell.envs([
            ("PATH", &path),
            ("SKEP_URL", &cluster.url),
            ("SKEP_TOKEN", &ada.token),
        ]));
        assert_eq!(code, 0, "{line}: {said}");
        let id = ada.list("jobs")[0]["id"].as_i64().unwrap();
        assert_eq!(
            (
                ada.ends(id, "completed")["time_limit_s"].take(),
                ada.log(id)
            ),
            (json!(120), "12$(b) c -x two words !\n".into()),
            "{line}"
        );
        ada.job(id)
    });
    assert_eq!(jobs[0]["spec"].take(), jobs[1]["spec"].take());
    browser
        .send(Method::POST, "/jobs/command", |request| {
            request.form(&[("csrf", &*browser.csrf), ("time", "soon")])
        })
        .refusal(422, "invalid");
}

#[test]
fn the_help_pages_name_what_is_installed_and_every_route() {
    let cluster = Cluster::builder().config("home_quota_mb = 77").start();
    cluster.user("ada");
    let browser = cluster.anonymous().log_in("ada");
    let installed = browser.get("/help").text();
    let reference = browser.get("/help/api").text();
    for mpi in cluster.nodes()[0]["toolchain"]["mpis"].as_array().unwrap() {
        assert_has(&installed, mpi["name"].as_str().unwrap());
    }
    assert_has(&installed, "of 77 MiB");
    let document = browser.get("/api/v1/openapi.json").json();
    for operation in document["paths"]
        .as_object()
        .unwrap()
        .values()
        .flat_map(|path| path.as_object().unwrap().values())
    {
        assert_has(&reference, &format!("id={}", operation["operationId"]));
    }
    for link in reference.split("href=\"#").skip(1) {
        assert_has(
            &reference,
            &format!("id=\"{}\"", link.split('"').next().unwrap()),
        );
    }
}
