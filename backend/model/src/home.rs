//! Where home folders and groups' folders are, on the server's disk and in a sandbox.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{HomeAccess, Name, UserId, UserName};

/// A sandbox shows a home folder beneath this folder, under its user's name.
pub const HOMES_IN_SANDBOX: &str = "/home";
/// A sandbox shows a group's folder beneath this folder, under the group's name.
pub const GROUPS_IN_SANDBOX: &str = "/groups";
/// This file lies at the top of the server's folder of homes, and holds a random number. A node
/// that finds the same number at the same path has the homes itself.
pub const HOMES_ID_FILE: &str = "skep-homes-id";

/// This variable holds the path of the home folder, in a task that works in place.
pub const HOME_VARIABLE: &str = "SKEP_HOME";
/// The commands in a sandbox reach the server through this socket, as the task's owner.
pub const SERVER_SOCKET: &str = "/run/skep-link/server";

/// Returns whether a path in a sandbox is in a home folder or in a group's folder.
pub fn is_kept_path(path: &Path) -> bool {
    path.starts_with(HOMES_IN_SANDBOX) || path.starts_with(GROUPS_IN_SANDBOX)
}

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

/// Returns the group whose folder a path is in, if it is in any, and the rest of the path.
pub fn split_group(typed: &str) -> (Option<&str>, &str) {
    match split_beneath(typed, GROUPS_IN_SANDBOX) {
        Some((group, rest)) => (Some(group), rest),
        None => (None, typed),
    }
}

/// Does the opposite of [`split_group`].
pub fn path_in_group(group: Option<&str>, path: &str) -> String {
    match group {
        Some(group) => format!("{GROUPS_IN_SANDBOX}/{group}/{path}"),
        None => path.to_owned(),
    }
}

/// Does for a path that begins with `/home/NAME` what [`split_group`] does for a group's.
pub fn split_home(typed: &str) -> (Option<&str>, &str) {
    match split_beneath(typed, HOMES_IN_SANDBOX) {
        Some((user, rest)) => (Some(user), rest),
        None => (None, typed),
    }
}

/// Returns the name that follows `parent` in a path, and what follows that.
fn split_beneath<'a>(typed: &'a str, parent: &str) -> Option<(&'a str, &'a str)> {
    let rest = typed.strip_prefix(parent)?.strip_prefix('/')?;
    Some(rest.split_once('/').unwrap_or((rest, "")))
}

/// One of the server's folders that a task sees.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ShownFolder {
    /// The folder's path within the server's folder of homes. It is also the name of its export.
    pub stored: PathBuf,
    pub in_sandbox: String,
}

impl HomeAccess {
    /// Returns the home folder, and then the folder of each group.
    pub fn shown_folders(&self, owner: UserId) -> Vec<ShownFolder> {
        let home = ShownFolder {
            stored: stored_home(owner),
            in_sandbox: home_in_sandbox(&self.user),
        };
        let groups = self.groups.iter().map(|group| ShownFolder {
            stored: stored_group(group),
            in_sandbox: group_in_sandbox(group),
        });
        std::iter::once(home).chain(groups).collect()
    }
}

/// How much one of a task's folders holds and may hold, when the task starts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FolderQuota {
    /// The folder's path within the server's folder of homes.
    pub stored: PathBuf,
    pub used_bytes: u64,
    pub used_files: u64,
    pub limit_bytes: u64,
    pub limit_files: u64,
}
