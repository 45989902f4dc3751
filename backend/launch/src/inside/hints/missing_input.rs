//! Notices when a process reads standard input although it was given none.
//!
//! Such a process gets an empty file where it would otherwise get `/dev/null`. Reading the file changes
//! its access time, whatever the program's language and however the program ends.

use std::fs::{self, File, FileTimes};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::time::UNIX_EPOCH;

/// The input of a job that was given none.
const OF_JOB: &str = "/run/skep/no-input";
/// The input of every rank but the first, where only that one gets the input.
const OF_OTHER_RANKS: &str = "/run/skep/no-input-for-this-rank";

const NOTES: [(&str, &str); 2] = [
    (
        OF_JOB,
        "The job read its standard input, but was given none. Upload a file with the answers, and name it as the standard input (--stdin FILE).",
    ),
    (
        OF_OTHER_RANKS,
        "A rank other than 0 read its standard input, which is empty there. Read it on rank 0, and pass the values on with MPI_Bcast.",
    ),
];

pub(crate) fn for_job() -> io::Result<File> {
    File::open(OF_JOB)
}

pub(crate) fn for_other_ranks() -> io::Result<File> {
    File::open(OF_OTHER_RANKS)
}

/// Whether this process's standard input is the one of a job that was given none.
pub(crate) fn is_stdin() -> bool {
    let own = rustix::fs::fstat(io::stdin().as_fd());
    own.is_ok_and(|own| {
        fs::metadata(OF_JOB).is_ok_and(|file| (file.dev(), file.ino()) == (own.st_dev, own.st_ino))
    })
}

/// The empty files, each with the note for when somebody has read it.
pub(crate) struct MissingInput(Vec<(File, &'static str)>);

impl MissingInput {
    pub fn new() -> io::Result<Self> {
        let mut files = Vec::new();
        for (path, note) in NOTES {
            let file = File::create(path)?;
            file.set_times(FileTimes::new().set_accessed(UNIX_EPOCH))?;
            files.push((file, note));
        }
        Ok(Self(files))
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        let read = self
            .0
            .iter()
            .filter(|(file, _)| file.metadata().is_ok_and(|file| file.atime() != 0));
        read.map(|(_, note)| (*note).to_owned())
    }
}
