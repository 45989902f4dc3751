//! What a script's `srun` and `mpirun` do beyond what can be compared with Slurm, and what a job is
//! told about its script.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Cluster, User, assert_has, shell_in, source};

/// Runs a script to its end, and returns the id and the job.
fn run_script(user: &User, spec: Value, script: &str) -> (i64, Value) {
    let id = user.submit_texts(spec, &[("job.sh", script)]);
    (id, user.wait(id))
}

/// This is not compared with Slurm, because the `slurmstepd` of Slurm 22.05 often crashes on it.
#[test]
fn each_task_reads_the_input_file_that_has_its_number() {
    let cluster = Cluster::with_workers(2, "");
    let script = r#"#SBATCH -N 2 -n 4
for task in 0 1 2 3; do echo "own$task" > in.$task; done
srun -i in.%t bash -c 'read word; echo "$SLURM_PROCID $word"' | sort
"#;
    let (id, job) = run_script(&cluster.admin, json!({}), script);
    assert_eq!(job["state"], "succeeded");
    assert_eq!(cluster.admin.log(id), "0 own0\n1 own1\n2 own2\n3 own3\n");
}

#[test]
fn large_input_reaches_every_task_and_one_that_does_not_read_holds_up_none() {
    let cluster = Cluster::with_workers(2, "");
    let script = r#"#SBATCH -N 2 -n 4
seq 3000000 | srun bash -c 'if [ $SLURM_PROCID = 1 ]; then until [ -e read ]; do sleep 0.05; done; else wc -l; touch read; fi'
seq 1000 > numbers
srun wc -l /dev/stdin < numbers
"#;
    let (id, job) = run_script(&cluster.admin, json!({}), script);
    assert_eq!(job["state"], "succeeded");
    assert_eq!(
        cluster.admin.log(id),
        "3000000\n".repeat(3) + &"1000 /dev/stdin\n".repeat(4)
    );
}

#[test]
fn a_steps_cores_become_its_threads_unless_the_script_has_set_those() {
    let cluster = Cluster::with_workers(1, "");
    let step = "srun -n 1 -c 2 printenv OMP_NUM_THR\"EADS\"";
    for (first, threads) in [("", "2\n"), ("export OMP_NUM_THREADS=1", "1\n")] {
        let (id, _) = run_script(
            &cluster.admin,
            json!({}),
            &format!("#SBATCH -n 2\n{first}\n{step}\n"),
        );
        assert_eq!(cluster.admin.log(id), threads);
    }
}

#[test]
fn a_failing_rank_of_an_mpi_program_ends_its_step() {
    let cluster = Cluster::with_workers(1, "");
    let files = [
        ("job.sh", "#SBATCH -n 2\nsrun ./fail segv\n"),
        ("fail.c", &source("fail.c")),
    ];
    for mpi in ["openmpi", "mpich"] {
        let id = cluster.admin.submit_texts(json!({"mpi": mpi}), &files);
        assert_has(&cluster.admin.ends(id, "signal")["outcome"], "Rank 1 on");
    }
}

#[test]
fn mpirun_carries_functions_and_keeps_the_count_that_a_mapping_implies() {
    let cluster = Cluster::with_workers(2, "");
    let script = r#"#SBATCH -N 2 -n 4
greet() { echo "$(hostname); ${LANG-unset}"; }
export -f greet
unset LANG
mpirun --map-by socket:PE=2 -launcher-exec /usr/bin/ssh bash -c greet | sort
"#;
    for mpi in ["openmpi", "mpich"] {
        let (id, _) = run_script(&cluster.admin, json!({"mpi": mpi}), script);
        assert_eq!(cluster.admin.log(id), "bee1; unset\nbee2; unset\n");
    }
}

#[test]
fn memory_is_for_each_node_however_the_ranks_fall() {
    let cluster = Cluster::with_workers(2, "");
    let script = "#SBATCH -n 3 --mem=300\nsrun bash -c 'echo $SLURM_MEM_PER_NODE'\n";
    let (id, _) = run_script(&cluster.admin, json!({}), script);
    assert_eq!(cluster.admin.log(id), "300\n".repeat(3));
}

