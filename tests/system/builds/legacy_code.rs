//! Code, makefiles and archives from other sites and from older times build as they are.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Cluster, User, assert_has, shell_in, source};

/// Runs a job to its end, and returns the job and its log.
fn run(user: &User, spec: Value, files: &[(&str, &str)]) -> (Value, String) {
    let id = user.submit_texts(spec, files);
    (user.wait(id), user.log(id))
}

#[test]
fn the_removed_calls_of_mpi_1_work_in_each_language() {
    let cluster = Cluster::with_workers(1, "");
    let c_source = r#"#include <mpi.h>
#include <stdio.h>
int main(int count, char **words) {
    MPI_Init(&count, &words);
    int lengths[2] = {1, 1};
    MPI_Aint places[2] = {0, 24}, extent;
    MPI_Datatype parts[2] = {MPI_INT, MPI_UB}, padded;
    MPI_Errhandler_set(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Type_struct(2, lengths, places, parts, &padded);
    MPI_Type_extent(padded, &extent);
    printf("extent %d\n", (int)extent);
    return MPI_Finalize();
}
"#;
    let fortran = "program old\n\
         include 'mpif.h'\n\
         integer :: extent, error\n\
         call MPI_Init(error)\n\
         call MPI_Type_extent(MPI_DOUBLE_PRECISION, extent, error)\n\
         print '(A, I0)', 'extent ', 3 * extent\n\
         call MPI_Finalize(error)\n\
         end\n";
    for mpi in ["openmpi", "mpich"] {
        for file in [
            ("old.c", c_source),
            ("old.cpp", c_source),
            ("old.f90", fortran),
        ] {
            let (job, log) = run(&cluster.admin, json!({"mpi": mpi}), &[file]);
            assert_eq!(job["state"], "succeeded", "{log}");
            assert_has(log, "extent 24\n");
        }
    }
}

#[test]
fn intels_flags_that_change_results_still_change_them() {
    let cluster = Cluster::with_workers(1, "");
    let program = "program sizes\n\
         print '(3I2)', kind(1.0), kind(1.0d0), kind(1)\n\
         !$ print '(A)', 'threads'\n\
         end\n";
    let flags = "-r8 -i8 -openmp -xHost -fp-model precise -heap-arrays 10 -warn all";
    let makefile = format!("FC = ifort\nsizes: sizes.f90\n\t$(FC) {flags} $< -o $@\n");
    let script = format!("#!/bin/bash\nifort {flags} sizes.f90 -o sizes && ./sizes\n");
    for main in [("Makefile", makefile.as_str()), ("job.sh", &script)] {
        let (job, log) = run(&cluster.admin, json!({}), &[main, ("sizes.f90", program)]);
        assert_has(log, " 8 8 8\nthreads\n");
        assert_has(&job["notes"], "-r8 became -fdefault-real-8");
    }
}

#[test]
fn hdf5s_wrappers_compile_for_the_jobs_mpi() {
    let cluster = Cluster::with_workers(1, "");
    let script = (
        "job.sh",
        "#SBATCH -n 2\nh5pcc hdf5.c -o solve\nmpirun ./solve\n",
    );
    let makefile = (
        "Makefile",
        "CC = /opt/hdf5/bin/h5pcc\nsolve: hdf5.c\n\t$(CC) $< -o $@\n",
    );
    for (mpi, main) in [("mpich", script), ("openmpi", makefile)] {
        let (job, log) = run(
            &cluster.admin,
            json!({"mpi": mpi, "ranks": 2}),
            &[main, ("hdf5.c", &source("hdf5.c"))],
        );
        assert_eq!(job["state"], "succeeded", "{log}");
        assert!(!job["notes"].to_string().contains("linked to"), "{job}");
    }
}

#[test]
fn a_makefile_finds_a_header_in_angle_brackets_but_the_systems_own_comes_first() {
    let cluster = Cluster::with_workers(1, "");
    let files = [
        (
            "Makefile",
            "COMPILER = /usr/local/mpich-1.2/bin/mpicc\na: src/a.c\n\t$(COMPILER) $< -o $@\n",
        ),
        (
            "src/a.c",
            "#include <stdio.h>\n\
             #include <sizes.h>\n\
             int main(void) { printf(\"side %d\\n\", SIDE); }\n",
        ),
        ("src/sizes.h", "#define SIDE 12\n"),
        ("src/stdio.h", "#error This is not the one.\n"),
    ];
    let (_, log) = run(&cluster.admin, json!({}), &files);
    assert_has(log, "side 12\n");
}

#[test]
fn a_project_whose_mpi_is_off_or_that_needs_a_target_is_offered_the_builds() {
    let cluster = Cluster::with_workers(1, "");
    let user = &cluster.admin;
    let program = "#ifdef PARALLEL\n\
         #include <mpi.h>\n\
         int main(void) { MPI_Init(0, 0); return MPI_Finalize(); }\n\
         #else\n\
         int main(void) {}\n\
         #endif\n";
    let makefiles = [
        (
            "DO_MPI = OFF\n\
             ifeq ($(DO_MPI), ON)\n\
             FLAGS = -DPARALLEL\n\
             endif\n\
             a: a.c\n\
             \tmpicc $(FLAGS) a.c -o a\n",
            "make DO_MPI=ON",
        ),
        (
            "help:\n\
             \t@echo Choose one.\n\
             serial:\n\
             \tcc a.c -o a\n\
             mpi:\n\
             \tmpicc -DPARALLEL a.c -o a\n\
             clean:\n\
             \trm a\n",
            "make mpi",
        ),
        (
            "include Make.$(arch)\na: a.c\n\tmpicc $(FLAGS) a.c -o a\n",
            "make arch=Linux_MPI",
        ),
    ];
    for (makefile, build) in makefiles {
        let files = [
            ("Makefile", makefile),
            ("a.c", program),
            ("Make.Cray", ""),
            ("Make.Linux_MPI", "FLAGS = -DPARALLEL\n"),
        ];
        let (job, _) = run(user, json!({"ranks": 2}), &files);
        let choices = &job["outcome"]["choices"];
        assert_eq!(choices["field"], "build", "{job}");
        assert_eq!(choices["options"][0], build, "{job}");

        let again = user
            .rerun(job["id"].as_i64().unwrap(), json!({"build": build}))
            .id();
        let job = user.ends(again, "completed");
        assert_eq!(job["outcome"]["choices"], Value::Null);
        assert_eq!(job["notes"], json!([]));
    }
}

#[test]
fn sparse_files_and_odd_first_names_come_out_of_a_tar_as_they_went_in() {
    let cluster = Cluster::with_workers(1, "");
    let user = &cluster.admin;
    let folder = cluster.path("");
    shell_in(
        &folder,
        "echo notes > PKG-INFO; echo first > mesh; truncate -s 1M mesh; echo middle >> \
         mesh; truncate -s 2M mesh",
    );
    let expected = fs::read(folder.join("mesh")).unwrap();

    for format in [
        "--sparse-version=0.0 --posix",
        "--sparse-version=0.1 --posix",
        "--posix",
        "--format=gnu",
    ] {
        shell_in(
            &folder,
            &format!("tar --sparse {format} -cf a.tar PKG-INFO mesh"),
        );
        let archive = fs::read(folder.join("a.tar")).unwrap();
        assert!(
            archive.len() < 1 << 20,
            "the file was not stored as a sparse one"
        );

        let id = user
            .upload(json!({"command": "true"}), &[("a.tar", &archive)])
            .id();
        user.ends(id, "completed");
        assert!(
            user.file(id, "mesh").expect(200).body == expected,
            "{format}"
        );
    }
}

#[test]
fn the_nodes_software_finds_its_settings_and_none_of_the_nodes_secrets() {
    let cluster = Cluster::with_workers(1, "");
    let user = &cluster.admin;
    assert_has(
        user.shell("fc-match sans 2>&1; getent services ssh"),
        "22/tcp",
    );
    assert!(!user.shell("fc-match sans 2>&1").contains("Cannot load"));
    assert_eq!(
        user.shell(
            "cd /etc; ls -d shadow ssh munge slurm pip.conf machine-id fstab ssl/private \
         2>/dev/null; grep -c . passwd"
        ),
        "1\n"
    );
}
