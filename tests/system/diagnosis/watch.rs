//! The watch in every language and kind of job. `verdicts.rs` tests MPI's rules.

use std::fs;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use serde_json::{Value, json};

use crate::harness::{
    Cluster, MPIS, User, assert_has, line_of, program, source, wait_for, wait_until,
};
use crate::system::support::column;

/// Returns `spec` for two ranks of a program that behaves as `how` says.
pub fn two_ranks(spec: &Value, how: &str) -> Value {
    let mut spec = spec.clone();
    spec["ranks"] = json!(2);
    spec["args"] = json!([how]);
    spec["time_limit_s"] = json!(60);
    spec
}

/// Returns the message for two ranks that each wait in `call` for the other.
fn receivers_deadlock(call: &str, file: &str) -> String {
    let at = format!("{file}:{}", line_of(file, "receive"));
    format!(
        "Deadlock. Rank 0 waits in {call} for rank 1 (tag 8) at {at}. Rank 1 waits in \
         {call} for rank 0 (tag 8) at {at}."
    )
}

/// Checks that the watch passes a correct run of a program, and places its two deadlocks.
#[track_caller]
fn assert_deadlocks_are_placed(user: &User, spec: Value, file: &str, receive: &str) {
    let submit = |how| user.submit(two_ranks(&spec, how), &program(file));
    let fine = submit("fine");
    // The other two reuse its build.
    user.starts(fine);
    let [receives, skips] = ["receive", "barrier"].map(submit);
    user.ends(fine, "completed");
    assert_eq!(user.findings(fine), [] as [Value; 0], "{spec}");

    let job = user.ends(receives, "deadlock");
    assert_has(
        &job["outcome"]["message"],
        &receivers_deadlock(receive, file),
    );

    let skipped = format!(
        "Rank 0 waits in MPI_Barrier for rank 1 at {file}:{}.",
        line_of(file, "barrier")
    );
    let job = user.ends(skips, "deadlock");
    assert_has(&job["outcome"]["message"], &skipped);
}

#[test]
fn deadlocks_are_placed_in_all_three_fortran_bindings_and_in_python() {
    let cluster = Cluster::with_workers_of(2, 3, "");
    for (mpi, binding) in MPIS
        .into_iter()
        .flat_map(|mpi| [1, 2, 3].map(|binding| (mpi, binding)))
    {
        let build = format!("mpifort -O2 -DBINDING={binding} stuck.F90");
        assert_deadlocks_are_placed(
            &cluster.admin,
            json!({"mpi": mpi, "nodes": 2, "build": build}),
            "stuck.F90",
            "MPI_Recv",
        );
    }
    assert_deadlocks_are_placed(
        &cluster.admin,
        json!({"nodes": 2}),
        "stuck.py",
        "MPI_Mprobe",
    );
}

#[test]
fn a_deadlock_in_a_scripts_second_launch_ends_it_and_is_shown_everywhere() {
    let cluster = Cluster::with_workers(2, "");
    let ada = cluster.user("ada");
    let script = "#PBS -l nodes=2:ppn=1\n\
         cd $PBS_O_WORKDIR\n\
         mpicxx -O2 -fpermissive -x c++ stuck.c -o stuck\n\
         mpirun ./stuck unreceived\n\
         mpirun ./stuck receive\n\
         echo went on\n";
    let files = [("job.pbs", script), ("stuck.c", &source("stuck.c"))];
    let id = ada.submit_texts(json!({}), &files);
    let job = ada.ends(id, "deadlock");
    assert_has(
        &job["outcome"]["message"],
        &receivers_deadlock("MPI_Recv", "stuck.c"),
    );
    assert!(!ada.log(id).contains("went on"));

    let findings = ada.findings(id);
    assert_eq!(
        column(&findings, "kind"),
        ["deadlock", "unreceived_message"]
    );
    assert_eq!(
        findings[0]["ranks"][1],
        json!({
            "rank": 1,
            "node": "bee2",
            "file": "stuck.c",
            "line": line_of("stuck.c", "receive"),
            "stack": null,
            "waits_for": [0],
        })
    );

    let page = cluster
        .anonymous()
        .log_in("ada")
        .get(&format!("/jobs/{id}"))
        .text();
    for shown in [page, ada.prints(&format!("show {id}"))] {
        assert_has(&shown, "1 - rank, 8, MPI_COMM_WORLD");
        assert_has(&shown, "that was never received");
    }
}

