//! Words for the limits of processes, output and disk.

use skep_model::words::{count, mebibytes};
use skep_model::{Cause, Excess, NodeName};

/// The words follow "The job" or "The build".
pub(crate) fn passed(excess: Excess, node: &NodeName) -> (Cause, String) {
    match excess {
        Excess::Processes { limit } => (
            Cause::ProcessLimit,
            format!("tried to have more than {limit} processes and threads on {node}"),
        ),
        Excess::Output { limit_mb } => (
            Cause::OutputLimit,
            format!(
                "printed more than {} on {node} and was stopped",
                mebibytes(limit_mb)
            ),
        ),
        Excess::Files { limit } => (
            Cause::FileLimit,
            format!(
                "had more than {} on {node} and was stopped",
                count(limit, "file")
            ),
        ),
        Excess::Disk { limit_mb } => (
            Cause::DiskLimit,
            format!(
                "took more than {} of disk on {node} and was stopped",
                mebibytes(limit_mb)
            ),
        ),
        Excess::NodeDisk { used_mb } => (
            Cause::DiskLimit,
            format!(
                "was filling the disk of {node}, with {}, and was stopped",
                mebibytes(used_mb)
            ),
        ),
        Excess::NodeFiles { files } => (
            Cause::FileLimit,
            format!(
                "was filling the disk of {node}, with {}, and was stopped",
                count(files, "file")
            ),
        ),
    }
}
