//! PBS and Slurm scripts, and what they expect of a cluster.

use serde_json::json;

use crate::harness::{Cluster, assert_has, source};

#[test]
fn a_pbs_script_has_its_variables_node_file_and_output_files() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;
    let script = "#!/bin/sh\n#PBS -N sim -q long\n#PBS -l nodes=2:ppn=2,walltime=2:00\n#PBS -m abe\nsource /etc/profile.d/modules.sh\n\
                  module purge\nmodule load gcc/9.3 mpich/3.3\ncd $PBS_O_WORKDIR\n\
                  echo $PBS_JOBID $PBS_JOBNAME $PBS_NP $PBS_NUM_NODES $PBS_NUM_PPN $(uniq -c $PBS_NODEFILE | awk '{print $1}')\n\
                  mpirun -machinefile $PBS_NODEFILE -np $PBS_NP ./ring > ring.out\ngrep -c 'sum 6, wrong 0' ring.out\necho warning >&2\n";
    let id = user.submit_texts(
        json!({}),
        &[("job.pbs", script), ("ring.c", &source("ring.c"))],
    );
    let job = user.ends(id, "completed");
    assert_eq!(
        (&job["name"], &job["ranks"], &job["time_limit_s"]),
        (&json!("sim"), &json!(4), &json!(120))
    );
    assert_has(&job["mpi"], "mpich/");
    ["no queue \\\"long\\\"", "asks for mail", "gcc/9.3"]
        .into_iter()
        .for_each(|note| assert_has(&job["notes"], note));
    assert_eq!(user.file(id, "sim.o1").text(), "1.skep sim 4 2 2 2 2\n4\n");
    assert_has(user.file(id, "sim.e1").text(), "warning\n");
}

#[test]
fn a_slurm_script_has_its_variables_srun_and_output_pattern() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;
    let script = "#!/bin/bash\n#SBATCH --job-name=heat -N 2 --ntasks-per-node=1 -c 2\n#SBATCH --time 2\n#SBATCH -o logs/%x-%3j.out\n\
                  echo $SLURM_JOB_ID $SLURM_NTASKS $SLURM_JOB_NUM_NODES $SLURM_CPUS_PER_TASK $SLURM_TASKS_PER_NODE\nexport MINE=yes\n\
                  srun bash -c 'echo $SLURM_PROCID $SLURM_NODEID $MINE $OMP_NUM_THREADS' | sort\nsrun -n 1 echo alone >&2\n";
    for mpi in ["openmpi", "mpich"] {
        let id = user.submit_texts(json!({"mpi": mpi}), &[("job.sh", script)]);
        assert_eq!(user.ends(id, "completed")["time_limit_s"], 120);
        assert_eq!(
            user.file(id, &format!("logs/heat-00{id}.out")).text(),
            format!("{id} 2 2 2 1(x2)\n0 0 yes 2\n1 1 yes 2\nalone\n")
        );
    }
}

#[test]
fn a_script_builds_on_the_first_node_runs_on_all_and_reads_what_every_rank_wrote() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;
    let script = r#"#PBS -l select=2:ncpus=1:mpiprocs=1