#[test]
fn skep_run_tells_of_a_deadlock_and_of_a_mistake_in_a_job_that_succeeds() {
    let cluster = Cluster::start();
    let run = |how: &str| {
        cluster.admin.run(
            &format!("run {} -n 2 -- {how}", program("stuck.c").display()),
            "",
        )
    };
    let (code, _, stderr) = run("receive");
    assert_eq!(code, 1, "{stderr}");
    let deadlock = receivers_deadlock("MPI_Recv", "stuck.c");
    assert_eq!(stderr.matches(&deadlock).count(), 1, "{stderr}");

    let (code, _, stderr) = run("unreceived");
    assert_eq!(code, 0);
    assert_has(
        &stderr,
        "Skep found 1 mistake.\nskep: Rank 0 sent a message to rank 1 (tag 3) at stuck.c:",
    );
    assert_has(
        &stderr,
        "MPI_Send(&value, 1, MPI_INT, 1, 3, MPI_COMM_WORLD);",
    );
}

#[test]
fn many_ranks_in_three_states_read_as_three_sentences() {
    let cluster = Cluster::with_workers_of(2, 16, "");
    let spec = json!({"ranks": 32, "args": ["crowd"]});
    let id = cluster.admin.submit(spec, &program("stuck.c"));
    cluster.admin.ends(id, "deadlock");
    let found = &cluster.admin.findings(id)[0];
    let parts = found["parts"].as_array().unwrap().iter();
    let sentences: Vec<_> = parts
        .map(|part| part["message"].as_str().unwrap())
        .map(|message| message.split(" at ").next().unwrap())
        .collect();
    assert_eq!(
        sentences,
        [
            "Rank 0 waits in MPI_Recv for rank 31 (tag 0)",
            "Ranks 1-30 wait in MPI_Barrier for ranks 0, 31",
            "Rank 31 has reached MPI_Finalize",
        ]
    );
    assert_eq!(
        found["advice"],
        "Rank 31 skipped MPI_Barrier, which every rank of the communicator must call."
    );
}

#[test]
fn a_job_that_may_only_be_slow_is_shown_as_stalled_and_left_to_run() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let id = user.submit(json!({"ranks": 2, "args": ["polls"]}), &program("stuck.c"));
    let found = wait_for("a finding", || user.findings(id).pop());
    let polls = format!(
        "polls with MPI_Iprobe at stuck.c:{}",
        line_of("stuck.c", "polls")
    );
    assert_eq!(found["kind"], "no_progress");
    assert_has(
        &found["message"],
        &format!("no progress for 30 s. Rank 0 {polls}. Rank 1 has been computing"),
    );

    let ranks = user.list(&format!("jobs/{id}/ranks"));
    assert_eq!(
        json!([ranks[0]["doing"], ranks[0]["message"], ranks[1]["doing"]]),
        json!(["polling", polls, "computing"])
    );
    assert_has(user.prints(&format!("profile {id}")), &polls);
    assert_eq!(user.cancel(id)["state"], "running");
    user.ends(id, "cancelled");
    assert_eq!(user.findings(id)[0]["kind"], "no_progress");
}

#[test]
fn without_the_watch_a_deadlock_lasts_until_the_time_limit() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let spec = json!({"ranks": 2, "args": ["receive"], "watch": false, "time_limit_s": 4});
    let id = user.submit(spec, &program("stuck.c"));
    user.ends(id, "time_limit");
    assert!(user.findings(id).is_empty());

    let (_, _, stderr) = user.run(&format!("profile {id}"), "");
    assert_has(stderr, "It ran without the watch.");
    let reply = user.rerun(id, json!({"strict": true}));
    assert_has(reply.refusal(422, "invalid"), "Strict mode needs the watch");
}

