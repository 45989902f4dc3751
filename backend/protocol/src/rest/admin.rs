//! The bodies of the routes about the audit log and the notice.

use serde::{Deserialize, Serialize};
use skep_model::Timestamp;
use utoipa::{IntoParams, ToSchema};

/// The choice of the entries in a list of the audit log.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AuditFilter {
    pub actor: Option<String>,
    pub action: Option<String>,
    /// Lists only the entries that mention this text, such as the name of a user, a group or a
    /// node.
    pub subject: Option<String>,
    /// The number of entries to leave out at the start.
    pub skip: Option<u32>,
    /// The most entries in one page. The default is 100, and the maximum is 1000.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
    /// The `next` of the previous page.
    pub cursor: Option<String>,
}

/// One entry of the audit log.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    pub id: i64,
    pub at: Timestamp,
    /// The user who acted. It is null for the server's shell, for a joining node, and for a name
    /// that is nobody's.
    pub actor: Option<String>,
    /// The kind of action, such as `login`, `login_failed`, `user_changed` or `node_drained`. Later
    /// releases may add actions.
    pub action: String,
    pub message: String,
}

/// A message from the admins to all users.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Notice {
    /// The text is shown on every page, including the login page. If it is empty, there is no
    /// notice.
    pub text: String,
}
