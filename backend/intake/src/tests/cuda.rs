//! Projects with CUDA sources.

use std::sync::Arc;

use super::*;

const KERNEL: &[u8] = b"__global__ void add(int *sum) { *sum += 1; }";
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
        build_of(&[("a.f90", b"program a\nend"), ("k.cu", KERNEL)]),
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
        [("a.c", MAIN), ("k.cu", KERNEL)],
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
