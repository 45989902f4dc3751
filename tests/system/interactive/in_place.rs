//! Jobs that work in a home folder itself.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::{at_home, save};
use crate::harness::{Cluster, User, assert_has, require_root, source, wait_until};

fn in_place(user: &User, folder: &str, mut spec: Value) -> i64 {
    spec["in_place"] = true.into();
    spec["folder"] = folder.into();
    user.submit_spec(spec)
}

/// Checks that the ranks on two nodes all append to one file of the home folder.
fn two_nodes_share_the_folder(user: &User, uses_fuse: bool) {
    save(user, "run/input", "given");
    let command =
        r#"mpirun sh -c 'echo $(cat input) $PWD $(grep -c "$HOME fuse" /proc/mounts) >> seen'"#;
    let id = in_place(
        user,
        "run",
        json!({"nodes": 2, "ranks": 2, "command": command}),
    );
    let job = user.ends(id, "completed");

    let fuse_mounts = u8::from(uses_fuse);
    let line = format!(
        "given {} {fuse_mounts}\n",
        job["works_in"].as_str().unwrap()
    );
    assert_eq!(at_home(user, "run/seen"), Some(line.repeat(2)));
}

#[test]
fn jobs_see_the_home_folder_and_each_others_files_and_nothing_of_other_users() {
    let cluster = Cluster::with_workers(2, "");
    let ada = cluster.user("ada");
    let bob = cluster.user("bob");
    cluster
        .admin
        .set("groups/lab", json!({"members": ["ada", "bob"]}))
        .expect(200);
    two_nodes_share_the_folder(&ada, true);

    let members = "echo $SKEP_ARRAY_INDEX > part$SKEP_ARRAY_INDEX";
    let array = in_place(&ada, "run", json!({"array": "1-3", "command": members}));
    let after = json!([{"job": array, "condition": "afterok"}]);
    let command = "cat part? | tee /groups/lab/sum; whoami; test -d /scratch/$USER";
    let sum = in_place(
        &ada,
        "run",
        json!({"depends_on": after, "command": command}),
    );
    ada.ends(sum, "completed");
    assert_eq!(ada.log(sum), "1\n2\n3\nada\n");
    assert_eq!(ada.paths(sum), [""; 0]);

    let look = in_place(
        &bob,
        "/groups/lab",
        json!({"command": "echo 4 >> sum; cat sum; ls /home"}),
    );
    bob.ends(look, "completed");
    assert_eq!(bob.log(look), "1\n2\n3\n4\nbob\n");
    assert_eq!(
        bob.shell("ls /home; ls /groups 2>/dev/null; true"),
        "skep\n"
    );
}

#[test]
fn a_source_is_built_from_a_copy_and_runs_in_its_folder() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let program = r#"#include <mpi.h>
        #include <stdio.h>
        #include "twice.def"
        int main(int argc, char **argv) {
            int number = 0;
            MPI_Init(&argc, &argv);
            if (scanf("%d", &number) == 1) fprintf(fopen("double", "w"), "%d", FACTOR * number);
            return MPI_Finalize();
        }"#;
    save(user, "lab 1/twice.c", program);
    save(user, "lab 1/twice.def", "#include \"twice.values\"\n");
    save(user, "lab 1/twice.values", "#define FACTOR 2\n");
    save(user, "lab 1/number", "21");
    let built = in_place(user, "lab 1", json!({"stdin": "number"}));
    user.ends(built, "completed");
    let copied = user.paths(built);
    assert!(
        copied.iter().all(|path| path.starts_with("twice")),
        "{copied:?}"
    );
    assert_eq!(at_home(user, "lab 1/double").unwrap(), "42");

    // A script from Windows runs as a clean one does, and stays as it was saved.
    save(user, "lab 1/run.sh", "#!/bin/sh\r\ncat double\r\n");
    let script = in_place(user, "lab 1", json!({"main": "run.sh"}));
    user.ends(script, "completed");
    assert_eq!(user.log(script), "42");
    assert_has(at_home(user, "lab 1/run.sh").unwrap(), "\r\n");

    let spec = json!({"in_place": true, "folder": "lab 1"});
    let with_source = user.upload(spec, &[("ring.c", source("ring.c").as_bytes())]);
    assert_has(with_source.expect(422).text(), "only a script can be sent");

    let waiting = in_place(user, "lab 1", json!({"command": "true", "hold": true}));
    user.delete("/api/v1/home/files/lab 1").expect(204);
    user.act(waiting, "release").expect(200);
    assert_has(
        &user.ends(waiting, "exit_code")["outcome"]["message"],
        "lab 1: No such file or directory",
    );
    let refused = user.post(
        "/api/v1/jobs",
        json!({"in_place": true, "folder": "lab 1", "command": "true"}),
    );
    assert_has(refused.text(), "No such file or directory");
}

#[test]
fn file_calls_wait_while_the_server_is_away_and_are_applied_once() {
    let mut cluster = Cluster::with_workers(1, "");
    let user = cluster.user("ada");
    save(&user, "deep/er/start", "");
    let command =
        "exec 3>> count; n=0; until [ -e stop ]; do n=$((n + 1)); echo $n >&3; done; echo $n";
    let id = in_place(&user, "deep/er", json!({"command": command}));

    let length = || at_home(&user, "deep/er/count").map_or(0, |text| text.len());
    let mut earlier = 0;
    for kills_worker in [false, false, true] {
        wait_until("the job to write more", || length() > earlier + 100);
        if kills_worker {
            cluster.workers[0].kill();
            cluster.workers[0].start_again();
        } else {
            cluster.restart_server();
        }
        earlier = length();
    }
    wait_until("the job to write more", || length() > earlier + 100);
    save(&user, "deep/er/stop", "");
    user.ends(id, "completed");

    let last: u32 = user.log(id).trim().parse().unwrap();
    let expected: String = (1..=last).map(|number| format!("{number}\n")).collect();
    assert_eq!(at_home(&user, "deep/er/count").unwrap(), expected);
}

