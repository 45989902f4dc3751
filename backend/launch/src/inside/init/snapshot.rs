//! What a task can leave in its sandbox, outside its own folder. A sandbox is used again only if this has not changed.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;

use skep_sandbox::TEMPORARY_DIR;

const FOLDERS: [&str; 3] = ["/dev", "/dev/shm", TEMPORARY_DIR];
const SYSTEM_V_OBJECTS: [&str; 3] = [
    "/proc/sysvipc/shm",
    "/proc/sysvipc/sem",
    "/proc/sysvipc/msg",
];

#[derive(PartialEq)]
pub(super) struct Leavings {
    /// Each one's mode and names.
    folders: [Option<(u32, Vec<OsString>)>; FOLDERS.len()],
    objects: [Option<Vec<u8>>; SYSTEM_V_OBJECTS.len()],
}

pub(super) fn leavings() -> Leavings {
    let contents = |folder| {
        let names = fs::read_dir(folder)
            .ok()?
            .flatten()
            .map(|entry| entry.file_name());
        Some((
            fs::symlink_metadata(folder).ok()?.mode(),
            names.take(1000).collect(),
        ))
    };
    Leavings {
        folders: FOLDERS.map(contents),
        objects: SYSTEM_V_OBJECTS.map(|list| fs::read(list).ok()),
    }
}
