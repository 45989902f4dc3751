//! Home folders, shared mounts and the retention time.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{
    Cluster, SKEP, User, assert_has, outcome, shell_in, source, wait_until, write_files,
};
use crate::system::support::column;

fn paths(user: &User) -> Vec<Value> {
    column(&user.list("home/files"), "path")
}

/// Runs `skep` in a folder, checks that it succeeds, and returns its standard output.
#[track_caller]
fn skep_in(user: &User, folder: &Path, args: &[&str]) -> String {
    let (code, stdout, stderr) = outcome(user.skep(args).current_dir(folder));
    assert_eq!(code, 0, "{args:?}: {stderr}");
    stdout
}

#[test]
fn a_project_is_kept_at_home_run_from_there_and_its_results_are_saved() {
    let cluster = Cluster::start();
    let user = cluster.user("ada");
    let folder = cluster.path("laptop");
    write_files(
        &folder,
        &[
            ("sim/ring.c", &source("ring.c")),
            (
                "sim/job.pbs",
                "#PBS -l procs=2\r\nmpirun ./ring > out/Maß\r\n",
            ),
            ("notes/a b#?%.txt", "kept"),
        ],
    );
    shell_in(&folder, "mkdir sim/out; tar czf sim.tgz sim");

    the_project_is_uploaded_and_arranged(&user, &folder);
    it_runs_and_its_results_are_saved_and_downloaded(&user, &folder);
    a_job_takes_a_home_folder_and_uploads_together(&user);

    // Not even an admin's job can name another user's folder.
    let reply = cluster
        .admin
        .post("/api/v1/jobs", json!({"folder": "notes"}));
    assert_has(reply.refusal(404, "not_found"), "in your home folder");
}

fn the_project_is_uploaded_and_arranged(user: &User, folder: &Path) {
    let skep = |args: &[&str]| skep_in(user, folder, args);
    skep(&["home", "upload", "sim.tgz", "notes/"]);
    skep(&["home", "unpack", "sim.tgz"]);
    skep(&["home", "move", "sim", "projects/"]);
    skep(&["home", "delete", "sim.tgz"]);

    assert_eq!(
        paths(user),
        [
            "notes/a b#?%.txt",
            "projects/sim/job.pbs",
            "projects/sim/ring.c"
        ]
    );
    assert_has(skep(&["home", "list", "notes"]), "a b#?%.txt");
}

fn it_runs_and_its_results_are_saved_and_downloaded(user: &User, folder: &Path) {
    let skep = |args: &[&str]| skep_in(user, folder, args);
    skep(&["run", "--from", "projects/sim"]);
    skep(&["home", "save", "1", "out", "--to", "projects/sim"]);
    skep(&["delete", "1"]);
    skep(&["home", "download", "~/projects/sim", "notes", "-o", "back"]);

    let read = |path: &str| fs::read_to_string(folder.join(path)).unwrap();
    assert_eq!(read("back/sim/out/Maß").matches("wrong 0").count(), 2);
    assert_eq!(read("back/sim/job.pbs"), read("sim/job.pbs"));
    assert_eq!(read("back/notes/a b#?%.txt"), "kept");
}

fn a_job_takes_a_home_folder_and_uploads_together(user: &User) {
    let spec = json!({"folder": "~/notes/", "command": "cat *.txt"});
    let both = user.submit_texts(spec, &[("more.txt", " and sent")]);
    user.ends(both, "completed");
    assert_eq!(user.log(both), "kept and sent");
}

