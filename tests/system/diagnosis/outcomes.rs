//! The sentence with which a job ends.

use serde_json::json;

use crate::harness::{Cluster, assert_has, program, require_root};

/// A way in which `fail.c` fails, and the outcome that the job then has.
struct RankFailure {
    args: &'static [&'static str],
    cause: &'static str,
    exit_code: i32,
    /// The outcome's message, in which `NODE` stands for the name of the failing rank's node.
    message: &'static str,
}

const RANK_FAILURES: [RankFailure; 6] = [
    RankFailure {
        args: &["segv"],
        cause: "signal",
        exit_code: 139,
        message: "Rank 1 on NODE crashed: segmentation fault (SIGSEGV) at fail.c:22.",
    },
    RankFailure {
        args: &["exit", "3"],
        cause: "exit_code",
        exit_code: 3,
        message: "Rank 1 on NODE exited with code 3 at fail.c:30.",
    },
    RankFailure {
        args: &["exit", "0"],
        cause: "exit_code",
        exit_code: 1,
        message: "Rank 1 on NODE exited at fail.c:30 without calling MPI_Finalize.",
    },
    RankFailure {
        args: &["abort", "7"],
        cause: "mpi_abort",
        exit_code: 7,
        message: "Rank 1 on NODE called MPI_Abort with code 7 at fail.c:26.",
    },
    RankFailure {
        args: &["abort", "0"],
        cause: "mpi_abort",
        exit_code: 0,
        message: "Rank 1 on NODE called MPI_Abort with code 0 at fail.c:26.",
    },
    RankFailure {
        args: &["misuse"],
        cause: "mpi_abort",
        exit_code: 6,
        message: "Rank 1 sent to rank 2 at fail.c:28, but the ranks are 0 to 1.",
    },
];

#[test]
fn a_rank_that_fails_is_named_on_one_node_and_across_two() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;

    for nodes in [1, 2] {
        for RankFailure {
            args,
            cause,
            exit_code,
            message,
        } in RANK_FAILURES
        {
            let spec = json!({"ranks": 2, "nodes": nodes, "args": args});
            let id = user.submit(spec, &program("fail.c"));
            let job = user.ends(id, cause);
            let message = message.replace("NODE", job["nodes"][nodes - 1].as_str().unwrap());
            assert_eq!(
                job["outcome"],
                json!({"cause": cause, "exit_code": exit_code, "message": message})
            );
            assert_eq!(job["state"], "failed");

            let printed = user.get(&format!("/api/v1/jobs/{id}/log?rank=1")).text();
            assert_has(&printed, "about to fail\n");
            assert_eq!(
                printed.contains("MPI_ERR_RANK"),
                args == ["misuse"],
                "{printed}"
            );
        }
    }
}

#[test]
fn a_fortran_crash_keeps_its_last_line() {
    let cluster = Cluster::start();
    let source = "program p\n integer, pointer, volatile :: n => null()\n print *, 'last \
         words'\n n = 1\n\
         end\n";
    let id = cluster
        .admin
        .upload(json!({}), &[("p.f90", source.as_bytes())])
        .id();
    let job = cluster.admin.ends(id, "signal");
    assert_has(&job["outcome"], "segmentation fault");
    assert_has(cluster.admin.log(id), "last words");
}

#[test]
fn an_abort_in_fortran_is_named_and_serial_copies_get_a_note() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let run = |name, source: &str| {
        user.upload(json!({"ranks": 2}), &[(name, source.as_bytes())])
            .id()
    };
    let abort = run(
        "a.f90",
        "use mpi\ncall MPI_Init(i)\ncall MPI_Abort(MPI_COMM_WORLD, 0, i)\nend\n",
    );
    let job = user.ends(abort, "mpi_abort");
    assert_has(&job["outcome"], "called MPI_Abort with code 0");
    let job = user.ends(run("s.c", "int main(void) {}"), "completed");
    assert_has(&job["notes"], "never called MPI_Init");
}

