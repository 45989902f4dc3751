//! The library that is preloaded into ranks, and the reading of the marks that it writes.

pub(crate) mod marks;
pub(crate) mod stack;

/// The name and the bytes of each build of the probe. The first has no watch, and each of the
/// others watches one family of MPIs.
pub const PROBES: [(&str, &[u8]); 3] = [
    (
        "unwatched",
        include_bytes!(concat!(env!("OUT_DIR"), "/unwatched.so")),
    ),
    (
        "openmpi",
        include_bytes!(concat!(env!("OUT_DIR"), "/open_mpi.so")),
    ),
    (
        "mpich",
        include_bytes!(concat!(env!("OUT_DIR"), "/mpich.so")),
    ),
];

/// This variable names the file in which the watch keeps its record.
pub const RECORD_VARIABLE: &str = "SKEP_RECORD";
/// This variable names the socket on which a failing rank asks for its variables to be read.
pub const WATCHER_VARIABLE: &str = "SKEP_WATCHER";

/// This variable is set for the compilers and the ranks of a job in strict mode.
pub const STRICT_VARIABLE: &str = "SKEP_STRICT";
/// This variable names the file to which the probe appends its marks.
pub const PROBE_VARIABLE: &str = "SKEP_PROBE";
/// This variable holds the process id of the rank's wrapper. Only its own child marks stacks.
pub const WRAPPER_VARIABLE: &str = "SKEP_WRAPPER";
/// This variable says how many ranks the launcher has started. The probe compares that with the
/// size of `MPI_COMM_WORLD`.
pub const WORLD_SIZE_VARIABLE: &str = "SKEP_WORLD_SIZE";
