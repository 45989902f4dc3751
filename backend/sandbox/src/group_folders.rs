//! Opens a folder to the jobs of several users.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::{XattrFlags, setxattr};

use crate::SHARED_GID;

/// Lets every job that is shown this folder work in it. Only the jobs of the group's members are.
pub fn open_to_group(folder: &Path) -> io::Result<()> {
    std::os::unix::fs::chown(folder, None, Some(SHARED_GID))?;
    fs::set_permissions(folder, Permissions::from_mode(0o2770))?;

    // Where the file system has no access lists, members can read each other's files but not change
    // them.
    let _ = setxattr(
        folder,
        "system.posix_acl_default",
        &group_access_list(),
        XattrFlags::empty(),
    );
    Ok(())
}

/// Returns `u::rwx,g::rwx,o::-` as the kernel stores it: a version, and then a tag, rights and an
/// unused id for each entry.
fn group_access_list() -> Vec<u8> {
    const VERSION: u32 = 2;
    const OWNER: u16 = 0x01;
    const GROUP: u16 = 0x04;
    const OTHERS: u16 = 0x20;
    const NO_ID: u32 = u32::MAX;

    let mut list = VERSION.to_le_bytes().to_vec();
    for (tag, rights) in [(OWNER, 0o7u16), (GROUP, 0o7), (OTHERS, 0)] {
        list.extend(tag.to_le_bytes());
        list.extend(rights.to_le_bytes());
        list.extend(NO_ID.to_le_bytes());
    }
    list
}
