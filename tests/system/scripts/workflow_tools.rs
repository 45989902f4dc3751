//! Tools from PyPI that drive Slurm run unmodified in a shell.

use std::path::Path;

use crate::harness::{Cluster, User};

/// The virtual environment in which scripts/install-packages installs the tools.
const TOOLS: &str = "/var/tmp/skep-workflow-tools";

fn cluster_with_tools() -> Cluster {
    assert!(
        Path::new(TOOLS).exists(),
        "run scripts/install-packages test"
    );
    Cluster::with_workers(1, &format!("[[mounts]]\npath = {TOOLS:?}"))
}

/// Puts files of the repository into the folder `flow`, and runs a script in a shell there.
#[track_caller]
fn run_in_shell(user: &User, files: &[&str], script: &str) -> String {
    for file in files {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
        let name = path.file_name().unwrap().display();
        user.put(
            &format!("/api/v1/home/files/flow/{name}"),
            &std::fs::read(&path).unwrap(),
        )
        .expect(200);
    }
    let (code, stdout, stderr) = user.run(
        "shell",
        &format!("set -e; cd flow; . {TOOLS}/bin/activate\n{script}\n"),
    );
    assert_eq!(code, 0, "{stdout}{stderr}");
    stdout
}

#[test]
fn snakemake_runs_a_workflow_with_an_mpi_step() {
    let cluster = cluster_with_tools();
    let ada = cluster.user("ada");

    let script = "timeout -s KILL 120 snakemake --executor slurm --jobs 2 --default-resources \
                  --slurm-init-seconds-before-status-checks 1 --seconds-between-status-checks 1 \
                  </dev/null >&2\n\
                  cat report.txt";
    let printed = run_in_shell(
        &ada,
        &["tests/workflows/Snakefile", "examples/hello.c"],
        script,
    );

    assert_eq!(printed, "2 ranks\n");
    assert_eq!(
        ada.prints("sacct -nXP -o Comment,NCPUS,State"),
        "rule_compile|1|COMPLETED\nrule_simulate|2|COMPLETED\nrule_report|1|COMPLETED\n"
    );
}

#[test]
fn submitit_runs_a_function_and_an_array() {
    let cluster = cluster_with_tools();
    let ada = cluster.user("ada");

    let printed = run_in_shell(
        &ada,
        &["tests/workflows/powers.py"],
        "timeout 90 python powers.py </dev/null",
    );
    assert_eq!(printed, "slurm\n49 from 1\n4 from 2_0\n9 from 2_1\n");
    // The results are there a moment before their jobs end.
    for id in [1, 2] {
        ada.ends(id, "completed");
    }
}
