//! Members of one array take turns in a sandbox, and must not be able to tell.

use std::collections::BTreeSet;

use serde_json::json;

use crate::harness::{Cluster, User};

/// Runs an array one member at a time, and returns their ids.
fn run_array(user: &User, members: i64, line: &str) -> std::ops::RangeInclusive<i64> {
    let spec = json!({"array": format!("1-{members}%1"), "inherit": false, "command": line});
    let id = user.submit_texts(spec, &[("in/data", "fresh\n")]);
    user.wait(id);
    id + 1..=id + members
}

#[test]
fn a_member_finds_nothing_of_the_one_before_and_has_only_its_own_results() {
    let cluster = Cluster::builder().args(&["--cores", "2"]).start();
    let user = &cluster.admin;
    // The start time of process 1 tells sandboxes apart.
    let line = "cut -d ' ' -f 22 /proc/1/stat > sandbox
        echo $(cat in/data; ls . /tmp /dev/shm | grep -c -e left -e out; cat \
         /proc/[0-9]*/comm 2> /dev/null | grep -c sleep; ipcs -m | grep -c skep)
        echo changed > in/data; mkdir out$SKEP_ARRAY_INDEX; echo > \
         out$SKEP_ARRAY_INDEX/file; chmod 500 .
        case $SKEP_ARRAY_INDEX in 3) touch /tmp/left ;; 4) touch /dev/shm/left \
         ;; 5) ipcmk -M 1000 > /dev/null ;; 6) exit 3 ;; esac
        for _ in 1 2 3; do setsid sleep 100 & done";
    let mut sandboxes = BTreeSet::new();
    for (id, index) in run_array(user, 9, line).zip(1..) {
        user.ends(id, if index == 6 { "exit_code" } else { "completed" });
        assert_eq!(user.log(id), "fresh 0 0 0\n");
        let files = user.paths(id);
        assert_eq!(files, ["in/data", &format!("out{index}/file"), "sandbox"]);
        sandboxes.insert(user.file(id, "sandbox").text());
    }
    assert!((4..9).contains(&sandboxes.len()), "{sandboxes:?}");
    let other = run_array(user, 1, "cut -d ' ' -f 22 /proc/1/stat");
    assert!(!sandboxes.contains(&user.log(*other.start())));
}

#[test]
fn a_long_array_runs_each_member_once_across_a_killed_worker_and_a_killed_server() {
    let mut cluster = Cluster::with_workers_of(1, 4, "");
    let user = cluster.admin.clone();
    let id = user.submit_spec(json!({"array": "1-400", "command": "echo $SKEP_ARRAY_INDEX"}));
    user.ends(id + 50, "completed");
    cluster.workers[0].kill();
    cluster.workers[0].start_again();
    user.ends(id + 100, "completed");
    cluster.restart_server();
    user.ends(id, "completed");
    assert_eq!(
        user.log(id),
        (1..=400)
            .map(|index| format!("{index}\n"))
            .collect::<String>()
    );
}
