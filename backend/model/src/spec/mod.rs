//! What a user asks for ([`JobSpec`]), and what Skep makes of it ([`Plan`]).

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Dependency, EarlySignal, Email, FilePath, Invalid, JobGroup, MailEvent, Name, NodeRequirements,
    ScalingSpec, Timestamp, Variant, Variants,
};

/// A request to run something. Every field is optional.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct JobSpec {
    /// Default: the main file's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The source file, program, script or makefile to start from. Default: the first file. If that is
    /// an archive, or this is empty, Skep looks for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub main: Option<String>,
    /// The folder in which to build and run; `.` for the top. Default: that of the makefile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root: Option<String>,
    /// Which of the programs that the build makes is to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<String>,
    /// A folder in your home folder whose files the job gets, beside any uploaded; `.` for all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    /// The name of a template of yours, or of a published one. It gives the fields and the files that the job does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    /// Default: one on each node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranks: Option<u32>,
    /// Ranks are spread evenly over this many nodes. Default: as few as are needed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<u32>,
    /// Cores for each rank, and the value of `OMP_NUM_THREADS`. Default: 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threads: Option<u32>,
    /// Default: 1 hour. At most 7 days.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_limit_s: Option<u32>,
    /// A signal to send before the time limit, so that the job can save its state. `USR1@60` goes to the
    /// ranks a minute before, and `B:USR1@60` to the script. Empty for none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<String>,
    /// Whether it starts with the files that the jobs it depends on wrote, and whether the members of an
    /// array that runs one at a time start with what the one before left. Default: true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inherit: Option<bool>,
    /// Whether to build it even if an earlier build could be reused. Default: false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rebuild: Option<bool>,
    /// MiB for the whole job, shared among its nodes by their ranks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_mb: Option<u64>,
    /// The program's arguments, or `$1`, `$2`… of `command`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub env: Option<BTreeMap<String, String>>,
    /// The uploaded file that rank 0 reads as its standard input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdin: Option<String>,
    /// `openmpi` or `mpich`, with as much of a version as matters: `openmpi/5`. Default: what the
    /// program links or the script loads, or else the nodes' first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mpi: Option<String>,
    /// Default: the default queue, or else the first that takes the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    /// It shares its nodes with no other job, and is charged for all of their cores.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exclusive: Option<bool>,
    /// Only nodes that have all of these labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<Vec<String>>,
    /// Only these nodes; and all of them, unless `nodes` or `ranks` is fewer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hosts: Option<Vec<String>>,
    /// It starts only within this reservation. Empty for none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reservation: Option<String>,
    /// Which of your groups is charged. Default: the first by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// It is built, and then waits to be released.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earliest_start: Option<Timestamp>,
    /// Earlier jobs of yours, all of which it waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depends_on: Option<Vec<Dependency>>,
    /// Runs it once for each index, which is in `SKEP_ARRAY_INDEX`: `1-100`, `0,5,10-20:2`; `1-100%5` for
    /// at most 5 at a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub array: Option<String>,
    /// Makes it a scaling study, which is built once and run at several sizes. `{}` takes the defaults.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scaling: Option<ScalingSpec>,
    /// When to send mail about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mail: Option<Vec<MailEvent>>,
    /// Where to. Default: your account's address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mail_to: Option<Email>,
    /// A shell line that replaces Skep's compile command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build: Option<String>,
    /// A shell line to run once, on the first node, in place of `mpirun PROGRAM`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// Whether Skep follows its MPI calls, for deadlocks, mistakes and a profile. Default: true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watch: Option<bool>,
    /// Sends and collectives wait for their peers, and it is built with AddressSanitizer, UBSan and bounds checks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strict: Option<bool>,
    /// If one of its nodes is lost, it runs again from its inputs, up to 3 times. Default: false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requeue: Option<bool>,
    /// Options as `qsub` takes them. `main` is then a PBS script, whose directives they override.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub qsub: Option<Vec<String>>,
}

impl JobSpec {
    /// Reads JSON. The error names the field at fault.
    pub fn from_json(json: &[u8]) -> Result<Self, Invalid> {
        let malformed =
            |cause: &dyn std::fmt::Display| Invalid(format!("The spec is malformed: {cause}."));
        // Editors on Windows start a saved spec with a byte order mark.
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let object: serde_json::Map<_, _> =
            serde_json::from_slice(json).map_err(|e| malformed(&e))?;
        serde_path_to_error::deserialize(serde_json::Value::Object(object))
            .map_err(|e| malformed(&e))
    }

    /// This spec with every field that `changes` gives replaced. Variables are replaced one by one.
    pub fn changed_by(self, changes: Self) -> Self {
        Self {
            name: changes.name.or(self.name),
            main: changes.main.or(self.main),
            root: changes.root.or(self.root),
            program: changes.program.or(self.program),
            folder: changes.folder.or(self.folder),
            template: changes.template.or(self.template),
            qsub: changes.qsub.or(self.qsub),
            ranks: changes.ranks.or(self.ranks),
            nodes: changes.nodes.or(self.nodes),
            threads: changes.threads.or(self.threads),
            time_limit_s: changes.time_limit_s.or(self.time_limit_s),
            signal: changes.signal.or(self.signal),
            inherit: changes.inherit.or(self.inherit),
            rebuild: changes.rebuild.or(self.rebuild),
            memory_mb: changes.memory_mb.or(self.memory_mb),
            args: changes.args.or(self.args),
            env: [self.env, changes.env]
                .into_iter()
                .flatten()
                .reduce(|old, new| old.into_iter().chain(new).collect()),
            stdin: changes.stdin.or(self.stdin),
            mpi: changes.mpi.or(self.mpi),
            queue: changes.queue.or(self.queue),
            exclusive: changes.exclusive.or(self.exclusive),
            labels: changes.labels.or(self.labels),
            hosts: changes.hosts.or(self.hosts),
            reservation: changes.reservation.or(self.reservation),
            group: changes.group.or(self.group),
            hold: changes.hold.or(self.hold),
            earliest_start: changes.earliest_start.or(self.earliest_start),
            depends_on: changes.depends_on.or(self.depends_on),
            array: changes.array.or(self.array),
            scaling: changes.scaling.or(self.scaling),
            mail: changes.mail.or(self.mail),
            mail_to: changes.mail_to.or(self.mail_to),
            watch: changes.watch.or(self.watch),
            strict: changes.strict.or(self.strict),
            requeue: changes.requeue.or(self.requeue),
            build: changes.build.or(self.build),
            command: changes.command.or(self.command),
        }
    }
}

