//! Where a rank failed: its file, its line and its stack.

use serde_json::{Value, json};

use crate::harness::{Cluster, MPIS, User, assert_has, line_of, program};

/// Waits for a job, checks that its outcome tells of its first finding, and returns that finding.
fn finding(user: &User, id: i64) -> Value {
    let outcome = user.wait(id)["outcome"].take();
    let findings = user.get(&format!("/api/v1/jobs/{id}/diagnosis")).json();
    assert_eq!(findings["findings"][0]["message"], outcome["message"]);
    findings["findings"][0].clone()
}

/// Runs two ranks of a program that fails in the way that `how` names. The finding must blame the
/// last rank, at the line whose comment is `how`.
#[track_caller]
fn assert_blames(user: &User, mut spec: Value, file: &str, (how, kind, words): (&str, &str, &str)) {
    spec["args"] = json!([how]);
    spec["ranks"] = json!(2);
    let found = finding(user, user.submit(spec.clone(), &program(file)));

    let line = line_of(file, how);
    let last = found["ranks"].as_array().unwrap().last().unwrap();
    assert_eq!(found["kind"], kind, "{spec}: {found}");
    assert_eq!(last["file"], file, "{spec}: {found}");
    assert_eq!(last["line"], line, "{spec}: {found}");
    assert_has(&found["message"], &format!("{words} at {file}:{line}"));

    // Before MPI_Init a program does not know its rank, so both ranks fail.
    if how != "early" {
        assert_eq!(found["ranks"][0]["rank"], 1, "{spec}: {found}");
        assert_eq!(last["rank"], 1, "{spec}: {found}");
    }
}

#[test]
fn every_failure_in_c_is_placed_under_both_mpis_on_one_node_and_on_two() {
    let cluster = Cluster::with_workers(2, "");
    for (mpi, nodes) in MPIS.into_iter().flat_map(|mpi| [(mpi, 1), (mpi, 2)]) {
        for case in [
            ("segv", "crash", "(SIGSEGV)"),
            ("recursion", "crash", "(SIGSEGV)"),
            ("smash", "crash", "(SIGABRT)"),
            ("assert", "crash", "(SIGABRT)"),
            ("free", "crash", "(SIGABRT)"),
            ("buffer", "crash", "in MPI_Sendrecv"),
            ("first", "mpi_abort", "code 2"),
            ("second", "mpi_abort", "code 2"),
            ("threads", "mpi_abort", "code 2"),
            ("misuse", "mpi_error", "sent to rank 2"),
            ("early", "call_before_init", "called MPI_Comm_rank"),
            ("late", "call_after_finalize", "called MPI_Barrier"),
            ("exit", "exit", "code 3"),
            ("unfinalized", "missing_finalize", "exited"),
        ] {
            assert_blames(
                &cluster.admin,
                json!({"mpi": mpi, "nodes": nodes}),
                "crashes.c",
                case,
            );
        }
    }
}

#[test]
fn every_failure_in_fortran_is_placed_in_all_three_bindings() {
    let cluster = Cluster::start();
    for (mpi, binding) in MPIS
        .into_iter()
        .flat_map(|mpi| [1, 2, 3].map(|binding| (mpi, binding)))
    {
        let spec =
            json!({"mpi": mpi, "build": format!("mpifort -O2 -DBINDING={binding} crashes.F90")});
        for case in [
            ("segv", "crash", "(SIGSEGV)"),
            ("abort", "crash", "(SIGABRT)"),
            ("first", "mpi_abort", "code 2"),
            ("misuse", "mpi_error", "sent to rank 2"),
            ("stop", "exit", "code 3"),
            ("read", "exit", "code 2"),
        ] {
            assert_blames(&cluster.admin, spec.clone(), "crashes.F90", case);
        }
    }
}

