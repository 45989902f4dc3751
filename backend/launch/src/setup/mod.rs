//! What the supervisor tells init to prepare and run, worked out from the assignment.

pub(crate) mod runtime;

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use skep_model::{Host, Launch, THREADS_VARIABLE, Task, Work};
use skep_sandbox::{SCRATCH_DIR, TEMPORARY_DIR, WORK_DIR};

use crate::batch::file_names::{JobNames, Names};
use crate::batch::{Facts, NODE_FILE};
use crate::image::{BASH_FUNCTIONS, BIN, HOSTS_FILE};
use crate::inside::file_server::ServedFolder;
use crate::inside::tracer;
use crate::mpi::{Kind, Network, settings};
use crate::setup::runtime::Runtime;
use crate::{Assignment, RANK, TRACER, build_record};

pub(crate) const BASH: &str = "/bin/bash";
/// The name of the user inside every sandbox.
pub const USER: &str = "skep";
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Setup {
    pub runtime: Runtime,
    /// Empty for the node's first.
    pub mpi: String,
    pub folder: String,
    /// Paths and contents.
    pub files: Vec<(String, String)>,
    /// `None` on a node that only answers `mpirun`.
    pub command: Option<Vec<String>>,
    /// What `command` gives a shell, if that shell would start with nothing of the user's.
    pub line: Option<String>,
    /// Files that get a copy of the command's stdout and stderr.
    pub copies: [Option<String>; 2],
    pub processes: u32,
    pub stack_mb: Option<u64>,
    /// The memory limit, if init has to enforce it for lack of a cgroup.
    pub watched_memory_mb: Option<u64>,
    pub is_build: bool,

    /// Another member of its array may have the sandbox next.
    pub may_keep_sandbox: bool,
    /// What this node serves to the job's others.
    pub served_folders: Vec<ServedFolder>,
}

fn shell(line: &str, args: &[String]) -> Vec<String> {
    [BASH, "-c", line, "bash"]
        .map(String::from)
        .into_iter()
        .chain(args.iter().cloned())
        .collect()
}

/// The names under which the first node serves the job's folders.
pub(crate) const JOB_EXPORT: &str = "job";
pub(crate) const SCRATCH_EXPORT: &str = "scratch";

pub(crate) fn exports(task: &Task) -> &'static [&'static str] {
    if task.has_scratch() {
        &[JOB_EXPORT, SCRATCH_EXPORT]
    } else {
        &[JOB_EXPORT]
    }
}

fn served_folders(task: &Task) -> Vec<ServedFolder> {
    if !task.is_first() || !task.uses_file_service() {
        return Vec::new();
    }
    let mut job = ServedFolder {
        name: JOB_EXPORT.into(),
        path: WORK_DIR.into(),
        inputs: Vec::new(),
    };
    let mut scratch = ServedFolder {
        name: SCRATCH_EXPORT.into(),
        path: SCRATCH_DIR.into(),
        inputs: Vec::new(),
    };
    for file in task.copied_inputs() {
        let (folder, path) = match task.path_in_scratch(&file.path) {
            Some(path) => (&mut scratch, path),
            None => (&mut job, file.path.as_str()),
        };
        folder.inputs.push(skep_files::Input {
            path: path.into(),
            copy: file.digest.to_string(),
        });
    }
    if task.has_scratch() {
        vec![job, scratch]
    } else {
        vec![job]
    }
}

/// The job's own limit, with room for the file server's threads.
pub(crate) fn process_limit(task: &Task) -> u32 {
    let mounts = served_folders(task).len() * task.hosts().len();
    task.limits.processes + (mounts * skep_files::CONNECTIONS_PER_MOUNT) as u32
}

