//! Torque's commands.

use std::fs;
use std::process::Command;

use crate::harness::{Cluster, SKEP, assert_has, outcome, source, write_files};

#[test]
fn qsub_sends_the_folder_and_fetch_brings_back_the_output_files() {
    let cluster = Cluster::with_workers(2, "");
    let user = cluster.user("ada");
    let folder = cluster.path("work");
    let script = "#PBS -N old -l nodes=1,walltime=30 -v GIVEN\ncd $PBS_O_WORKDIR\nmpirun ./ring | wc -l\necho $GIVEN $SET $OTHER $SKEP_TOKEN $1 *.dat\n";
    write_files(
        &folder,
        &[
            ("jobs/run", script),
            ("ring.c", &source("ring.c")),
            ("in.dat", ""),
            ("huge.dat", ""),
            (".skepignore", "huge*"),
        ],
    );
    let skep = |args: &[&str]| {
        outcome(
            user.skep(args)
                .current_dir(&folder)
                .envs([("GIVEN", "a"), ("OTHER", "c")]),
        )
    };

    assert_eq!(
        skep(&[
            "qsub",
            "-N",
            "new",
            "-lnodes=2:ppn=2",
            "-j",
            "oe",
            "-v",
            "SET=b",
            "-F",
            "'x y'",
            "jobs/run"
        ]),
        (0, "1.skep\n".into(), String::new())
    );
    assert_eq!(user.ends(1, "completed")["time_limit_s"], 30);
    assert_eq!(skep(&["fetch", "1"]).1, "./new.o1\n");
    assert_eq!(
        fs::read_to_string(folder.join("new.o1")).unwrap(),
        "4\na b x y in.dat\n"
    );

    std::os::unix::fs::symlink(SKEP, cluster.path("qsub")).unwrap();
    let mut piped = Command::new("bash");
    piped
        .args(["-c", "echo 'echo $OTHER $SKEP_TOKEN' | ../qsub -V -z"])
        .current_dir(&folder);
    assert_eq!(
        outcome(piped.envs([
            ("SKEP_URL", &*cluster.url),
            ("SKEP_TOKEN", &user.token),
            ("OTHER", "c")
        ]))
        .1,
        ""
    );
    user.ends(2, "completed");
    assert_eq!(user.file(2, "STDIN.o2").text(), "c\n");

    let (code, printed, said) = skep(&["qsub", "-l", "nodes=9", "jobs/run"]);
    assert_eq!((code, &*printed), (1, ""));
    assert_has(said, "9 nodes is more than queue \"batch\" has");
}

#[test]
fn qstat_qdel_and_pbsnodes_have_torques_shapes_and_exit_codes() {
    let cluster = Cluster::with_workers(1, "");
    let user = cluster.user("ada");
    let skep = |args: &[&str]| outcome(&mut user.skep(args));
    assert_eq!(skep(&["qstat"]), (0, String::new(), String::new()));
    for _ in 0..2 {
        user.submit_spec(
            serde_json::json!({"name": "long name of a simulation", "ranks": 2, "command": "echo up; sleep 60"}),
        );
    }
    user.wait_for_output(1, "up", 1);

    let table = skep(&["qstat"]).1;
    let lines: Vec<&str> = table.lines().collect();
    assert_eq!(
        lines[0],
        "Job ID                    Name             User            Time Use S Queue"
    );
    assert_eq!(
        lines[1],
        "------------------------- ---------------- --------------- -------- - ---------------"
    );
    assert_eq!(
        lines[3],
        "2.skep                    long_name_of_a_s ada                    0 Q batch"
    );
    let wide = skep(&["qstat", "-rn1", "-u", "ada"]).1;
    let cells: Vec<&str> = wide.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(
        [cells[0], cells[5], cells[6], cells[8], cells[9], cells[11]],
        ["1.skep", "1", "2", "01:00:00", "R", "bee1"]
    );
    assert_has(
        skep(&["qstat", "-f", "2.skep@head"]).1,
        "    job_state = Q\n",
    );
    assert_has(
        skep(&["qstat", "-Q"]).1,
        "batch                0     2   yes   yes     1     1",
    );
    assert_has(
        skep(&["pbsnodes", "-a"]).1,
        "bee1\n     state = job-exclusive\n     np = 2\n",
    );
    assert_eq!(
        [
            skep(&["pbsnodes", "-l"]).1,
            skep(&["pbsnodes", "-l", "all"]).1
        ],
        ["", "bee1                 job-exclusive\n"]
    );

    for command in ["qstat", "qdel"] {
        assert_eq!(
            skep(&[command, "99"]),
            (
                153,
                String::new(),
                format!("{command}: Unknown Job Id 99.skep\n")
            )
        );
    }
    assert_eq!(skep(&["qdel", "all"]).0, 0);
    [1, 2]
        .into_iter()
        .for_each(|id| drop(user.ends(id, "cancelled")));
    assert_has(skep(&["qstat", "-f", "1"]).1, "    exit_status = 271\n");
    assert_eq!(skep(&["qstat"]).1.matches(" C batch").count(), 2);
    user.shell("true");
    assert_eq!(skep(&["qdel", "3"]).0, 170);
}

