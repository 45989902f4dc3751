//! All nodes of a job see one folder.

mod faults;
mod inheritance;
mod large;
mod left_behind;
mod live;
mod outside;
mod uploads;
mod workers;

use serde_json::json;

use crate::harness::{Cluster, MPIS, User, program, source};

/// Runs four ranks on two nodes that append, lock, map, use MPI-IO and wait for a stop file.
#[track_caller]
pub fn ranks_share_files(user: &User, mpi: &str) {
    let spec = json!({"ranks": 4, "nodes": 2, "mpi": mpi});
    let id = user.submit(spec, &program("sharing.c"));
    user.ends(id, "completed");
    assert_eq!(user.log(id), "wrong 0\n", "{mpi}");
    assert_eq!(user.file(id, "records").body.len(), 1600);
}

#[test]
fn parallel_hdf5_writes_one_file_from_two_nodes_in_c_and_in_python() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;
    for mpi in MPIS {
        let build = format!("mpicc hdf5.c -o hdf5 -I/usr/include/hdf5/{mpi} -lhdf5_{mpi}");
        let spec = json!({"ranks": 4, "nodes": 2, "mpi": mpi, "build": build});
        let id = user.submit(spec, &program("hdf5.c"));
        user.ends(id, "completed");
        assert_eq!(user.log(id), "0 1 2 3\n", "{mpi}");
    }
    let id = user.submit(json!({"ranks": 4, "nodes": 2}), &program("hdf5.py"));
    user.ends(id, "completed");
    assert_eq!(user.log(id), "0 1 2 3 5\n");
}

#[test]
fn a_second_node_clones_a_repository_builds_it_with_make_and_keeps_a_database() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;
    let script = r#"#!/bin/bash
#SBATCH -N 2
set -e
cd origin; git init -q; git add .; git -c user.name=a -c user.email=a@example.org commit -qm first; cd ..
srun -w "${SLURM_NODELIST#*,}" bash -ec '
    [ $(hostname) = "${SLURM_JOB_NODELIST#*,}" ]
    git clone -q origin copy; cd copy
    make -s; make -q; git fsck --strict --no-progress; git status --short
    touch ring.c; make -q || echo outdated
    sqlite3 runs.db "pragma journal_mode = wal; create table runs (n); insert into runs values (42)"'
sqlite3 copy/runs.db "select n from runs"
mpirun copy/ring | wc -l
"#;
    let files = [
        ("job.sh", script),
        ("origin/ring.c", &source("ring.c")),
        ("origin/Makefile", "ring: ring.c\n\tmpicc $< -o $@\n"),
    ];
    let id = user.submit_texts(json!({}), &files);
    user.ends(id, "completed");
    assert_eq!(user.log(id), "?? ring\noutdated\nwal\n42\n2\n");
}
