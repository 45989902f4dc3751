//! What the supervisor tells init to prepare and run, worked out from the assignment.

mod environment;
mod gpus;
mod in_place;
mod run;
pub(crate) mod runtime;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use skep_model::home::{GROUPS_IN_SANDBOX, HOMES_IN_SANDBOX};
use skep_model::{Host, OWN_VARIABLES_FILE, Task, Work};
use skep_sandbox::{SCRATCH_DIR, TEMPORARY_DIR, WORK_DIR};

use crate::batch::file_names::JobNames;
use crate::helpers::TRACER;
use crate::image::{BIN, HOSTS_FILE};
use crate::inside::commands::module;
use crate::inside::tracer;
use crate::mounts::exports::{ServedFolder, served_folders};
use crate::mpi::{Kind, Network, settings};
use crate::{Assignment, Installation, build_record};
use environment::{ActiveEnvironment, with_usable_mpis};
use runtime::{Runtime, TerminalSetup};

pub(crate) const BASH: &str = "/bin/bash";
/// The name of the user in a sandbox, unless its task works in place.
const USER: &str = "skep";
pub(crate) const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Setup {
    pub runtime: Runtime,
    /// The name of the MPI to select. It is empty if the node has none.
    pub mpi: String,
    /// The folder in which the command starts.
    pub folder: String,
    /// The path and the content of each file that init writes before it starts the command.
    pub files: Vec<(String, String)>,
    /// The task's command, or `None` on a node that only answers `mpirun`.
    pub command: Option<Vec<String>>,
    /// The line that `command` gives a shell, if that shell would start with nothing of the user's.
    /// Init may then run the line without a shell.
    pub line: Option<String>,
    /// The files that get a copy of the command's stdout and of its stderr, in that order.
    pub copies: [Option<String>; 2],
    /// Those files keep what they hold already.
    pub appends_to_copies: bool,
    /// The most processes and threads that the sandbox may have.
    pub processes: u32,
    pub stack_mb: Option<u64>,
    /// The memory limit, if init has to enforce it for lack of a cgroup.
    pub watched_memory_mb: Option<u64>,
    /// The user's name in the sandbox.
    pub user: String,
    pub is_build: bool,
    /// Nobody may open a terminal in the sandbox, not even the task's owner.
    pub refuses_streams: bool,
    /// Init makes a terminal for the job's standard input, and its owner types on that.
    pub takes_typed_input: bool,
    /// Another member of the task's array may have the sandbox next.
    pub may_keep_sandbox: bool,
    /// The folders that this node serves to the job's other nodes.
    pub served_folders: Vec<ServedFolder>,
}

impl Setup {
    pub fn new(assignment: &Assignment) -> anyhow::Result<Self> {
        let task = &assignment.task;
        let environment = ActiveEnvironment::of(assignment);
        let mut setup = Self::without_command(&with_usable_mpis(assignment, environment.as_ref()))?;
        setup.set_variable(
            "PATH",
            format!("{BIN}:{}:{SYSTEM_PATH}", settings::COMMANDS),
        );
        setup.set_variable("HOME", TEMPORARY_DIR);

        setup.set_variable("SHELL", BASH);
        setup.set_variable("LANG", "C.UTF-8");
        if task.is_strict {
            setup.set_variable(skep_diagnosis::STRICT_VARIABLE, "1");
        }

        match &task.work {
            Work::Build { line } => setup.prepare_build(assignment, line)?,
            Work::Run { .. } => setup.prepare_run(assignment),
        }

        setup.introduce_user(task);
        setup.set_gpu_defaults(task);

        let runtime = &setup.runtime;
        let hosts_file = runtime.network.hosts_file(&runtime.hosts, runtime.index)?;
        setup.files.push((HOSTS_FILE.into(), hosts_file));
        for (name, value) in settings::environment(&setup.runtime) {
            setup.set_variable(name, value);
        }

        if let Some(environment) = &environment {
            setup.activate(environment);
        }
        let own_variables = serde_json::to_string(&setup.runtime.env)?;
        setup.files.push((OWN_VARIABLES_FILE.into(), own_variables));

        // The user's variables win. But our folders come first on the path, or the job would lose
        // its mpirun. A path from another sandbox has them already, where the user wants them.
        setup.runtime.env.extend(task.env.clone());
        if let Some(users_path) = task.env.get("PATH")
            && !users_path.split(':').any(|folder| folder == BIN)
        {
            let path = format!("{BIN}:{}:{users_path}:{SYSTEM_PATH}", settings::COMMANDS);
            setup.set_variable("PATH", path);
        }
        if let Some(environment) = &environment {
            setup.keep_on_paths(environment);
        }
        setup.complete_gpu_variables();
        Ok(setup)
    }

