//! The things that a user may be allowed to do.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Something that can be done to a job, a template, a node or an account. Later releases may add actions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    View,
    /// Changes a waiting job, replaces a template, or changes an account's address, password and tokens.
    Change,
    Delete,
    Cancel,
    Signal,
    /// Gives a running job more time.
    Extend,
    /// Stops a running job, and has it wait for another attempt.
    Requeue,
    Hold,
    Release,
    /// Puts a job before all others.
    Expedite,
    /// Ends or takes over somebody else's hold, or confirms that a lost attempt has stopped.
    Overrule,
    Rerun,
    /// Lists and reads a job's files.
    Browse,
    /// Lets other users look at a job, or takes that back.
    Share,
    /// Fetches the results that a node still keeps.
    Collect,
    /// Opens a terminal in a running job or in a shell, or types a job's input.
    Enter,
    /// Offers a template to everybody, or withdraws it.
    Publish,
    /// Drains or resumes a node.
    Drain,
    /// Revokes a node's credential.
    Revoke,
    /// Changes the cluster's setup, or an account's role, quota and shares.
    Administer,
    /// Reads a class's hand-ins, comments on them, adjusts points and exports grades.
    Grade,
    /// Works on a course's assignments and quizzes.
    HandIn,
    /// This client does not know the action, because it is from a later release.
    #[serde(other)]
    Other,
}
