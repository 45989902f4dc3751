//! The bodies of the routes about shells and typed input.

use serde::{Deserialize, Serialize};
use skep_model::{NodeName, Timestamp};
use utoipa::ToSchema;

/// A sandboxed shell in your home folder. It is no job, and books no cores.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Shell {
    pub id: i64,
    /// The node on which the shell runs.
    pub node: NodeName,
    /// The folder in which the shell started, such as `/home/ada`.
    pub folder: String,
    /// The name of the software environment that the shell has.
    #[serde(default)]
    pub environment: Option<String>,
    pub opened_at: Timestamp,
}

/// A request to open a shell.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct NewShell {
    /// The folder to start in, as for a job's `folder`. The default is your home folder.
    pub folder: Option<String>,
    /// The name of a software environment that is ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment: Option<String>,
}

/// Input for a job that was submitted with `interactive`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct TypedInput {
    /// At most 16 KiB of text. End each line with a line feed.
    pub text: String,
    /// If this is true, the input ends after the text, as with Ctrl+D.
    pub end: bool,
}