impl Setup {
    pub fn new(assignment: &Assignment) -> anyhow::Result<Self> {
        let Assignment { task, mpis, .. } = assignment;
        let mpi = mpis.iter().find(|mpi| mpi.name == task.mpi);
        // Only a worker's check of itself names none.
        let mpi = if task.mpi.is_empty() {
            mpis.first()
        } else {
            Some(mpi.with_context(|| format!("it no longer has {}", task.mpi))?)
        };
        let (hosts, index) = match &task.work {
            Work::Run { hosts, index, .. } => (hosts.clone(), *index),
            Work::Build { .. } => (
                vec![Host {
                    node: assignment.node.clone(),
                    address: Ipv4Addr::LOCALHOST.into(),
                    ranks: 1,
                    cores: 1,
                }],
                0,
            ),
        };
        let network = Network::choose(
            &hosts,
            index,
            mpi.is_some_and(|mpi| mpi.kind() == Kind::OpenMpi5),
        )?;
        let runtime = Runtime {
            hosts,
            index,
            job: JobNames {
                id: task.id.job,
                name: String::new(),
                owner: String::new(),
                member: None,
            },
            threads: 1,
            names_its_threads: false,
            fills_nodes: false,
            network,
            mpis: mpis.clone(),
            env: Default::default(),
            program: None,
            stdin: None,
            cpus: Vec::new(),
            is_watched: task.is_watched,
            has_scratch: task.has_scratch(),
            shared_folders: task
                .mounts
                .iter()
                .map(|mount| mount.path.clone())
                .chain([WORK_DIR.into()])
                .chain(task.has_scratch().then(|| SCRATCH_DIR.into()))
                .collect(),
        };
        let mut setup = Self {
            runtime,
            mpi: mpi.map(|mpi| mpi.name.clone()).unwrap_or_default(),
            folder: format!("{WORK_DIR}/{}", task.root)
                .trim_end_matches('/')
                .to_owned(),
            files: Vec::new(),
            command: None,
            line: None,
            copies: [None, None],
            processes: process_limit(task),
            served_folders: served_folders(task),
            stack_mb: None,
            watched_memory_mb: (!assignment.cgroup.limits_memory())
                .then_some(task.limits.memory_mb),
            is_build: false,

            may_keep_sandbox: matches!(&task.work, Work::Run { member: Some(_), hosts, .. } if hosts.len() == 1),
        };
        let path = format!("{BIN}:{}:{SYSTEM_PATH}", settings::COMMANDS);
        setup.set([
            ("PATH", &*path),
            ("HOME", TEMPORARY_DIR),
            ("USER", USER),
            ("SHELL", BASH),
            ("LANG", "C.UTF-8"),
        ]);
        setup.set(
            task.is_strict
                .then_some((skep_diagnosis::STRICT_VARIABLE, "1")),
        );
        match &task.work {
            Work::Build { line } => {
                setup.command = Some([vec![format!("{BIN}/{TRACER}")], shell(line, &[])].concat());
                let folders = serde_json::to_string(&build_record::shown_folders(assignment))?;
                setup.files.push((tracer::FOLDERS_FILE.into(), folders));
                setup.is_build = true;
            }
            Work::Run { .. } => setup.prepare_run(assignment),
        }
        let names = setup
            .runtime
            .network
            .hosts_file(&setup.runtime.hosts, index)?;
        setup.files.push((HOSTS_FILE.into(), names));
        setup.set(settings::environment(&setup.runtime));
        setup.runtime.env.extend(task.env.clone());
        // Ours stay first, or the job would lose its mpirun.
        if let Some(own) = task.env.get("PATH") {
            setup.set([(
                "PATH",
                format!("{BIN}:{}:{own}:{SYSTEM_PATH}", settings::COMMANDS),
            )]);
        }
        Ok(setup)
    }