#[test]
fn a_change_that_would_lose_a_file_is_refused_whole() {
    let cluster = Cluster::with_workers(0, "");
    let user = &cluster.admin;
    for (path, content) in [
        ("a/1", "one"),
        ("a/2", "two"),
        ("a.txt", ""),
        ("a0", ""),
        ("b/2", "other"),
    ] {
        user.put(&format!("/api/v1/home/files/{path}"), content.as_bytes())
            .expect(200);
    }
    let before = paths(user);
    let rename = |request| user.post("/api/v1/home/move", request);
    let reply = rename(json!({"from": "a", "to": "b"}));
    assert_has(
        reply.refusal(409, "name_taken"),
        "There is already a folder \"b\"",
    );

    let reply = rename(json!({"from": "a0", "to": "b"}));
    assert_has(reply.refusal(409, "name_taken"), "both a file and a folder");
    let reply = user.put("/api/v1/home/files/a0/x", b"");
    assert_has(reply.refusal(409, "name_taken"), "both a file and a folder");

    let reply = rename(json!({"from": "a", "to": "a/inner"}));
    assert_has(reply.refusal(422, "invalid"), "into itself");
    let reply = rename(json!({"from": "a", "to": "../x"}));
    assert_has(reply.refusal(422, "invalid"), "../x");
    assert_eq!(paths(user), before);

    rename(json!({"from": "a", "to": "b", "replace": true})).expect(200);
    assert_eq!(paths(user), ["a.txt", "a0", "b/1", "b/2"]);
    assert_eq!(user.get("/api/v1/home/files/b/2").text(), "two");
}

#[test]
fn a_full_quota_says_so_and_still_lets_the_user_log_in_and_delete() {
    let mut cluster = Cluster::builder().config("home_quota_mb = 2").start();
    let user = cluster.user("ada");
    let put = |name: &str, kib: usize| {
        user.put(
            &format!("/api/v1/home/files/{name}"),
            &vec![b'x'; kib << 10],
        )
    };
    put("a", 1024).expect(200);
    put("b", 1024).expect(200);
    let reply = put("c", 1);
    assert_has(
        reply.refusal(413, "over_quota"),
        "holds 2.0 MiB of its quota of 2.0 MiB",
    );

    user.shell("echo result > out");
    user.post("/api/v1/jobs/1/save", json!({}))
        .refusal(413, "over_quota");

    // A lower quota leaves her above it.
    cluster.restart_server_with("home_quota_mb = 1");
    cluster.anonymous().log_in("ada");
    put("b", 512).expect(200);
    user.post("/api/v1/home/move", json!({"from": "a", "to": "z"}))
        .expect(200);
    user.delete("/api/v1/home/files/z").expect(204);
    assert_eq!(
        user.post("/api/v1/jobs/1/save", json!({}))
            .expect(200)
            .json()["path"],
        "job-1"
    );
    assert_eq!(
        user.get("/api/v1/home").json()["used_bytes"],
        (512 << 10) + 7
    );
}

#[test]
fn mounts_are_shown_as_declared_and_never_hold_the_data_folder() {
    let shared = tempfile::tempdir().unwrap();
    write_files(shared.path(), &[("software/version", "7\n")]);
    shell_in(shared.path(), "mkdir scratch; chmod -R a+rwX .");
    let [software, scratch] =
        ["software", "scratch"].map(|name| shared.path().join(name).display().to_string());
    let cluster = Cluster::with_workers(
        1,
        &format!(
            "[[mounts]]\npath = {software:?}\n[[mounts]]\npath = {scratch:?}\nwritable = true"
        ),
    );
    let user = &cluster.admin;
    assert_has(
        user.shell(&format!(
            "cat {software}/version > {scratch}/copy; ! touch {software}/new"
        )),
        "Read-only file system",
    );
    assert_eq!(
        user.shell(&format!("echo 8 >> {scratch}/copy; cat {scratch}/copy")),
        "7\n8\n"
    );

    for (path, cause) in [
        (&*software, "would show jobs the data folder"),
        (&*scratch, "would show jobs other users' home folders"),
        ("scratch", "must be whole"),
        ("/etc", "have their own"),
    ] {
        fs::write(
            cluster.path("wrong.toml"),
            format!("homes_folder = {scratch:?}\n[[mounts]]\npath = {path:?}"),
        )
        .unwrap();
        let mut server = Command::new(SKEP);
        server.args(["server", "--listen", "127.0.0.1:0"]);
        server.args(["--data", &format!("{software}/data")]);
        server.arg("--config").arg(cluster.path("wrong.toml"));
        let (code, _, stderr) = outcome(&mut server);
        assert_eq!(code, 1);
        assert_has(stderr, cause);
    }
}

