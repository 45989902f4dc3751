//! Shows a sandbox some of the host's devices, with the software that goes with them, and keeps
//! other devices from it.
//!
//! A sandbox has a `/dev` of its own, so a device that is not passed through is simply missing. A
//! file that stands for a device may lie in a folder that the sandbox sees, and is then covered.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{AtFlags, Mode, OFlags};

use crate::bubblewrap::{Sandbox, VAR_TMP};
use crate::paths::{HOME, SCRATCH_DIR, TEMPORARY_DIR, WORK_DIR};
use crate::users::become_job_user;

const OTHERS_READ_WRITE: u32 = 0o006;

/// A file or a folder of the host's, and the path at which a sandbox sees it.
#[derive(Clone)]
pub struct HostPath {
    pub source: PathBuf,
    pub target: PathBuf,
}

/// What is passed through. Whatever the host does not have is left out.
#[derive(Default)]
pub struct Passthrough {
    /// The sandbox may open these files, at their own paths.
    pub devices: Vec<PathBuf>,
    /// The sandbox may not open these, wherever they lie.
    pub withheld: Vec<PathBuf>,
    /// These are shown read-only.
    pub software: Vec<HostPath>,
    /// These further folders of `/sys` are shown.
    pub sysfs: &'static [&'static str],
    /// The path of a new folder, relative to [`Sandbox::base`]. Root mounts the devices and the
    /// software there, since the sandbox's id may be unable to enter the folders above them.
    pub mount_points: PathBuf,
}

/// What root must do for the passthrough before it becomes bubblewrap.
#[derive(Default)]
pub(crate) struct RootsPart {
    pub binds: Vec<HostPath>,
    /// The sandbox needs these groups of the host's in order to open its devices.
    pub groups: Vec<u32>,
}

/// Returns the group that opens a device which is not open to all, as `render` opens AMD's cards.
/// Root's own group would open far more than that.
fn group_for(device: &Metadata) -> Option<u32> {
    let is_open_to_all = device.mode() & OTHERS_READ_WRITE == OTHERS_READ_WRITE;
    (!is_open_to_all && device.gid() != 0).then_some(device.gid())
}

