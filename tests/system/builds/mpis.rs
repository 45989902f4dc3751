//! Open MPI 4, Open MPI 5 and MPICH, and programs that come already built.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::harness::{
    Cluster, Lan, SKEP, User, assert_has, hpcc_input, mount_config, outcome, program, require_root,
    shell_in, source, write_files,
};
use crate::system::job_folders::ranks_share_files;

/// The prefix under which scripts/install-packages puts Open MPI 5.
const OPEN_MPI_5: &str = "/var/tmp/skep-openmpi5";

/// Checks all that should hold for each MPI, on a cluster of two nodes that has `shared` mounted.
fn check_mpi(cluster: &Cluster, mpi: &str, shared: &Path) {
    let user = &cluster.admin;
    for nodes in [1, 2] {
        rings_run_in_c_and_fortran(user, mpi, nodes);
        the_failing_rank_is_named(user, mpi, nodes);
        a_script_launches_with_mpirun_and_srun(user, mpi, nodes);
    }
    two_nodes_read_and_write_one_file(user, mpi, shared);
    ranks_share_files(user, mpi);
}

fn rings_run_in_c_and_fortran(user: &User, mpi: &str, nodes: u32) {
    for name in ["ring.c", "ring.f90"] {
        let spec = json!({"mpi": mpi, "ranks": 4, "nodes": nodes, "args": []});
        let id = user.submit(spec, &program(name));
        let job = user.ends(id, "completed");
        assert!(job["mpi"].as_str().unwrap().starts_with(mpi));

        let log = user.log(id);
        assert_eq!(log.lines().count(), 4, "{log}");
        assert!(
            log.lines().all(|line| line.ends_with("sum 6, wrong 0")),
            "{log}"
        );
    }
}

fn the_failing_rank_is_named(user: &User, mpi: &str, nodes: u32) {
    for (args, cause) in [
        (&["segv"][..], "signal"),
        (&["exit", "3"], "exit_code"),
        (&["exit", "0"], "exit_code"),
        (&["abort", "0"], "mpi_abort"),
    ] {
        let spec = json!({"mpi": mpi, "ranks": 4, "nodes": nodes, "args": args});
        let id = user.submit(spec, &program("fail.c"));
        assert_has(&user.ends(id, cause)["outcome"], "Rank 3 on bee");
    }
}

fn a_script_launches_with_mpirun_and_srun(user: &User, mpi: &str, nodes: u32) {
    let script =
        "mpirun wc -c < data | sort > counted\nsrun hostname | sort -u | wc -l\ncat counted";
    let spec = json!({"mpi": mpi, "ranks": 2, "nodes": nodes, "command": script});
    let id = user.submit_texts(spec, &[("data", &"x".repeat(3 << 20))]);

    user.ends(id, "completed");
    assert_eq!(user.log(id), format!("{nodes}\n0\n{}\n", 3 << 20));
}

fn two_nodes_read_and_write_one_file(user: &User, mpi: &str, shared: &Path) {
    let run = |args: &[&str]| {
        let spec = json!({"mpi": mpi, "nodes": 2, "args": args});
        let id = user.submit_texts(spec, &[("shared.c", &source("shared.c")), ("in", "yz")]);
        user.ends(id, "completed");
        id
    };

    let reading = run(&["in", "read"]);
    assert_has(user.log(reading), "rank 1 has z");

    let writing = run(&["out"]);
    assert_eq!(user.file(writing, "out").text(), "ab");

    let on_mount = shared.join("out");
    run(&[on_mount.to_str().unwrap()]);
    assert_eq!(fs::read_to_string(&on_mount).unwrap(), "ab");
    fs::remove_file(on_mount).unwrap();
}

#[test]
fn the_systems_open_mpi_and_mpich_behave_alike_on_one_node_and_on_two() {
    let shared = tempfile::tempdir().unwrap();
    let cluster = Cluster::with_workers(2, &mount_config(shared.path()));
    let offered = cluster.nodes()[0]["toolchain"]["mpis"].to_string();

    if offered.contains("openmpi/4") {
        check_mpi(&cluster, "openmpi/4", shared.path());
    }
    check_mpi(&cluster, "mpich", shared.path());
}

