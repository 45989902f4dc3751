//! The library that is preloaded into ranks, and the reading of what it wrote.

pub(crate) mod stack;

use skep_model::{Exit, RankFailure, Stack};

/// The one without the watch, and then one for each family of MPIs.
pub const PROBES: [(&str, &[u8]); 3] = [
    (
        "unwatched",
        include_bytes!(concat!(env!("OUT_DIR"), "/unwatched.so")),
    ),
    (
        "openmpi",
        include_bytes!(concat!(env!("OUT_DIR"), "/open_mpi.so")),
    ),
    (
        "mpich",
        include_bytes!(concat!(env!("OUT_DIR"), "/mpich.so")),
    ),
];
/// Names the file in which the watch keeps its record.
pub const RECORD_VARIABLE: &str = "SKEP_RECORD";
/// Set for the compilers and the ranks of a job in strict mode.
pub const STRICT_VARIABLE: &str = "SKEP_STRICT";
/// Names the file to which the probe appends.
pub const PROBE_VARIABLE: &str = "SKEP_PROBE";

/// The process id of the rank's wrapper. Only its own child marks stacks.
pub const WRAPPER_VARIABLE: &str = "SKEP_WRAPPER";
/// How many ranks the launcher has started. The probe compares that with `MPI_COMM_WORLD`.
pub const WORLD_SIZE_VARIABLE: &str = "SKEP_WORLD_SIZE";

/// What one rank's probe has marked.
pub struct ProbeMarks<'a>(pub &'a str);

impl ProbeMarks<'_> {
    fn find(&self, what: &str) -> Option<i32> {
        self.0
            .lines()
            .find_map(|line| line.strip_prefix(what)?.strip_prefix(' ')?.parse().ok())
    }

    pub fn failure(&self, exit: Exit) -> Option<RankFailure> {
        let unfinalized = self.find("init").is_some() && !self.has_finalized();
        match (self.find("abort"), self.find("error"), exit) {
            _ if self.find("foreign").is_some() => Some(RankFailure::WrongMpi),
            _ if let Some(size) = self.find("world") => Some(RankFailure::WrongWorld(size)),

            (Some(code), _, _) => Some(RankFailure::Abort(code)),
            (_, Some(code), _) => Some(RankFailure::MpiError(code)),
            (_, _, Exit::Code(0)) => unfinalized.then_some(RankFailure::Unfinalized),
            _ => Some(RankFailure::Exit(exit)),
        }
    }

    /// A rank that exits from inside an MPI call was ended by MPI, and not by its own code.
    pub fn refine(&self, failure: RankFailure, stack: &Stack) -> RankFailure {
        match (&failure, stack.mpi_call()) {
            (&(RankFailure::Exit(Exit::Code(code)) | RankFailure::MpiError(code)), Some(call)) => {
                match () {
                    () if call == "MPI_Abort" => failure,
                    () if self.find("init").is_none() => RankFailure::BeforeInit(code),
                    () if self.has_finalized() && call != "MPI_Finalize" => {
                        RankFailure::AfterFinalize(code)
                    }
                    () => RankFailure::MpiError(code),
                }
            }
            _ => failure,
        }
    }

    /// Where it was when it ended in this way.
    pub fn sites(&self, exit: Exit) -> Vec<crate::StackCall<'_>> {
        crate::probe::stack::sites(
            self.0,
            if let Exit::Signal(signal) = exit {
                signal
            } else {
                0
            },
        )
    }

    /// What a sanitizer stopped it for, such as `heap-buffer-overflow`.
    pub fn failed_check(&self) -> Option<String> {
        let check = self
            .0
            .lines()
            .rev()
            .find_map(|line| line.strip_prefix("check ")?.strip_suffix(" 0"))?;
        Some(check.into())
    }

    /// The paths that it could not create, each with the working folder that it had then.
    pub fn refused_writes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| {
            line.strip_prefix("unwritable ")?
                .strip_suffix(" 0")?
                .split_once('\t')
        })
    }

    /// Why a rank was not watched as closely as it was to be.
    pub fn watch_note(&self) -> Option<&'static str> {
        match () {
            () if !self.has_loaded() => Some("The program is linked statically, so Skep could not watch it. It has no findings and no profile."),
            () if self.find("unchecked").is_some() => Some(
                "The program was not built by mpicc or its like, so strict mode checks its MPI calls and not its memory.",
            ),
            () => self.find("unknown").map(|_| "The program uses an MPI that Skep does not know, so it was not watched for deadlocks and has no profile."),
        }
    }

    pub fn has_loaded(&self) -> bool {
        self.find("loaded").is_some()
    }

    pub fn has_begun_mpi(&self) -> bool {
        self.find("init").is_some()
    }

    pub fn has_finalized(&self) -> bool {
        self.find("finalize").is_some()
    }

    /// Whether it is known that the rank never began MPI.
    pub fn is_serial(&self) -> bool {
        self.has_loaded() && self.find("init").is_none()
    }
}
