//! A server with its workers.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::builder::Builder;
use super::{Daemon, PASSWORD, SKEP, SmallDisk, User, processes_with, wait_for, wait_until};

/// A running cluster. A test must leave its server running, and no job.
pub struct Cluster {
    pub url: String,
    /// The path of the link that makes the first admin.
    pub setup_path: String,
    pub admin: User,
    pub workers: Vec<Daemon>,
    pub server: Daemon,
    pub disk: Option<SmallDisk>,
    pub(super) folder: TempDir,
}

impl Cluster {
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Starts a cluster of one node, which has 4 cores whatever the machine has.
    pub fn start() -> Self {
        Self::builder().args(&["--cores", "4"]).start()
    }

    /// Starts nodes `bee1`, `bee2` and so on, with 2 cores each. The server has no node of its own.
    pub fn with_workers(count: u8, config: &str) -> Self {
        Self::with_workers_of(count, 2, config)
    }

    /// Starts nodes `bee1`, `bee2` and so on, with this many cores each.
    pub fn with_workers_of(count: u8, cores: u32, config: &str) -> Self {
        let mut cluster = Self::builder()
            .args(&["--no-worker"])
            .config(config)
            .start();
        let cores = cores.to_string();
        for number in 1..=count {
            let address = format!("127.0.0.{}", number + 1);
            let args = ["--cores", &cores, "--address", &address];
            let mut skep = Command::new(SKEP);
            skep.envs(super::pip_settings());
            cluster.add_worker(&format!("bee{number}"), skep, &args);
        }
        cluster
    }

    /// Returns a path in the cluster's temporary folder.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn wait_until_healthy(&self) {
        wait_until("the server to be healthy", || {
            let reply = self.anonymous().try_get("/healthz");
            reply.is_some_and(|reply| reply.status == 200)
        });
    }

    /// Kills the server with SIGKILL, and starts it again.
    pub fn restart_server(&mut self) {
        self.server.kill();
        self.start_server_again();
    }

    /// Restarts the server with another configuration.
    pub fn restart_server_with(&mut self, config: &str) {
        fs::write(self.path("skep.toml"), config).unwrap();
        self.restart_server();
    }

    pub fn start_server_again(&mut self) {
        self.server.start_again();
        self.wait_until_healthy();
    }

    pub fn anonymous(&self) -> User {
        User::anonymous(&self.url)
    }

    /// Creates an account whose password is [`PASSWORD`], and returns a client with its token.
    pub fn user(&self, name: &str) -> User {
        let account = json!({"name": name, "password": PASSWORD});
        self.admin.post("/api/v1/users", account).expect(201);

        let route = format!("/api/v1/users/{name}/tokens");
        let reply = self.admin.post(&route, json!({"name": "test"}));
        let created = reply.expect(201).json();
        User::with_token(&self.url, created["token"].as_str().unwrap())
    }

    pub fn join_token(&self, uses: u32) -> String {
        let reply = self
            .admin
            .post("/api/v1/join-tokens", json!({"uses": uses}));
        reply.expect(201).json()["token"].as_str().unwrap().into()
    }

    /// Starts a worker and does not wait for it. `skep` is a command that runs the binary. The
    /// worker's data is in a folder named `label`.
    pub fn spawn_worker(&self, label: &str, mut skep: Command, args: &[&str]) -> Daemon {
        skep.args(["worker", "--data"]).arg(self.path(label));
        skep.args(args);
        if !args.contains(&"--server") {
            skep.args(["--server", &self.url]);
        }
        if !args.contains(&"--cores") {
            skep.args(["--cores", "2"]);
        }
        // The self-test takes more processor time than most tests do, so it runs only where a test
        // brings an MPI of its own.
        if !args.contains(&"--mpi") {
            skep.arg("--quick-start");
        }
        Daemon::start(skep, self.path(format!("{label}.log")))
    }

    /// Starts a worker, and waits until its node is up.
    pub fn add_worker(&mut self, name: &str, skep: Command, args: &[&str]) {
        let token = self.join_token(1);
        let args = [&["--name", name, "--join", &token], args].concat();
        let worker = self.spawn_worker(name, skep, &args);
        self.workers.push(worker);

        // Looking for a file costs far less than asking the server again and again.
        let connected = self.path(name).join("connected");
        wait_until(&format!("{name} to connect"), || connected.exists());
        self.wait_for_node(name, "up");
    }

    /// Adds a worker that runs as "nobody". It has a `/dev/fuse` of its own with this mode,
    /// whatever the machine's is. It takes root.
    pub fn add_unprivileged_worker(&mut self, name: &str, fuse_mode: u32, args: &[&str]) {
        // The binary is copied by a child, so that no other test's child inherits it while it is
        // open for writing.
        let prepare = format!(
            "[ -e skep ] || install {SKEP} skep; mkdir -p devices; install -d -o 65534 -g \
             65534 {name}"
        );
        super::shell_in(self.folder.path(), &prepare);

        let script = format!(
            "mount -t tmpfs tmpfs devices && mknod -m {fuse_mode:o} devices/fuse c 10 229 \
             && mount --bind devices/fuse /dev/fuse && exec setpriv --reuid=65534 \
             --regid=65534 --clear-groups ./skep \"$@\""
        );
        let mut skep = Command::new("unshare");
        skep.args(["--mount", "sh", "-c", &script, "sh"])
            .current_dir(self.folder.path());
        self.add_worker(name, skep, args);
    }

    pub fn nodes(&self) -> Vec<Value> {
        let listing = self.admin.get("/api/v1/nodes").json();
        listing["items"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn wait_for_node(&self, name: &str, state: &str) -> Value {
        wait_for(&format!("{name} to be {state}"), || {
            self.nodes()
                .into_iter()
                .find(|node| node["name"] == name && node["state"] == state)
        })
    }

    /// Makes a file in the folder of a running job's first attempt.
    pub fn tell_job(&self, node: &str, id: i64, file: &str) {
        fs::write(self.path(format!("{node}/work/{id}-run-1/job/{file}")), "").unwrap();
    }

    /// Kills a node's job supervisors, as a power cut would.
    pub fn kill_supervisors_of(&self, node: &str) {
        kill_all(supervisors_in(&self.path(node)));
    }

    /// Returns the `/proc` folders of the job supervisors of this cluster's workers.
    pub fn supervisors(&self) -> Vec<PathBuf> {
        supervisors_in(self.folder.path())
    }
}

impl Drop for Cluster {
    /// Checks that no job is left. Jobs outlive servers and workers, so those of a failed test are
    /// killed.
    fn drop(&mut self) {
        if std::thread::panicking() {
            kill_all(self.supervisors());
            return;
        }

        let reply = self.admin.try_get("/api/v1/jobs?state=running");
        let running = reply.map(|reply| reply.json()["items"].clone());
        assert_eq!(running, Some(json!([])), "the test has left jobs running");
        wait_until("the supervisors to exit", || self.supervisors().is_empty());
    }
}

fn supervisors_in(folder: &Path) -> Vec<PathBuf> {
    let folder = folder.canonicalize().unwrap();
    let mut processes = processes_with(&format!("skep-supervisor\0{}/", folder.display()));
    processes.retain(|process| {
        fs::read(process.join("comm")).is_ok_and(|name| name == b"skep-supervisor\n")
    });
    processes
}

fn kill_all(processes: Vec<PathBuf>) {
    for process in processes {
        let pid = process
            .file_name()
            .and_then(|name| Pid::from_raw(name.to_str()?.parse().ok()?));
        if let Some(pid) = pid {
            // The process may have exited already.
            let _ = kill_process(pid, Signal::KILL);
        }
    }
}