#[test]
fn the_retention_time_takes_a_finished_jobs_files_and_leaves_its_log() {
    let cluster = Cluster::builder()
        .args(&["--cores", "2"])
        .config("job_file_retention = \"1s\"")
        .start();
    let user = &cluster.admin;
    let waiting = user.submit_texts(json!({"command": "sleep 60"}), &[("data", "needed")]);
    let spec = json!({"command": "echo said; echo result > out"});
    let id = user.submit_texts(spec, &[("data", "")]);
    wait_until("the files to go", || {
        !user.job(id)["files_removed_at"].is_null()
    });
    user.file(id, "out").expect(404);
    assert_eq!(user.log(id), "said\n");
    assert_eq!(user.file(waiting, "data").text(), "needed");

    let reply = user.rerun(id, json!({}));
    assert_has(reply.refusal(409, "wrong_state"), "retention time");
    user.cancel(waiting);
    user.wait(waiting);
}

#[test]
fn a_folder_that_moves_up_into_its_parent_keeps_every_file() {
    let cluster = Cluster::with_workers(0, "");
    let user = &cluster.admin;
    for path in ["a/b/b/x", "a/b/x"] {
        user.put(&format!("/api/v1/home/files/{path}"), path.as_bytes())
            .expect(200);
    }

    user.post("/api/v1/home/move", json!({"from": "a/b", "to": "a"}))
        .expect(200);

    assert_eq!(user.get("/api/v1/home/files/a/b/x").text(), "a/b/b/x");
    assert_eq!(user.get("/api/v1/home/files/a/x").text(), "a/b/x");
}

#[test]
fn a_groups_folder_is_shared_through_the_command_the_api_and_the_pages() {
    let cluster = Cluster::with_workers(0, "");
    let [ada, bob] = ["ada", "bob"].map(|name| cluster.user(name));
    cluster.admin.prints("groups set lab --members ada,bob");
    let laptop = cluster.path("laptop");
    write_files(&laptop, &[("sim/main.c", "ada's")]);

    skep_in(
        &ada,
        &laptop,
        &["home", "upload", "sim", "--to", "/groups/lab"],
    );
    bob.put("/api/v1/home/files/sim/main.c?group=lab", b"bob's")
        .expect(200);
    bob.post(
        "/api/v1/home/move?group=lab",
        json!({"from": "sim", "to": "ours"}),
    )
    .expect(200);
    skep_in(&ada, &laptop, &["home", "download", "/groups/lab/ours"]);
    assert_eq!(
        fs::read_to_string(laptop.join("ours/main.c")).unwrap(),
        "bob's"
    );
    assert!(paths(&ada).is_empty());
    cluster
        .admin
        .get("/api/v1/home/files?group=lab")
        .refusal(404, "not_found");

    let browser = cluster.anonymous().log_in("ada");
    assert_has(browser.get("/files").text(), "/files?group=lab");
    assert_has(
        browser.get("/files?group=lab&path=ours").text(),
        "/api/v1/home/files/ours/main.c?group=lab",
    );
    bob.prints("home delete /groups/lab/ours");
    assert_eq!(ada.get("/api/v1/home?group=lab").json()["files"], 0);
}

#[test]
fn homes_on_a_sites_file_system_are_backed_up_and_go_with_their_users() {
    let site = tempfile::tempdir().unwrap();
    let cluster = Cluster::with_workers(0, &format!("homes_folder = {:?}", site.path()));
    cluster
        .user("ada")
        .put("/api/v1/home/files/notes", b"kept")
        .expect(200);
    shell_in(
        &cluster.path(""),
        &format!(
            "{SKEP} admin backup --data server - | {SKEP} admin restore --data restored -
             grep -q kept restored/homes/users/*/notes; {SKEP} admin check --data restored"
        ),
    );

    cluster.admin.delete("/api/v1/users/ada").expect(204);
    assert!(paths(&cluster.user("ada")).is_empty());
    wait_until("the old home to go", || {
        fs::read_dir(site.path().join("users")).unwrap().count() == 1
    });
}
