//! Open MPI 4, Open MPI 5 and MPICH, and programs that come already built.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::harness::*;

/// Where scripts/install-packages puts it.
const OPEN_MPI_5: &str = "/var/tmp/skep-openmpi5";

/// All that should hold for each MPI, on a cluster of two nodes that has `shared` mounted.
fn behaves(cluster: &Cluster, mpi: &str, shared: &Path) {
    let user = &cluster.admin;
    for nodes in [1, 2] {
        let run = |name, args: &[&str]| {
            user.submit(
                json!({"mpi": mpi, "ranks": 4, "nodes": nodes, "args": args}),
                &program(name),
            )
        };
        for name in ["ring.c", "ring.f90"] {
            let id = run(name, &[]);
            assert!(
                user.ends(id, "completed")["mpi"]
                    .as_str()
                    .unwrap()
                    .starts_with(mpi)
            );
            assert!(
                user.log(id)
                    .lines()
                    .map(|line| line.ends_with("sum 6, wrong 0"))
                    .eq([true; 4]),
                "{}",
                user.log(id)
            );
        }
        for (args, cause) in [
            (&["segv"][..], "signal"),
            (&["exit", "3"], "exit_code"),
            (&["exit", "0"], "exit_code"),
            (&["abort", "0"], "mpi_abort"),
        ] {
            assert_has(
                &user.ends(run("fail.c", args), cause)["outcome"],
                "Rank 3 on bee",
            );
        }

        let script =
            "mpirun wc -c < data | sort > counted\nsrun hostname | sort -u | wc -l\ncat counted";
        let id = user.submit_texts(
            json!({"mpi": mpi, "ranks": 2, "nodes": nodes, "command": script}),
            &[("data", &"x".repeat(3 << 20))],
        );
        user.ends(id, "completed");
        assert_eq!(user.log(id), format!("{nodes}\n0\n{}\n", 3 << 20));
    }

    let run = |args: &[&str]| {
        user.submit_texts(
            json!({"mpi": mpi, "nodes": 2, "args": args}),
            &[("shared.c", &source("shared.c")), ("in", "yz")],
        )
    };
    let reading = run(&["in", "read"]);
    user.ends(reading, "completed");
    assert_has(user.log(reading), "rank 1 has z");
    let writing = run(&["out"]);
    user.ends(writing, "completed");
    assert_eq!(user.file(writing, "out").text(), "ab");
    crate::system::job_folders::ranks_share_files(user, mpi);
    user.ends(run(&[shared.join("out").to_str().unwrap()]), "completed");
    assert_eq!(fs::read_to_string(shared.join("out")).unwrap(), "ab");
}

#[test]
fn the_systems_open_mpi_and_mpich_behave_alike_on_one_node_and_on_two() {
    let shared = tempfile::tempdir().unwrap();
    let cluster = Cluster::with_workers(2, &mount_config(shared.path()));
    let has_open_mpi_4 = cluster.nodes()[0]["toolchain"]["mpis"]
        .to_string()
        .contains("openmpi/4");
    for mpi in ["openmpi/4", "mpich"]
        .into_iter()
        .skip(usize::from(!has_open_mpi_4))
    {
        behaves(&cluster, mpi, shared.path());
        fs::remove_file(shared.path().join("out")).unwrap();
    }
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
            behaves(&cluster, mpi, shared.path());
            fs::remove_file(shared.path().join("out")).unwrap();
        }
    });
}

#[test]
fn windows_under_threads_and_spawning_work() {
    let cluster = Cluster::start();
    for (ranks, args, value) in [(3, &[][..], "value 3"), (1, &["spawn"], "value 1")] {
        let id = cluster.admin.submit(
            json!({"ranks": ranks, "args": args}),
            &program("features.c"),
        );
        cluster.admin.ends(id, "completed");
        assert_has(cluster.admin.log(id), value);
    }
}

