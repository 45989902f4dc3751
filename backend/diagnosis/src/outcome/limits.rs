//! Words for the limits of processes, output and disk.

use skep_model::words::{count, mebibytes};
use skep_model::{Cause, ExceededLimit, NodeName};

/// The words follow "The job" or "The build".
pub(crate) fn passed(excess: ExceededLimit, node: &NodeName) -> (Cause, String) {
    match excess {
        ExceededLimit::Processes { limit } => (
            Cause::ProcessLimit,
            format!("tried to have more than {limit} processes and threads on {node}"),
        ),
        ExceededLimit::Output { limit_mb } => (
            Cause::OutputLimit,
            format!(
                "printed more than {} on {node} and was stopped",
                mebibytes(limit_mb)
            ),
        ),
        ExceededLimit::Files { limit } => (
            Cause::FileLimit,
            format!(
                "had more than {} on {node} and was stopped",
                count(limit, "file")
            ),
        ),
        ExceededLimit::Disk { limit_mb } => (
            Cause::DiskLimit,
            format!(
                "took more than {} of disk on {node} and was stopped",
                mebibytes(limit_mb)
            ),
        ),
        ExceededLimit::NodeDisk { used_mb } => (
            Cause::DiskLimit,
            format!(
                "was filling the disk of {node}, with {}, and was stopped",
                mebibytes(used_mb)
            ),
        ),
        ExceededLimit::NodeFiles { files } => (
            Cause::FileLimit,
            format!(
                "was filling the disk of {node}, with {}, and was stopped",
                count(files, "file")
            ),
        ),
    }
}
