//! Software environments, as the `skep` command offers them.

use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{Cluster, User, assert_has, outcome, write_files};

fn skep_in(folder: &Path, user: &User, line: &str) -> (i32, String, String) {
    let words: Vec<&str> = line.split(' ').collect();
    outcome(user.skep(&words).current_dir(folder))
}

#[test]
fn an_environment_is_made_used_published_and_deleted_by_its_name() {
    let cluster = Cluster::with_workers(1, "");
    let ada = cluster.user("ada");
    let folder = tempfile::tempdir().unwrap();
    let files = [
        ("requirements.txt", "six\r\n-c pins.txt\r\n"),
        ("pins.txt", "six>1"),
        ("main.py", "import six; print(six.__file__)"),
        (
            "job.sh",
            "#!/bin/bash\nset -eu\nconda activate lab\npython -c 'import idna'\n! conda list\n",
        ),
    ];
    write_files(folder.path(), &files);
    let as_admin = |line| skep_in(folder.path(), &cluster.admin, line);
    let as_ada = |line| skep_in(folder.path(), &ada, line);

    let (code, json, log) =
        as_admin("environments create lab requirements.txt pins.txt idna --json");
    assert_eq!(code, 0, "{log}");
    assert_has(log, "Successfully installed idna");
    let created: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(created["state"], "ready");
    assert_eq!(created["pip"], json!(["six", "idna"]));

    assert_has(
        as_ada("run main.py --environment lab").2,
        "There is no environment \"lab\"",
    );
    assert_has(
        as_admin("environments publish lab").2,
        "Everybody may now use",
    );
    assert_has(as_ada("environments list").1, "six, idna");
    assert_has(as_ada("environments show lab").1, "\nidna ");
    let (code, output, log) = as_ada("run main.py --environment lab");
    assert_eq!(code, 0, "{log}");
    assert_has(output, "/environment/");

    let mut sbatch = ada.skep(&["sbatch", "--wait", "--parsable", "job.sh"]);
    let (code, id, log) = outcome(
        sbatch
            .env("SKEP_ENVIRONMENT", "lab")
            .current_dir(folder.path()),
    );
    assert_eq!(code, 0, "{log}");
    let job = ada.wait(id.trim().parse().unwrap());
    assert_eq!(job["environment"]["name"], "lab");
    assert_has(&job, "which jobs do not have");

    let from_shell = "srun python -c 'import idna; print(idna.__file__)'";
    let (code, output, log) = ada.run("shell --environment lab", from_shell);
    assert_eq!(code, 0, "{log}");
    assert_has(output, "/environment/");

    assert_has(
        as_ada("environments delete lab").2,
        "Only an environment's owner",
    );
    assert_eq!(as_admin("environments delete lab").0, 0);
    assert_has(as_ada("environments list").2, "No environments");

    let (code, _, log) = as_ada("environments create typo nmupy");
    assert_eq!(code, 1);
    assert_has(log.split("was not built").nth(1).unwrap(), "nmupy");
}

#[test]
fn a_job_that_works_in_place_gets_its_folders_requirements() {
    let cluster = Cluster::with_workers(1, "");
    let user = &cluster.admin;
    for (path, text) in [
        ("requirements.txt", "-r lists/base.txt"),
        ("lists/base.txt", "six"),
        ("main.py", "import six; print(six.__file__)"),
    ] {
        user.put(&format!("/api/v1/home/files/lab/{path}"), text.as_bytes())
            .expect(200);
    }

    let (code, output, log) = user.run("run --from lab --in-place --main main.py", "");
    assert_eq!(code, 0, "{log}");
    assert_has(output, "/environment/");
    assert_has(log, "Successfully installed six");

    let planned = |command: &str| {
        let spec = json!({"folder": "lab", "in_place": true, "command": command});
        user.post("/api/v1/plans", spec).expect(200).json()["environment"].take()
    };
    assert_eq!(
        planned("mpirun python3 main.py")["packages"],
        json!(["six"])
    );
    assert_eq!(planned("hostname"), Value::Null);

    let notebook = user.post("/api/v1/plans", json!({"notebook": true, "folder": "lab"}));
    assert_eq!(
        notebook.expect(200).json()["environment"]["packages"],
        json!(["six"])
    );
}