/// Reads `512M` or `4 GB`. As in every batch system, units are powers of 1024 however they are spelt.
pub fn parse_memory_mb(text: &str) -> Result<u64, Invalid> {
    let lower = text.trim().to_lowercase();
    let size = format!("{}ib", lower.trim_end_matches('b').trim_end_matches('i'))
        .parse::<bytesize::ByteSize>();
    size.map(|size| size.0.div_ceil(1 << 20)).map_err(|_| {
        Invalid(format!(
            "\"{text}\" is not an amount of memory. Write it with a unit, like 512M or 4G."
        ))
    })
}

/// A checked spec with its defaults filled in.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub name: String,
    pub ranks: u32,
    pub nodes: Option<u32>,
    pub threads: u32,
    pub time_limit_s: u32,
    pub memory_mb: Option<u64>,
    /// A Slurm script asks for memory on each node, whatever its ranks there. `memory_mb` is then an estimate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_memory_mb: Option<u64>,
    pub exclusive: bool,
    pub needs: NodeRequirements,
    /// The group that is charged.
    pub group: Option<Name>,
    pub starts_held: bool,
    pub earliest_start: Option<Timestamp>,
    pub depends_on: Vec<Dependency>,
    /// Only on the job that stands for the whole array. That one builds, and its members run.
    #[serde(rename = "array")]
    pub job_group: Option<JobGroup>,
    pub mail: Vec<MailEvent>,
    pub mail_to: Option<Email>,
    /// The working folder; empty for the top. Commands are relative to it, and paths to the top.
    pub root: String,
    /// Uploaded files that the job does not get, since they would keep its build from running.
    pub left_out: Vec<FilePath>,
    pub build: Option<String>,
    /// Commands to offer if `build` fails, or makes a program without MPI.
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
    /// It starts with no files from other jobs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub starts_fresh: bool,
    /// It is a rerun, and was given the files that the original had inherited.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_inherited_files: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub early_signal: Option<EarlySignal>,
}

impl Plan {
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
            Some(Variants::Array { .. }) | None => &[],
        }
    }

    /// Returns the plan of one member of this group.
    pub fn for_variant(&self, variant: Variant) -> Self {
        let ranks = variant.ranks.unwrap_or(self.ranks);
        Self {
            job_group: None,
            ranks,
            nodes: self.nodes.map(|nodes| nodes.min(ranks)),
            ..self.clone()
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    Pbs,
    Slurm,
}

/// Tells OpenMP how many threads to start.
pub const THREADS_VARIABLE: &str = "OMP_NUM_THREADS";

/// What a script from another batch system expects of the job around it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchScript {
    pub dialect: Dialect,
    /// Files that get a copy of its output, with Slurm's `%` patterns. Both may be the same.
    pub stdout: Option<String>,
    pub stderr: Option<String>,
    /// It starts in this folder of a shared mount, and not among its own files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mounted_folder: Option<String>,
    /// It asks for whole nodes and for no number of ranks, so `mpirun` starts one on each core.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fills_nodes: bool,
    /// The script mentions [`THREADS_VARIABLE`], so `srun -c` leaves that alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub names_its_threads: bool,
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
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Launch {
    /// Skep calls `mpirun` on this file and captures each rank's output.
    Program(FilePath),
    /// Likewise on this script, under Python.
    Python(FilePath),
    /// Likewise on the program that the build will make, whose name is not known yet.
    Built,
    /// The user's shell line, which may call `mpirun` itself.
    Shell(String),
}

impl Launch {
    /// The words that start one rank from the folder `root`, if Skep itself starts the ranks.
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

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(json: &str) -> String {
        JobSpec::from_json(json.as_bytes()).unwrap_err().0
    }

    #[test]
    fn a_malformed_spec_names_the_field() {
        assert!(refusal(r#"{"rank": 2}"#).contains("unknown field `rank`"));
        assert!(refusal(r#"{"ranks": -2}"#).contains("ranks: invalid value"));
        assert!(refusal(r#"{"args": ["a", 1]}"#).contains("args[1]"));
        assert!(refusal(r#"{"ranks": 2,}"#).contains("line 1 column 13"));
        assert!(refusal("[]").contains("expected a map"));
    }

    #[test]
    fn memory_is_read_however_its_unit_is_spelt() {
        for text in ["2G", "2gb", "2 GiB", "2048M", "2048mb", "2.0g"] {
            assert_eq!(parse_memory_mb(text), Ok(2048), "{text}");
        }
        assert!(parse_memory_mb("2048").is_err());
    }

    #[test]
    fn null_means_the_default() {
        let spec = JobSpec::from_json("\u{feff}{\"args\": null, \"ranks\": null}\r\n".as_bytes());
        assert_eq!(spec, Ok(JobSpec::default()));
    }
}
