//! Whole projects: folders, archives, Make, CMake and Python.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{Cluster, User, assert_has, outcome, shell_in, source, write_files};

/// Returns how many ranks of `ring.c` have reported a right result.
fn correct_ranks(log: &str) -> usize {
    log.matches(", wrong 0").count()
}

#[test]
fn a_folder_is_planned_and_run_with_its_makefile_less_what_is_ignored() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;
    let folder = cluster.path("my project");
    let makefile = "CC = mpiicc\r\n\
         bin/app: ring.c\r\n\
         \tmkdir -p bin results\r\n\
         \t$(CC) -include ../common/limit.h ring.c -o $@\r\n";
    let files = [
        ("src/makefile", makefile),
        ("src/ring.c", &source("ring.c")),
        ("common/limit.h", "#define LIMIT 1"),
        ("a \"b\" \\c.txt", ""),
        ("big.dat", ""),
        (".skepignore", "*.dat\r\n"),
        (".env", "secret"),
    ];
    write_files(&folder, &files);
    fs::create_dir(folder.join("plots")).unwrap();

    a_dry_run_shows_the_plan_and_makes_no_job(user, &folder);

    let (code, stdout, stderr) = outcome(user.skep(&["run", "-n", "3"]).arg(&folder));
    assert_eq!(code, 0, "{stderr}");
    assert_eq!(correct_ranks(&stdout), 3, "{stderr}");
    assert_eq!(user.job(1)["run_command"], "mpirun -n 3 ./bin/app");

    let listing = user
        .rerun(1, json!({"command": "ls -d results ../plots; ls -A .."}))
        .id();
    assert_eq!(user.ends(listing, "completed")["build_reused_from"], 1);
    assert_eq!(
        user.log(listing),
        "../plots\nresults\na \"b\" \\c.txt\ncommon\nplots\nsrc\n"
    );
}

fn a_dry_run_shows_the_plan_and_makes_no_job(user: &User, folder: &Path) {
    let mut dry_run = user.skep(&["submit", ".", "-n", "3", "--dry-run", "--json"]);
    let (code, stdout, _) = outcome(dry_run.current_dir(folder));
    assert_eq!(code, 0);
    let plan: Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!(plan["root"], "src");
    assert_eq!(plan["main"], "src/makefile");
    assert_eq!(plan["files"], 4);
    assert_eq!(plan["name"], "my project");
    assert_has(&plan["notes"], "Windows line ends");

    let (_, stdout, _) = outcome(user.skep(&["run", "--dry-run"]).arg(folder));
    assert_has(stdout, "Build  make");
    assert!(user.list("jobs").is_empty());
}

#[test]
fn cmake_with_two_programs_offers_them_and_the_choice_is_not_built_again() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let lists = "cmake_minimum_required(VERSION 3.10)\n\
         project(p C)\n\
         find_package(MPI REQUIRED)\n\
         foreach(name ring count)\n\
         add_executable(${name} ${name}.c)\n\
         target_link_libraries(${name} MPI::MPI_C)\n\
         endforeach()\n";
    for mpi in ["openmpi", "mpich"] {
        let spec = json!({"ranks": 2, "mpi": mpi});
        let files = [
            ("CMakeLists.txt", lists),
            ("ring.c", &source("ring.c")),
            ("count.c", &source("count.c")),
        ];
        let id = user.submit_texts(spec, &files);
        assert_eq!(
            user.ends(id, "build_failed")["outcome"]["choices"],
            json!({"field": "program", "options": ["build/count", "build/ring"]})
        );

        let chosen = user.rerun(id, json!({"program": "ring"})).id();
        assert_eq!(user.ends(chosen, "completed")["build_reused_from"], id);
        assert_eq!(user.log(chosen).matches("sum 1, wrong 0").count(), 2);
    }
}