make -s && mpiexec ./ring | wc -l
mkdir parts; echo first > input; rm old
mpirun bash -c 'cat input > parts/$(hostname); ls old 2>/dev/null'
cat parts/*; echo second > input; rm parts/*
mpirun -np 2 cat input
module load mpich
mpicc ring.c -o other && mpirun ./other | grep -c 'sum 1'
"#;
    let files = [
        ("job.pbs", script),
        ("ring.c", &source("ring.c")),
        ("Makefile", "ring: ring.c\n\tmpicc $< -o $@\n"),
        ("old", ""),
    ];
    let id = user.submit_texts(json!({"mpi": "openmpi"}), &files);
    user.ends(id, "completed");
    assert_eq!(
        user.file(id, "job.pbs.o1").text(),
        "2\nfirst\nfirst\nsecond\nsecond\n2\n"
    );

    let listed = user.get("/api/v1/jobs/1/files").json();
    let written = listed["items"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|file| file["origin"] == "output")
        .map(|file| file["path"].as_str().unwrap());
    assert_eq!(
        written.collect::<Vec<_>>(),
        ["input", "job.pbs.e1", "job.pbs.o1", "other", "ring"]
    );
}

#[test]
fn what_ranks_rename_or_write_again_is_neither_undone_nor_lost() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;
    let script = r#"#SBATCH -N 2
mkdir ~/results; cd ~/results; touch old.0 old.1
srun sh -c 'mv old.$SLURM_PROCID new.$SLURM_PROCID'
for step in a b; do srun sh -c "echo $step\$SLURM_PROCID >> out"; mv out out.$step; done
echo * $(sort out.*)
cd /tmp; srun true
"#;
    let id = user.submit_texts(json!({}), &[("job.sh", script)]);
    assert_has(
        &user.ends(id, "completed")["notes"],
        "Ranks were started in /tmp",
    );
    assert_eq!(user.log(id), "new.0 new.1 out.a out.b a0 a1 b0 b1\n");
    user.file(id, "results/new.1").expect(200);
}

#[test]
fn steps_that_run_at_once_get_cores_of_their_own() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;
    let script = r#"#SBATCH -N 2 -n 2
mkfifo /tmp/gate; exec 3<> /tmp/gate
srun -n1 --exclusive sh -c 'touch /tmp/begun; read go < /tmp/gate; hostname' > first &
until [ -e /tmp/begun ]; do sleep 0.02; done
srun -n1 --exclusive --export=ALL,A=b -o second.%j sh -c 'echo $(hostname) $SLURM_NTASKS $A'
echo >&3; wait; cat first second.$SLURM_JOB_ID
srun -w bee2 hostname
"#;
    for mpi in ["openmpi", "mpich"] {
        let id = user.submit_texts(json!({"mpi": mpi}), &[("job.sh", script)]);
        user.ends(id, "completed");
        assert_eq!(user.log(id), "bee1\nbee2 1 b\nbee2\n");
    }
}

#[test]
fn a_program_never_runs_under_another_mpis_launcher_however_it_is_called() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;
    let run = |lines: &str| {
        let script = format!(
            "#PBS -l nodes=2\nexport PATH=/usr/bin:$PATH\nmkdir bin; mpicc.mpich ring.c -o bin/a\n{lines}\n"
        );
        user.submit_texts(
            json!({"mpi": "openmpi"}),
            &[("job.pbs", &script), ("ring.c", &source("ring.c"))],
        )
    };
    let built = user.submit(
        json!({"nodes": 2, "build": "mpicc.mpich ring.c -o ring"}),
        &crate::harness::program("ring.c"),
    );
    for id in [
        built,
        run("cd bin; EXE=./a; mpirun $EXE"),
        run("ml mpich; /share/apps/bin/mpiexec.hydra sh -c bin/a"),
    ] {
        user.ends(id, "completed");
        assert_eq!(user.log(id).matches("sum 1, wrong 0").count(), 2);
    }
    assert_has(
        &user.ends(run("mpirun sh -c bin/a; echo done"), "mpi_abort")["outcome"],
        "linked to another MPI",
    );
}

#[test]
fn only_the_last_launch_decides_and_harmless_failing_lines_do_not() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let run = |lines: &str| {
        user.submit_texts(
            json!({}),
            &[
                ("job.pbs", &format!("#PBS -l procs=2\n{lines}\necho done\n")),
                ("fail.c", &source("fail.c")),
            ],
        )
    };
    user.ends(
        run("rm absent\nmpirun ./fail segv\nmpirun true"),
        "completed",
    );
    assert_has(
        &user.ends(run("mpirun true\nmpirun ./fail segv | tee log"), "signal")["outcome"],
        "Rank 1 on",
    );
    assert_has(
        &user.ends(run("mpirun ./fail abort 0"), "mpi_abort")["outcome"],
        "MPI_Abort with code 0",
    );
    assert_has(
        &user.ends(
            run("mpirun ./fail exit 0 || true\nmpirun /absent"),
            "exit_code",
        )["notes"],
        "/absent\\\" was not found",
    );
}

#[test]
fn ranks_that_are_stopped_can_still_be_heard_through_a_pipe() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;
    let rank = "trap 'echo saved; exit' TERM; echo up; while :; do sleep 0.05; done";
    let id = user.submit_texts(
        json!({"nodes": 2, "command": "mpirun bash rank.txt | tee kept"}),
        &[("rank.txt", rank)],
    );
    user.wait_for_output(id, "up", 2);
    user.cancel(id);
    user.ends(id, "cancelled");
    assert_eq!(user.file(id, "kept").text(), "up\nup\nsaved\nsaved\n");
}

#[test]
fn what_would_change_the_result_is_refused_by_name_and_line() {
    let cluster = Cluster::start();
    for (directive, cause) in [
        ("#PBS -l nodes=1:gpus=2", "GPUs"),
        ("#SBATCH --gres=gpu:1", "GPUs"),
        ("#PBS -l walltime=1h", "walltime=1h"),
        ("#SBATCH --dependency=singleton", "singleton"),
    ] {
        let detail = cluster
            .admin
            .upload(
                json!({}),
                &[(
                    "job.sh",
                    format!("#!/bin/bash\n{directive}\ntrue\n").as_bytes(),
                )],
            )
            .refusal(422, "invalid");
        assert_has(&detail, "Line 2 of job.sh");
        assert_has(&detail, cause);
    }
}
