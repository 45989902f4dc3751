use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{PASSWORD, SmallDisk, User, processes_with, wait_for, wait_until};

pub const SKEP: &str = env!("CARGO_BIN_EXE_skep");

/// A process of ours that can be killed and started again, and is stopped when dropped.
pub struct Daemon {
    command: Command,
    child: Child,
    output: PathBuf,
}

impl Daemon {
    pub fn start(mut command: Command, output: PathBuf) -> Self {
        let file = File::options()
            .create(true)
            .append(true)
            .open(&output)
            .unwrap();
        command
            .stdin(Stdio::null())
            .stdout(file.try_clone().unwrap())
            .stderr(file);
        Self {
            child: command.spawn().unwrap(),
            command,
            output,
        }
    }

    pub fn output(&self) -> String {
        fs::read_to_string(&self.output).unwrap()
    }

    /// Waits for a line with `start`, and returns the rest of it.
    #[track_caller]
    pub fn announced(&mut self, start: &str) -> String {
        wait_for(start, || {
            assert!(self.child.try_wait().unwrap().is_none(), "it has exited");
            Some(
                self.output()
                    .split_once(start)?
                    .1
                    .split_once('\n')?
                    .0
                    .to_owned(),
            )
        })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The most memory that it has had since it started.
    pub fn peak_memory_mb(&self) -> u64 {
        self.memory_mb("VmHWM:")
    }

    fn memory_mb(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let value = status
            .lines()
            .find_map(|line| line.strip_prefix(field))
            .unwrap();
        value.trim().trim_end_matches(" kB").parse::<u64>().unwrap() >> 10
    }

    /// Its allocations fail past this much, so that a test of a runaway is harmless even if that runs away.
    pub fn cap_memory(&self, megabytes: u64) {
        let limit = Some(megabytes << 20);
        let limit = rustix::process::Rlimit {
            current: limit,
            maximum: limit,
        };
        rustix::process::prlimit(
            Some(Pid::from_child(&self.child)),
            rustix::process::Resource::Data,
            limit,
        )
        .unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    pub fn start_again(&mut self) {
        self.child = self.command.spawn().unwrap();
    }

    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the process to exit", || self.child.try_wait().unwrap())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
            self.child.wait().unwrap();
        }
        if std::thread::panicking() {
            eprintln!("--- {}\n{}", self.output.display(), self.output());
        }
    }
}

#[derive(Default)]
pub struct Builder {
    args: Vec<String>,
    config: String,
    env: Vec<(&'static str, String)>,
    data: Option<PathBuf>,
    listen: Option<String>,
    small_disk: Option<&'static str>,
}

impl Builder {
    pub fn args(mut self, args: &[&str]) -> Self {
        self.args.extend(args.iter().map(|arg| arg.to_string()));
        self
    }

    pub fn config(self, toml: &str) -> Self {
        Self {
            config: toml.into(),
            ..self
        }
    }

    pub fn env(self, env: Vec<(&'static str, String)>) -> Self {
        Self { env, ..self }
    }

    /// Starts on a copy of this data folder.
    pub fn data(self, folder: PathBuf) -> Self {
        Self {
            data: Some(folder),
            ..self
        }
    }

    pub fn listen(self, address: &str) -> Self {
        Self {
            listen: Some(address.into()),
            ..self
        }
    }

    /// For this folder of the cluster's. Only within [`super::with_own_mounts`].
    pub fn small_disk(self, folder: &'static str) -> Self {
        Self {
            small_disk: Some(folder),
            ..self
        }
    }

    pub fn start(self) -> Cluster {
        let folder = tempfile::Builder::new()
            .prefix("skep-test-")
            .tempdir()
            .unwrap();
        // A worker under another user id has to pass through.
        fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).unwrap();
        fs::write(folder.path().join("skep.toml"), &self.config).unwrap();
        let disk = self
            .small_disk
            .map(|name| SmallDisk::at(&folder.path().join(name)));
        if let Some(data) = &self.data {
            super::shell_in(folder.path(), &format!("cp -r {data:?} server"));
        }
        let command = |listen: &str| {
            let mut command = Command::new(SKEP);
            command.current_dir(folder.path()).args([
                "server",
                "--data",
                "server",
                "--config",
                "skep.toml",
                "--listen",
                listen,
            ]);
            command.args(&self.args).envs(self.env.clone());
            command
        };
        let mut server = Daemon::start(
            command(self.listen.as_deref().unwrap_or("127.0.0.1:0")),
            folder.path().join("server.log"),
        );
        let url = &server.announced("Skep is serving at ");
        let url = url.split(' ').next().unwrap().trim_end_matches('/');
        let setup_path = if self.data.is_some() {
            String::new()
        } else {
            server.announced(&format!("{url}/setup"))
        };
        assert!(
            !self.config.contains("public_url") || url.starts_with("http://127."),
            "tests stay on loopback"
        );
        // When it is started again, workers must find it where it was.
        let mut again = command(
            self.listen
                .as_deref()
                .unwrap_or(url.trim_start_matches("http://")),
        );
        again
            .stdout(Stdio::null())
            .stderr(File::options().append(true).open(&server.output).unwrap());
        server.command = again;

        let token = Command::new(SKEP)
            .args(["admin", "token", "--data"])
            .arg(folder.path().join("server"))
            .output()
            .unwrap();
        let admin = User::with_token(url, String::from_utf8(token.stdout).unwrap().trim());
        let cluster = Cluster {
            url: url.into(),
            setup_path: format!("/setup{setup_path}"),
            admin,
            workers: Vec::new(),
            server,
            disk,
            folder,
        };
        cluster.wait_until_healthy();
        cluster
    }
}

pub struct Cluster {
    pub url: String,
    pub setup_path: String,
    pub admin: User,
    pub workers: Vec<Daemon>,
    pub server: Daemon,
    pub disk: Option<SmallDisk>,
    folder: TempDir,
}

impl Cluster {
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// One node, with 4 cores whatever the machine has.
    pub fn start() -> Self {
        Self::builder().args(&["--cores", "4"]).start()
    }

