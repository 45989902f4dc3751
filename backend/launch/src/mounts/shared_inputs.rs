//! Lets the jobs on a node read one copy of a large input.
//!
//! The job's folders are then the upper layer of an overlay file system, whose lower layer has
//! links to the node's cache. A large input is a stub there: a sparse file with the input's size,
//! mode and time, and two extended attributes that send reads to the lower layer. When the job
//! opens it for writing, the kernel fills the stub with the content. Jobs cannot set such
//! attributes, and neither can a worker that is not root.
//!
//! ```text
//! TASK/copies/DIGEST   the lower layer
//! TASK/upper/job/      the job's folder; TASK/job links to it, and likewise for its scratch
//! TASK/merged/         what the job sees; only its supervisor has this mounted
//! ```

use std::ffi::{CString, OsStr};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use rustix::fs::{XattrFlags, fgetxattr, fsetxattr};
use rustix::mount::MountFlags;
use skep_model::Content;

use crate::TaskFolder;

const UPPER: &str = "upper";
const MERGED: &str = "merged";
/// The folder that the kernel needs for an overlay's own temporary files.
const OVERLAY_WORK: &str = "overlay-work";
/// This attribute marks a file as a stub.
const METACOPY_ATTRIBUTE: &str = "trusted.overlay.metacopy";
/// This attribute names the file of the lower layer that has a stub's content.
const REDIRECT_ATTRIBUTE: &str = "trusted.overlay.redirect";

impl TaskFolder {
    pub fn has_shared_inputs(&self) -> bool {
        self.0.join(UPPER).exists()
    }

    /// Moves the job's folders into the upper layer. Call this while they are still empty.
    pub fn prepare_for_stubs(&self) -> io::Result<()> {
        for name in [UPPER, MERGED, OVERLAY_WORK] {
            fs::create_dir(self.0.join(name))?;
        }
        fs::set_permissions(self.0.join(UPPER), Permissions::from_mode(0o711))?;

        for folder in self.job_folders() {
            let moved = Path::new(UPPER).join(folder.file_name().expect("it has a name"));
            fs::rename(&folder, self.0.join(&moved))?;
            symlink(moved, folder)?;
        }
        Ok(())
    }

    /// Opens the content that a file of the job's folders stands for. For any but a stub, that is
    /// the file itself.
    pub fn content_of(&self, file: File) -> io::Result<File> {
        if fgetxattr(&file, METACOPY_ATTRIBUTE, &mut [0; 64]).is_err() {
            return Ok(file);
        }

        let mut target = [0; 256];
        let length = fgetxattr(&file, REDIRECT_ATTRIBUTE, &mut target)?;
        let name = Path::new(OsStr::from_bytes(&target[..length])).file_name();
        File::open(self.copies().join(name.unwrap_or_default()))
    }
}

/// Turns a new, empty file into a stub. [`TaskFolder::copies`] must have the content.
pub fn make_stub(file: &File, content: &Content) -> io::Result<()> {
    file.set_len(content.size)?;
    fsetxattr(file, METACOPY_ATTRIBUTE, b"", XattrFlags::empty())?;
    let target = format!("/{}", content.digest);
    fsetxattr(
        file,
        REDIRECT_ATTRIBUTE,
        target.as_bytes(),
        XattrFlags::empty(),
    )?;
    Ok(())
}

/// Mounts the overlay, and returns the folder from which the job's folders are to be taken. Only
/// the calling thread and its children see the mount.
pub(crate) fn mount(folder: &TaskFolder) -> io::Result<TaskFolder> {
    skep_sandbox::enter_private_mounts()?;
    // The options have no way to quote a path, so they use relative ones.
    std::env::set_current_dir(&folder.0)?;
    let options = format!(
        "lowerdir=copies,upperdir={UPPER},workdir={OVERLAY_WORK},\
         metacopy=on,redirect_dir=on,index=off"
    );
    let options = CString::new(options)?;
    rustix::mount::mount(
        "overlay",
        MERGED,
        "overlay",
        MountFlags::NODEV | MountFlags::NOSUID,
        &*options,
    )?;
    Ok(TaskFolder(folder.0.join(MERGED)))
}

/// Finds out whether stubs work in this folder.
pub fn try_stubs(within: &Path) -> io::Result<()> {
    if !rustix::process::geteuid().is_root() {
        return Err(io::Error::other("it does not run as root"));
    }

    let trial = tempfile::Builder::new()
        .prefix("trial-")
        .tempdir_in(within)?;
    let folder = TaskFolder(trial.path().to_owned());
    for path in [folder.work(), folder.scratch(), folder.copies()] {
        fs::create_dir(path)?;
    }
    folder.prepare_for_stubs()?;

    let content = Content {
        digest: [0; 32].into(),
        size: 1,
    };
    fs::write(folder.copies().join(content.digest.as_str()), "1")?;
    make_stub(&File::create(folder.work().join("input"))?, &content)?;

    // A thread that has mounts of its own has a working directory of its own too, and both end with
    // it.
    let reader = std::thread::spawn(move || fs::read(mount(&folder)?.work().join("input")));
    match reader.join() {
        Ok(Ok(read)) if read == b"1" => Ok(()),
        Ok(Err(error)) => Err(error),
        _ => Err(io::Error::other(
            "its kernel does not follow overlay redirects",
        )),
    }
}
