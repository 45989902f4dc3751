//! Copies into the sandboxes' `/etc` what the node's own software needs from the real one.
//!
//! Passwords and tokens are kept in `/etc` too, often in files that anybody may read. So only what
//! is listed here is shown, and of that only what any user of the node could read.

use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use super::{OTHERS_READ_EXECUTE, make_public_folder};

/// The mode bit that lets any user read a file.
const OTHERS_READ: u32 = 0o004;

/// The paths in `/etc` that jobs may see. A star stands for any part of a name.
const SHOWN_PATTERNS: &[&[&str]] = &[
    // The system and its C library need these.
    &[
        "*-release",
        "debian_version",
        "ld.so.cache",
        "ld.so.conf",
        "ld.so.conf.d",
        "localtime",
        "timezone",
        "locale.alias",
        "shells",
    ],
    &[
        "protocols",
        "services",
        "networks",
        "rpc",
        "ethertypes",
        "netconfig",
        "gai.conf",
    ],
    // Programming languages need these.
    &[
        "python*", "R", "java*", "jvm*", "octave*", "julia", "perl", "tcltk", "mono", "gdb",
    ],
    // Lmod and Environment Modules keep their settings here.
    &["lmod", "environment-modules"],
    // Fonts, plots and documents need these.
    &[
        "fonts",
        "matplotlibrc",
        "gnuplot*",
        "ghostscript",
        "ImageMagick*",
        "texmf",
        "groff",
        "papersize",
        "paperspecs",
        "libpaper.d",
    ],
    &[
        "mime.types",
        "magic",
        "magic.mime",
        "xml",
        "sgml",
        "terminfo",
        "inputrc",
        "vim",
        "nanorc",
    ],
    // Drivers for networks and accelerators need these.
    &[
        "libibverbs.d",
        "libnl*",
        "rdma",
        "dat.conf",
        "ucx",
        "OpenCL",
        "glvnd",
        "vulkan",
    ],
    // Some libraries load the public certificates when they start.
    &[
        "ssl/certs",
        "ssl/openssl.cnf",
        "pki/ca-trust",
        "pki/java",
        "pki/tls/openssl.cnf",
        "crypto-policies",
    ],
];

/// The copy of a node's files in one image.
pub struct NodeFiles {
    source: PathBuf,
    image: PathBuf,
    /// The modification time that `source` had when it was last copied.
    copied_version: Mutex<Option<SystemTime>>,
}

impl NodeFiles {
    pub fn new(source: &Path, image: &Path) -> Self {
        Self {
            source: source.into(),
            image: image.into(),
            copied_version: Mutex::default(),
        }
    }

    /// Copies the files again if software has been installed since, which replaces `ld.so.cache` or
    /// adds a folder.
    pub fn refresh(&self) -> io::Result<()> {
        let mut copied_version = self
            .copied_version
            .lock()
            .expect("no holder of this lock panics");
        let present = Some(fs::metadata(&self.source)?.modified()?);
        if *copied_version == present {
            return Ok(());
        }

        self.copy_all()?;
        *copied_version = present;
        Ok(())
    }

    fn copy_all(&self) -> io::Result<()> {
        let mut names = Vec::new();
        for entry in fs::read_dir(&self.source)? {
            if let Ok(name) = entry?.file_name().into_string() {
                names.push(name);
            }
        }

        for pattern in SHOWN_PATTERNS.concat() {
            let Some((prefix, suffix)) = pattern.split_once('*') else {
                self.copy_listed(pattern)?;
                continue;
            };
            for name in &names {
                if name.starts_with(prefix) && name.ends_with(suffix) {
                    self.copy_listed(name)?;
                }
            }
        }
        Ok(())
    }

    /// Copies one listed path. If that is a link, it is followed, since the sandbox may not have
    /// what it leads to.
    fn copy_listed(&self, name: &str) -> io::Result<()> {
        let source = self.source.join(name);
        let Ok(metadata) = fs::metadata(&source) else {
            return Ok(());
        };

        let mut folders: Vec<&Path> = Path::new(name).ancestors().skip(1).collect();
        folders.reverse();
        for folder in folders {
            make_public_folder(&self.image.join(folder))?;
        }
        copy(&source, &metadata, &self.image.join(name))
    }
}

/// Copies a file, a link or a whole folder, leaving out whatever not every user may read.
fn copy(source: &Path, metadata: &Metadata, target: &Path) -> io::Result<()> {
    let mode = metadata.permissions().mode();
    if metadata.is_dir() && mode & OTHERS_READ_EXECUTE == OTHERS_READ_EXECUTE {
        make_public_folder(target)?;
        for entry in fs::read_dir(source)? {
            let entry = entry?;
            copy(
                &entry.path(),
                &entry.metadata()?,
                &target.join(entry.file_name()),
            )?;
        }
        return Ok(());
    }

    // Jobs may be reading the earlier copy, so it is replaced in one step.
    let draft = target.with_file_name(".skep-new");
    let _ = fs::remove_file(&draft);
    if metadata.is_symlink() {
        symlink(fs::read_link(source)?, &draft)?;
    } else if metadata.is_file() && mode & OTHERS_READ != 0 {
        fs::write(&draft, fs::read(source)?)?;
        fs::set_permissions(&draft, Permissions::from_mode(mode & 0o755))?;
    } else {
        return Ok(());
    }
    fs::rename(draft, target)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listed_files_that_anybody_may_read_are_shown() {
        let source = tempfile::tempdir().unwrap();
        let image = tempfile::tempdir().unwrap();
        let add = |name: &str, mode| {
            let path = source.path().join(name);
            make_public_folder(path.parent().unwrap()).unwrap();
            fs::write(&path, name).unwrap();
            fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
        };
        let is_shown = |name: &str| image.path().join(name).exists();
        add("java-17/security/java.security", 0o644);
        add("java-17/jmxremote.password", 0o600);
        add("ssl/private/key.pem", 0o644);
        add("pip.conf", 0o644);

        let files = NodeFiles::new(source.path(), image.path());
        files.refresh().unwrap();
        assert!(is_shown("java-17/security/java.security"));
        assert!(
            !is_shown("java-17/jmxremote.password")
                && !is_shown("ssl/private")
                && !is_shown("pip.conf")
        );

        add("R/Renviron", 0o644);
        fs::File::open(source.path())
            .unwrap()
            .set_modified(SystemTime::UNIX_EPOCH)
            .unwrap();
        files.refresh().unwrap();
        assert!(is_shown("R/Renviron"));
    }
}