#[test]
fn a_program_that_the_probe_cannot_follow_runs_with_a_note() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let mpi = "int MPI_Init(int *c, char ***v) { return 0; }\n\
         int MPI_Send(void) { return 7; }\n\
         int MPI_Finalize(void) { return 0; }\n";
    let main = "int MPI_Init(int *, char ***), MPI_Send(void), MPI_Finalize(void);\n\
        int main(void) { MPI_Init(0, 0); return MPI_Send() - 7 + MPI_Finalize(); }\n";
    for (build, words) in [
        ("gcc -static main.c mpi.c", "static"),
        (
            "gcc -shared -fPIC mpi.c -o libother.so && gcc main.c ./libother.so",
            "MPI that Skep does not know",
        ),
    ] {
        let spec = json!({"command": format!("{build} && mpirun ./a.out"), "build": ""});
        let id = user.submit_texts(spec, &[("main.c", main), ("mpi.c", mpi)]);
        let job = user.ends(id, "completed");
        assert_has(&job["notes"], words);
    }
}

#[test]
fn a_forged_record_harms_no_other_job_and_no_page() {
    let cluster = Cluster::start();
    let ada = cluster.user("ada");
    let browser = cluster.anonymous().log_in("ada");
    let forgers: Vec<i64> = (1..=6)
        .map(|seed| {
            let spec = two_ranks(&json!({}), &seed.to_string());
            ada.submit(spec, &program("forger.c"))
        })
        .collect();
    for id in forgers {
        let job = ada.wait(id);
        let cause = &job["outcome"]["cause"];
        assert!(cause == "completed" || cause == "deadlock", "{job}");
        let profile = ada.get(&format!("/api/v1/jobs/{id}/profile"));
        assert!(profile.expect(200).json()["launches"][0].is_object());

        for page in [
            format!("/jobs/{id}"),
            format!("/jobs/{id}/profile"),
            format!("/api/v1/jobs/{id}/trace"),
        ] {
            browser.get(&page).expect(200);
        }
    }
    let submitted = ada.submit(two_ranks(&json!({}), "receive"), &program("stuck.c"));
    ada.ends(submitted, "deadlock");
    assert!(!cluster.server.output().contains("panicked"));
}

#[test]
fn a_deadlock_that_begins_while_the_server_is_away_is_found() {
    let shared = tempfile::tempdir().unwrap();
    fs::set_permissions(
        shared.path(),
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    let mut cluster =
        Cluster::with_workers(2, &format!("[[mounts]]\npath = {:?}\n", shared.path()));
    let signal = shared.path().join("go");
    let spec = json!({"nodes": 2, "args": ["later", signal]});
    let id = cluster.admin.submit(spec, &program("stuck.c"));
    wait_until("both ranks", || {
        let ranks = cluster.admin.list(&format!("jobs/{id}/ranks"));
        ranks.len() >= 2
    });

    cluster.server.kill();
    fs::write(signal, "").unwrap();
    cluster.start_server_again();
    let job = cluster.admin.ends(id, "deadlock");
    assert_has(
        &job["outcome"]["message"],
        &receivers_deadlock("MPI_Recv", "stuck.c"),
    );
}

/// Makes the kernel refuse `PR_GET_AUXV`, for this thread and all that it starts.
fn behave_as_before_linux_6_4() {
    const PR_GET_AUXV: u64 = 0x4155_5856;
    let is_get_auxv =
        SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, PR_GET_AUXV).unwrap();
    let rules = [(
        libc::SYS_prctl,
        vec![SeccompRule::new(vec![is_get_auxv]).unwrap()],
    )];
    let unknown = SeccompAction::Errno(libc::EINVAL as u32);
    let machine = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(rules.into(), SeccompAction::Allow, unknown, machine).unwrap();
    seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
}

#[test]
fn deadlocks_are_found_on_the_kernel_of_debian_12() {
    let test = || {
        behave_as_before_linux_6_4();
        let cluster = Cluster::start();
        let id = cluster
            .admin
            .submit(two_ranks(&json!({}), "receive"), &program("stuck.c"));
        cluster.admin.ends(id, "deadlock");
    };
    std::thread::spawn(test).join().unwrap();
}

#[test]
fn a_job_whose_watcher_dies_runs_on_and_is_told() {
    let cluster = Cluster::start();
    let command = "mpirun ./stuck fine && kill -9 $(grep -lx skep-watcher /proc/*/comm | cut -d/ \
         -f3) && mpirun ./stuck fine";
    let spec = json!({"ranks": 2, "build": "mpicc stuck.c -o stuck", "command": command});
    let id = cluster.admin.submit(spec, &program("stuck.c"));
    let job = cluster.admin.ends(id, "completed");
    assert_has(&job["notes"], "could not watch this job to its end");
}
