//! Environments that pip builds, and what their builds may reach.

use std::fs;
use std::net::SocketAddr;

use rustix::net::{AddressFamily, SocketType, bind, getsockname, socket};
use serde_json::{Value, json};

use crate::harness::{
    Cluster, INDEX_PASSWORD, MPIS, PackageIndex, User, WHEELS, assert_has, make_wheel, shell_in,
    skep_without_indexes, wait_until,
};

/// Python runs a line of a `.pth` file whenever it starts, and so also while the build installs.
/// This one keeps what it can see there in the environment.
const ON_START: &str = "import os; os.access('/environment', os.W_OK) and os.system(\
    'cat /proc/*/environ /run/skep/*.json >/environment/seen 2>&1; \
    readlink /proc/self/ns/net >>/environment/seen; grep -rs reader: /node /scratch/private >>/environment/seen')\n";

const FAILS_ON_RANK_1: &str = "import greeting
from mpi4py import MPI
print(greeting.TEXT, MPI.get_vendor()[0], MPI.COMM_WORLD.allreduce(1), flush=True)
MPI.COMM_WORLD.barrier()
assert MPI.COMM_WORLD.rank != 1, 'not this one'
MPI.COMM_WORLD.barrier()
";

const SPINS: &str = "import time
from mpi4py import MPI
end = time.thread_time() + 0.15
while time.thread_time() < end: sum(range(10000))
MPI.COMM_WORLD.barrier()
";

/// Waits for a job, and returns the log of the job that has built its environment.
pub(super) fn build_log(user: &User, id: i64) -> String {
    user.log(user.wait(id)["environment"]["build_job"].as_i64().unwrap())
}

fn submit_with(user: &User, spec: Value, requirements: &str, program: &str) -> i64 {
    user.submit_texts(
        spec,
        &[("requirements.txt", requirements), ("main.py", program)],
    )
}

fn failure_of(user: &User, requirements: &str) -> Value {
    let mut job = user.wait(submit_with(user, json!({}), requirements, SPINS));
    assert_eq!(job["state"], "failed", "{job:#}");
    job["outcome"]["message"].take()
}

#[test]
fn requirements_come_from_the_nodes_index_and_run_watched_under_each_mpi() {
    let packages = tempfile::tempdir().unwrap();
    let index = PackageIndex::start(packages.path());
    let greeting = [
        ("greeting.py", "TEXT = 'hello'"),
        ("on_start.pth", ON_START),
    ];
    make_wheel(packages.path(), "greeting", &[], &greeting);
    make_wheel(
        packages.path(),
        "linking",
        &[&format!("other @ {}", index.url("by-url.tar.gz"))],
        &[],
    );
    shell_in(
        packages.path(),
        &format!("cp {WHEELS}/mpi4py-* .; touch source-1.0.tar.gz"),
    );

    let mut cluster = Cluster::builder().args(&["--no-worker"]).start();
    let settings = cluster.path("pip.conf");
    fs::write(
        &settings,
        format!(
            "[global]\nindex-url = {}",
            index.url_with_password("simple")
        ),
    )
    .unwrap();
    for (name, address) in [("bee1", "127.0.0.2"), ("bee2", "127.0.0.3")] {
        let mut skep = skep_without_indexes();
        skep.env("PIP_CONFIG_FILE", &settings);
        cluster.add_worker(name, skep, &["--address", address]);
    }
    let user = &cluster.admin;

    for (mpi, vendor) in MPIS.into_iter().zip(["Open MPI", "MPICH"]) {
        let id = submit_with(
            user,
            json!({"ranks": 2, "nodes": 2, "mpi": mpi}),
            "greeting",
            FAILS_ON_RANK_1,
        );
        assert_has(
            &user.ends(id, "exit_code")["outcome"]["message"],
            "at main.py:5: AssertionError: not this one",
        );
        assert_has(user.log(id), &format!("hello {vendor} 2"));
    }

    let id = submit_with(user, json!({}), "greeting", SPINS);
    user.ends(id, "completed");
    let profile = user.get(&format!("/api/v1/jobs/{id}/profile")).json();
    assert_has(&profile["launches"][0]["computing"]["lines"], "main.py");
    assert_has(&profile, "MPI_Barrier");
    let log = build_log(user, id);
    assert_has(&log, &index.url("simple"));
    assert!(!log.contains(INDEX_PASSWORD), "{log}");

    let line = "touch /environment/new; type -P mpirun python; cat /environment/seen";
    let id = submit_with(user, json!({"command": line}), "greeting", "");
    user.ends(id, "completed");
    let log = user.log(id);
    for text in [
        "Read-only file system",
        "/etc/skep/bin/mpirun",
        "/environment/bin/python",
        "\"Install\"",
        "net:[",
    ] {
        assert_has(&log, text);
    }
    let nodes_network = fs::read_link("/proc/self/ns/net").unwrap();
    assert!(!log.contains(nodes_network.to_str().unwrap()), "{log}");
    assert!(!log.contains(INDEX_PASSWORD), "{log}");

    assert_has(failure_of(user, "linking"), "asks for other by a URL");
    assert_has(
        failure_of(user, "source"),
        "No matching distribution found for source",
    );
    assert!(!index.was_asked_for(".tar.gz"));
}

#[test]
fn uploads_need_no_index_and_the_least_used_environment_is_evicted() {
    // This socket never listens, so its port refuses connections and nobody else can have it.
    let closed = socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    bind(&closed, &SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
    let address = SocketAddr::try_from(getsockname(&closed).unwrap()).unwrap();
    let mut skep = skep_without_indexes();
    skep.env("PIP_INDEX_URL", format!("http://{address}/simple"));
    let mut cluster = Cluster::builder().args(&["--no-worker"]).start();
    cluster.add_worker("bee1", skep, &["--cache-size", "1KB"]);
    let user = &cluster.admin;
    let unpacked = || {
        fs::read_dir(cluster.path("bee1/work/environments"))
            .unwrap()
            .count()
    };

    // A root worker gives an input of this size to other tasks through an overlay.
    let wheel = make_wheel(
        &cluster.path(""),
        "mine",
        &[],
        &[
            ("mine.py", "TEXT = 'uploaded'"),
            ("padding", &"0".repeat(9 << 20)),
        ],
    );
    let files: [(&str, &[u8]); 3] = [
        ("requirements.txt", b"mine"),
        (
            "wheels/mine-1.0-py3-none-any.whl",
            &fs::read(wheel).unwrap(),
        ),
        (
            "main.py",
            b"import mine\nfrom mpi4py import MPI\nprint(mine.TEXT, MPI.COMM_WORLD.size)",
        ),
    ];
    for _ in 0..2 {
        let id = user.upload(json!({"ranks": 2}), &files).id();
        user.ends(id, "completed");
        assert_has(user.log(id), "uploaded 2");
        wait_until("the environment to be evicted", || unpacked() == 0);
    }

    assert_has(failure_of(user, "absent"), "cannot reach its index");
}
