//! Projects with CUDA sources.

use std::sync::Arc;

use super::*;

const KERNEL: &[u8] = b"__global__ void add(int *sum) { *sum += 1; }";
const LAUNCHER: &[u8] = b"extern \"C\" void run_(int *n) {\nif (*n) { add<<<1, 1>>>(n); } }";
const CALLER: &[u8] = b"int main() { int n; run_(&n); }";
const MPI_MAIN: &[u8] = b"#include <mpi.h>\n#include <cublas_v2.h>\nint main() { return 0; }";

/// Plans on a cluster of which only the second node has nvcc.
fn build_of(files: Files) -> String {
    let mut cluster = cluster(2);
    Arc::make_mut(&mut cluster.view).nodes[1].has_nvcc = true;
    let scratch = tempfile::tempdir().unwrap();
    let mut spec = JobSpec::from_json(FIND_MAIN.as_bytes()).unwrap();
    let prepared = prepared(&mut spec, files, scratch.path()).unwrap();
    let plan = plan(&spec, &prepared, &cluster).unwrap().plan;

    let builders = cluster.view.builders_for(&plan.needs);
    assert_eq!(listed(builders.iter().map(|node| &node.name)), "bee2");
    plan.build.unwrap()
}

#[test]
fn loose_sources_are_built_with_nvcc_and_with_mpi_if_they_use_it() {
    assert_eq!(build_of(&[("a.cu", MAIN)]), "nvcc -O2 -g a.cu -o a");
    assert_eq!(
        build_of(&[("a.cu", MPI_MAIN), ("k.cu", KERNEL)]),
        "nvcc -ccbin mpicxx -rdc=true -O2 -g k.cu a.cu -o a -lcublas"
    );
    assert_eq!(
        build_of(&[
            ("a.f90", b"program a\ncall RUN(1)\nend"),
            ("k.cu", LAUNCHER)
        ]),
        "nvcc -O2 -g -c k.cu -o /tmp/0.o && mpifort -O2 -g -c a.f90 -o /tmp/1.o && \
         nvcc -ccbin mpifort -O2 -g /tmp/0.o /tmp/1.o -o a -lstdc++"
    );
}

#[test]
fn a_makefile_keeps_nvcc_and_gets_this_clusters() {
    let makefile = b"CC = /opt/cuda-9.0/bin/nvcc -O3\na: a.cu\n\t$(CC) a.cu -o a\n";
    assert_eq!(
        build_of(&[("Makefile", makefile), ("a.cu", MPI_MAIN)]),
        "make CC='nvcc -O3' CXX=mpicxx FC=mpifort NVCC_PREPEND_FLAGS='-ccbin mpicxx'"
    );
}

#[test]
fn without_nvcc_only_a_project_that_may_not_need_it_is_accepted() {
    let makefile: &[u8] = b"a:\n\t$(CC) a.c -o a\n";
    for files in [
        [("a.c", CALLER), ("k.cu", LAUNCHER)],
        [("Makefile", makefile), ("a.cu", MAIN)],
    ] {
        assert!(
            planned(FIND_MAIN, &files)
                .unwrap_err()
                .contains("need nvcc, the CUDA compiler, and no node has it")
        );
    }
    let optional = [("Makefile", makefile), ("a.c", MAIN), ("k.cu", KERNEL)];
    assert!(!planned(FIND_MAIN, &optional).unwrap().0.needs.nvcc);
}

#[test]
fn a_stray_cuda_file_changes_nothing() {
    let switched_off: &[u8] =
        b"int main() { int add; if (1) {} // run_()\n#ifdef USE_CUDA\nrun_(0);\n#endif\n}";
    let helper: &[u8] = b"void run_(int *n) {}";
    let script: &[u8] = b"#!/bin/sh\n#SBATCH -n 1\nmpirun ./solver\n";
    let projects: [(Files, Files); 8] = [
        (
            &[("a.c", switched_off)],
            &[("k.cu", KERNEL), ("l.cu", LAUNCHER)],
        ),
        (
            &[("a.c", CALLER), ("cpu.c", helper)],
            &[("gpu.cu", LAUNCHER)],
        ),
        (
            &[("a.c", CALLER), ("lib/cpu.c", helper)],
            &[("lib/test.cu", MPI_MAIN)],
        ),
        (
            &[("a.c", CALLER), ("cpu.c", helper)],
            &[("a.cu", b"#include \"cpu.c\"\nint main() {}")],
        ),
        (
            &[("a.c", MAIN)],
            &[("gpu/a.cu", MAIN), ("gpu/Makefile", b"a:\n\tnvcc a.cu\n")],
        ),
        (&[("a.py", b"print(1)")], &[("a.cu", MAIN)]),
        (&[("job.sh", script), ("a.c", MAIN)], &[("b.cu", MAIN)]),
        (&[("data.txt", b"1")], &[("b.cu", MAIN)]),
    ];
    for (own, stray) in projects {
        let specs: &[&str] = match own[0].0 {
            "data.txt" => &[r#"{"command": "cat data.txt"}"#],
            _ => &[FIND_MAIN, "{}"],
        };
        for spec in specs {
            assert_eq!(
                steps(spec, &[stray, own].concat()),
                steps(spec, own),
                "{}",
                stray[0].0
            );
        }
    }
    let notes = planned(FIND_MAIN, &[("a.c", MAIN), ("k.cu", KERNEL)])
        .unwrap()
        .1;
    assert!(
        notes.contains("seems to call nothing in them: k.cu"),
        "{notes}"
    );
}

#[test]
fn cuda_files_are_built_if_the_program_or_its_script_needs_them() {
    let switched_on = b"#define USE_GPU 1\nint main() { Grid grid;\n#if defined(USE_GPU)\ngrid.step();\n#endif\n}";
    let method = b"#ifdef USE_GPU\nvoid Grid::step()\n{\n}\n#endif\n";
    assert!(build_of(&[("a.cpp", switched_on), ("k.cu", method)]).contains("-c k.cu"));

    let script = b"#!/bin/sh\n#SBATCH -n 1\nmpirun ./gpu\n";
    assert_eq!(
        build_of(&[("job.sh", script), ("cpu.c", MAIN), ("gpu.cu", MAIN)]),
        "nvcc -O2 -g gpu.cu -o gpu"
    );
}
