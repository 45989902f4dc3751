//! What the supervisor tells init to prepare and run, worked out from the assignment.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use skep_model::{Launch, NodeName, Work};
use skep_sandbox::{HOME, WORK_DIR};

use crate::image::BIN;
use crate::{Assignment, openmpi};

/// Where rank wrappers read their [`RankSetup`].
pub(crate) const RANK_SETUP_FILE: &str = "/run/skep/rank.json";

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Setup {
    pub env: BTreeMap<String, String>,
    /// Paths and contents.
    pub files: Vec<(String, String)>,
    /// `None` on a node that only answers `mpirun`.
    pub command: Option<Vec<String>>,
    pub stdin: Option<String>,
    /// The nodes on which `mpirun` may start commands.
    pub peers: Vec<NodeName>,
    pub spans_nodes: bool,
    pub processes: u32,
    pub stack_mb: Option<u64>,
    pub low_priority: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RankSetup {
    /// With a program, wrappers run it and capture its output. Without, they run their own
    /// arguments and leave input and output to `mpirun`, as a shell line expects.
    pub program: Option<Vec<String>>,
    pub stdin: Option<String>,
    /// The processors of each rank on this node. Empty if ranks are not pinned.
    pub cpus: Vec<Vec<u32>>,
}

fn shell(line: &str, args: &[String]) -> Vec<String> {
    ["bash", "-c", line, "bash"].map(String::from).into_iter().chain(args.iter().cloned()).collect()
}

impl Setup {
    pub fn new(assignment: &Assignment) -> anyhow::Result<Self> {
        let task = &assignment.task;
        let path = format!("{BIN}:{}:/usr/local/bin:/usr/bin:/bin", openmpi::EXTRA_PATH);
        let mut setup = Self { processes: task.limits.processes, ..Self::default() };
        setup.set([("PATH", &*path), ("HOME", HOME), ("USER", "skep"), ("LANG", "C.UTF-8")]);
        setup.set(openmpi::ENVIRONMENT);
        match &task.work {
            Work::Build { line } => {
                setup.command = Some(shell(line, &[]));
                setup.low_priority = true;
            }
            Work::Run { launch, args, stdin, threads, hosts, index, .. } => {
                let ranks_here = hosts[*index].ranks;
                let own_cpus = assignment.cpus.as_deref().filter(|cpus| cpus.len() as u32 >= ranks_here * threads);
                let stdin = stdin.as_ref().map(|path| format!("{WORK_DIR}/{path}"));
                let (command, program) = match launch {
                    Launch::Shell(line) => {
                        setup.stdin.clone_from(&stdin);
                        (shell(line, args), None)
                    }
                    Launch::Program(path) => (
                        openmpi::mpirun(hosts.iter().map(|host| host.ranks).sum()),
                        Some([format!("./{path}")].into_iter().chain(args.iter().cloned()).collect()),
                    ),
                };
                setup.files = openmpi::files(hosts, *index, own_cpus.is_none(), program.is_none())?;
                let cpus = own_cpus.unwrap_or_default().chunks(*threads as usize).map(Vec::from).collect();
                setup.files.push((RANK_SETUP_FILE.into(), serde_json::to_string(&RankSetup { program, stdin, cpus })?));
                setup.spans_nodes = hosts.len() > 1;
                if *index == 0 {
                    setup.command = Some(command);
                    setup.peers = hosts[1..].iter().map(|host| host.node.clone()).collect();
                }
                // Room for large local arrays, yet endless recursion is still a crash and not a
                // lack of memory.
                setup.stack_mb = Some((task.limits.memory_mb / u64::from(ranks_here) / 2).clamp(8, 2048));
                setup.set([("OMP_NUM_THREADS", &*threads.to_string()), ("SKEP_JOB_ID", &*task.id.job.to_string())]);
                // gfortran buffers a pipe or a file, and would lose its last lines in a crash.
                setup.set([("GFORTRAN_UNBUFFERED_PRECONNECTED", "y")]);
            }
        }
        setup.env.extend(task.env.clone());
        Ok(setup)
    }

    fn set<'a>(&mut self, variables: impl IntoIterator<Item = (&'a str, &'a str)>) {
        self.env.extend(variables.into_iter().map(|(name, value)| (name.into(), value.into())));
    }
}
