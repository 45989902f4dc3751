//! What a task can leave behind in its sandbox, outside its own folder. A sandbox is used again
//! only if none of this has changed.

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
const MAX_NAMES: usize = 1000;

#[derive(PartialEq)]
pub(super) struct SandboxSnapshot {
    folders: [Option<FolderSnapshot>; FOLDERS.len()],
    system_v_objects: [Option<Vec<u8>>; SYSTEM_V_OBJECTS.len()],
}

impl SandboxSnapshot {
    pub fn take() -> Self {
        Self {
            folders: FOLDERS.map(FolderSnapshot::take),
            system_v_objects: SYSTEM_V_OBJECTS.map(|list| fs::read(list).ok()),
        }
    }
}

#[derive(PartialEq)]
struct FolderSnapshot {
    mode: u32,
    names: Vec<OsString>,
}

impl FolderSnapshot {
    fn take(folder: &str) -> Option<Self> {
        let entries = fs::read_dir(folder).ok()?.flatten().take(MAX_NAMES);
        Some(Self {
            mode: fs::symlink_metadata(folder).ok()?.mode(),
            names: entries.map(|entry| entry.file_name()).collect(),
        })
    }
}
