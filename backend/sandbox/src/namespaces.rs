//! Gives a process namespaces of its own, such as for the mounts from which a sandbox is then given
//! folders.

use std::{fs, io};

use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::process::{getegid, geteuid};
use rustix::thread::{CapabilitySet, UnshareFlags, capabilities, unshare_unsafe};

/// Lets the caller mount from now on. Only it and its children see what it mounts.
///
/// A caller that is not root gains that right in a new user namespace, where it keeps its ids. It
/// must have only one thread.
pub fn enter_private_mounts() -> io::Result<()> {
    enter_namespaces(UnshareFlags::NEWNS)?;
    let propagation = MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC;
    Ok(mount_change("/", propagation)?)
}

/// Enters new namespaces. It adds a user namespace if the caller has no right to make the others
/// without one.
pub(crate) fn enter_namespaces(mut namespaces: UnshareFlags) -> io::Result<()> {
    let uid = geteuid();
    let gid = getegid();
    let lacks_right = !uid.is_root()
        && !capabilities(None)?
            .effective
            .contains(CapabilitySet::SYS_ADMIN);
    namespaces.set(UnshareFlags::NEWUSER, lacks_right);

    #[allow(unsafe_code)]
    // SAFETY: only unsharing the descriptor table is unsound, and this leaves it alone.
    unsafe {
        unshare_unsafe(namespaces)?;
    }

    if lacks_right {
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{0} {0} 1", uid.as_raw()))?;
        fs::write("/proc/self/gid_map", format!("{0} {0} 1", gid.as_raw()))?;
    }
    Ok(())
}
