//! Copies into the sandboxes' `/etc` what the node's own software needs from the real one.
//!
//! Passwords and tokens are kept in `/etc` too, often in files that anybody may read. So only what is listed
//! here is shown, and of that only what any user of the node could read.

use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

/// A star stands for any part of a name.
const SHOWN: &[&[&str]] = &[
    // The system and its C library.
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
    // Languages.
    &[
        "python*", "R", "java*", "jvm*", "octave*", "julia", "perl", "tcltk", "mono", "gdb",
    ],
    // Fonts, plots and documents.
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
    // Drivers for networks and accelerators.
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
    // Public certificates, which some libraries load when they start.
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
    /// When `source` had last changed at the time of the copy.
    version: Mutex<Option<SystemTime>>,
}

impl NodeFiles {
    pub fn new(source: &Path, image: &Path) -> Self {
        Self {
            source: source.into(),
            image: image.into(),
            version: Mutex::default(),
        }
    }

    /// Copies the files again if software has been installed since, which replaces `ld.so.cache` or adds a folder.
    pub fn refresh(&self) -> io::Result<()> {
        let mut version = self.version.lock().expect("no holder of this lock panics");
        let present = Some(fs::metadata(&self.source)?.modified()?);
        if *version == present {
            return Ok(());
        }

        let mut names = Vec::new();
        for entry in fs::read_dir(&self.source)? {
            names.extend(entry?.file_name().into_string());
        }
        for pattern in SHOWN.concat() {
            match pattern.split_once('*') {
                None => self.copy_listed(pattern)?,
                Some((start, end)) => {
                    for name in names
                        .iter()
                        .filter(|name| name.starts_with(start) && name.ends_with(end))
                    {
                        self.copy_listed(name)?;
                    }
                }
            }
        }
        *version = present;
        Ok(())
    }

    /// A listed link is followed, since the sandbox may not have what it leads to.
    fn copy_listed(&self, name: &str) -> io::Result<()> {
        let source = self.source.join(name);
        let Ok(found) = fs::metadata(&source) else {
            return Ok(());
        };
        let mut folders: Vec<&Path> = Path::new(name).ancestors().skip(1).collect();
        folders.reverse();
        for folder in folders {
            make_folder(&self.image.join(folder))?;
        }
        copy(&source, &found, &self.image.join(name))
    }
}

fn make_folder(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o755))
}

fn copy(source: &Path, found: &Metadata, target: &Path) -> io::Result<()> {
    let mode = found.permissions().mode();
    if found.is_dir() && mode & 0o005 == 0o005 {
        make_folder(target)?;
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
    let new = target.with_file_name(".skep-new");
    let _ = fs::remove_file(&new);
    if found.is_symlink() {
        symlink(fs::read_link(source)?, &new)?;
    } else if found.is_file() && mode & 0o004 != 0 {
        fs::write(&new, fs::read(source)?)?;
        fs::set_permissions(&new, Permissions::from_mode(mode & 0o755))?;
    } else {
        return Ok(());
    }
    fs::rename(new, target)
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
            make_folder(path.parent().unwrap()).unwrap();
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