#[test]
#[ignore = "it takes root"]
fn mpich_and_an_open_mpi_5_added_by_prefix_behave_across_network_namespaces() {
    require_root();
    assert!(
        Path::new(OPEN_MPI_5).exists(),
        "scripts/install-packages has not installed Open MPI 5"
    );

    let lan = Lan::new("mpis", 2);
    lan.at_hub(|| {
        let shared = tempfile::tempdir().unwrap();
        let mut cluster = Cluster::builder()
            .listen("10.77.0.1:8080")
            .args(&["--no-worker"])
            .config(&mount_config(shared.path()))
            .start();
        for host in [1, 2] {
            cluster.add_worker(
                &format!("bee{host}"),
                lan.skep_on(host),
                &["--mpi", OPEN_MPI_5],
            );
        }
        for mpi in ["openmpi/5", "mpich"] {
            check_mpi(&cluster, mpi, shared.path());
        }
    });
}

#[test]
fn windows_under_threads_and_spawning_work() {
    let cluster = Cluster::start();
    for (ranks, args, value) in [(3, &[][..], "value 3"), (1, &["spawn"], "value 1")] {
        let spec = json!({"ranks": ranks, "args": args});
        let id = cluster.admin.submit(spec, &program("features.c"));
        cluster.admin.ends(id, "completed");
        assert_has(cluster.admin.log(id), value);
    }
}

#[test]
fn a_job_that_waits_for_the_first_node_gets_its_mpi_from_it_and_a_wrong_prefix_is_refused() {
    let mut cluster = Cluster::with_workers(0, "");
    let ids = [json!({}), json!({"mpi": "mpich"})]
        .map(|spec| cluster.admin.submit(spec, &program("ring.c")));

    let mut worker = Command::new(SKEP);
    worker.args(["worker", "--server", &cluster.url, "--mpi", "/var"]);
    worker.arg("--data").arg(cluster.path("w"));
    let (code, _, stderr) = outcome(&mut worker);
    assert_eq!(code, 1);
    assert_has(stderr, "/var is not an MPI's prefix");

    cluster.add_worker("bee1", Command::new(SKEP), &[]);
    for (id, family) in ids.into_iter().zip(["openmpi/", "mpich/"]) {
        assert_has(&cluster.admin.ends(id, "completed")["mpi"], family);
    }
    let reply = cluster
        .admin
        .post("/api/v1/jobs", json!({"command": "true", "mpi": "mpich/2"}));
    assert_has(reply.refusal(422, "invalid"), "They have openmpi/");
}

#[test]
fn a_binary_that_cannot_run_here_is_told_exactly_why() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let folder = cluster.path("built");
    write_files(
        &folder,
        &[
            ("ring.c", &source("ring.c")),
            ("extra.c", "int extra(void) { return 0; }"),
        ],
    );
    shell_in(
        &folder,
        "gcc -shared extra.c -o libextra.so; mpicc.mpich ring.c -Wl,--no-as-needed -L. \
         -lextra -o ring",
    );
    let [ring, library] = ["ring", "libextra.so"].map(|name| fs::read(folder.join(name)).unwrap());

    a_binary_runs_only_with_its_library(user, &ring, &library);

    let reply = user.upload(json!({"mpi": "openmpi"}), &[("ring", &ring)]);
    assert_has(reply.refusal(422, "invalid"), "is linked to mpich");

    binaries_for_other_machines_are_refused(user, &ring);
}

