//! What the commands inside a job or a shell may do.

use serde_json::json;

use super::save;
use crate::harness::{Cluster, assert_has};

#[test]
fn commands_act_as_the_owner_and_never_as_an_admin() {
    let cluster = Cluster::start();
    let admin = &cluster.admin;
    let others = cluster
        .user("ada")
        .submit_spec(json!({"command": "true", "hold": true}));
    let own = admin.submit_spec(json!({"command": "true", "hold": true}));

    let script = format!(
        "skep release {own} > /dev/null; skep cancel {others}; skep tokens add kept; skep users"
    );
    let (_, stdout, stderr) = admin.run("shell", &script);
    assert_eq!(stdout, "");
    assert_has(&stderr, &format!("There is no job {others}"));
    assert_eq!(
        stderr.matches("A job or a shell cannot do this").count(),
        2,
        "{stderr}"
    );
    admin.ends(own, "completed");
    admin.clear_queue();
}

#[test]
fn a_job_on_a_copy_submits_its_successor_and_cannot_reach_the_home_folder() {
    let cluster = Cluster::start();
    let user = cluster.user("ada");
    save(&user, "private/diary", "secret");
    let allocation = user.submit_spec(json!({"terminal": true}));
    user.starts(allocation);
    let copied = user.submit_spec(json!({"folder": "private", "command": "true"}));
    user.ends(copied, "completed");
    let after_copied = json!([{"job": copied, "condition": "afterok"}]);
    let heir =
        user.submit_spec(json!({"command": "true", "depends_on": after_copied, "hold": true}));

    let attempts = format!(
        "skep home get private/diary; skep submit --from private --command 'cat diary'; \
         skep submit --in-place --command 'cat private/diary'; skep rerun {allocation}; \
         echo 'cat private/diary' | skep shell {allocation}; skep rerun {copied}; \
         skep fetch {copied}; cat diary; skep delete {copied}; \
         sbatch -d afterok:{copied} --wrap 'cat diary'; \
         sbatch -d afterany:{heir} --wrap 'cat diary'; skep fetch {heir}; echo tried"
    );
    let log = user.shell(&attempts);
    assert!(!log.contains("secret"), "{log}");
    assert_eq!(log.matches("works on a copy").count(), 11, "{log}");
    user.cancel(heir);
    user.cancel(allocation);
    user.wait(allocation);

    // The first job is from the home folder itself, and the second inherits from it.
    let script = "#!/bin/sh\necho step >> steps\n\
                  [ $(wc -l < steps) = 3 ] || sbatch -d afterok:$SKEP_JOB_ID chain.sh\n";
    save(&user, "chain/chain.sh", script);
    let first = user.submit_spec(json!({"folder": "chain"}));
    user.ends(first, "completed");
    user.ends(first + 1, "completed");
    let last = first + 2;
    user.ends(last, "completed");
    assert_eq!(user.file(last, "steps").text(), "step\n".repeat(3));
}
