//! Words for the limits on processes, output and disk.

use skep_model::words::{count, mebibytes};
use skep_model::{Cause, ExceededLimit, NodeName};

pub(super) fn limit_cause(limit: ExceededLimit) -> Cause {
    match limit {
        ExceededLimit::Processes { .. } => Cause::ProcessLimit,
        ExceededLimit::Output { .. } => Cause::OutputLimit,
        ExceededLimit::Files { .. } | ExceededLimit::NodeFiles { .. } => Cause::FileLimit,
        ExceededLimit::Disk { .. } | ExceededLimit::NodeDisk { .. } | ExceededLimit::HomeQuota => {
            Cause::DiskLimit
        }
    }
}

/// Returns words that follow "The job" or "The build".
pub(super) fn describe_limit(limit: ExceededLimit, node: &NodeName) -> String {
    let filled_disk =
        |used: String| format!("was filling the disk of {node}, with {used}, and was stopped");
    match limit {
        ExceededLimit::Processes { limit } => {
            format!("tried to have more than {limit} processes and threads on {node}")
        }
        ExceededLimit::Output { limit_mb } => format!(
            "printed more than {} on {node} and was stopped",
            mebibytes(limit_mb)
        ),
        ExceededLimit::Files { limit } => format!(
            "had more than {} on {node} and was stopped",
            count(limit, "file")
        ),
        ExceededLimit::Disk { limit_mb } => format!(
            "took more than {} of disk on {node} and was stopped",
            mebibytes(limit_mb)
        ),
        ExceededLimit::NodeDisk { used_mb } => filled_disk(mebibytes(used_mb)),
        ExceededLimit::NodeFiles { files } => filled_disk(count(files, "file")),
        ExceededLimit::HomeQuota => format!(
            "kept writing to a full home or group folder on {node} and was stopped (Disk quota exceeded)"
        ),
    }
}
