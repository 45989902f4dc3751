//! Notices when a process reads standard input although it was given none.
//!
//! Such a process gets an empty file where it would otherwise get `/dev/null`. Reading the file
//! changes its access time, whatever the program's language and however the program ends.

use std::fs::{self, File, FileTimes};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::time::UNIX_EPOCH;

use skep_model::terminal::SCRIPT_PIPE_VARIABLE;

/// The input of a job that was given none.
const JOB_INPUT: &str = "/run/skep/no-input";
/// The input of every rank but the first, where only that one gets the input.
const OTHER_RANKS_INPUT: &str = "/run/skep/no-input-for-this-rank";

const NOTES: [(&str, &str); 2] = [
    (
        JOB_INPUT,
        "The job read its standard input, but was given none. Upload a file with \
         the answers, and name it as the standard input (--stdin FILE).",
    ),
    (
        OTHER_RANKS_INPUT,
        "A rank other than 0 read its standard input, which is empty there. Read \
         it on rank 0, and pass the values on with MPI_Bcast.",
    ),
];

pub(crate) fn for_job() -> io::Result<File> {
    File::open(JOB_INPUT)
}

pub(crate) fn for_other_ranks() -> io::Result<File> {
    File::open(OTHER_RANKS_INPUT)
}

/// Returns whether this process's standard input is that of a job that was given none, or is only
/// the script of a piped shell.
pub(crate) fn is_stdin() -> bool {
    let script = std::env::var_os(SCRIPT_PIPE_VARIABLE);
    if script.is_some_and(|pipe| fs::read_link("/proc/self/fd/0").is_ok_and(|own| own == pipe)) {
        return true;
    }

    let Ok(stdin) = rustix::fs::fstat(io::stdin().as_fd()) else {
        return false;
    };
    fs::metadata(JOB_INPUT)
        .is_ok_and(|file| file.dev() == stdin.st_dev && file.ino() == stdin.st_ino)
}

/// Init's handle on the empty files.
pub(crate) struct MissingInput(Vec<EmptyInput>);

struct EmptyInput {
    file: File,
    /// The note that the job gets if somebody has read the file.
    note: &'static str,
}

impl EmptyInput {
    fn was_read(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.atime() != 0)
    }
}

impl MissingInput {
    pub fn new() -> io::Result<Self> {
        let mut files = Vec::new();
        for (path, note) in NOTES {
            let file = File::create(path)?;
            file.set_times(FileTimes::new().set_accessed(UNIX_EPOCH))?;
            files.push(EmptyInput { file, note });
        }
        Ok(Self(files))
    }

    pub fn notes(&self) -> Vec<String> {
        self.0
            .iter()
            .filter(|input| input.was_read())
            .map(|input| input.note.to_owned())
            .collect()
    }
}