#[test]
fn a_script_starts_in_the_mount_that_it_names() {
    let mount = tempfile::tempdir_in("/var/tmp").unwrap();
    shell_in(mount.path(), "chmod 777 .; echo 42 > data");
    let folder = mount.path().display();
    let cluster = Cluster::with_workers(
        1,
        &format!("[[mounts]]\npath = '{folder}'\nwritable = true"),
    );

    let script = format!("#SBATCH -D {folder} -o out\ncat data; echo $SLURM_SUBMIT_DIR\n");
    run_script(&cluster.admin, json!({}), &script);
    assert_eq!(
        fs::read_to_string(mount.path().join("out")).unwrap(),
        "42\n/job\n"
    );

    let (_, job) = run_script(
        &cluster.admin,
        json!({}),
        &format!("#SBATCH -D {folder}/absent\ntrue\n"),
    );
    assert_eq!(job["outcome"]["cause"], "exit_code");
    assert_has(&job["outcome"]["message"], "No such file or directory");
}

#[test]
fn what_a_script_cannot_find_is_named_by_its_line() {
    let cluster = Cluster::with_workers(1, "");
    let script = "#!/bin/bash\n\
         #SBATCH -n 1\n\
         solve 2> /dev/null\n\
         echo $?\n\
         ./absent\n\
         cd results\n\
         sh -c plot\n\
         true\n";
    let (id, job) = run_script(&cluster.admin, json!({}), script);
    assert_has(cluster.admin.log(id), "127\n");

    for note in [
        r#"Line 3 of job.sh calls \"solve\""#,
        r#"Line 5 of job.sh names \"./absent\""#,
        r#"Line 6 of job.sh names \"results\""#,
        r#"calls \"plot\""#,
    ] {
        assert_has(&job["notes"], note);
    }
}

#[test]
fn a_scripts_failed_build_is_reported_with_the_compilers_error() {
    let cluster = Cluster::with_workers(1, "");
    let user = &cluster.admin;
    let sources = [
        ("a.c", "int main(void) {\n    return x;\n}\n"),
        ("a.f90", "program a\nx = = 1\nend\n"),
    ];
    for (compiler, (name, text)) in ["mpicc", "mpifort"].into_iter().zip(sources) {
        let script = format!("#SBATCH -n 1\n{compiler} {name} -o a\nmpirun ./a\n");
        let id = user.submit_texts(json!({}), &[("job.sh", &script), (name, text)]);
        let ended = user.ends(id, "exit_code");
        assert_has(
            &ended["outcome"]["message"],
            &format!("A build in the script failed at {name}:2: "),
        );
    }

    let (_, job) = run_script(
        user,
        json!({}),
        "#SBATCH -n 1\necho '12:30:01: error: 1e-9'\n",
    );
    assert_eq!(job["notes"], json!([]));
}

#[test]
fn only_a_job_that_reads_input_which_it_was_not_given_is_told_so() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;
    for mpi in ["openmpi", "mpich"] {
        let notes = |line: &str| {
            let (_, job) = run_script(
                user,
                json!({"mpi": mpi}),
                &format!("#SBATCH -N 2\n{line}\n"),
            );
            job["notes"].clone()
        };
        for line in ["read answer", "mpirun cat", "srun cat"] {
            assert_has(notes(line), "was given none");
        }
        assert_has(notes("echo 1 | mpirun cat"), "A rank other than 0");
        assert_eq!(
            notes("mpirun true; srun true; srun -i none cat; echo 1 | srun cat"),
            json!([])
        );
    }
}

#[test]
fn the_log_of_a_job_that_reaches_its_time_limit_has_only_its_own_output() {
    let cluster = Cluster::with_workers_of(2, 8, "stop_grace_s = 1");
    let user = &cluster.admin;
    let barriers = "#include <mpi.h>\n\
         #include <unistd.h>\n\
         int main(int count, char **words) {\n MPI_Init(&count, &words);\n for (;;) { \
         usleep(2000); MPI_Barrier(MPI_COMM_WORLD); }\n\
         }\n";
    let mut jobs = Vec::new();
    for mpi in ["openmpi", "mpich"] {
        for line in [
            "",
            "mpirun ./barriers",
            "srun ./barriers",
            "mpirun bash -c 'trap \"\" TERM; sleep 100'",
        ] {
            let spec = json!({"mpi": mpi, "time_limit_s": 5, "nodes": 2, "command": line});
            jobs.push((
                mpi,
                line,
                user.submit_texts(spec, &[("barriers.c", barriers)]),
            ));
        }
    }
    let mut noise = Vec::new();
    for (mpi, line, id) in jobs {
        user.ends(id, "time_limit");
        let log = user.log(id);
        if !log.is_empty() {
            noise.push(format!("{mpi}, {line}:\n{log}"));
        }
    }
    assert!(noise.is_empty(), "{}", noise.join("\n"));
}
