//! PBS and Slurm scripts, and what they expect of a cluster.

use serde_json::json;

use crate::harness::{Cluster, assert_has, program, source};
use crate::system::support::column;

#[test]
fn a_pbs_script_has_its_variables_node_file_and_output_files() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;
    let script = "#!/bin/sh\n\
         #PBS -N sim -q long\n\
         #PBS -l nodes=2:ppn=2,walltime=2:00\n\
         #PBS -m abe\n\
         source /etc/profile.d/modules.sh\n\
         module purge\n\
         module load gcc/9.3 mpich/3.3\n\
         cd $PBS_O_WORKDIR\n\
         echo $PBS_JOBID $PBS_JOBNAME $PBS_NP $PBS_NUM_NODES $PBS_NUM_PPN $(uniq -c \
         $PBS_NODEFILE | awk '{print $1}')\n\
         mpirun -machinefile $PBS_NODEFILE -np $PBS_NP ./ring > ring.out\n\
         grep -c 'sum 6, wrong 0' ring.out\n\
         echo warning >&2\n";
    let files = [("job.pbs", script), ("ring.c", &source("ring.c"))];
    let id = user.submit_texts(json!({}), &files);
    let job = user.ends(id, "completed");
    assert_eq!(job["name"], "sim");
    assert_eq!(job["ranks"], 4);
    assert_eq!(job["time_limit_s"], 120);
    assert_has(&job["mpi"], "mpich/");

    for note in ["no queue \\\"long\\\"", "asks for mail", "gcc/9.3"] {
        assert_has(&job["notes"], note);
    }
    assert_eq!(user.file(id, "sim.o1").text(), "1.skep sim 4 2 2 2 2\n4\n");
    assert_has(user.file(id, "sim.e1").text(), "warning\n");
}

#[test]
fn a_slurm_script_has_its_variables_srun_and_output_pattern() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;
    let script = "#!/bin/bash\n\
         #SBATCH --job-name=heat -N 2 --ntasks-per-node=1 -c 2\n\
         #SBATCH --time 2\n\
         #SBATCH -o logs/%x-%3j.out\n\
         echo $SLURM_JOB_ID $SLURM_NTASKS $SLURM_JOB_NUM_NODES $SLURM_CPUS_PER_TASK \
         $SLURM_TASKS_PER_NODE\n\
         export MINE=yes\n\
         srun bash -c 'echo $SLURM_PROCID $SLURM_NODEID $MINE $OMP_NUM_THREADS' | sort\n\
         srun -n 1 echo alone >&2\n";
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

    let mut written = user.list("jobs/1/files");
    written.retain(|file| file["origin"] == "output");
    assert_eq!(
        column(&written, "path"),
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
    let job = user.ends(id, "completed");
    assert_has(&job["notes"], "Ranks were started in /tmp");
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
            "#PBS -l nodes=2\n\
             export PATH=/usr/bin:$PATH\n\
             mkdir bin; mpicc.mpich ring.c -o bin/a\n\
             {lines}\n"
        );
        user.submit_texts(
            json!({"mpi": "openmpi"}),
            &[("job.pbs", &script), ("ring.c", &source("ring.c"))],
        )
    };
    let spec = json!({"nodes": 2, "build": "mpicc.mpich ring.c -o ring"});
    let built = user.submit(spec, &program("ring.c"));
    for id in [
        built,
        run("cd bin; EXE=./a; mpirun $EXE"),
        run("ml mpich; /share/apps/bin/mpiexec.hydra sh -c bin/a"),
    ] {
        user.ends(id, "completed");
        assert_eq!(user.log(id).matches("sum 1, wrong 0").count(), 2);
    }
    let job = user.ends(run("mpirun sh -c bin/a; echo done"), "mpi_abort");
    assert_has(&job["outcome"], "linked to another MPI");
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
    let job = user.ends(run("mpirun true\nmpirun ./fail segv | tee log"), "signal");
    assert_has(&job["outcome"], "Rank 1 on");

    let job = user.ends(run("mpirun ./fail abort 0"), "mpi_abort");
    assert_has(&job["outcome"], "MPI_Abort with code 0");
    let job = user.ends(
        run("mpirun ./fail exit 0 || true\nmpirun /absent"),
        "exit_code",
    );
    assert_has(&job["notes"], "/absent\\\" was not found");
}

#[test]
fn ranks_that_are_stopped_can_still_be_heard_through_a_pipe() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;
    let rank = "trap 'echo saved; exit' TERM; echo up; while :; do sleep 0.05; done";
    let spec = json!({"nodes": 2, "command": "mpirun bash rank.txt | tee kept"});
    let id = user.submit_texts(spec, &[("rank.txt", rank)]);
    user.wait_for_output(id, "up", 2);
    user.cancel(id);
    user.ends(id, "cancelled");
    assert_eq!(user.file(id, "kept").text(), "up\nup\nsaved\nsaved\n");
}

#[test]
fn what_would_change_the_result_is_refused_by_name_and_line() {
    let cluster = Cluster::start();
    for (directive, cause) in [
        ("#PBS -l nodes=1:mics=2", "accelerators"),
        ("#SBATCH --gres=gpu:a100:two", "GPUs"),
        ("#PBS -l walltime=1h", "walltime=1h"),
        ("#SBATCH --dependency=singleton", "singleton"),
    ] {
        let script = format!("#!/bin/bash\n{directive}\ntrue\n");
        let reply = cluster
            .admin
            .upload(json!({}), &[("job.sh", script.as_bytes())]);
        let detail = reply.refusal(422, "invalid");
        assert_has(&detail, "Line 2 of job.sh");
        assert_has(&detail, cause);
    }
}
