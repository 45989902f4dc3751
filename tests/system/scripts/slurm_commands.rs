//! Slurm's commands, on a user's own machine and within shells and jobs.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use skep_model::SLURM_COMMANDS;

use crate::harness::{
    Cluster, Lan, SKEP, Slurm, User, assert_has, outcome, require_root, wait_until, write_files,
};

const SESSION: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/slurm_commands/session.sh"
);

/// Runs the session in a new folder, and returns what it printed.
fn transcript(mut command: Command, folder: &Path) -> String {
    fs::create_dir(folder).unwrap();
    let (code, stdout, stderr) = outcome(command.args(["60", "bash", SESSION]).current_dir(folder));
    assert_eq!(code, 0, "{stdout}{stderr}");
    stdout
}

#[test]
#[ignore = "it takes root"]
fn the_commands_print_what_slurms_own_do() {
    require_root();
    let lan = Lan::new("cmds", 2);
    let mut expected = String::new();
    let mut expected_output = String::new();
    lan.at_hub(|| {
        let slurm = Slurm::with_named_nodes(&lan, 4);
        let folder = slurm.folder.path().join("session");
        let mut command = slurm.command("timeout");
        command.env("SACCT_SOURCE", "--completion");
        expected = transcript(command, &folder);
        expected_output = fs::read_to_string(folder.join("slurm-1.out")).unwrap();
        slurm.wait_until_idle();
    });
    assert_eq!(expected_output, "first 7 a -n 2\nmore\n");

    let cluster = Cluster::with_workers_of(2, 4, "");
    let user = cluster.user("root");
    let links = cluster.path("links");
    fs::create_dir(&links).unwrap();
    for name in SLURM_COMMANDS {
        std::os::unix::fs::symlink(SKEP, links.join(name)).unwrap();
    }
    let mut command = Command::new("timeout");
    command
        .env("PATH", format!("{}:/usr/bin:/bin", links.display()))
        .env("SKEP_URL", &cluster.url)
        .env("SKEP_TOKEN", &user.token);
    let found = transcript(command, &cluster.path("session"));

    let pairs = expected.split("\n$ ").zip(found.split("\n$ "));
    let differences: Vec<String> = pairs
        .filter(|(expected, found)| expected != found)
        .map(|(expected, found)| format!("Slurm: {expected}\nSkep:  {found}"))
        .collect();
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
    assert_eq!(user.file(1, "slurm-1.out").text(), "first 7 a -n 2\n");
}

#[test]
fn arrays_are_listed_by_member_and_other_users_jobs_are_not() {
    let cluster = Cluster::with_workers(1, "");
    let ada = cluster.user("ada");
    let bob = cluster.user("bob");
    let command = "trap 'exit 4' USR1; echo up; sleep 300 & wait";
    ada.submit_spec(json!({"array": "1-5000%1", "name": "sweep", "command": command}));
    ada.wait_for_output(2, "up", 1);

    assert_eq!(
        ada.prints("squeue -h -o %i,%t,%r"),
        "1_[2-5000%1],PD,JobArrayTaskLimit\n1_1,R,None\n"
    );
    assert_eq!(ada.prints("squeue -h -r").lines().count(), 5000);
    assert_eq!(bob.prints("squeue -h -u ada"), "");
    assert_eq!(bob.prints("sacct -n -j 1"), "");
    let (code, _, stderr) = bob.run("scancel 1", "");
    assert_eq!(code, 1);
    assert_has(stderr, "Access/permission denied");

    ada.prints("scontrol hold 1");
    ada.prints("scancel --batch --signal=USR1 1");
    ada.ends(2, "exit_code");
    assert_eq!(
        ada.prints("sacct -nP --name sweep -o JobID,State,ExitCode"),
        "1_1|FAILED|4:0\n1_1.batch|FAILED|4:0\n1_[2-5000%1]|PENDING|0:0\n"
    );
    ada.prints("scancel --me");
    ada.wait(1);
}

/// Runs a script in a shell of this user's, and returns its standard output.
#[track_caller]
fn in_shell(user: &User, script: &str) -> String {
    let (code, stdout, stderr) = user.run("shell", script);
    assert_eq!(code, 0, "{stdout}{stderr}");
    stdout
}

const CHAIN: &str = r#"#!/bin/bash
#SBATCH -o chain.out --open-mode=append
echo "round ${1:-1} of $WHO in $PWD from $SLURM_SUBMIT_DIR after $(cat .rounds 2>/dev/null)"
printf x >>.rounds
[[ $1 == 2 ]] || sbatch -Q "$0" 2
"#;