#[test]
fn a_job_that_waits_for_the_first_node_gets_its_mpi_from_it_and_a_wrong_prefix_is_refused() {
    let mut cluster = Cluster::with_workers(0, "");
    let ids = [json!({}), json!({"mpi": "mpich"})]
        .map(|spec| cluster.admin.submit(spec, &program("ring.c")));
    let (code, _, said) = outcome(
        Command::new(SKEP)
            .args([
                "worker",
                "--server",
                &cluster.url,
                "--mpi",
                "/var",
                "--data",
            ])
            .arg(cluster.path("w")),
    );
    assert_eq!(code, 1);
    assert_has(said, "/var is not an MPI's prefix");
    cluster.add_worker("bee1", Command::new(SKEP), &[]);
    for (id, family) in ids.into_iter().zip(["openmpi/", "mpich/"]) {
        assert_has(&cluster.admin.ends(id, "completed")["mpi"], family);
    }
    assert_has(
        cluster
            .admin
            .post("/api/v1/jobs", json!({"command": "true", "mpi": "mpich/2"}))
            .refusal(422, "invalid"),
        "They have openmpi/",
    );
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
        "gcc -shared extra.c -o libextra.so; mpicc.mpich ring.c -Wl,--no-as-needed -L. -lextra -o ring",
    );
    let [ring, library] = ["ring", "libextra.so"].map(|name| fs::read(folder.join(name)).unwrap());

    let lacking = user.ends(
        user.upload(json!({"ranks": 2}), &[("ring", &ring)]).id(),
        "exit_code",
    );
    assert_has(&lacking["outcome"], "The program needs libextra.so");
    let whole = user
        .upload(
            json!({"ranks": 2}),
            &[("ring", &ring), ("libextra.so", &library)],
        )
        .id();
    assert_has(&user.ends(whole, "completed")["mpi"], "mpich");
    assert_eq!(user.log(whole).matches("sum 1, wrong 0").count(), 2);
    assert_has(
        user.upload(json!({"mpi": "openmpi"}), &[("ring", &ring)])
            .refusal(422, "invalid"),
        "is linked to mpich",
    );

    let mut for_power = ring.clone();
    for_power[18..20].copy_from_slice(&21u16.to_le_bytes());
    let windows = [&b"MZ\x90\0"[..], &[0; 200]].concat();
    for (binary, cause) in [
        (&for_power[..], "powerpc64"),
        (&windows, "Windows"),
        (b"\xcf\xfa\xed\xfe\x0c\0\0\x01", "macOS"),
        (&ring[..100], "incomplete"),
    ] {
        assert_has(
            user.upload(json!({}), &[("app", binary)])
                .refusal(422, "invalid"),
            cause,
        );
    }
}

#[test]
fn debians_hpcc_reports_success_on_two_workers() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;
    let binary = fs::read("/usr/bin/hpcc").unwrap();
    let input = crate::harness::hpcc_input(400, (2, 2));
    let id = user
        .upload(
            json!({"ranks": 4, "nodes": 2}),
            &[("hpcc", &binary), ("hpccinf.txt", input.as_bytes())],
        )
        .id();
    assert_eq!(
        user.ends(id, "completed")["nodes"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    let report = user.file(id, "hpccoutf.txt").expect(200).text();
    assert_has(&report, "\nSuccess=1\n");
    assert_has(&report, "\nCommWorldProcs=4\n");
}

/// With this, MPICH's library finds no launcher, as on Ubuntu 24.04.
const DEAF_TO_THE_LAUNCHER: &str = r#"#include <stdlib.h>
__attribute__((constructor)) static void forget(void) { unsetenv("PMI_FD"); unsetenv("PMI_SIZE"); unsetenv("PMI_RANK"); }
"#;

#[test]
fn a_job_whose_ranks_each_have_a_world_of_their_own_fails() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let text = format!(
        "{DEAF_TO_THE_LAUNCHER}#include <mpi.h>\nint main(void) {{ MPI_Init(0, 0); return MPI_Finalize(); }}"
    );
    let id = user.submit_texts(json!({"ranks": 2, "mpi": "mpich"}), &[("alone.c", &text)]);
    assert_has(
        &user.ends(id, "launch_failed")["outcome"]["message"],
        "MPI_COMM_WORLD had size 1",
    );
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
            ("deaf.c", DEAF_TO_THE_LAUNCHER),
            ("bin/mpicc", &compiler),
            ("bin/mpirun", launcher),
        ],
    );
    shell_in(&prefix, "chmod +x bin/*");
    cluster.add_worker(
        "bee1",
        std::process::Command::new(SKEP),
        &["--mpi", prefix.to_str().unwrap()],
    );

    let node = cluster.nodes().remove(0);
    assert!(!node["toolchain"].to_string().contains("mpich"), "{node:#}");
    assert_has(&node["unenforced"], "MPI_COMM_WORLD had size 1");
    cluster.admin.ends(
        cluster
            .admin
            .submit(json!({"ranks": 2}), &program("ring.c")),
        "completed",
    );
}
