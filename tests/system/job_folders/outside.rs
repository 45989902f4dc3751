//! What a job writes outside its folder either comes back or fails.

use serde_json::json;

use crate::harness::{Cluster, assert_has};

#[test]
fn a_script_cannot_write_where_nothing_is_kept_and_the_job_names_the_path() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    for (command, path) in [
        ("mkdir -p /data/run", "/data"),
        ("mkdir ../results", "../results"),
        ("echo 1 > /home/out", "/home/out"),
    ] {
        let job = user.ends(user.submit_spec(json!({"command": command})), "exit_code");
        assert_has(
            job["notes"][0].as_str().unwrap(),
            &format!("could not write to \"{path}\""),
        );
    }
}

#[test]
fn a_program_that_ignores_a_refused_write_is_told_of_it() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let source = r#"#include <mpi.h>
#include <stdio.h>
int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    fopen("missing/out.txt", "w");
    fopen("../results/out.txt", "w");
    return MPI_Finalize();
}"#;
    let id = user.submit_texts(json!({"ranks": 2}), &[("quiet.c", source)]);
    let job = user.ends(id, "completed");
    assert_eq!(job["notes"].as_array().unwrap().len(), 1, "{job}");
    assert_has(&job["notes"], "../results/out.txt");
}

#[test]
fn scratch_is_one_folder_on_all_nodes_and_comes_back() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;
    let command = "mpirun bash -c 'echo $HOSTNAME > $SCRATCH/$USER/$HOSTNAME'; cat \
         /scratch/skep/*; mkdir _scratch; echo own > _scratch/file; echo home > \
         ~skep/home";
    let id = user.submit_spec(json!({"nodes": 2, "command": command}));
    user.ends(id, "completed");
    assert_eq!(user.log(id), "bee1\nbee2\n");
    assert_eq!(
        user.paths(id),
        [
            "%5Fscratch/file",
            "_scratch/skep/bee1",
            "_scratch/skep/bee2",
            "home"
        ]
    );
    assert_eq!(user.file(id, "_scratch/skep/bee2").text(), "bee2\n");
}

#[test]
fn results_come_back_whatever_their_mode_or_name() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;
    let write = r"echo 1 > locked; chmod 0200 locked; echo 2 > $'two\nlines'; mkdir $'caf\xe9'; echo 3 > $'caf\xe9/x'";
    let spec = json!({"nodes": 2, "command": "srun -w bee2 bash -c \"$1\"", "args": [write]});
    let id = user.submit_spec(spec);
    user.ends(id, "completed");
    assert_eq!(user.paths(id), ["caf%E9/x", "locked", "two%0Alines"]);
    assert_eq!(user.file(id, "caf%25E9/x").text(), "3\n");
    assert_eq!(user.file(id, "locked").text(), "1\n");
}