#[test]
fn several_mains_are_offered_and_each_can_be_chosen() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let folder = cluster.path("labs");
    write_files(
        &folder,
        &[
            ("lab 1/ring.c", &source("ring.c")),
            ("lab2/ring.f90", &source("ring.f90")),
        ],
    );
    shell_in(&folder, "zip -qr ../labs.zip .");
    let zip = fs::read(cluster.path("labs.zip")).unwrap();
    let upload = |spec| user.upload(spec, &[("labs.zip", &zip)]);
    let mains = ["lab 1/ring.c", "lab2/ring.f90"];

    let refused = upload(json!({})).expect(422).json();
    assert_eq!(refused["code"], "ambiguous");
    assert_eq!(
        refused["choices"],
        json!({"field": "main", "options": mains})
    );
    let (_, _, stderr) = outcome(user.skep(&["run"]).arg(&folder));
    assert_has(stderr, "--main 'lab 1/ring.c'");

    for main in mains {
        let id = upload(json!({"main": main})).id();
        user.ends(id, "completed");
    }
}

#[test]
fn a_make_that_builds_nothing_is_no_success() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let makefile = "help:\n\t@echo try make ring\nring: ring.c\n\tmpicc $< -o $@\n";
    let files = [("Makefile", makefile), ("ring.c", &source("ring.c"))];

    let plain = user.submit_texts(json!({}), &files);
    let job = user.ends(plain, "build_failed");
    assert_has(&job["outcome"], "without making a program");

    let with_target = user.rerun(plain, json!({"build": "make ring"})).id();
    user.ends(with_target, "completed");
}

#[test]
fn old_fortran_with_mismatched_arguments_and_a_large_array_builds_as_it_is() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let fortran = "      PROGRAM OLD\n      INCLUDE 'mpif.h'\n      REAL A(20000000)\n      CALL \
         MPI_INIT(IE)\n      A = 1\n      N = 2\n\
         \x20     CALL MPI_BCAST(A,1,MPI_REAL,0,MPI_COMM_WORLD,IE)\n      CALL \
         MPI_BCAST(N,1,MPI_INTEGER,0,MPI_COMM_WORLD,IE)\n\
         \x20     CALL MPI_FINALIZE(IE)\n      END\n";
    let submitted = user.submit_texts(json!({"ranks": 2}), &[("OLD.F", fortran)]);
    user.ends(submitted, "completed");
}

#[test]
fn old_c_builds_as_it_is_and_the_users_own_flags_win() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let main = "#include <mpi.h>\n\
         #include <math.h>\n\
         int shared;\n\
         main(argc, argv) char **argv; { volatile double big[4000000];\n\
         MPI_Init(&argc, &argv); big[0] = cbrt(argc); helper(); MPI_Finalize(); return \
         0; }";
    let files = [("main.c", main), ("helper.c", "int shared;\nhelper() {}")];
    let id = user.submit_texts(json!({"ranks": 2}), &files);
    user.ends(id, "completed");
    let submitted = user
        .rerun(id, json!({"build": "mpicc -fno-common *.c -o app"}))
        .id();
    let job = user.ends(submitted, "build_failed");
    assert_has(&job["outcome"], "multiple definition");
}

#[test]
fn python_runs_with_mpi4py_and_one_ranks_exception_ends_the_job() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;
    let script = "import sys\n\
         from mpi4py import MPI\n\
         import tools\n\
         world = MPI.COMM_WORLD\n\
         if world.rank == 1 and sys.argv[1:]:\n    exec(sys.argv[1])\n\
         print('total', world.allreduce(tools.ONE))\n";
    let spec = json!({"main": "", "nodes": 2});
    let id = user.submit_texts(spec, &[("tools.py", "ONE = 1\n"), ("sum.py", script)]);
    user.ends(id, "completed");
    assert_eq!(user.log(id), "total 2\ntotal 2\n");

    for changes in [
        json!({"args": ["1/0"]}),
        json!({"command": "mpirun python3 sum.py 1/0; echo done"}),
    ] {
        let failing = user.rerun(id, changes).id();
        assert_has(&user.ends(failing, "exit_code")["outcome"], "Rank 1 on bee");
        assert_has(user.log(failing), "ZeroDivisionError");
    }
    let submitted = user.rerun(id, json!({"args": ["sys.exit(4)"]})).id();
    assert_eq!(user.ends(submitted, "exit_code")["outcome"]["exit_code"], 4);
}