#[test]
fn a_shell_submits_in_place_and_a_script_submits_its_successor() {
    let cluster = Cluster::with_workers(1, "");
    let ada = cluster.user("ada");
    ada.put("/api/v1/home/files/lab/chain.sh", CHAIN.as_bytes())
        .expect(200);

    let printed = in_shell(
        &ada,
        r#"set -e
cd lab; mkdir sub
WHO=ada sbatch --wait --parsable chain.sh
while [[ $(squeue -h) ]]; do sleep 0.05; done
cat chain.out
echo input >sub/wrap.in
sbatch -QW -c 2 -D sub -i %x.in -o ~/logs/%x.log \
    --wrap 'echo $PWD $SLURM_SUBMIT_DIR $OMP_NUM_THREADS $(cat)'
cat ~/logs/wrap.log
echo 'echo $PBS_O_WORKDIR $PBS_O_HOME' | qsub -N pbs
while [[ $(squeue -h) ]]; do sleep 0.05; done
cat pbs.o4
echo 'int main() { return !fopen("made", "w"); }' | sed '1i #include <stdio.h>' >make.c
skep run make.c </dev/null
salloc -Q ls made
cd /tmp
sbatch --wrap true 2>&1 || echo "exit code $?"
"#,
    );
    let lines: Vec<&str> = printed.lines().collect();
    assert_eq!(
        lines[..7],
        [
            "1",
            "round 1 of ada in /home/ada/lab from /home/ada/lab after ",
            "round 2 of ada in /home/ada/lab from /home/ada/lab after x",
            "/home/ada/lab/sub /home/ada/lab 2 input",
            "4.skep",
            "/home/ada/lab /home/ada",
            "made",
        ]
    );
    assert_has(lines[7], "sbatch: error: No other job can see /tmp.");
    assert_eq!(lines[8], "exit code 1");

    a_job_on_a_copy_passes_on_its_folder_as_it_is(&cluster, &ada);
}

fn a_job_on_a_copy_passes_on_its_folder_as_it_is(cluster: &Cluster, ada: &User) {
    let folder = cluster.path("work");
    write_files(&folder, &[("chain.sh", CHAIN)]);
    let mut sbatch = ada.skep(&["sbatch", "--wait", "--parsable", "chain.sh"]);
    let (code, stdout, stderr) = outcome(sbatch.current_dir(folder).env("WHO", "me"));
    assert_eq!(code, 0, "{stderr}");

    let successor = stdout.trim().parse::<i64>().unwrap() + 1;
    ada.ends(successor, "completed");
    assert_eq!(
        ada.file(successor, "chain.out").text(),
        "round 1 of me in /job from /job after \nround 2 of me in /job from /job after x\n"
    );
}

#[test]
fn an_allocation_has_its_systems_variables_and_is_cancelled_by_an_interrupt() {
    let cluster = Cluster::with_workers(1, "");
    let ada = cluster.user("ada");

    // The first step must end though its input stays open and silent.
    let typed = "srun sleep 0.1 < <(sleep 300)\nsrun -l printenv SLURM_NTASKS | sort\nsrun --pty printenv SLURM_STEP_ID\nexit 5\n";
    let (code, stdout, stderr) = ada.run("salloc -n2", typed);
    assert_eq!((code, stdout.as_str()), (5, "0: 2\n1: 2\n2\n"), "{stderr}");
    assert_has(
        stderr,
        "salloc: Granted job allocation 1\nsalloc: Relinquishing job allocation 1\n",
    );

    let (_, stdout, _) = ada.run("qsub -I -l procs=2", "echo $PBS_ENVIRONMENT $PBS_NP\n");
    assert_has(stdout, "qsub: job 2.skep ready\n\nPBS_INTERACTIVE 2\n");

    let errors = cluster.path("errors");
    let mut srun = ada.skep(&["srun", "--hold", "--pty", "bash"]);
    let mut srun = srun
        .stderr(fs::File::create(&errors).unwrap())
        .spawn()
        .unwrap();
    wait_until("srun to wait", || {
        fs::read_to_string(&errors)
            .unwrap()
            .contains("job 3 queued and waiting")
    });
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&srun),
        rustix::process::Signal::INT,
    )
    .unwrap();
    assert_eq!(srun.wait().unwrap().code(), Some(1));
    ada.ends(3, "cancelled");
}
