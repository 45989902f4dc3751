//! The commands of other batch systems that Skep stands in for. Each works as `skep NAME`, and
//! through a link of its name.

/// The commands of Torque and of its scheduler, Maui.
pub const TORQUE_COMMANDS: &[&str] = CLUSTER_COMMANDS.split_at(TORQUE_COUNT).0;

/// The commands of Slurm.
pub const SLURM_COMMANDS: &[&str] = CLUSTER_COMMANDS.split_at(TORQUE_COUNT).1;

const TORQUE_COUNT: usize = 15;

/// Torque's and Maui's commands, followed by Slurm's.
pub const CLUSTER_COMMANDS: [&str; 23] = [
    "qsub",
    "qstat",
    "qdel",
    "qalter",
    "qhold",
    "qrls",
    "qrun",
    "pbsnodes",
    "tracejob",
    "showq",
    "showstart",
    "showres",
    "showstats",
    "checkjob",
    "checknode",
    "sbatch",
    "squeue",
    "scancel",
    "sacct",
    "sinfo",
    "scontrol",
    "salloc",
    "srun",
];
