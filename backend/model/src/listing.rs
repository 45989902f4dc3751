//! The orders in which jobs can be listed.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The order of a list of jobs. Among equal jobs, the newest comes first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobOrder {
    #[default]
    Newest,
    Oldest,
    Name,
    NameReversed,
    Largest,
    Smallest,
    /// The longest run time comes first. Jobs that have not started come last, as they do for
    /// `shortest`.
    Longest,
    Shortest,
}
