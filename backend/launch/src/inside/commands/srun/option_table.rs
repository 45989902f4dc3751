//! The options of `srun` that a step passes over, and the variables that stand for options.

use skep_model::slurm_syntax::GPUS_PER_TASK_VARIABLE;

/// These options tune how a step runs, or describe the job that it is in. Leaving them out changes
/// no result.
pub(super) const HARMLESS: &[&str] = &[
    "account",
    "acctg-freq",
    "bcast",
    "comment",
    "cores-per-socket",
    "cpu-bind",
    "cpu_bind",
    "cpu-freq",
    "disable-status",
    "exact",
    "exclusive",
    "gpu-freq",
    "gres-flags",
    "hint",
    "immediate",
    "jobid",
    "mem",
    "mem-bind",
    "mem_bind",
    "mem-per-cpu",
    "mem-per-gpu",
    "mpi",
    "msg-timeout",
    "network",
    "no-kill",
    "ntasks-per-core",
    "ntasks-per-socket",
    "partition",
    "preserve-env",
    "propagate",
    "qos",
    "quiet",
    "quit-on-interrupt",
    "resv-ports",
    "slurmd-debug",
    "sockets-per-node",
    "threads",
    "threads-per-core",
    "unbuffered",
    "verbose",
    "wckey",
    "whole",
];

/// Variables that stand for an option, unless the command line has that option.
pub(super) const VARIABLES: [(&str, &str); 9] = [
    ("SLURM_NTASKS", "ntasks"),
    ("SLURM_JOB_NUM_NODES", "nodes"),
    ("SLURM_NTASKS_PER_NODE", "ntasks-per-node"),
    ("SRUN_CPUS_PER_TASK", "cpus-per-task"),
    ("SRUN_EXPORT_ENV", "export"),
    ("SLURM_OPEN_MODE", "open-mode"),
    ("SLURM_KILL_BAD_EXIT", "kill-on-bad-exit"),
    ("SLURM_OVERLAP", "overlap"),
    (GPUS_PER_TASK_VARIABLE, "gpus-per-task"),
];