impl Sandbox<'_> {
    /// Adds bubblewrap's options for the passthrough. They must follow those for all folders.
    pub(crate) fn add_passthrough(&self, command: &mut Command) -> io::Result<RootsPart> {
        let mut roots_part = RootsPart::default();
        let passthrough = &self.passthrough;
        for folder in passthrough.sysfs {
            command.args(["--ro-bind-try", folder, folder]);
        }
        if passthrough.devices.is_empty()
            && passthrough.withheld.is_empty()
            && passthrough.software.is_empty()
        {
            return Ok(roots_part);
        }

        let mut shown = self.shown_folders();
        for software in &passthrough.software {
            let Ok(source) = software.source.canonicalize() else {
                continue;
            };
            if !is_within(&software.target, &shown) && !self.has_own(&software.target) {
                let target = self.behind_links(&software.target);
                command
                    .arg("--ro-bind")
                    .arg(self.reach(&source, &mut roots_part)?)
                    .arg(&target);
                shown.push(HostPath { source, target });
            }
        }

        for file in passthrough
            .withheld
            .iter()
            .filter_map(|path| path.canonicalize().ok())
        {
            for place in self.places_of(&file, &shown) {
                // This kind of mount lets no device be opened, so opening the place is refused.
                command.args(["--ro-bind", "/dev/null"]).arg(place);
            }
        }

        for device in &passthrough.devices {
            let Ok(file) = device.canonicalize() else {
                continue;
            };
            let mut places = self.places_of(&file, &shown);
            if !is_within(device, &shown) {
                places.push(self.behind_links(device));
            } else if places.is_empty() {
                // The sandbox sees a link, and would not see what that leads to.
                places.push(self.behind_links(&file));
            }
            let source = self.reach(&file, &mut roots_part)?;
            for place in places {
                command.arg("--dev-bind").arg(&source).arg(place);
            }
            roots_part.groups.extend(group_for(&file.metadata()?));
        }
        Ok(roots_part)
    }

    /// Returns the folders of the host's that the sandbox sees, each by its path without links.
    fn shown_folders(&self) -> Vec<HostPath> {
        let at_own_paths = self
            .shared
            .iter()
            .map(|folder| folder.path.as_path())
            .chain([Path::new("/usr")])
            .map(|path| (path, path));
        let elsewhere = self
            .mapped
            .iter()
            .filter(|folder| folder.source.is_absolute())
            .map(|folder| (folder.source.as_path(), folder.target.as_path()));
        at_own_paths
            .chain(elsewhere)
            .filter_map(|(source, target)| {
                Some(HostPath {
                    source: source.canonicalize().ok()?,
                    target: target.to_owned(),
                })
            })
            .collect()
    }

    /// Returns whether the path is in one of the sandbox's own folders, such as its user's home. A
    /// mount there would fail, or would leave an empty folder behind.
    fn has_own(&self, path: &Path) -> bool {
        let mapped = self.mapped.iter().map(|folder| folder.target.as_path());
        let scratch = self.scratch.map(|_| Path::new(SCRATCH_DIR));
        let mut folders = ["/etc", HOME, WORK_DIR]
            .into_iter()
            .map(Path::new)
            .chain(scratch)
            .chain(mapped);
        folders.any(|folder| path.starts_with(folder))
    }

    /// Returns each path at which the sandbox finds `file` through the `shown` folders.
    fn places_of(&self, file: &Path, shown: &[HostPath]) -> Vec<PathBuf> {
        let place_in = |folder: &HostPath| {
            let rest = file.strip_prefix(&folder.source).ok()?;
            self.can_find(&folder.source, rest)
                .then(|| folder.target.join(rest))
        };
        shown.iter().filter_map(place_in).collect()
    }

    /// Returns whether the sandbox's id gets from `folder` to the path `rest`. If it does not,
    /// bubblewrap could mount nothing there either.
    fn can_find(&self, folder: &Path, rest: &Path) -> bool {
        let look = || -> io::Result<()> {
            let folder = rustix::fs::open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
            if let Some(uid) = self.host_uid {
                become_job_user(uid)?;
            }
            rustix::fs::statat(folder, rest, AtFlags::empty())?;
            Ok(())
        };
        matches!(
            std::thread::scope(|scope| scope.spawn(look).join()),
            Ok(Ok(()))
        )
    }

    /// Bubblewrap cannot mount through a link that it has made itself.
    fn behind_links(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(VAR_TMP) {
            Ok(rest) if !self.shares_var_tmp() => Path::new(TEMPORARY_DIR).join(rest),
            _ => path.to_owned(),
        }
    }

    /// Returns the path at which bubblewrap will find `source`.
    fn reach(&self, source: &Path, roots_part: &mut RootsPart) -> io::Result<PathBuf> {
        if self.host_uid.is_none() {
            return Ok(source.to_owned());
        }
        let folder = self.base.join(&self.passthrough.mount_points);
        fs::create_dir_all(&folder)?;
        fs::set_permissions(&folder, Permissions::from_mode(0o711))?;

        let name = roots_part.binds.len().to_string();
        let mount_point = folder.join(&name);
        if source.is_dir() {
            fs::create_dir(&mount_point)?;
        } else {
            File::create(&mount_point)?;
        }
        roots_part.binds.push(HostPath {
            source: source.to_owned(),
            target: mount_point,
        });
        Ok(self.in_base(&self.passthrough.mount_points.join(name)))
    }
}

fn is_within(path: &Path, shown: &[HostPath]) -> bool {
    shown.iter().any(|folder| path.starts_with(&folder.target))
}