#[test]
fn no_line_is_blamed_for_a_handled_signal_a_childs_crash_or_a_stripped_program() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let run = |how: &str, flags: &str| {
        user.submit(
            json!({"args": [how], "build": format!("mpicc {flags} crashes.c")}),
            &program("crashes.c"),
        )
    };
    let recovered = run("recovers", "");
    user.ends(recovered, "completed");
    assert_eq!(
        user.get(&format!("/api/v1/jobs/{recovered}/diagnosis"))
            .json()["findings"],
        json!([])
    );

    for id in [run("child", ""), run("segv", "-s")] {
        assert_eq!(finding(user, id)["ranks"][0]["line"], Value::Null);
    }
    assert_has(
        &finding(user, run("segv", "-g0"))["message"],
        "in store (build with -g to see the line)",
    );
}

#[test]
fn a_scripts_crash_is_shown_with_its_source_as_text_in_the_command_and_on_the_page() {
    let cluster = Cluster::start();
    let ada = cluster.user("ada");
    let source = "#include <vector>\n\
         int cell(std::vector<int> &all) {\n  return all.at(3); // <b>\u{1b}[2J\n\
         }\n\
         int main() {\n  std::vector<int> all(1);\n  return cell(all);\n}\n";
    let script = "#!/bin/sh\n\
         #PBS -l nodes=1:ppn=2\n\
         cd src\n\
         mpicxx -O2 ./grid.cpp -o ../grid\n\
         cd ..\n\
         mpirun ./grid\n";
    let files = [("job.pbs", script), ("src/grid.cpp", source)];
    let id = ada.submit_texts(json!({"main": "job.pbs"}), &files);
    assert_has(
        &finding(&ada, id)["message"],
        "(SIGABRT) at src/grid.cpp:3.",
    );

    let shown = ada.prints(&format!("show {id}"));
    assert!(shown.contains("return all.at(3); // <b> [2J"), "{shown}");
    assert!(shown.contains("in main at src/grid.cpp:7"), "{shown}");
    let browser = cluster.anonymous().log_in("ada");
    let page = browser.get(&format!("/jobs/{id}")).text();
    assert_has(page, "all.at(3); // &#60;b&#62;");
}

#[test]
fn a_crash_while_a_library_is_being_loaded_does_not_hang() {
    let cluster = Cluster::start();
    let library = "#include <pthread.h>\n\
         void *crash(void *at) { return *(void *volatile *)at; }\n\
         __attribute__((constructor)) void start(void) \
         { pthread_t t; pthread_create(&t, 0, crash, 0); pthread_join(t, 0); }\n";
    let loader = "#include <dlfcn.h>\nint main(void) { return !dlopen(\"./l.so\", RTLD_NOW); }\n";
    let spec = json!({
        "command": "gcc -shared -fPIC l.c -o l.so; gcc a.c; mpirun ./a.out",
        "time_limit_s": 30,
    });
    let files = [("l.c", library), ("a.c", loader)];
    let id = cluster.admin.submit_texts(spec, &files);
    cluster.admin.ends(id, "signal");
}

#[test]
fn a_forged_stack_changes_only_its_own_jobs_words() {
    let cluster = Cluster::start();
    let forge = "#!/bin/sh\n\
         mkfifo pipe\n\
         printf 'stack 9\\nframe 1 \\377 pipe\\nframe ffffffffffffffff - --help\\nframe' \
         >> $SKEP_PROBE\n\
         kill -9 $$\n";
    let spec = json!({"command": "chmod +x forge; mpirun ./forge"});
    let id = cluster.admin.submit_texts(spec, &[("forge", forge)]);
    assert_eq!(
        finding(&cluster.admin, id)["ranks"][0]["stack"],
        Value::Null
    );
}

#[test]
fn a_crash_in_a_scripts_earlier_launch_is_a_finding_though_the_script_succeeds() {
    let cluster = Cluster::start();
    let command = "mpicc crashes.c; mpirun ./a.out exit; mpirun ./a.out segv; mpirun ./a.out fine";
    let spec = json!({"ranks": 2, "command": command});
    let id = cluster.admin.submit(spec, &program("crashes.c"));
    let job = cluster.admin.ends(id, "completed");
    assert_has(&job["outcome"]["message"], "Skep found 1 mistake.");
    assert_has(
        &cluster.admin.findings(id)[0]["message"],
        &format!("at crashes.c:{}", line_of("crashes.c", "segv")),
    );
}