#[test]
fn one_ranks_failure_ends_the_job_in_fortran_and_cpp() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let fortran = |end| {
        format!(
            "use mpi_f08\n\
             integer r\n\
             call MPI_Init()\n\
             call MPI_Comm_rank(MPI_COMM_WORLD, r)\n\
             if (r == 1) {end}\n\
             call MPI_Barrier(MPI_COMM_WORLD)\n\
             call MPI_Finalize()\n\
             end\n"
        )
    };
    let cpp = "#include <mpi.h>\nint main() { int r; MPI_Init(0, 0); \
         MPI_Comm_rank(MPI_COMM_WORLD, &r); if (r) throw 1; MPI_Barrier(MPI_COMM_WORLD); \
         }";
    for mpi in ["openmpi", "mpich"] {
        for (name, text, cause) in [
            ("a.f08", &*fortran("stop"), "exit_code"),
            ("b.f90", &fortran("error stop 2"), "exit_code"),
            ("c.cpp", cpp, "signal"),
        ] {
            let id = user.submit_texts(json!({"ranks": 2, "mpi": mpi}), &[(name, text)]);
            assert_has(&user.ends(id, cause)["outcome"], "Rank 1 on");
        }
    }
}

#[test]
fn an_archive_past_a_limit_or_leading_outside_is_refused_by_name_and_leaves_nothing() {
    let cluster = Cluster::builder()
        .config("unpacked_limit_mb = 1\nfile_limit = 10")
        .start();
    let folder = cluster.path("packing");
    write_files(&folder, &[("a.c", "int main(void) {}")]);
    shell_in(
        &folder,
        "head -c 2M /dev/zero > big; touch {1..11}; zip -q big.zip a.c big; tar czf \
         many.tgz a.c {1..11}
                       tar cPf out.tar ../packing/a.c; ln -s /etc/passwd link; \
         tar cf link.tar a.c link; tar czf - a.c | head -c 60 > cut.tar.gz",
    );
    let refusals = [
        ("big.zip", 413, "1 MiB"),
        ("many.tgz", 413, "10 entries"),
        ("out.tar", 422, "outside"),
        ("link.tar", 422, "outside"),
        ("cut.tar.gz", 422, "cut short"),
    ];
    for (name, status, cause) in refusals {
        let archive = fs::read(folder.join(name)).unwrap();
        let reply = cluster.admin.upload(json!({}), &[(name, &archive)]);
        let detail = reply.expect(status).text();
        assert_has(&detail, name);
        assert_has(&detail, cause);
    }
    for kept in ["incoming", "blobs"] {
        assert_eq!(
            fs::read_dir(cluster.path("server").join(kept))
                .unwrap()
                .count(),
            0
        );
    }
}

#[test]
fn thousands_of_files_go_there_and_back() {
    let cluster = Cluster::start();
    let folder = cluster.path("many");
    let script = "mkdir out; for f in in/*; do echo new $f > out/${f#in/}; done; cat in/* | wc -l";
    write_files(&folder, &[("run.sh", script)]);
    shell_in(
        &folder,
        "mkdir in; for n in {1..2500}; do echo $n > in/$n; done",
    );
    let (code, stdout, stderr) = outcome(
        cluster
            .admin
            .skep(&["run", "--main", "run.sh"])
            .arg(&folder),
    );
    assert_eq!(code, 0, "{stderr}");
    assert_eq!(stdout, "2500\n", "{stderr}");
    assert_eq!(cluster.admin.paths(1).len(), 5001);
}
