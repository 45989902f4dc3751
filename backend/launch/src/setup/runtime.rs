//! What our programs inside the sandbox know about the job. Init writes it to a file for the
//! others.

use std::collections::BTreeMap;
use std::io::IsTerminal;

use serde::{Deserialize, Serialize};
use skep_model::Host;

use crate::batch::file_names::JobNames;
use crate::mpi::{Installation, Network};

const FILE: &str = "/run/skep/runtime.json";
/// This variable numbers a shell line's launches, so that a rank's failure can be traced to one of
/// them.
pub(crate) const LAUNCH_VARIABLE: &str = "SKEP_LAUNCH";

pub(crate) const PYTHON_UNBUFFERED: &str = "PYTHONUNBUFFERED";
/// Python takes any text for "yes", and this one tells Skep's setting from the user's own.
pub(crate) const UNBUFFERED_BY_DEFAULT: &str = "default";

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Runtime {
    pub hosts: Vec<Host>,
    /// The position of this node in `hosts`.
    pub index: usize,
    pub job: JobNames,
    /// The number of cores that each rank has.
    pub threads: u32,
    /// Whether the user has said how many threads OpenMP is to start.
    pub names_its_threads: bool,
    /// The job has whole nodes and named no number of ranks, so `hosts` have a rank for each core.
    pub fills_nodes: bool,
    pub network: Network,
    pub mpis: Vec<Installation>,
    /// The variables with which every command starts.
    pub env: BTreeMap<String, String>,
    /// The program and its arguments, unless the job is a shell line. With a program, the ranks'
    /// wrappers run it and capture its output. Without one, they run their own arguments and leave
    /// input and output to `mpirun`, as a shell line expects.
    pub program: Option<Vec<String>>,
    pub stdin: Option<String>,
    /// The processors of each rank on this node. The list is empty if the ranks share them.
    pub cpus: Vec<Vec<u32>>,
    pub gpus: crate::GpuAccess,
    pub is_watched: bool,
    /// The time by which strict mode's trial runs must have ended, if the job may have any.
    pub time_for_trials_s: Option<u32>,
    pub has_scratch: bool,
    /// The folders in which all of the job's nodes see the same files.
    pub shared_folders: Vec<std::path::PathBuf>,
    /// The task is a user's shell, and so has no allocation for `srun` to use.
    pub is_shell: bool,
    pub terminals: TerminalSetup,
}

/// What the sandbox's terminals need to know.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct TerminalSetup {
    /// The folder in which a terminal's shell starts.
    pub folder: String,
    /// This is set on the node where the task's own command runs in a terminal.
    pub main_line: Option<String>,
    /// A terminal that has been idle for this long is closed. With 0, none is.
    pub idle_s: u32,
    /// This is set on the node where a notebook's JupyterLab runs.
    pub notebook: Option<NotebookSetup>,
}

impl TerminalSetup {
    /// Whether the helper that serves terminals is the task's command.
    pub fn is_own_command(&self) -> bool {
        self.main_line.is_some() || self.notebook.is_some()
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct NotebookSetup {
    /// The notebook is ended once it has been idle for this long. With 0, it never is.
    pub idle_s: u32,
}

impl Runtime {
    pub fn save(&self) -> std::io::Result<()> {
        std::fs::write(FILE, serde_json::to_vec(self)?)
    }

    pub fn load() -> anyhow::Result<Self> {
        let json =
            std::fs::read(FILE).map_err(|_| anyhow::anyhow!("this only runs inside a job"))?;
        Ok(serde_json::from_slice(&json)?)
    }

    /// Returns the path of the job's typed input, if that is this process's standard input.
    pub fn typed_input(&self) -> Option<&str> {
        let path = self.stdin.as_deref()?;
        let own_input = std::fs::read_link("/proc/self/fd/0").ok()?;
        (std::io::stdin().is_terminal() && own_input.as_os_str() == path).then_some(path)
    }

    /// Returns the nodes on which this one may start commands. Only the first node has any.
    pub fn peers(&self) -> &[Host] {
        if self.index == 0 {
            &self.hosts[1..]
        } else {
            &[]
        }
    }
}