    /// Nodes `bee1`, `bee2`… with 2 cores each, and none of the server's own.
    pub fn with_workers(count: u8, config: &str) -> Self {
        Self::with_workers_of(count, 2, config)
    }

    pub fn with_workers_of(count: u8, cores: u32, config: &str) -> Self {
        let mut cluster = Self::builder()
            .args(&["--no-worker"])
            .config(config)
            .start();
        for number in 1..=count {
            cluster.add_worker(
                &format!("bee{number}"),
                Command::new(SKEP),
                &[
                    "--cores",
                    &cores.to_string(),
                    "--address",
                    &format!("127.0.0.{}", number + 1),
                ],
            );
        }
        cluster
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn wait_until_healthy(&self) {
        wait_until("the server to be healthy", || {
            self.anonymous()
                .try_get("/healthz")
                .is_some_and(|reply| reply.status == 200)
        });
    }

    pub fn restart_server(&mut self) {
        self.server.kill();
        self.start_server_again();
    }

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

    pub fn user(&self, name: &str) -> User {
        self.admin
            .post("/api/v1/users", json!({"name": name, "password": PASSWORD}))
            .expect(201);
        let token = self
            .admin
            .post(
                &format!("/api/v1/users/{name}/tokens"),
                json!({"name": "test"}),
            )
            .expect(201)
            .json();
        User::with_token(&self.url, token["token"].as_str().unwrap())
    }

    pub fn join_token(&self, uses: u32) -> String {
        self.admin
            .post("/api/v1/join-tokens", json!({"uses": uses}))
            .expect(201)
            .json()["token"]
            .as_str()
            .unwrap()
            .into()
    }

    /// `skep` is a command that runs the binary. The worker's data is in a folder named `label`.
    pub fn spawn_worker(&self, label: &str, mut skep: Command, args: &[&str]) -> Daemon {
        skep.args(["worker", "--data"])
            .arg(self.path(label))
            .args(args);
        for default in [["--server", &self.url], ["--cores", "2"]]
            .iter()
            .filter(|[flag, _]| !args.contains(flag))
        {
            skep.args(default);
        }
        Daemon::start(skep, self.path(format!("{label}.log")))
    }

    pub fn add_worker(&mut self, name: &str, skep: Command, args: &[&str]) {
        let worker = self.spawn_worker(
            name,
            skep,
            &[&["--name", name, "--join", &self.join_token(1)], args].concat(),
        );
        self.workers.push(worker);
        self.wait_for_node(name, "up");
    }

    /// Adds a worker that runs as "nobody". It has a `/dev/fuse` of its own with this mode, whatever
    /// the machine's is. It takes root.
    pub fn add_unprivileged_worker(&mut self, name: &str, fuse_mode: u32, args: &[&str]) {
        // The binary is copied by a child, so that no other test's child inherits it while it is open for writing.
        super::shell_in(
            self.folder.path(),
            &format!(
                "[ -e skep ] || install {SKEP} skep; mkdir -p devices; install -d -o 65534 -g 65534 {name}"
            ),
        );
        let script = format!(
            "mount -t tmpfs tmpfs devices && mknod -m {fuse_mode:o} devices/fuse c 10 229 && mount --bind devices/fuse /dev/fuse \
             && exec setpriv --reuid=65534 --regid=65534 --clear-groups ./skep \"$@\""
        );
        let mut skep = Command::new("unshare");
        skep.args(["--mount", "sh", "-c", &script, "sh"])
            .current_dir(self.folder.path());
        self.add_worker(name, skep, args);
    }

    pub fn nodes(&self) -> Vec<Value> {
        self.admin.get("/api/v1/nodes").json()["items"]
            .as_array()
            .unwrap()
            .clone()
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

    /// As a power cut would end them.
    pub fn kill_supervisors_of(&self, node: &str) {
        kill_all(supervisors_in(&self.path(node)));
    }

    /// The supervisors of this cluster's workers.
    pub fn supervisors(&self) -> Vec<PathBuf> {
        supervisors_in(self.folder.path())
    }
}

impl Drop for Cluster {
    /// Jobs outlive servers and workers, so a failed test would otherwise leave its jobs running.
    fn drop(&mut self) {
        let unfinished = self
            .admin
            .try_get("/api/v1/jobs?state=running")
            .map(|reply| reply.json()["items"].clone());
        if !std::thread::panicking() {
            assert_eq!(
                unfinished,
                Some(json!([])),
                "the test has left jobs running"
            );
            return wait_until("the supervisors to exit", || self.supervisors().is_empty());
        }
        kill_all(self.supervisors());
    }
}

fn supervisors_in(folder: &Path) -> Vec<PathBuf> {
    let mut all = processes_with(&format!(
        "skep-supervisor\0{}/",
        folder.canonicalize().unwrap().display()
    ));
    all.retain(|process| {
        fs::read(process.join("comm")).is_ok_and(|name| name == b"skep-supervisor\n")
    });
    all
}

fn kill_all(processes: Vec<PathBuf>) {
    for process in processes {
        let pid = process
            .file_name()
            .and_then(|name| Pid::from_raw(name.to_str()?.parse().ok()?));
        let _ = pid.map(|pid| kill_process(pid, Signal::KILL));
    }
}
