//! Reads the marks of one rank. A mark is a line with a name and a number, such as `abort 3`.

use skep_model::{Exit, RankFailure, Stack};

use super::stack::{StackCall, last_stack};
use crate::outcome::error_class;

/// The text of the file to which one rank's probe has appended its marks.
pub struct ProbeMarks<'a>(pub &'a str);

/// One call in the traceback of a Python exception.
pub struct PythonFrame<'a> {
    /// This is empty for a syntax error.
    pub function: &'a str,
    pub file: &'a str,
    pub line: u32,
}

impl ProbeMarks<'_> {
    /// Returns the number of the first mark with this name.
    fn value(&self, name: &str) -> Option<i32> {
        self.0
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
    }

    fn count(&self, name: &str) -> usize {
        let names = self.0.lines().filter_map(|line| line.split(' ').next());
        names.filter(|&found| found == name).count()
    }

    fn has(&self, name: &str) -> bool {
        self.value(name).is_some()
    }

    /// Returns how a rank that ended with `exit` has failed, if it has.
    pub fn failure(&self, exit: Exit) -> Option<RankFailure> {
        if self.has("foreign") {
            Some(RankFailure::WrongMpi)
        } else if let Some(size) = self.value("world") {
            Some(RankFailure::WrongWorld(size))
        } else if let Some(code) = self.value("abort") {
            Some(RankFailure::Abort(code))
        } else if let Some(code) = self.value("error") {
            Some(RankFailure::MpiError(code))
        } else if exit != Exit::Code(0) {
            Some(RankFailure::Exit(exit))
        } else if self.has("init") && !self.has("finalize") {
            Some(RankFailure::Unfinalized)
        } else if self.has_begun_mpi() && !self.has_finalized() {
            Some(RankFailure::OpenSession)
        } else {
            None
        }
    }

    /// Corrects a failure by its stack. A rank that exits from inside an MPI call was ended by MPI,
    /// and not by its own code.
    pub fn refine(&self, failure: RankFailure, stack: &Stack) -> RankFailure {
        let (RankFailure::Exit(Exit::Code(code)) | RankFailure::MpiError(code)) = failure else {
            return failure;
        };
        match stack.mpi_call() {
            None | Some("MPI_Abort") => failure,
            Some(_) if !self.has_begun_mpi() => RankFailure::BeforeInit(code),
            Some("MPI_Init" | "MPI_Init_thread")
                if self.has("init_again") && !self.has_finalized() =>
            {
                RankFailure::CalledTwice(code)
            }
            Some("MPI_Finalize") if self.has("finalize_again") => RankFailure::CalledTwice(code),
            Some(call) if self.has("finalize") && call != "MPI_Finalize" => {
                RankFailure::AfterFinalize(code)
            }
            Some(_) => RankFailure::MpiError(code),
        }
    }

    /// Returns the calls that the rank was in when it ended with `exit`, the innermost first.
    pub fn sites(&self, exit: Exit) -> Vec<StackCall<'_>> {
        let signal = match exit {
            Exit::Signal(signal) => signal,
            Exit::Code(_) => 0,
        };
        last_stack(self.0, signal)
    }

    /// Returns how long the rank was kept alive after its failure, for its variables to be read.
    pub fn paused_ms(&self) -> u64 {
        self.value("paused")
            .and_then(|ms| ms.try_into().ok())
            .unwrap_or(0)
    }

    /// Returns what a sanitizer stopped the rank for, such as `heap-buffer-overflow`.
    pub fn failed_check(&self) -> Option<String> {
        let check = self
            .0
            .lines()
            .rev()
            .find_map(|line| line.strip_prefix("check ")?.strip_suffix(" 0"))?;
        Some(check.into())
    }

    /// Returns each path that the rank could not create, after the working folder that it had then.
    pub fn refused_writes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| {
            line.strip_prefix("unwritable ")?
                .strip_suffix(" 0")?
                .split_once('\t')
        })
    }

    /// Returns the class of the error for which MPI stopped the rank, such as `RANK`.
    pub fn error_class(&self) -> Option<String> {
        let in_open_mpi = self.value("open_mpi_error_class");
        let in_mpich = self.value("mpich_error_class");
        error_class::name_of(in_open_mpi, in_mpich).map(Into::into)
    }

    /// Returns the uncaught exception of a Python program, such as `KeyError: 'size'`.
    pub fn exception(&self) -> Option<String> {
        let text = self
            .0
            .lines()
            .find_map(|line| line.strip_prefix("exception ")?.strip_suffix(" 0"))?;
        Some(text.into())
    }

    /// Returns the traceback of that exception, with the innermost call first.
    pub fn python_frames(&self) -> impl Iterator<Item = PythonFrame<'_>> {
        self.0.lines().rev().filter_map(|mark| {
            let (line, rest) = mark
                .strip_prefix("python ")?
                .strip_suffix(" 0")?
                .split_once(' ')?;
            let (function, file) = rest.split_once('\t')?;
            Some(PythonFrame {
                function,
                file,
                line: line.parse().ok()?,
            })
        })
    }

    /// Whether the rank named `MPI_ANY_SOURCE` in strict mode.
    pub fn has_used_wildcards(&self) -> bool {
        self.has("wildcard")
    }

    /// Whether the rank wrote to a file by its absolute path in strict mode.
    pub fn has_written_by_absolute_path(&self) -> bool {
        self.has("absolute")
    }

    /// Says why the rank was not watched as closely as it should have been.
    pub fn watch_note(&self) -> Option<&'static str> {
        if !self.has_loaded() {
            Some(
                "The program is linked statically, so Skep could not watch it. \
                 It has no findings and no profile.",
            )
        } else if self.has("session") && !self.has("init") {
            Some(
                "The program uses MPI sessions instead of MPI_Init, which Skep does not follow. \
                 It was not watched for deadlocks or mistakes, and has no profile.",
            )
        } else if self.has("unchecked") {
            Some(
                "The program was not built by mpicc or its like, \
                 so strict mode checks its MPI calls and not its memory.",
            )
        } else if self.has("unknown") {
            Some(
                "The program uses an MPI that Skep does not know, \
                 so it was not watched for deadlocks and has no profile.",
            )
        } else {
            None
        }
    }

    pub fn has_loaded(&self) -> bool {
        self.has("loaded")
    }

    pub fn has_begun_mpi(&self) -> bool {
        self.has("init") || self.has("session")
    }

    pub fn has_finalized(&self) -> bool {
        if self.has("init") || !self.has("session") {
            return self.has("finalize");
        }
        self.count("session_finalize") >= self.count("session")
    }

    /// Whether it is known that the rank never began MPI.
    pub fn is_serial(&self) -> bool {
        self.has_loaded() && !self.has_begun_mpi()
    }
}
