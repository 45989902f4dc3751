//! Quotas on a node that has no FUSE, and so binds the server's home folders.

use std::process::Command;

use serde_json::json;

use super::at_home;
use crate::harness::{Cluster, SKEP, assert_has, require_root};

/// This starts with room to spare, and then overwrites, suspends and debugs in a full folder.
const FILLS_THE_FOLDER: &str = r#"
    dd if=/dev/zero of=big bs=1M count=900 status=none
    for try in 'head -c 2M /dev/zero >> big' 'cp big copy' 'truncate -s 1G big'; do
        sh -c "$try" 2>&1 | grep -c 'Disk quota exceeded'
    done
    echo over | dd of=big conv=notrunc status=none && echo overwritten
    sleep 60 & kill -STOP $!; until grep -qi '^State:.t' /proc/$!/status; do :; done; kill -9 $!
    gdb -batch -ex run true | grep -o 'exited normally'
    rm big copy; echo fits > small
"#;

#[test]
#[ignore = "it takes root"]
fn a_write_past_the_quota_fails_without_fuse_and_a_job_that_gets_round_that_is_stopped() {
    require_root();
    let mut cluster = Cluster::with_workers(0, "home_quota_mb = 150");
    let mut skep = Command::new("unshare");
    let without_fuse = r#"mount --bind /dev/null /dev/fuse && exec "$0" "$@""#;
    skep.args(["--mount", "sh", "-c", without_fuse, SKEP]);
    cluster.add_worker("plain", skep, &[]);
    let user = cluster.user("ada");
    let submit = |command: &str| user.submit_spec(json!({"in_place": true, "command": command}));

    let filler = submit(FILLS_THE_FOLDER);
    user.ends(filler, "completed");
    assert_has(user.log(filler), "error writing 'big': Disk quota exceeded");
    assert_has(user.log(filler), "1\n1\n1\noverwritten\n");
    assert_has(user.log(filler), "exited normally");
    assert_eq!(at_home(&user, "small").unwrap(), "fits\n");

    // The tracer leaves a debugger's program alone.
    let evader =
        submit("gdb -batch -ex run --args dd if=/dev/zero of=big bs=64K count=30000; sleep 60");
    assert_has(
        &user.ends(evader, "disk_limit")["outcome"],
        "Disk quota exceeded",
    );

    let shell = user.open_shell();
    let mut terminal = user.terminal(&shell, "");
    terminal.answers("echo more >> big", "Disk quota exceeded");
    terminal.answers("rm big; echo again > small; echo code=$?", "code=0");
    terminal.type_text("exit\n");
    terminal.ends();
}
