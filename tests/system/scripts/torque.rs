//! Torque's and Maui's commands.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::harness::{Cluster, SKEP, User, assert_has, outcome, source, write_files};

/// Runs `skep` in a folder with the words of `line`, and returns its outcome.
fn run_in(user: &User, folder: &Path, line: &str) -> (i32, String, String) {
    let args: Vec<&str> = line.split(' ').collect();
    outcome(user.skep(&args).current_dir(folder))
}

/// Checks that the command succeeds, and returns its standard output.
#[track_caller]
fn prints_in(user: &User, folder: &Path, line: &str) -> String {
    let (code, stdout, stderr) = run_in(user, folder, line);
    assert_eq!(code, 0, "{line}: {stderr}");
    stdout
}

#[test]
fn qsub_sends_the_folder_and_fetch_brings_back_the_output_files() {
    let cluster = Cluster::with_workers(2, "");
    let user = cluster.user("ada");
    let folder = cluster.path("work");
    let script = "#PBS -N old -l nodes=1,walltime=30 -v GIVEN\n\
         cd $PBS_O_WORKDIR\n\
         mpirun ./ring | wc -l\n\
         echo $GIVEN $SET $OTHER $SKEP_TOKEN $1 *.dat\n";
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

    flags_override_the_scripts_directives(&user, &folder);
    a_link_named_qsub_reads_a_script_from_its_input(&cluster, &user, &folder);

    let (code, stdout, stderr) =
        skep_with_variables(&user, &folder, &["qsub", "-l", "nodes=9", "jobs/run"]);
    assert_eq!(code, 1);
    assert_eq!(stdout, "");
    assert_has(stderr, "9 nodes is more than queue \"batch\" has");
}

/// Runs `skep` with one variable that the script asks for, and one that it does not.
fn skep_with_variables(user: &User, folder: &Path, args: &[&str]) -> (i32, String, String) {
    let mut command = user.skep(args);
    command.envs([("GIVEN", "a"), ("OTHER", "c")]);
    outcome(command.current_dir(folder))
}

fn flags_override_the_scripts_directives(user: &User, folder: &Path) {
    let args = [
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
        "jobs/run",
    ];
    let submitted = skep_with_variables(user, folder, &args);
    assert_eq!(submitted, (0, "1.skep\n".into(), String::new()));
    assert_eq!(user.ends(1, "completed")["time_limit_s"], 30);

    assert_eq!(prints_in(user, folder, "fetch 1"), "./new.o1\n");
    let output = fs::read_to_string(folder.join("new.o1")).unwrap();
    assert_eq!(output, "4\na b x y in.dat\n");
}

fn a_link_named_qsub_reads_a_script_from_its_input(cluster: &Cluster, user: &User, folder: &Path) {
    std::os::unix::fs::symlink(SKEP, cluster.path("qsub")).unwrap();
    let mut shell = Command::new("bash");
    shell.args(["-c", "echo 'echo $OTHER $SKEP_TOKEN' | ../qsub -V -z"]);
    shell
        .env("SKEP_URL", &cluster.url)
        .env("SKEP_TOKEN", &user.token);
    shell.env("OTHER", "c").current_dir(folder);

    let (_, stdout, _) = outcome(&mut shell);
    assert_eq!(stdout, "");
    user.ends(2, "completed");
    // `-V` passes on every variable but the token.
    assert_eq!(user.file(2, "STDIN.o2").text(), "c\n");
}

#[test]
fn qstat_qdel_and_pbsnodes_have_torques_shapes_and_exit_codes() {
    let cluster = Cluster::with_workers(1, "");
    let user = cluster.user("ada");
    assert_eq!(user.run("qstat", ""), (0, String::new(), String::new()));

    // The first job takes both cores, so the second waits.
    for _ in 0..2 {
        user.submit_spec(json!({
            "name": "long name of a simulation",
            "ranks": 2,
            "command": "echo up; sleep 60",
        }));
    }
    user.wait_for_output(1, "up", 1);

    qstat_shows_a_running_and_a_waiting_job(&user);
    pbsnodes_shows_a_full_node(&user);
    qdel_cancels_jobs_and_has_torques_exit_codes(&user);
}

fn qstat_shows_a_running_and_a_waiting_job(user: &User) {
    let table = user.prints("qstat");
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

    let wide = user.prints("qstat -rn1 -u ada");
    let cells: Vec<&str> = wide.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(
        [cells[0], cells[5], cells[6], cells[8], cells[9], cells[11]],
        ["1.skep", "1", "2", "01:00:00", "R", "bee1"]
    );

    assert_has(user.prints("qstat -f 2.skep@head"), "    job_state = Q\n");
    assert_has(
        user.prints("qstat -Q"),
        "batch                0     2   yes   yes     1     1",
    );
}

fn pbsnodes_shows_a_full_node(user: &User) {
    assert_has(
        user.prints("pbsnodes -a"),
        "bee1\n     state = job-exclusive\n     np = 2\n",
    );
    assert_eq!(user.prints("pbsnodes -l"), "");
    assert_eq!(
        user.prints("pbsnodes -l all"),
        "bee1                 job-exclusive\n"
    );
}

