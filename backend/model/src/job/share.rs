//! Those whom a job's owner lets look at it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Whether a job is shared with one user, or with whoever is in a group.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ShareKind {
    User,
    Group,
}

/// A user or a group that may look at a job, and do nothing to it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Share {
    pub kind: ShareKind,
    pub name: String,
}

impl std::fmt::Display for Share {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} \"{}\"", self.kind, self.name)
    }
}
