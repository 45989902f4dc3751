//! What a job on several nodes can reach.

use std::process::Command;

use serde_json::json;

use crate::harness::{Cluster, Lan, MPIS, SKEP, User, program, require_root};

/// Returns how many of a job's two nodes can connect to this address, which is one of the test's
/// own.
fn nodes_that_reach(user: &User, queue: &str, address: &str) -> usize {
    let attempt = format!(
        "(exec 3<>/dev/tcp/{}) 2>/dev/null && echo reached; true",
        address.replace(':', "/")
    );
    let spec =
        json!({"nodes": 2, "queue": queue, "command": "mpirun bash -c \"$1\"", "args": [attempt]});
    let id = user.submit_spec(spec);
    user.ends(id, "completed");
    user.log(id).matches("reached").count()
}

#[test]
#[ignore = "it takes root"]
fn a_job_reaches_neither_the_server_nor_another_job_unless_its_queue_has_the_nodes_network() {
    Lan::with_cluster("private", 2, "", |_, cluster| {
        let user = &cluster.admin;
        user.set("queues/fast", json!({"name": "fast", "host_network": true}))
            .expect(200);
        assert_eq!(
            ["batch", "fast"].map(|queue| nodes_that_reach(user, queue, "10.77.0.1:8080")),
            [0, 2]
        );
        let id = user.submit(json!({"nodes": 2, "queue": "fast"}), &program("ring.c"));
        user.ends(id, "completed");

        let listen = "python3 -c 'import socket, time; s = socket.create_server((\"\", 7000)); \
             print(\"open\"); time.sleep(100)' &
            until [ -e go ]; do sleep 0.02; done; mpirun bash -c 'exec \
             3<>/dev/tcp/10.128.0.1/7000'";
        let other = user.submit_spec(json!({"nodes": 2, "command": listen, "time_limit_s": 120}));
        user.wait_for_output(other, "open", 1);
        assert_eq!(
            ["10.128.0.1:7000", "10.77.0.11:7000"]
                .map(|address| nodes_that_reach(user, "batch", address)),
            [0, 0]
        );
        cluster.tell_job("bee1", other, "go");
        user.ends(other, "completed");
    });
}

#[test]
#[ignore = "it takes root"]
fn workers_on_one_machine_give_it_a_private_network_and_so_does_the_servers_own_with_another_host()
{
    require_root();
    let lan = Lan::new("own", 1);
    lan.at_hub(|| {
        let mut cluster = Cluster::builder()
            .listen("0.0.0.0:8080")
            .args(&["--cores", "1"])
            .start();
        cluster.add_worker("near", Command::new(SKEP), &["--cores", "1"]);
        assert_eq!(
            nodes_that_reach(&cluster.admin, "batch", "127.0.0.1:8080"),
            0
        );

        cluster.add_worker(
            "far",
            lan.skep_on(1),
            &["--server", "http://10.77.0.1:8080", "--tunnel-port", "4789"],
        );
        assert_eq!(cluster.wait_for_node("far", "up")["tunnel_port"], 4789);

        let id = cluster
            .admin
            .submit(json!({"nodes": 3}), &program("ring.c"));
        cluster.admin.ends(id, "completed");
    });
}

#[test]
#[ignore = "it takes root"]
fn under_unprivileged_workers_a_job_reaches_all_of_its_own_nodes_and_nothing_else() {
    Lan::with_cluster("relayed", 1, "", |_, cluster| {
        for name in ["plain1", "plain2"] {
            cluster.add_unprivileged_worker(name, 0o666, &[]);
        }
        let user = &cluster.admin;
        user.set(
            "queues/plain",
            json!({"name": "plain", "nodes": ["plain1", "plain2"]}),
        )
        .expect(200);
        user.set(
            "queues/fast",
            json!({"name": "fast", "nodes": ["plain1", "plain2"], "host_network": true}),
        )
        .expect(200);
        assert_eq!(
            ["plain", "fast"].map(|queue| nodes_that_reach(user, queue, "10.77.0.1:8080")),
            [0, 2]
        );

        // The third node is a root worker's on another host, and in a ring the two others talk
        // directly.
        for mpi in MPIS {
            let spec = json!({"nodes": 3, "ranks": 6, "mpi": mpi});
            let id = user.submit(spec, &program("ring.c"));
            user.ends(id, "completed");
        }

        let write_and_compare = "head -c 50M /dev/urandom >sent; mpirun bash -c 'cp sent $(hostname)'; cmp \
             plain1 plain2 && rm *";
        let spec = json!({"nodes": 2, "queue": "plain", "command": write_and_compare});
        let id = user.submit_spec(spec);
        user.ends(id, "completed");
    });
}
