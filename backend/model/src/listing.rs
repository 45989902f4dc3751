//! The orders in which jobs can be listed.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Among equals the newest comes first.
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
    /// By run time. Jobs that have not started come last, as they do for `shortest`.
    Longest,
    Shortest,
}
