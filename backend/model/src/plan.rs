//! A plan is what Skep makes of a spec and its files: every default is filled in, and every name is
//! checked. A job keeps its plan, so later changes to the defaults do not affect it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::slurm_syntax::GPUS_PER_TASK_VARIABLE;
use crate::{
    Dependency, EarlySignal, Email, FilePath, JobFile, JobGroup, JobId, MailEvent, Name,
    NodeRequirements, Recipe, Timestamp, Variant, Variants, WantedEnvironment, argument_at_size,
};

/// A checked spec with its defaults filled in.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub name: String,
    pub ranks: u32,
    pub nodes: Option<u32>,
    pub threads: u32,
    pub time_limit_s: u32,
    pub memory_mb: Option<u64>,
    /// A Slurm script asks for this much memory on each node, whatever its ranks there. `memory_mb`
    /// is then only an estimate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_memory_mb: Option<u64>,
    /// A Slurm script asks for this many cards on all of its nodes together. A Slurm queue passes
    /// that on. Any other queue goes by the cards on each node, which are in `needs`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total_gpus: Option<u32>,
    pub exclusive: bool,
    pub needs: NodeRequirements,
    /// The group of users that is charged for the job.
    pub group: Option<Name>,
    pub starts_held: bool,
    pub earliest_start: Option<Timestamp>,
    pub depends_on: Vec<Dependency>,
    /// This is set only on the job that stands for a whole group. That job is built, and its
    /// members run.
    #[serde(rename = "array")]
    pub job_group: Option<JobGroup>,
    pub mail: Vec<MailEvent>,
    pub mail_to: Option<Email>,
    /// The working folder, which is empty for the top. Commands are relative to it, and paths are
    /// relative to the top.
    pub root: String,
    /// The job does not get these uploaded files, since they would keep its build from running.
    pub left_out: Vec<FilePath>,
    pub build: Option<String>,
    /// These commands are offered if `build` fails, or makes a program without MPI.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_builds: Vec<String>,
    pub launch: Launch,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub stdin: Option<FilePath>,
    pub batch: Option<BatchScript>,
    #[serde(default)]
    pub is_unwatched: bool,
    #[serde(default)]
    pub is_strict: bool,
    #[serde(default)]
    pub may_requeue: bool,
    /// The job starts with no files from other jobs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub starts_fresh: bool,
    /// The job is a rerun, and was given the files that the original had inherited.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_inherited_files: bool,
    /// The job was made by running this one again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rerun_of: Option<JobId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub early_signal: Option<EarlySignal>,
    /// This is set if the job works in a home folder or a group's folder, and not on a copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_place: Option<InPlace>,
    #[serde(default, skip_serializing_if = "Interaction::is_none")]
    pub interaction: Interaction,
    /// The run gets these files over the job's others, and the build does not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub run_files: Vec<JobFile>,
    /// This is set if Skep made the job to check a hand-in. It is scheduled and charged as its
    /// owner's, but has hidden inputs. So its owner cannot see it, and it can write to nothing that
    /// outlasts it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grading: Option<Grading>,
    /// The job is built and run in this software environment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<WantedEnvironment>,
    /// The engine has found this to be the environment that the job wants.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub given_environment: Option<Box<crate::GivenEnvironment>>,
    /// This is set only on a job that builds an environment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub builds_environment: Option<Box<crate::EnvironmentOrder>>,
}

/// What a job that checks a hand-in is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grading {
    Results,
    /// The run's time counts too, so nothing is built on its nodes meanwhile.
    Speed,
}

/// Where a job that works in place does so.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct InPlace {
    /// The working folder as the job sees it, such as `/home/ada/heat`.
    pub folder: String,
    /// The job's program is built from a copy of the folder, and runs from that copy. So editing a
    /// source or submitting again cannot change a job that is waiting.
    pub builds_on_copy: bool,
}

/// How the owner of a job talks to it while it runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Interaction {
    #[default]
    None,
    /// The job's standard input is what its owner types.
    TypedInput,
    /// The job's command runs in a terminal.
    Terminal,
    /// The job runs JupyterLab.
    Notebook,
}

impl Interaction {
    pub fn is_none(&self) -> bool {
        *self == Self::None
    }

    /// Whether the job is an allocation in which its owner starts things by hand, and sees how each
    /// of them ends.
    pub fn is_attended(self) -> bool {
        matches!(self, Self::Terminal | Self::Notebook)
    }
}

impl Plan {
    /// Returns the number of cards that the job books on each of its nodes.
    pub fn gpus_per_node(&self) -> u32 {
        self.needs.gpus.as_ref().map_or(0, |gpus| gpus.count)
    }

    /// Returns the cards that a script has asked for by the task, if those make up its total.
    pub fn gpus_per_task(&self) -> Option<u32> {
        let each: u32 = self.env.get(GPUS_PER_TASK_VARIABLE)?.parse().ok()?;
        (each.checked_mul(self.ranks)? == self.total_gpus?).then_some(each)
    }

