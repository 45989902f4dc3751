//! The MPI calls that a check can require or forbid, and what a profile shows of each.
//!
//! A profile names a call as C does, whether it came from C, Fortran or mpi4py, and also for its
//! form with large counts.

use std::sync::LazyLock;

use skep_model::words::join;
use skep_model::{CallCost, ROUTED_COLLECTIVES, UNROUTED_COLLECTIVES};

/// A run that has a profile has called this, or `MPI_Init_thread`.
pub(crate) const INIT: &str = "MPI_Init";
/// In a rule, this word stands for every collective that moves data.
const ANY_COLLECTIVE: &str = "collectives";

const POINT_TO_POINT: [&str; 17] = [
    "Send",
    "Isend",
    "Send_init",
    "Ssend",
    "Issend",
    "Ssend_init",
    "Bsend",
    "Ibsend",
    "Bsend_init",
    "Rsend",
    "Irsend",
    "Rsend_init",
    "Recv",
    "Irecv",
    "Recv_init",
    "Sendrecv",
    "Sendrecv_replace",
];
const NEIGHBOUR_COLLECTIVES: [&str; 5] = [
    "Neighbor_allgather",
    "Neighbor_allgatherv",
    "Neighbor_alltoall",
    "Neighbor_alltoallv",
    "Neighbor_alltoallw",
];
const ONE_SIDED: [&str; 11] = [
    "Put",
    "Get",
    "Accumulate",
    "Get_accumulate",
    "Rput",
    "Rget",
    "Raccumulate",
    "Rget_accumulate",
    "Fetch_and_op",
    "Compare_and_swap",
    "Win_allocate_shared",
];

/// These begin the names of real calls that the probe does not count, unless it lists them.
const LOCAL_CALLS: [&str; 24] = [
    "Abort",
    "Alloc_mem",
    "Buffer_attach",
    "Cart_coords",
    "Cart_get",
    "Cart_rank",
    "Cart_shift",
    "Comm_free",
    "Comm_group",
    "Comm_rank",
    "Comm_size",
    "Dims_create",
    "Finalize",
    "Get_address",
    "Get_count",
    "Get_processor_name",
    "Group_",
    "Info_",
    "Op_",
    "Pack",
    "Type_",
    "Unpack",
    "Wtick",
    "Wtime",
];

/// The names come from the probe's own list, whose lines read `PLAIN(Wait, wait, 2, ...)`.
static RECORDED: LazyLock<Vec<String>> = LazyLock::new(|| {
    include_str!("../../diagnosis/probe/watch/functions.h")
        .lines()
        .filter(|line| line.starts_with(char::is_uppercase) && !line.contains("UNTIMED"))
        .filter_map(|line| {
            Some(format!(
                "MPI_{}",
                line.split_once('(')?.1.split_once(',')?.0
            ))
        })
        .collect()
});

/// Returns every name that a rule may use.
pub(crate) fn names<'a>() -> impl Iterator<Item = &'a str> {
    RECORDED
        .iter()
        .map(String::as_str)
        .chain([INIT, ANY_COLLECTIVE])
}

/// Returns the usual spelling of a name that a teacher wrote, such as `MPI_BCAST` or `Bcast()`.
pub(crate) fn spelling(name: &str) -> Option<&'static str> {
    let wanted = bare(name);
    let wanted = match wanted.as_str() {
        "init_thread" => "init",
        other => other.strip_suffix("_c").unwrap_or(other),
    };
    names().find(|known| bare(known) == wanted)
}

/// Whether the name is that of a well-known call that no profile lists.
pub(crate) fn is_local(name: &str) -> bool {
    let name = bare(name);
    LOCAL_CALLS
        .iter()
        .any(|start| name.starts_with(&start.to_lowercase()))
}

fn bare(name: &str) -> String {
    let lower = name.trim_end_matches("()").to_lowercase();
    lower.trim_start_matches("mpi_").to_owned()
}

/// Lists the names of a rule, as in `MPI_Send, MPI_Ssend or MPI_Isend`.
pub(crate) fn any_of(names: &[String]) -> String {
    let mut words: Vec<&str> = names
        .iter()
        .map(|name| {
            if name == ANY_COLLECTIVE {
                "a collective that moves data"
            } else {
                name
            }
        })
        .collect();
    match words.pop() {
        Some(last) if !words.is_empty() => format!("{} or {last}", join(words)),
        last => last.unwrap_or_default().to_owned(),
    }
}