fn qdel_cancels_jobs_and_has_torques_exit_codes(user: &User) {
    for command in ["qstat", "qdel"] {
        let unknown = (
            153,
            String::new(),
            format!("{command}: Unknown Job Id 99.skep\n"),
        );
        assert_eq!(user.run(&format!("{command} 99"), ""), unknown);
    }

    user.prints("qdel all");
    for id in [1, 2] {
        user.ends(id, "cancelled");
    }
    assert_has(user.prints("qstat -f 1"), "    exit_status = 271\n");
    assert_eq!(user.prints("qstat").matches(" C batch").count(), 2);

    // A job that has ended cannot be cancelled.
    user.shell("true");
    let (code, ..) = user.run("qdel 3", "");
    assert_eq!(code, 170);
}

#[test]
fn torques_and_mauis_other_commands_steer_and_explain_jobs() {
    let cluster = Cluster::with_workers(1, "");
    let user = cluster.user("ada");
    let folder = cluster.path("work");
    let script =
        "#PBS -l nodes=bee1:ppn=2,walltime=10:00\necho $PBS_JOBID $PBS_ARRAYID $PBS_QUEUE\n";
    write_files(&folder, &[("job", script)]);
    user.occupy(json!({"ranks": 2}));

    qsub_takes_arrays_dependencies_and_start_times(&user, &folder);

    user.prints("qhold -h u 2[5].skep");
    assert_eq!(
        states(&user, "qstat"),
        "1.skep R, 2[].skep Q, 5.skep H, 6.skep W"
    );
    assert_eq!(states(&user, "qstat -t 2[]"), "2[3].skep Q, 2[5].skep H");

    user.prints("qalter -l walltime=5:00 -N new 5 6");
    assert_has(
        user.prints("qstat -f 6"),
        "Resource_List.walltime = 00:05:00",
    );

    what_cannot_be_done_is_refused(&user);
    mauis_commands_explain_the_queue(&user);

    let (_, _, stderr) = cluster.admin.run("qrun 6", "");
    assert_has(stderr, "6.skep has been put first");
    user.prints("qrls 2[]");
    user.prints("qdel 1");
    user.ends(5, "completed");
    assert_eq!(user.file(2, "job.o2-5").text(), "2[5].skep 5 batch\n");
    assert_has(user.prints("tracejob 6"), "S  Put first by admin.");
    assert_has(user.prints("showstats -u"), "\nada   5  ");
}

/// Returns the id and the state of each row that a `qstat` line prints.
fn states(user: &User, line: &str) -> String {
    let table = user.prints(line);
    let id_and_state = |row: &str| format!("{} {}", row[..25].trim(), &row[68..69]);
    let rows: Vec<String> = table.lines().skip(2).map(id_and_state).collect();
    rows.join(", ")
}

/// Submits the array 2 with the members 3 and 4, job 5 which waits for the array, and job 6 which
/// waits for the year 2099.
fn qsub_takes_arrays_dependencies_and_start_times(user: &User, folder: &Path) {
    let prints = |line: &str| prints_in(user, folder, line);
    assert_eq!(prints("qsub -t 3,5 job"), "2[].skep\n");
    assert_eq!(
        prints("qsub -W depend=afterokarray:2[].skep job"),
        "5.skep\n"
    );

    let (_, _, stderr) = run_in(user, folder, "qsub -W depend=afterok:2[4] job");
    assert_has(stderr, "Job 2 has no member 4");
    let plan = prints("submit --dry-run --command true --depend afterok:2_5");
    assert_has(plan, "Waiting for job 4 to succeed");

    prints("qsub -a 209901010000 job");
}

fn what_cannot_be_done_is_refused(user: &User) {
    for (line, cause) in [
        ("qalter -l nodes=2 5", "2 nodes is more than"),
        ("qalter -o x 5", "cannot be changed"),
        ("qalter -l cput=1 5", "no meaning here: -l cput=1"),
        ("qrun 6", "Only an admin"),
    ] {
        let (_, _, stderr) = user.run(line, "");
        assert_has(stderr, cause);
    }

    for (line, expected_code) in [("qhold 1", 170), ("qrls 2[4]", 153)] {
        let (code, ..) = user.run(line, "");
        assert_eq!(code, expected_code, "{line}");
    }
}

fn mauis_commands_explain_the_queue(user: &User) {
    for (line, expected) in [
        (
            "showq",
            "Total Jobs: 4   Active Jobs: 1   Idle Jobs: 1   Blocked Jobs: 2",
        ),
        (
            "showstart 2[3]",
            "job 2[3] requires 2 procs for 00:10:00\nEarliest start in",
        ),
        ("showres -n 1", "01:00:00  bee1"),
        ("checkjob 5", "Waiting for job 2 to succeed."),
        ("checknode bee1", "Dedicated Resources:   PROCS: 2"),
    ] {
        assert_has(user.prints(line), expected);
    }
}