#[test]
fn torques_and_mauis_other_commands_steer_and_explain_jobs() {
    let cluster = Cluster::with_workers(1, "");
    let user = cluster.user("ada");
    let folder = cluster.path("work");
    write_files(
        &folder,
        &[(
            "job",
            "#PBS -l nodes=bee1:ppn=2,walltime=10:00\necho $PBS_JOBID $PBS_ARRAYID $PBS_QUEUE\n",
        )],
    );
    let run = |user: &crate::harness::User, line: &str| {
        outcome(
            user.skep(&line.split(' ').collect::<Vec<_>>())
                .current_dir(&folder),
        )
    };
    let printed = |line: &str| {
        let (code, printed, said) = run(&user, line);
        assert_eq!(code, 0, "{line}: {said}");
        printed
    };
    let states = |line: &str| {
        printed(line)
            .lines()
            .skip(2)
            .map(|row| format!("{} {}", row[..25].trim(), &row[68..69]))
            .collect::<Vec<_>>()
            .join(", ")
    };
    user.occupy(serde_json::json!({"ranks": 2}));
    assert_eq!(printed("qsub -t 3,5 job"), "2[].skep\n");
    assert_eq!(
        printed("qsub -W depend=afterokarray:2[].skep job"),
        "5.skep\n"
    );
    assert_has(
        run(&user, "qsub -W depend=afterok:2[4] job").2,
        "Job 2 has no member 4",
    );
    assert_has(
        printed("submit --dry-run --command true --depend afterok:2_5"),
        "Waiting for job 4 to succeed",
    );
    printed("qsub -a 209901010000 job");
    printed("qhold -h u 2[5].skep");
    assert_eq!(states("qstat"), "1.skep R, 2[].skep Q, 5.skep H, 6.skep W");
    assert_eq!(states("qstat -t 2[]"), "2[3].skep Q, 2[5].skep H");

    printed("qalter -l walltime=5:00 -N new 5 6");
    assert_has(printed("qstat -f 6"), "Resource_List.walltime = 00:05:00");
    for (line, cause) in [
        ("qalter -l nodes=2 5", "2 nodes is more than"),
        ("qalter -o x 5", "cannot be changed"),
        ("qalter -l cput=1 5", "no meaning here: -l cput=1"),
        ("qrun 6", "Only an admin"),
    ] {
        assert_has(run(&user, line).2, cause);
    }
    assert_eq!(
        [run(&user, "qhold 1").0, run(&user, "qrls 2[4]").0],
        [170, 153]
    );
    assert_has(
        printed("showq"),
        "Total Jobs: 4   Active Jobs: 1   Idle Jobs: 1   Blocked Jobs: 2",
    );
    assert_has(
        printed("showstart 2[3]"),
        "job 2[3] requires 2 procs for 00:10:00\nEarliest start in",
    );
    assert_has(printed("showres -n 1"), "01:00:00  bee1");
    assert_has(printed("checkjob 5"), "Waiting for job 2 to succeed.");
    assert_has(printed("checknode bee1"), "Dedicated Resources:   PROCS: 2");

    assert_has(run(&cluster.admin, "qrun 6").2, "6.skep has been put first");
    printed("qrls 2[]");
    printed("qdel 1");
    user.ends(5, "completed");
    assert_eq!(user.file(2, "job.o2-5").text(), "2[5].skep 5 batch\n");
    assert_has(printed("tracejob 6"), "S  Put first by admin.");
    assert_has(printed("showstats -u"), "\nada   5  ");
}