/// What a profile shows of the data that a call moves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Transfer {
    /// The traffic has its messages and their bytes.
    PointToPoint,
    /// The traffic has its bytes.
    RoutedCollective,
    /// Only the call has its bytes, since MPI chooses which rank sends to which.
    UnroutedCollective,
    /// It reaches into another rank's memory, and nothing counts the bytes.
    OneSided,
    /// It moves data in some other way that nothing counts.
    Uncounted,
    /// It reads or writes a file.
    File,
    Nothing,
}

pub(crate) fn transfer(call: &str) -> Transfer {
    let name = call.trim_start_matches("MPI_");
    let collective = blocking_collective(call).unwrap_or_default();
    if POINT_TO_POINT.contains(&name) {
        Transfer::PointToPoint
    } else if name.starts_with("Isendrecv") || NEIGHBOUR_COLLECTIVES.contains(&collective) {
        Transfer::Uncounted
    } else if ONE_SIDED.contains(&name) {
        Transfer::OneSided
    } else if name.starts_with("File_") && (name.contains("read") || name.contains("write")) {
        Transfer::File
    } else if matches!(collective, "" | "Barrier") {
        Transfer::Nothing
    } else if name.ends_with("_init") {
        Transfer::Uncounted
    } else if ROUTED_COLLECTIVES.contains(&collective) {
        Transfer::RoutedCollective
    } else {
        Transfer::UnroutedCollective
    }
}

/// Returns `Bcast` for `MPI_Bcast`, for `MPI_Ibcast` and for `MPI_Bcast_init`.
fn blocking_collective(call: &str) -> Option<&'static str> {
    let name = call.trim_start_matches("MPI_").trim_end_matches("_init");
    let name = name.strip_prefix('I').unwrap_or(name);
    let known = ROUTED_COLLECTIVES
        .into_iter()
        .chain(UNROUTED_COLLECTIVES)
        .chain(NEIGHBOUR_COLLECTIVES);
    known
        .chain(["Barrier"])
        .find(|collective| collective.eq_ignore_ascii_case(name))
}

pub(crate) fn is_collective(name: &str) -> bool {
    name == ANY_COLLECTIVE || blocking_collective(name).is_some()
}

/// Whether a call meets an entry of `require`.
pub(crate) fn is_meant_by(call: &str, name: &str) -> bool {
    let is_data_collective =
        || blocking_collective(call).is_some_and(|collective| collective != "Barrier");
    call == name || (name == ANY_COLLECTIVE && is_data_collective())
}

/// Whether a call breaks an entry of `forbid`. A blocking collective takes its nonblocking and
/// persistent forms with it. A send does not, since exercises forbid `MPI_Send` to get `MPI_Isend`.
pub(crate) fn is_forbidden_by(call: &str, name: &str) -> bool {
    is_meant_by(call, name) || blocking_collective(call) == Some(name.trim_start_matches("MPI_"))
}

/// Returns the call as its programmer thinks of it.
///
/// A receive of a probed message is a receive. mpi4py makes some of its methods for objects out of
/// other calls, and only the line of Python shows which method it was.
pub(crate) fn as_written(cost: &CallCost) -> &str {
    const METHODS: [(&str, &str); 5] = [
        (".sendrecv(", "MPI_Sendrecv"),
        (".allreduce(", "MPI_Allreduce"),
        (".reduce(", "MPI_Reduce"),
        (".scan(", "MPI_Scan"),
        (".exscan(", "MPI_Exscan"),
    ];

    let call = match cost.call.as_str() {
        "MPI_Mrecv" => "MPI_Recv",
        "MPI_Imrecv" => "MPI_Irecv",
        other => other,
    };
    let Some(code) = python_code(cost) else {
        return call;
    };
    let is_part = matches!(
        call,
        "MPI_Send" | "MPI_Isend" | "MPI_Recv" | "MPI_Sendrecv" | "MPI_Bcast"
    );
    let is_called_itself = code.to_lowercase().contains(&format!(".{}(", bare(call)));
    match METHODS.iter().find(|(method, _)| code.contains(method)) {
        Some((_, whole)) if is_part && !is_called_itself => whole,
        _ => call,
    }
}

/// Returns the line of Python that made a call, without its comment.
fn python_code(cost: &CallCost) -> Option<&str> {
    let frame = cost.frame.as_ref()?;
    if !frame.file.as_ref()?.ends_with(".py") {
        return None;
    }
    frame.source.as_ref()?.split('#').next()
}
