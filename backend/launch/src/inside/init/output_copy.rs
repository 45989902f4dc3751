//! A batch script's output file, which gets a copy of what goes to the job's log.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::fs::OFlags;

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
        self.file.write_all(output).map_err(|error| {
            format!(
                "The output file \"{}\" is incomplete: {error}. The job's log has the rest.",
                self.path
            )
        })
    }
}
