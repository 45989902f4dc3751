//! A notebook as a job, with a script in the place of JupyterLab.

use serde_json::json;

use super::save;
use crate::harness::{Cluster, User, assert_has, source};

/// This does what cells would do, and shows that it is in use until it has finished.
const BUSY_JUPYTER: &str = r#"#!/bin/bash
while sleep 0.2; do touch "$SKEP_ACTIVITY_FILE"; done &
toucher=$!
mpirun false > /dev/null 2>&1; echo "failed with $?"
mpirun python3 stuck.py receive
mpirun -n 1 python3 -c 'import sys; print("writes each word:", sys.stdout.write_through)'
echo "pages with $LMOD_PAGER"
python3 -c 'from mpi4py import MPI; import os; os.system("mpirun hostname | sort | xargs")'
mpirun -n 1 sleep 700 &
until rank=$(pgrep -fx 'sleep 700'); do sleep 0.05; done
wrapper=$(ps -o ppid= -p $rank)
kill -KILL $(ps -o ppid= -p $wrapper)
while [ -e /proc/$rank ]; do sleep 0.05; done
kill $toucher
exec sleep 600
"#;

/// Puts the script where a notebook with `/home/ada/bin` on its path finds it.
fn install_jupyter(user: &User, script: &str) {
    save(user, "bin/jupyter", script);
    assert_eq!(user.run("shell", "chmod +x bin/jupyter").0, 0);
}

#[test]
fn a_notebook_outlasts_its_launches_and_ends_when_idle() {
    let cluster = Cluster::with_workers(2, "notebook_idle_time = \"6s\"");
    let user = cluster.user("ada");
    save(&user, "stuck.py", &source("stuck.py"));
    install_jupyter(&user, BUSY_JUPYTER);
    let spec = json!({"notebook": true, "nodes": 2, "environment": "none", "env": {"PATH": "/home/ada/bin"}});
    let id = user.submit_spec(spec);

    let job = user.ends(id, "completed");
    assert_has(&job["outcome"]["message"], "after being idle for 6 s");
    let log = user.log(id);
    assert_has(&log, "failed with 1");
    assert_has(&log, "Skep has stopped these ranks. Deadlock");
    assert_has(&log, "bee1 bee2");
    assert_has(&log, "writes each word: False");
    assert_has(&log, "pages with cat");
    let findings = user.findings(id);
    assert_eq!(
        findings
            .iter()
            .filter(|finding| finding["kind"] == "deadlock")
            .count(),
        1,
        "{findings:?}"
    );
}

#[test]
fn the_command_starts_a_notebook_or_finds_it_and_each_end_is_explained() {
    let cluster = Cluster::start();
    let user = cluster.user("ada");
    let refusal = user.post("/api/v1/jobs", json!({"notebook": true, "command": "ls"}));
    assert_has(refusal.expect(422).text(), "A notebook runs JupyterLab");

    let script = "#!/bin/bash\nuntil [ -s code-$SKEP_JOB_ID ]; do sleep 0.05; done; exit $(cat code-$SKEP_JOB_ID)\n";
    install_jupyter(&user, script);
    let flags = "--environment none --env PATH=/home/ada/bin";
    let first_link = user.prints(&format!("notebook {flags}"));
    assert_has(&first_link, "/notebook-tickets/");
    assert_ne!(user.prints("notebook"), first_link);
    assert_eq!(user.list("jobs?notebook=true").len(), 1);
    save(&user, "code-1", "0");
    assert_has(
        &user.ends(1, "completed")["outcome"]["message"],
        "was shut down",
    );
    assert_has(
        user.run("notebook 1", "").2,
        "Job 1 has ended. The notebook was shut down",
    );

    user.prints(&format!("notebook {flags} --time 17m"));
    assert_has(user.log_in("ada").get("/notebook").text(), r#"value="17m""#);
    save(&user, "code-2", "3");
    assert_has(
        &user.ends(2, "exit_code")["outcome"]["message"],
        "JupyterLab exited with code 3",
    );
}