    fn prepare_run(&mut self, assignment: &Assignment) {
        let task = &assignment.task;
        let Work::Run {
            launch,
            args,
            stdin,
            threads,
            hosts,
            index,
            batch,
            member,
            queue,
            job_name,
            owner,
            ..
        } = &task.work
        else {
            return;
        };
        self.runtime.job = JobNames {
            id: task.id.job,
            name: job_name.clone(),
            owner: owner.clone(),
            member: *member,
        };
        self.runtime.threads = *threads;
        self.runtime.fills_nodes = batch.as_ref().is_some_and(|batch| batch.fills_nodes);
        self.runtime.names_its_threads = task.env.contains_key(THREADS_VARIABLE)
            || batch.as_ref().is_some_and(|batch| batch.names_its_threads)
            || matches!(launch, Launch::Shell(line) if line.contains(THREADS_VARIABLE));

        let mut hosts = hosts.clone();
        for host in &mut hosts {
            // The ranks of an oversubscribed job take turns on its cores, and its steps may do the same.
            host.cores = host.cores.max(host.ranks * threads);
            if self.runtime.fills_nodes {
                host.ranks = host.cores / threads;
            }
        }
        self.runtime.hosts.clone_from(&hosts);
        let ranks_here = hosts[*index].ranks;
        let own_cpus = assignment
            .cpus
            .as_deref()
            .filter(|cpus| cpus.len() as u32 >= ranks_here * threads);
        self.runtime.cpus = own_cpus
            .unwrap_or_default()
            .chunks(*threads as usize)
            .map(Vec::from)
            .collect();
        self.runtime.stdin = stdin.as_ref().map(|path| format!("{WORK_DIR}/{path}"));
        self.runtime.program = launch
            .program(&task.root)
            .map(|words| [words, args.clone()].concat());
        // Wrappers learn the program from the runtime, since mpirun would take an argument such as
        // ":" for its own.
        let ranks = hosts.iter().map(|host| host.ranks).sum::<u32>().to_string();
        self.command = (*index == 0).then(|| match launch {
            Launch::Shell(line) => shell(line, args),
            _ => vec![
                format!("{BIN}/mpirun"),
                "-n".into(),
                ranks,
                format!("{BIN}/{RANK}"),
            ],
        });
        if let (Launch::Shell(line), false) = (launch, task.env.contains_key("BASH_ENV")) {
            self.line = Some(line.clone());
        }
        // Room for large local arrays, yet endless recursion is still a crash and not a lack of memory.
        self.stack_mb = Some((task.limits.memory_mb / u64::from(ranks_here) / 2).clamp(8, 2048));
        self.set([
            (THREADS_VARIABLE, threads.to_string()),
            ("SKEP_JOB_ID", task.id.job.to_string()),
        ]);
        self.set(member.map(|member| ("SKEP_ARRAY_INDEX", member.index.to_string())));
        // gfortran and Python would keep their last lines in a buffer, and lose them in a crash.
        self.set([
            ("GFORTRAN_UNBUFFERED_PRECONNECTED", "y"),
            ("PYTHONUNBUFFERED", "1"),
            ("PYTHONDONTWRITEBYTECODE", "1"),
        ]);

        // What a script leaves in its home folder is a result. What programs keep there is not.
        self.set([
            ("HOME", WORK_DIR),
            ("XDG_CACHE_HOME", TEMPORARY_DIR),
            ("XDG_CONFIG_HOME", TEMPORARY_DIR),
            ("BASH_ENV", BASH_FUNCTIONS),
        ]);
        self.set(task.has_scratch().then_some(("SCRATCH", SCRATCH_DIR)));
        let libraries = task
            .built
            .iter()
            .filter(|path| path.file_name().starts_with("lib") && path.file_name().contains(".so"));
        let folders: BTreeSet<String> = libraries
            .map(|path| format!("{WORK_DIR}/{}", path.parent()))
            .take(100)
            .collect();
        self.set(
            (!folders.is_empty()).then(|| ("LD_LIBRARY_PATH", Vec::from_iter(folders).join(":"))),
        );
        self.set([("OMP_STACKSIZE", "64M"), ("MPLBACKEND", "Agg")]);

        if let Some(batch) = batch {
            let folder = &self.folder.clone();
            let time_limit_s = task.limits.time_s;
            let memory_mb = task.limits.memory_mb;
            let facts = Facts {
                id: task.id.job,
                name: job_name,
                queue,
                member: *member,
                owner,
                hosts: &hosts,
                index: *index,
                threads: *threads,
                time_limit_s,
                memory_mb,
                folder,
            };
            self.set(facts.environment(batch.dialect));
            self.files.push((NODE_FILE.into(), facts.node_file()));
            let names = Names {
                job: &self.runtime.job,
                node: hosts[0].node.as_str(),
                task: None,
            };
            self.copies = [&batch.stdout, &batch.stderr]
                .map(|pattern| pattern.as_deref().map(|pattern| names.fill(pattern)));
            if let Some(folder) = &batch.mounted_folder {
                self.folder.clone_from(folder);
            }
        }
    }

    fn set(&mut self, variables: impl IntoIterator<Item = (&'static str, impl Into<String>)>) {
        self.runtime.env.extend(
            variables
                .into_iter()
                .map(|(name, value)| (name.into(), value.into())),
        );
    }
}
