//! What users can do to each other's files on shared mounts.

use std::process::Command;

use serde_json::json;

use crate::harness::{Cluster, SKEP, User, mount_config, require_root, shell_in};

#[test]
#[ignore = "it takes root"]
fn on_a_writable_mount_a_file_is_its_owners_in_every_job() {
    require_root();
    let shared = tempfile::tempdir().unwrap();
    let cluster = Cluster::with_workers(1, &mount_config(shared.path()));
    let [ada, eve] = ["ada", "eve"].map(|name| cluster.user(name));
    let folder = shared.path().display();

    ada.shell(&format!(
        "cd {folder}; echo open >open; echo secret >secret; chmod 600 secret"
    ));
    let attempts = "cat open secret; echo mine >>open; rm -f open secret; mv open moved";
    assert_eq!(
        eve.shell(&format!("cd {folder}; ({attempts}) 2>/dev/null; true")),
        "open\n"
    );
    assert_eq!(
        ada.shell(&format!("cd {folder}; cat open secret")),
        "open\nsecret\n"
    );
}

/// Starts a cluster that has no worker yet, and whose folder `mount` is a private mount.
fn with_a_private_mount() -> Cluster {
    let mut cluster = Cluster::with_workers(0, "");
    shell_in(&cluster.path(""), "mkdir -m 777 mount");
    cluster.restart_server_with(&format!(
        "[[mounts]]\npath = {:?}\nprivate = true",
        cluster.path("mount")
    ));
    cluster
}

fn each_user_sees_their_own_folder_and_their_groups(cluster: &Cluster) {
    let [ada, bob, eve] = ["ada", "bob", "eve"].map(|name| cluster.user(name));
    let group = json!({"name": "physics", "members": ["ada", "bob"]});
    cluster.admin.set("groups/physics", group).expect(200);
    let in_mount = |user: &User, line: &str| {
        user.shell(&format!(
            "set -e; cd {}; {line}",
            cluster.path("mount").display()
        ))
    };

    in_mount(&ada, "echo own >$USER/notes; echo ada >groups/physics/log");
    assert_eq!(
        in_mount(&bob, "echo bob >>groups/physics/log; echo */*"),
        "groups/physics users/bob\n"
    );
    assert_eq!(in_mount(&eve, "echo */*"), "users/eve\n");
    assert_eq!(
        in_mount(&ada, "cat users/ada/notes groups/physics/log"),
        "own\nada\nbob\n"
    );
}

#[test]
fn a_private_mount_shows_each_user_their_own_folder_and_their_groups() {
    let mut cluster = with_a_private_mount();
    cluster.add_worker("bee1", Command::new(SKEP), &[]);
    each_user_sees_their_own_folder_and_their_groups(&cluster);
}

#[test]
#[ignore = "it takes root"]
fn a_private_mount_keeps_users_apart_under_an_unprivileged_worker_too() {
    require_root();
    let mut cluster = with_a_private_mount();
    cluster.add_unprivileged_worker("plain", 0o666, &[]);
    each_user_sees_their_own_folder_and_their_groups(&cluster);
}
