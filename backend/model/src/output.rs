//! What a job prints.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{NodeName, Phase};

/// The stream to which some output was written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    Stdout,
    Stderr,
    /// Skep's own remarks, such as the command that it runs.
    Skep,
    /// What the job's owner typed as its input.
    Stdin,
}

/// Text from one stream. It ends at a line's end, unless the program paused within a line.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chunk {
    /// This is `None` for a compiler, a shell or `mpirun` itself.
    pub rank: Option<u32>,
    pub stream: Stream,
    pub text: String,
}

impl Chunk {
    pub fn remark(text: impl std::fmt::Display) -> Self {
        Self {
            rank: None,
            stream: Stream::Skep,
            text: format!("{text}\n"),
        }
    }
}

/// A chunk in a job's log, with where it came from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogEntry {
    pub phase: Phase,
    pub attempt: u32,
    pub node: NodeName,
    /// The offset at which this chunk ends in that node's spool. It lets the server recognise a
    /// repeat.
    pub spool_offset: u64,
    pub chunk: Chunk,
}

/// The output limit counts text. With each record's own fields, a log may be this many times as large.
pub const LOG_GROWTH: u64 = 4;