    /// Returns the part of the setup that builds and runs have in common, apart from their
    /// variables.
    fn without_command(assignment: &Assignment) -> anyhow::Result<Self> {
        let task = &assignment.task;
        let mpi = chosen_mpi(assignment)?;
        let folder = match &task.home {
            Some(home) => home.folder.clone(),
            None => format!("{WORK_DIR}/{}", task.root),
        };
        let is_member_on_one_node =
            matches!(&task.work, Work::Run { member: Some(_), hosts, .. } if hosts.len() == 1);

        Ok(Self {
            runtime: initial_runtime(assignment, mpi)?,
            mpi: mpi.map(|mpi| mpi.name.clone()).unwrap_or_default(),
            folder: folder.trim_end_matches('/').to_owned(),
            files: Vec::new(),
            command: None,
            line: None,
            copies: [None, None],
            appends_to_copies: false,
            processes: process_limit(task),
            stack_mb: None,
            watched_memory_mb: (!assignment.cgroup.limits_memory())
                .then_some(task.limits.memory_mb),
            user: user_name(task).into(),
            is_build: false,
            refuses_streams: false,
            takes_typed_input: false,
            // A mount of the home folder ends with its task.
            may_keep_sandbox: is_member_on_one_node && task.home.is_none(),
            served_folders: served_folders(task),
        })
    }

    fn prepare_build(&mut self, assignment: &Assignment, line: &str) -> anyhow::Result<()> {
        self.is_build = true;
        self.set_variable("BASH_ENV", module::FUNCTIONS_FILE);
        // What a build does to a home folder cannot be reused, so there is no need to trace it.
        if assignment.task.home.is_some() {
            self.command = Some(shell_command(line, &[]));
            return Ok(());
        }

        let mut command = vec![format!("{BIN}/{TRACER}")];
        command.extend(shell_command(line, &[]));
        self.command = Some(command);

        let folders = serde_json::to_string(&build_record::shown_folders(assignment))?;
        self.files.push((tracer::FOLDERS_FILE.into(), folders));
        Ok(())
    }

    fn set_variable(&mut self, name: &str, value: impl Into<String>) {
        self.runtime.env.insert(name.into(), value.into());
    }
}

/// Returns the name that the user has in the task's sandbox.
pub fn user_name(task: &Task) -> &str {
    task.home.as_ref().map_or(USER, |home| home.user.as_str())
}

/// Returns the job's own limit on processes, with room for the file server's threads.
pub(crate) fn process_limit(task: &Task) -> u32 {
    let mounts = served_folders(task).len() * task.hosts().len();
    task.limits.processes + (mounts * skep_files::CONNECTIONS_PER_MOUNT) as u32
}

fn shell_command(line: &str, args: &[String]) -> Vec<String> {
    let mut words = [BASH, "-c", line, "bash"].map(String::from).to_vec();
    words.extend_from_slice(args);
    words
}

fn chosen_mpi(assignment: &Assignment) -> anyhow::Result<Option<&Installation>> {
    let name = &assignment.task.mpi;
    // Only a worker's check of itself names no MPI.
    if name.is_empty() {
        return Ok(assignment.mpis.first());
    }

    let mpi = assignment
        .mpis
        .iter()
        .find(|mpi| mpi.name == *name)
        .with_context(|| format!("it no longer has {name}"))?;
    Ok(Some(mpi))
}

/// Returns the runtime as a build needs it. [`Setup::prepare_run`] adds what a run needs.
fn initial_runtime(assignment: &Assignment, mpi: Option<&Installation>) -> anyhow::Result<Runtime> {
    let task = &assignment.task;
    let (hosts, index) = match &task.work {
        Work::Run { hosts, index, .. } => (hosts.clone(), *index),
        Work::Build { .. } => {
            let this_node = Host {
                node: assignment.node.clone(),
                address: Ipv4Addr::LOCALHOST.into(),
                ranks: 1,
                cores: 1,
                gpus: 0,
            };
            (vec![this_node], 0)
        }
    };
    let needs_real_interface = mpi.is_some_and(|mpi| mpi.kind() == Kind::OpenMpi5);
    let network = Network::choose(&hosts, index, needs_real_interface)?;

    Ok(Runtime {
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
        mpis: assignment.mpis.clone(),
        env: BTreeMap::new(),
        program: None,
        stdin: None,
        cpus: Vec::new(),
        gpus: assignment.gpus.clone(),
        is_watched: task.is_watched,
        time_for_trials_s: None,
        has_scratch: task.has_scratch(),
        shared_folders: shared_folders(task),
        is_shell: task.id.shell().is_some(),
        terminals: TerminalSetup::default(),
    })
}

fn shared_folders(task: &Task) -> Vec<PathBuf> {
    let mut folders: Vec<PathBuf> = task.mounts.iter().map(|mount| mount.path.clone()).collect();
    if !task.has_own_folders() {
        folders.push(WORK_DIR.into());
    }
    if task.home.is_some() {
        folders.extend([HOMES_IN_SANDBOX, GROUPS_IN_SANDBOX].map(PathBuf::from));
    }
    if task.has_scratch() {
        folders.push(SCRATCH_DIR.into());
    }
    folders
}
