//! The bodies of the route that lets a notebook's owner in.

use serde::{Deserialize, Serialize};
use skep_model::Timestamp;
use utoipa::ToSchema;

/// A request for a ticket to a notebook.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct NewNotebookTicket {
    /// Set this if you will hand the URL to a browser. When you reach the server as `localhost`, the
    /// URL then has a name beneath `localhost`. That works through an ssh tunnel too, but not every
    /// HTTP client can resolve it.
    pub for_browser: bool,
}

/// A way into a notebook, which works once.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NotebookTicket {
    /// A GET of this address sets a cookie, and redirects to the notebook.
    pub url: String,
    pub expires_at: Timestamp,
}
