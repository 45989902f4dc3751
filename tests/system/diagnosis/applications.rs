//! Real applications and libraries are correct, so they must run with no finding.

use serde_json::json;

use crate::harness::{Cluster, MPIS, assert_has, program};

#[test]
fn lammps_and_parallel_hdf5_have_no_findings_in_either_mode() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;
    let run_clean = |spec: serde_json::Value, file: &str| {
        let id = user.submit(spec.clone(), &program(file));
        user.ends(id, "completed");
        assert!(
            user.findings(id).is_empty(),
            "{spec}: {:#?}",
            user.findings(id)
        );
        // A run that was not watched would have no findings either.
        assert_has(user.prints(&format!("profile {id}")), "MPI_Bcast");
        user.log(id)
    };

    for strict in [false, true] {
        let command = "mpirun lmp -in melt.lammps";
        let spec =
            json!({"ranks": 3, "nodes": 2, "mpi": "openmpi", "strict": strict, "command": command});
        assert_has(
            run_clean(spec, "melt.lammps"),
            "on 3 procs for 30 steps with 500 atoms",
        );

        for mpi in MPIS {
            let build = format!("mpicc hdf5.c -o hdf5 -I/usr/include/hdf5/{mpi} -lhdf5_{mpi}");
            let spec =
                json!({"ranks": 4, "nodes": 2, "mpi": mpi, "strict": strict, "build": build});
            assert_eq!(run_clean(spec, "hdf5.c"), "0 1 2 3\n");
        }
    }
}