    /// Whether this is an array whose members run one at a time, each with the files that the one
    /// before it left.
    pub fn takes_turns(&self) -> bool {
        let is_serial_array =
            |group: &JobGroup| group.limit == Some(1) && group.are_members_alike();
        !self.starts_fresh && self.job_group.as_ref().is_some_and(is_serial_array)
    }

    /// Returns the numbers of ranks of a scaling study. The list is empty for any other job.
    pub fn sizes(&self) -> &[u32] {
        match self.job_group.as_ref().map(|group| &group.variants) {
            Some(Variants::Scaling { sizes, .. }) => sizes,
            Some(Variants::Array { .. } | Variants::Listed { .. }) | None => &[],
        }
    }

    /// Whether this is a scaling study whose problem grows with its ranks.
    pub fn is_weak_study(&self) -> bool {
        let variants = self.job_group.as_ref().map(|group| &group.variants);
        matches!(variants, Some(Variants::Scaling { is_weak: true, .. }))
    }

    /// Returns what this group's members have in common. The recipe of its environment is left out,
    /// because that may be long and only the group's own submission reads it.
    pub fn for_any_member(&self) -> Self {
        let mut plan = Self {
            job_group: None,
            ..self.clone()
        };
        if let Some(WantedEnvironment::Described { recipe, .. }) = &mut plan.environment {
            **recipe = Recipe::default();
        }
        plan
    }

    /// Returns the plan of one member of this group.
    pub fn for_variant(&self, variant: Variant) -> Self {
        let ranks = variant.ranks.unwrap_or(self.ranks);
        let mut plan = Self {
            ranks,
            nodes: self.nodes.map(|nodes| nodes.min(ranks)),
            ..self.for_any_member()
        };
        if self.is_weak_study() {
            for argument in &mut plan.args {
                // The study would not have been accepted with a formula that cannot be read.
                if let Ok(sized) = argument_at_size(argument, ranks) {
                    *argument = sized;
                }
            }
        }
        if let Some(run) = variant.listed {
            plan.nodes = run.nodes;
            plan.threads = run.threads;
            plan.needs.gpus.clone_from(&run.gpus);
            plan.time_limit_s = run.time_limit_s;
            plan.args.clone_from(&run.args);
            plan.env.extend(run.env.clone());
            plan.stdin.clone_from(&run.stdin);
            plan.run_files.clone_from(&run.files);
        }
        plan
    }
}

/// The batch system for which a script was written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    Pbs,
    Slurm,
}

/// This variable tells OpenMP how many threads to start.
pub const THREADS_VARIABLE: &str = "OMP_NUM_THREADS";

/// What a script from another batch system expects of the job around it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchScript {
    pub dialect: Dialect,
    /// This file and `stderr` get a copy of the output, and may be the same. Their names may have
    /// Slurm's `%` patterns.
    pub stdout: Option<String>,
    pub stderr: Option<String>,
    /// The script starts in this folder, and not among its own files. It is in a shared mount,
    /// unless the job works in place. It may then be relative to the job's folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mounted_folder: Option<String>,
    /// The script asks for whole nodes and for no number of ranks, so `mpirun` starts a rank on
    /// each core.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fills_nodes: bool,
    /// The script mentions [`THREADS_VARIABLE`], so `srun -c` leaves that alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub names_its_threads: bool,
    /// A job that works in place reads this file, whose name may have patterns too. It is relative
    /// to the folder in which the script starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stdin: Option<String>,
    /// The output files keep what they hold already.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub appends: bool,
    /// The text that was given with Slurm's `--comment`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
}

impl BatchScript {
    pub fn new(dialect: Dialect, stdout: Option<String>, stderr: Option<String>) -> Self {
        Self {
            dialect,
            stdout,
            stderr,
            mounted_folder: None,
            fills_nodes: false,
            names_its_threads: false,
            stdin: None,
            appends: false,
            comment: None,
        }
    }
}

/// What a job runs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Launch {
    /// Skep calls `mpirun` on this file and captures each rank's output.
    Program(FilePath),
    /// Skep calls `mpirun` on this script, under Python.
    Python(FilePath),
    /// Skep calls `mpirun` on the program that the build will make, whose name is not known yet.
    Built,
    /// Skep runs the user's shell line, which may call `mpirun` itself.
    Shell(String),
}

impl Launch {
    /// Returns the words that start one rank from the folder `root`, if Skep itself starts the
    /// ranks.
    pub fn program(&self, root: &str) -> Option<Vec<String>> {
        match self {
            Self::Program(path) => Some(vec![format!("./{}", path.seen_from(root))]),
            Self::Python(path) => Some(vec![
                "python3".into(),
                format!("./{}", path.seen_from(root)),
            ]),
            Self::Built => Some(vec!["./PROGRAM".into()]),
            Self::Shell(_) => None,
        }
    }
}
