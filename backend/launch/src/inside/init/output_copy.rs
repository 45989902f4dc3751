//! A batch script's output file, which gets a copy of what goes to the job's log.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::fs::OFlags;

use crate::mpi::bytes_without_noise;

pub(super) struct OutputCopy {
    path: String,
    file: File,
}

impl OutputCopy {
    /// An error is returned as a note for the job.
    pub fn open(path: &str, appends: bool) -> Result<Self, String> {
        // The path may be a pipe that nobody reads, and init must not wait for that.
        let mut flags = OFlags::NONBLOCK;
        flags.set(OFlags::TRUNC, !appends);
        let mut options = File::options();
        options
            .append(true)
            .create(true)
            .custom_flags(flags.bits().cast_signed());

        let folder = Path::new(path).parent().unwrap_or(Path::new(""));
        match fs::create_dir_all(folder).and_then(|()| options.open(path)) {
            Ok(file) => Ok(Self {
                path: path.to_owned(),
                file,
            }),
            Err(error) => Err(format!(
                "The output file \"{path}\" could not be made: {error}."
            )),
        }
    }

    /// An error is returned as a note for the job.
    pub fn write(&mut self, output: &[u8]) -> Result<(), String> {
        self.file
            .write_all(&bytes_without_noise(output))
            .map_err(|error| {
                format!(
                    "The output file \"{}\" is incomplete: {error}. The job's log has the rest.",
                    self.path
                )
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_copy_has_every_byte_but_open_mpis_harmless_warning() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut copy = OutputCopy::open(file.path().to_str().unwrap(), false).unwrap();
        copy.write(b"\xff\n[bee1:7] plm:rsh: Warning: setpgid(9,9) failed\nrest")
            .unwrap();
        assert_eq!(fs::read(file.path()).unwrap(), b"\xff\nrest");
    }
}
