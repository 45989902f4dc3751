//! Declares every field of a spec. To add one, add it to the list below.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Section::{Basic, Building, Running, Scheduling};
use super::field::{Accessors, Field, Scope};
use super::syntax::{
    Address, Count, Dependencies, FieldText, Gpus, MailEvents, Memory, Moment, Names, Seconds,
    Switch, Syntax, Text, Variables, Words,
};
use crate::{Dependency, Email, GpuRequest, MailEvent, ScalingSpec, Timestamp};

/// Makes the struct [`JobSpec`] and the table [`FIELDS`] from one list.
///
/// An entry reads `key: Type => Syntax, description;`, and its doc comment goes into the API's
/// reference. An entry that stops after its type exists only in JSON.
macro_rules! job_spec {
    ($($(#[$doc:meta])* $key:ident: $type:ty $(=> $syntax:ty, $description:expr)?;)*) => {
        /// A request to run something. Every field is optional.
        #[serde_with::skip_serializing_none]
        #[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
        #[serde(deny_unknown_fields, default)]
        pub struct JobSpec {
            $($(#[$doc])* pub $key: Option<$type>,)*
        }

        impl JobSpec {
            /// Takes each field that this spec leaves out from `fallback`.
            pub(super) fn or(self, fallback: Self) -> Self {
                Self { $($key: self.$key.or(fallback.$key),)* }
            }
        }

        /// The fields that people can give as text, in the order of their declaration.
        pub static FIELDS: &[Field] = &[$($(
            Field {
                key: stringify!($key),
                input: <$syntax>::INPUT,
                examples: <$syntax>::EXAMPLES,
                accessors: Accessors {
                    read: |spec, text, now| {
                        let field = $description.noun;
                        spec.$key = Some(<$syntax>::parse(FieldText { text, field, now })?);
                        Ok(())
                    },
                    print: |spec| spec.$key.as_ref().map(<$syntax>::print),
                    describe: |spec| spec.$key.as_ref().map(<$syntax>::describe),
                    clear: |spec| spec.$key = None,
                },
                ..$description
            },
        )?)*];
    };
}

// The order is that of the JSON, whose hash shows whether a submission repeats an earlier one.
job_spec! {
    /// The job's name. The default is the name of its main file.
    name: String => Text, Field::new("name", "Job name", Running)
        .help("NAME", "The job's name [default: the first file's]")
        .placeholder("the main file's name")
        .scope(Scope::Change);

    /// The source file, program, script or makefile to start from. The default is the first file.
    /// If that is an archive, or if this field is empty, Skep looks for the main file.
    main: String => Text, Field::new("main", "Main file", Building)
        .help("FILE", "The source, script or makefile to start from [default: the first file; in a folder, Skep looks]")
        .placeholder("a source, script or makefile");

    /// The folder in which to build and run, or `.` for the top. The default is the makefile's
    /// folder.
    root: String => Text, Field::new("root", "Root folder", Building)
        .help("DIR", "The folder in which to build and run [default: the makefile's]")
        .placeholder("where to build and run");

    /// The program to run, if the build makes several.
    program: String => Text, Field::new("program", "Program", Building)
        .help("FILE", "Which program to run, if the build makes several")
        .placeholder("if the build makes several");

    /// A folder in your home folder, or `.` for all of it. The job gets its files, beside any that
    /// are uploaded.
    folder: String => Text, Field::new("from", "Files from home", Building)
        .help("FOLDER", "Take files from this folder in your home folder on the server")
        .placeholder("a folder in your home folder")
        .scope(Scope::Submit);

    /// The name of one of your templates, or of a published one. The template gives the fields and
    /// the files that the job itself does not.
    template: String => Text, Field::new("template", "Template", Basic)
        .help("NAME", "Take the settings and files that are not given from this template")
        .scope(Scope::Submit);

    /// The number of MPI ranks. The default is one on each node.
    ranks: u32 => Count, Field::new("ranks", "Ranks", Basic)
        .help("RANKS", "How many ranks [default: 1, or one for each of --nodes]")
        .placeholder("1")
        .short_flag('n')
        .scope(Scope::Change);

    /// The ranks are spread evenly over this many nodes. The default is as few as are needed.
    nodes: u32 => Count, Field::new("nodes", "Nodes", Basic)
        .help("N", "Spread the ranks evenly over this many nodes [default: as few as are needed]")
        .placeholder("any")
        .scope(Scope::Change);

    /// Each rank gets this many cores, and `OMP_NUM_THREADS` is set to it. The default is 1.
    threads: u32 => Count, Field::new("threads", "Threads per rank", Running)
        .help("N", "Cores for each rank, and OMP_NUM_THREADS [default: 1]")
        .placeholder("1")
        .scope(Scope::Change);

    /// The job is stopped after this many seconds. The default is the queue's, or 1 hour. The most
    /// is 7 days.
    time_limit_s: u32 => Seconds, Field::new("time", "Time limit", Basic)
        .help("TIME", "The time limit, such as 90s, 10m or 01:30:00 [default: the queue's, or 1h]")
        .placeholder("1h")
        .noun("time limit")
        .scope(Scope::Change);

    /// A signal to send before the time limit, so that the job can save its state. `USR1@60` goes
    /// to the ranks a minute before the limit, and `B:USR1@60` goes to the script. Empty text means
    /// no signal.
    signal: String => Text, Field::new("signal", "Signal before the time limit", Running)
        .help("SIGNAL@SECONDS", "A signal before the time limit: USR1@60 for the ranks a minute before, B:USR1@60 for the script")
        .placeholder("USR1@60");

    /// Whether the job starts with the files that the jobs it depends on wrote. In an array that
    /// runs one member at a time, it also decides whether each member starts with what the one
    /// before it left. The default is true.
    inherit: bool => Switch, Field::new("inherit", "Start without the files of earlier jobs", Scheduling)
        .help("BOOL", "Start without the files of the jobs that it depends on, or of earlier members of its array")
        .on_by_default();

    /// Whether to build the job even if an earlier build could be reused. The default is false.
    rebuild: bool => Switch, Field::new("rebuild", "Never reuse an earlier build", Building)
        .help("BOOL", "Build it even if an earlier build could be reused");

    /// The memory of the whole job, in MiB. Its nodes share it in proportion to their ranks.
    memory_mb: u64 => Memory, Field::new("memory", "Memory", Running)
        .help("SIZE", "Memory for the whole job, such as 512M or 4G [default: its cores' share]")
        .placeholder("512M, 4G")
        .scope(Scope::Change);

    /// The program's arguments. With `command`, they are its `$1`, `$2` and so on.
    args: Vec<String> => Words, Field::new("args", "Arguments", Basic)
        .help("ARG", "Arguments for the program")
        .trailing();

    /// Environment variables for the run.
    env: BTreeMap<String, String> => Variables, Field::new("env", "Environment", Running)
        .help("NAME=VALUE", "Set a variable for the job; may be repeated")
        .placeholder("NAME=VALUE OTHER=\"two words\"")
        .short_flag('e');

    /// The uploaded file that rank 0 reads as its standard input.
    stdin: String => Text, Field::new("stdin", "Standard input", Running)
        .help("FILE", "The standard input of rank 0: a file here, which is sent too, one of the job's, or - for what you type")
        .placeholder("one of the files")
        .scope(Scope::Submit);

    /// The MPI to use: `openmpi` or `mpich`, with as much of a version as matters, as in
    /// `openmpi/5`. The default is the MPI that the program links or the script loads, or else the
    /// nodes' first.
    mpi: String => Text, Field::new("mpi", "MPI", Running)
        .help("MPI", "openmpi or mpich, with a version if it matters: openmpi/5");

    /// The queue to wait in. Without this, the job goes to the default queue, or else to the first
    /// that takes it.
    queue: String => Text, Field::new("queue", "Queue", Scheduling)
        .help("QUEUE", "The queue [default: the default one, or else one that takes the job]")
        .short_flag('q')
        .scope(Scope::Change);

    /// Whether the job shares its nodes with no other job. It is then charged for all of their
    /// cores.
    exclusive: bool => Switch, Field::new("exclusive", "Whole nodes", Scheduling)
        .help("BOOL", "Share its nodes with no other job")
        .noun("whole nodes")
        .scope(Scope::Change);

    /// The job runs only on nodes that have all of these labels.
    labels: Vec<String> => Names, Field::new("labels", "Node labels", Scheduling)
        .help("LABEL,...", "Only nodes that have all of these labels")
        .placeholder("any")
        .alias("label")
        .scope(Scope::Change);

    /// The job runs only on these nodes. It uses all of them, unless `nodes` or `ranks` is smaller.
    hosts: Vec<String> => Names, Field::new("hosts", "Only these nodes", Scheduling)
        .help("NODE,...", "Only these nodes")
        .placeholder("any")
        .alias("host")
        .scope(Scope::Change);

    /// The job starts only within this reservation. Empty text means none.
    reservation: String => Text, Field::new("reservation", "Reservation", Scheduling)
        .help("NAME", "Start only within this reservation")
        .scope(Scope::Change);

    /// The group of yours that is charged for the job. The default is the first by name.
    group: String => Text, Field::new("group", "Group", Scheduling)
        .help("NAME", "Which of your groups is charged [default: the first by name]")
        .scope(Scope::Change);

    /// Whether the job is built, and then waits until it is released.
    hold: bool => Switch, Field::new("hold", "Hold it", Scheduling)
        .help("BOOL", "Build it, and then wait for \"skep release\"");

    /// The job does not start before this time.
    earliest_start: Timestamp => Moment, Field::new("begin", "Earliest start", Scheduling)
        .help("TIME", "The earliest start, such as 18:00, +2h or \"2027-01-05 14:00\"")
        .placeholder("18:00 or +2h")
        .noun("earliest start")
        .scope(Scope::Change);

    /// The job waits for all of these earlier jobs of yours.
    depends_on: Vec<Dependency> => Dependencies, Field::new("depend", "After other jobs", Scheduling)
        .help("CONDITION:JOB", "Wait for other jobs: after, afterok, afternotok or afterany, as in afterok:12:13")
        .placeholder("afterok:12")
        .noun("dependencies")
        .scope(Scope::Change);

    /// The job runs once for each of these indices, and finds its index in `SKEP_ARRAY_INDEX`.
    /// Write `1-100` or `0,5,10-20:2`. With `1-100%5`, at most 5 run at a time.
    array: String => Text, Field::new("array", "Array", Scheduling)
        .help("INDICES", "Run it once for each index, which is in SKEP_ARRAY_INDEX: 1-100, or 1-100%5 for 5 at a time")
        .placeholder("1-100, or 1-100%5 for 5 at a time");

    /// This makes the job a scaling study, which is built once and run at several sizes. `{}` takes
    /// the defaults.
    scaling: ScalingSpec;

    /// The moments at which Skep sends mail about the job.
    mail: Vec<MailEvent> => MailEvents, Field::new("mail", "Mail me at", Running)
        .help("EVENT,...", "When to send mail about it: begin, end, fail");

    /// The address for that mail. The default is your account's.
    mail_to: Email => Address, Field::new("mail-to", "Mail to", Running)
        .help("ADDRESS", "Where to send that mail [default: your account's address]")
        .placeholder("your account's address");

    /// A shell line that replaces Skep's compile command.
    build: String => Text, Field::new("build", "Build command", Building)
        .help("LINE", "A shell line that replaces the compile command")
        .placeholder("make -C src");

    /// A shell line to run once, on the first node, in place of `mpirun PROGRAM`.
    command: String => Text, Field::new("command", "Run command", Building)
        .help("LINE", "A shell line to run on the first node, in place of \"mpirun PROGRAM\"")
        .placeholder("mpirun ./main");

    /// Whether Skep follows the job's MPI calls, to find deadlocks and mistakes and to make a
    /// profile. The default is true.
    watch: bool => Switch, Field::new("watch", "Do not follow its MPI calls", Running)
        .help("BOOL", "Do not follow its MPI calls: no deadlocks, mistakes or profile")
        .on_by_default();

    /// In strict mode, sends and collectives wait for their peers, and the program is built with
    /// AddressSanitizer, UBSan and bounds checks. The default is false.
    strict: bool => Switch, Field::new("strict", "Strict mode", Running)
        .help("BOOL", "Make sends and collectives wait for their peers, and build with AddressSanitizer, UBSan and bounds checks");

    /// Whether the job runs again from its inputs if one of its nodes is lost. It does so up to 3
    /// times. The default is false.
    requeue: bool => Switch, Field::new("requeue", "Run again if a node is lost", Scheduling)
        .help("BOOL", "Run it again from its inputs if one of its nodes is lost");

    /// Options as `qsub` takes them. `main` is then a PBS script, and these override its
    /// directives.
    qsub: Vec<String>;

    /// Whether the job works in `folder` itself, and not on a copy. It then sees your whole home
    /// folder and your groups' folders, and what it writes is there at once. The default is false.
    in_place: bool => Switch,
        Field::new("in-place", "Work in place, in my home folder", Building)
            .help("BOOL", "Work in the folder that --from names, and not on a copy of it")
            .scope(Scope::Submit);

    /// Whether rank 0, or the job's script, reads what you type while the job runs. The default is
    /// false.
    interactive: bool => Switch,
        Field::new("interactive", "Let me type its input", Running)
            .help("BOOL", "Let rank 0 read what you type while the job runs; the same as --stdin -");

    /// Whether the job is an interactive allocation. It then runs `command`, or else a shell, in a
    /// terminal on its first node, and it works in place. The default is false.
    terminal: bool;

    /// Options as `sbatch` takes them. `main` is then a Slurm script, and these override its
    /// directives. With `command` or `terminal`, they and `qsub` need no script.
    sbatch: Vec<String>;

    /// The software environment to build and run in: the name of one, a file of the job such as
    /// `requirements.txt`, or `none`. The default is the project's own `environment.yml` or
    /// `requirements.txt`, if it has one.
    environment: String => Text, Field::new("environment", "Software environment", Building)
        .help("NAME", "The software environment to build and run in, or \"none\" [default: the project's environment.yml or requirements.txt]")
        .placeholder("the project's requirements.txt");

    /// Whether the job is a notebook. It then runs JupyterLab on its first node, and it works in
    /// place. The default is false.
    notebook: bool;

    /// The GPUs that the job gets on each of its nodes: a number, or a part of a model's name and a
    /// number, as in `a100:2`. The default is none.
    gpus: GpuRequest => Gpus,
        Field::new("gpus", "GPUs on each node", Running)
            .help("[MODEL:]N", "GPUs on each node, such as 2 or a100:2 [default: none]")
            .placeholder("1, or a100:2")
            .noun("GPUs")
            .scope(Scope::Change);
}