#[test]
fn a_write_past_the_quota_fails_and_links_lead_nowhere() {
    let cluster = Cluster::builder().config("home_quota_mb = 4").start();
    let user = cluster.user("ada");
    let command = "ln -s ../../../skep.db up; ln -s /etc/hostname absolute; ln -s .. parent; \
                   head -c 9M /dev/zero > big; rm big; head -c 1M /dev/zero > fits";
    let id = in_place(&user, ".", json!({"command": command}));
    user.ends(id, "completed");

    assert_has(user.log(id), "Disk quota exceeded");
    assert_eq!(at_home(&user, "fits").unwrap().len(), 1 << 20);
    for link in ["up", "absolute", "parent/1", "parent/../skep-homes-id"] {
        assert_eq!(at_home(&user, link), None, "{link}");
    }
}

#[test]
#[ignore = "it takes root"]
fn nodes_use_a_sites_file_system_directly_and_go_on_without_the_server() {
    require_root();
    let site = tempfile::tempdir().unwrap();
    let homes = site.path().join("homes");
    fs::create_dir(&homes).unwrap();
    let mut cluster = Cluster::with_workers(2, &format!("homes_folder = {homes:?}"));
    let user = cluster.user("ada");
    two_nodes_share_the_folder(&user, false);

    let id = in_place(
        &user,
        "run",
        json!({"command": "echo begun; until [ -e go ]; do sleep 0.05; done; touch went"}),
    );
    user.wait_for_output(id, "begun", 1);
    cluster.server.kill();
    let home = fs::read_dir(homes.join("users"))
        .unwrap()
        .flatten()
        .map(|home| home.path().join("run"))
        .find(|run| run.exists())
        .unwrap();
    fs::write(home.join("go"), "").unwrap();
    wait_until("the job to go on", || home.join("went").exists());
    cluster.start_server_again();
    user.ends(id, "completed");
}

#[test]
#[ignore = "it takes root"]
fn a_node_that_cannot_reach_the_homes_gets_no_such_work() {
    require_root();
    let mut cluster = Cluster::with_workers(0, "");
    cluster.add_unprivileged_worker("plain", 0o600, &[]);
    let user = &cluster.admin;
    let refused = user.post("/api/v1/jobs", json!({"in_place": true, "command": "true"}));
    assert_has(refused.expect(422).text(), "FUSE");
    assert_has(
        user.post("/api/v1/shells", json!({})).expect(409).text(),
        "FUSE",
    );

    cluster.add_unprivileged_worker("mounting", 0o666, &[]);
    let user = &cluster.admin;
    let id = in_place(user, ".", json!({"command": "hostname > where"}));
    user.ends(id, "completed");
    assert_eq!(at_home(user, "where").unwrap(), "mounting\n");
}

#[test]
#[ignore = "it takes root"]
fn a_members_private_file_is_not_copied_even_if_its_content_is_stored() {
    require_root();
    let cluster = Cluster::start();
    let ada = cluster.user("ada");
    let bob = cluster.user("bob");
    let members = json!({"members": ["ada", "bob"]});
    cluster.admin.set("groups/lab", members).expect(200);
    let write = json!({"command": "seq 500000 > data"});
    ada.ends(in_place(&ada, "/groups/lab", write), "completed");
    // A mount keeps a group's files open to it, but a node that binds the folder does not.
    let stored = cluster.path("server/homes/groups/lab/data");
    fs::set_permissions(stored, Permissions::from_mode(0o600)).unwrap();

    let copy = json!({"folder": "/groups/lab", "command": "true"});
    ada.ends(ada.submit_spec(copy.clone()), "completed");
    let refusal = bob.post("/api/v1/jobs", copy);
    assert_has(refusal.expect(422).text(), "Its permissions forbid it");
}

#[test]
fn an_output_file_that_cannot_be_written_is_named_in_a_note() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let script = "mkfifo pipe; ln -s /dev/full full; \
                  sbatch --parsable -o pipe -e full --wrap 'echo hello >&2'";
    let id = user.run("shell", script).1.trim().parse().unwrap();
    let notes = user.ends(id, "completed")["notes"].to_string();
    assert_has(&notes, "pipe\\\" could not be made");
    assert_has(&notes, "full\\\" is incomplete: No space left");
    assert_has(user.log(id), "hello");
}

#[test]
fn the_groups_folders_take_the_place_of_a_shared_mount_at_their_path() {
    let cluster = Cluster::with_workers(1, "[[mounts]]\npath = \"/groups\"");
    let ada = cluster.user("ada");
    cluster
        .admin
        .set("groups/lab", json!({"members": ["ada"]}))
        .expect(200);

    let id = in_place(
        &ada,
        "/groups/lab",
        json!({"command": "touch made && ls /groups/*"}),
    );
    ada.ends(id, "completed");
    assert_eq!(ada.log(id), "made\n");
}
