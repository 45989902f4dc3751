//! The ids that sandboxes run under, and how root takes one of them.

use std::io;

use rustix::process::{Gid, Uid};
use rustix::thread::{set_thread_gid, set_thread_groups, set_thread_uid};

/// The user and group id inside every sandbox.
pub const UID: u32 = 1000;
/// Under a root worker, every job is in this group of the host's. It owns the folders that groups
/// of users share.
pub const SHARED_GID: u32 = 2_009_999_999;

/// A job's host uid is this plus its owner's id, so it is the same on every node and in every job.
/// The range is one that neither systemd nor `useradd` hands out.
const FIRST_USER_UID: u32 = 2_010_000_000;

/// Returns the host's id under which root runs this user's jobs, and keeps their home folder.
pub fn host_uid_of(user_id: u32) -> u32 {
    FIRST_USER_UID + user_id
}

/// Gives up root for this user and group id. It affects only the calling thread, and what that
/// starts.
pub fn become_user(id: u32) -> io::Result<()> {
    change_ids(id, &[])
}

/// Does what [`become_user`] does, with [`SHARED_GID`] as a further group.
pub fn become_job_user(id: u32) -> io::Result<()> {
    become_job_user_in(id, &[])
}

/// Does what [`become_job_user`] does, with yet more groups.
pub(crate) fn become_job_user_in(id: u32, groups: &[u32]) -> io::Result<()> {
    let groups: Vec<Gid> = groups
        .iter()
        .copied()
        .chain([SHARED_GID])
        .map(Gid::from_raw)
        .collect();
    change_ids(id, &groups)
}

fn change_ids(id: u32, groups: &[Gid]) -> io::Result<()> {
    set_thread_groups(groups)?;
    set_thread_gid(Gid::from_raw(id))?;
    Ok(set_thread_uid(Uid::from_raw(id))?)
}
