//! The library that is preloaded into ranks, and the reading of what it wrote.

use skep_model::{Exit, Failure};

pub const PROBE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/probe.so"));
/// Names the file to which the probe appends.
pub const PROBE_VARIABLE: &str = "SKEP_PROBE";

/// The folders that all nodes can write to, each with a slash and a line end after it.
pub const SHARED_VARIABLE: &str = "SKEP_SHARED";

/// What one rank's probe has marked.
pub struct Marks<'a>(pub &'a str);

impl Marks<'_> {
    fn find(&self, what: &str) -> Option<i32> {
        self.0.lines().find_map(|line| line.strip_prefix(what)?.strip_prefix(' ')?.parse().ok())
    }

    pub fn failure(&self, exit: Exit) -> Option<Failure> {
        let unfinalized = self.find("init").is_some() && !self.has_finalized();
        match (self.find("abort"), self.find("error"), exit) {
            _ if self.find("foreign").is_some() => Some(Failure::WrongMpi),
            _ if self.find("unshared").is_some() => Some(Failure::UnsharedFile),
            (Some(code), _, _) => Some(Failure::Abort(code)),
            (_, Some(code), _) => Some(Failure::MpiError(code)),
            (_, _, Exit::Code(0)) => unfinalized.then_some(Failure::Unfinalized),
            _ => Some(Failure::Exit(exit)),
        }
    }

    pub fn has_loaded(&self) -> bool {
        self.find("loaded").is_some()
    }

    pub fn has_finalized(&self) -> bool {
        self.find("finalize").is_some()
    }

    /// Whether it is known that the rank never began MPI.
    pub fn is_serial(&self) -> bool {
        self.has_loaded() && self.find("init").is_none()
    }
}