#[test]
fn a_job_past_its_memory_is_stopped_and_endless_recursion_is_still_a_crash() {
    let cluster = Cluster::start();

    let user = &cluster.admin;
    let run = |how| {
        user.submit(
            json!({"ranks": 2, "memory_mb": 128, "args": [how]}),
            &program("fail.c"),
        )
    };
    let job = user.ends(run("memory"), "memory_limit");
    assert_has(&job["outcome"], "more than its 128 MiB of memory");

    let job = user.ends(run("recurse"), "signal");
    assert_has(&job["outcome"], "segmentation fault");
    // Files in /tmp are memory too.
    let spec = json!({"memory_mb": 32, "command": "head -c 128M /dev/zero > /tmp/full"});
    let id = user.submit_spec(spec);
    user.ends(id, "memory_limit");
}

#[test]
fn a_failed_build_names_the_users_file_and_line() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let builds = [
        (
            "my sum.c",
            "int main(void) {\n  return total;\n}\n",
            "at my sum.c:2: ‘total’ undeclared",
        ),
        (
            "v.cpp",
            "#include <vector>\nint main() {\n  std::vector<int> v; v.add(1);\n}\n",
            "at v.cpp:3: ",
        ),
        (
            "m.f90",
            "program m\n  implicit none\n  x = 1\nend\n",
            "at m.f90:3: Symbol ‘x’",
        ),
        (
            "u.f90",
            "program u\n  use absent\nend\n",
            "at u.f90:2: Cannot open module file",
        ),
        (
            "link.c",
            "void absent(void);\nint main(void) {\n  absent();\n}\n",
            "at link.c:3: undefined reference to `absent'",
        ),
        (
            "h.c",
            "\n#include \"absent.h\"\n",
            "at h.c:2: absent.h: No such file",
        ),
        ("empty.c", "", "undefined reference to `main'"),
    ];
    for (name, source, cause) in builds {
        let id = user.upload(json!({}), &[(name, source.as_bytes())]).id();
        let job = user.ends(id, "build_failed");
        assert_has(job["outcome"]["message"].as_str().unwrap(), cause);
        assert!(job["started_at"].is_null());
    }
}

#[test]
fn a_users_own_build_runs_what_it_made_or_says_that_it_made_nothing() {
    let cluster = Cluster::builder()
        .config("build_time_limit_s = 3\nstop_grace_s = 0")
        .start();
    let user = &cluster.admin;
    let build = |line| user.submit(json!({"build": line}), &program("ring.c"));
    assert_eq!(
        user.ends(build("cp /bin/true other"), "completed")["run_command"],
        "mpirun -n 1 ./other"
    );

    let job = user.ends(build("echo usage"), "build_failed");
    assert_has(&job["outcome"], "without making a program");
    let job = user.ends(build("sleep 60"), "build_failed");
    assert_has(&job["outcome"], "took longer than 3 s");
}

#[test]
fn a_command_ends_with_its_exit_code_and_an_unfinished_line_is_kept() {
    let cluster = Cluster::start();
    let spec = json!({"command": "printf 'no newline'; exit $1", "args": ["42"]});
    let id = cluster.admin.submit_spec(spec);
    assert_eq!(
        cluster.admin.ends(id, "exit_code")["outcome"]["exit_code"],
        42
    );
    assert_eq!(cluster.admin.log(id), "no newline");
}

#[test]
#[ignore = "it takes root"]
fn without_a_cgroup_a_job_past_its_memory_is_still_stopped() {
    require_root();
    let mut cluster = Cluster::with_workers(0, "");
    cluster.add_unprivileged_worker("plain", 0o666, &[]);
    let user = &cluster.admin;
    let run = |line: &str| {
        user.submit_spec(json!({"memory_mb": 64, "time_limit_s": 60, "command": line}))
    };

    user.ends(
        run("python3 -c 'import time; held = b\"x\" * (200 << 20); time.sleep(50)'"),
        "memory_limit",
    );
    user.ends(
        run("head -c 200M /dev/zero >/dev/shm/held; sleep 50"),
        "memory_limit",
    );
    // Pages that processes share count once.
    user.ends(
        run(
            "python3 -c 'import os, time; held = b\"x\" * (30 << 20); os.fork(); os.fork(); \
         time.sleep(1)'",
        ),
        "completed",
    );
}
