//! The names of the blocking collectives that move data, without `MPI_`.

/// In these, the arguments say which rank's data goes to which.
pub const ROUTED_COLLECTIVES: [&str; 11] = [
    "Bcast",
    "Gather",
    "Gatherv",
    "Scatter",
    "Scatterv",
    "Allgather",
    "Allgatherv",
    "Alltoall",
    "Alltoallv",
    "Alltoallw",
    "Reduce",
];

/// In these, MPI chooses which rank sends to which.
pub const UNROUTED_COLLECTIVES: [&str; 5] = [
    "Allreduce",
    "Scan",
    "Exscan",
    "Reduce_scatter",
    "Reduce_scatter_block",
];