fn a_binary_runs_only_with_its_library(user: &User, ring: &[u8], library: &[u8]) {
    let alone = user.upload(json!({"ranks": 2}), &[("ring", ring)]).id();
    let job = user.ends(alone, "exit_code");
    assert_has(&job["outcome"], "The program needs libextra.so");

    let files = [("ring", ring), ("libextra.so", library)];
    let whole = user.upload(json!({"ranks": 2}), &files).id();
    assert_has(&user.ends(whole, "completed")["mpi"], "mpich");
    assert_eq!(user.log(whole).matches("sum 1, wrong 0").count(), 2);
}

fn binaries_for_other_machines_are_refused(user: &User, ring: &[u8]) {
    // These two bytes of an ELF header name the processor.
    let mut for_power = ring.to_vec();
    for_power[18..20].copy_from_slice(&21u16.to_le_bytes());
    let windows = [&b"MZ\x90\0"[..], &[0; 200]].concat();
    for (binary, cause) in [
        (&for_power[..], "powerpc64"),
        (&windows, "Windows"),
        (b"\xcf\xfa\xed\xfe\x0c\0\0\x01", "macOS"),
        (&ring[..100], "incomplete"),
    ] {
        let reply = user.upload(json!({}), &[("app", binary)]);
        assert_has(reply.refusal(422, "invalid"), cause);
    }
}

#[test]
fn debians_hpcc_reports_success_on_two_workers() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;
    let binary = fs::read("/usr/bin/hpcc").unwrap();
    let input = hpcc_input(400, (2, 2));
    let spec = json!({"ranks": 4, "nodes": 2});
    let id = user
        .upload(
            spec,
            &[("hpcc", &binary), ("hpccinf.txt", input.as_bytes())],
        )
        .id();
    let job = user.ends(id, "completed");
    assert_eq!(job["nodes"].as_array().unwrap().len(), 2);

    let report = user.file(id, "hpccoutf.txt").expect(200).text();
    assert_has(&report, "\nSuccess=1\n");
    assert_has(&report, "\nCommWorldProcs=4\n");
}

/// C code that hides the launcher from MPICH's library, as happens on Ubuntu 24.04.
const HIDE_THE_LAUNCHER: &str = r#"#include <stdlib.h>
__attribute__((constructor)) static void forget(void) { unsetenv("PMI_FD"); unsetenv("PMI_SIZE"); unsetenv("PMI_RANK"); }
"#;

#[test]
fn a_job_whose_ranks_each_have_a_world_of_their_own_fails() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let text = format!(
        "{HIDE_THE_LAUNCHER}#include <mpi.h>\nint main(void) \
         {{ MPI_Init(0, 0); return MPI_Finalize(); }}"
    );
    let id = user.submit_texts(json!({"ranks": 2, "mpi": "mpich"}), &[("alone.c", &text)]);
    let job = user.ends(id, "launch_failed");
    assert_has(&job["outcome"]["message"], "MPI_COMM_WORLD had size 1");
}

#[test]
fn a_broken_mpi_is_never_offered_and_the_nodes_other_mpi_is() {
    let mut cluster = Cluster::with_workers(0, "");
    let prefix = cluster.path("mpi");
    let compiler = format!(
        "#!/bin/sh\nexec /usr/bin/mpicc.mpich \"$@\" -x c {}/deaf.c",
        prefix.display()
    );
    let launcher = "#!/bin/sh\nexec /usr/bin/mpiexec.hydra \"$@\"";
    write_files(
        &prefix,
        &[
            ("deaf.c", HIDE_THE_LAUNCHER),
            ("bin/mpicc", &compiler),
            ("bin/mpirun", launcher),
        ],
    );
    shell_in(&prefix, "chmod +x bin/*");
    cluster.add_worker(
        "bee1",
        Command::new(SKEP),
        &["--mpi", prefix.to_str().unwrap()],
    );

    let node = cluster.nodes().remove(0);
    assert!(!node["toolchain"].to_string().contains("mpich"), "{node:#}");
    assert_has(&node["unenforced"], "MPI_COMM_WORLD had size 1");
    let id = cluster
        .admin
        .submit(json!({"ranks": 2}), &program("ring.c"));
    cluster.admin.ends(id, "completed");
}
