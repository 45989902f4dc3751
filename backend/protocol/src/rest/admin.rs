//! The bodies of the routes about the audit log and the notice.

use serde::{Deserialize, Serialize};
use skep_model::Timestamp;
use utoipa::{IntoParams, ToSchema};

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AuditFilter {
    pub actor: Option<String>,
    pub action: Option<String>,
    /// Only entries that mention this text, such as the name of a user, a group or a node.
    pub subject: Option<String>,
    /// How many entries to leave out at the start.
    pub skip: Option<u32>,
    /// Default 100, at most 1000.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    pub id: i64,
    pub at: Timestamp,
    /// Null for the server's shell, a joining node, and a name that is nobody's.
    pub actor: Option<String>,
    /// Such as `login`, `login_failed`, `user_changed` or `node_drained`. Later releases may add actions.
    pub action: String,
    pub message: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Notice {
    /// Shown on every page, the login page too. Empty for none.
    pub text: String,
}
