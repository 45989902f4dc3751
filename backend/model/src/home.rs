//! Where home folders and groups' folders are, on the server's disk and in a sandbox.

use std::path::PathBuf;

use crate::{Name, UserId, UserName};

/// A sandbox shows a home folder beneath this folder, under its user's name.
pub const HOMES_IN_SANDBOX: &str = "/home";
/// A sandbox shows a group's folder beneath this folder, under the group's name.
pub const GROUPS_IN_SANDBOX: &str = "/groups";
/// This file lies at the top of the server's folder of homes, and holds a random number. A node
/// that finds the same number at the same path has the homes itself.
pub const HOMES_ID_FILE: &str = "skep-homes-id";

pub fn home_in_sandbox(user: &UserName) -> String {
    format!("{HOMES_IN_SANDBOX}/{user}")
}

pub fn group_in_sandbox(group: &Name) -> String {
    format!("{GROUPS_IN_SANDBOX}/{group}")
}

/// Returns the path of a home folder within the server's folder of homes. It has the user's id,
/// because a name can change or be given to somebody else.
pub fn stored_home(user: UserId) -> PathBuf {
    format!("users/{}", user.0).into()
}

/// Returns the path of a group's folder within the server's folder of homes.
pub fn stored_group(group: &Name) -> PathBuf {
    format!("groups/{group}").into()
}
