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

    let attempts = format!(
        "skep home get private/diary; skep submit --from private --command 'cat diary'; \
         skep submit --in-place --command 'cat private/diary'; skep rerun {allocation}; \
         echo 'cat private/diary' | skep shell {allocation}; skep rerun {copied}; \
         skep fetch {copied}; cat diary; skep delete {copied}; echo tried"
    );
    let log = user.shell(&attempts);
    assert!(!log.contains("secret"), "{log}");
    assert_eq!(log.matches("works on a copy").count(), 8, "{log}");
    user.cancel(allocation);
    user.wait(allocation);

    let script = "echo step >> steps; [ $(wc -l < steps) = 2 ] || sbatch --parsable chain.sh";
    let first = user.submit_texts(
        json!({}),
        &[("chain.sh", &format!("#!/bin/sh\n{script}\n"))],
    );
    user.ends(first, "completed");
    let second = first + 1;
    user.ends(second, "completed");
    assert_eq!(user.file(second, "steps").text(), "step\nstep\n");
}
