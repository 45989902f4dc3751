//! What Skep has found wrong with a run, and where in the user's code.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::NodeName;

/// Later releases may add kinds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    Crash,
    MpiAbort,
    MpiError,
    /// With a code other than 0.
    Exit,
    MissingFinalize,
    CallBeforeInit,
    CallAfterFinalize,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    pub kind: FindingKind,
    pub message: String,
    /// In order. Others may have been ended before they could fail in the same way.
    pub ranks: Vec<RankPlace>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RankPlace {
    pub rank: u32,
    pub node: NodeName,
    /// Null, as `line` is, where it is not known.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// Only for the rank that the message names.
    pub stack: Option<Stack>,
}

/// Where a rank was, in the user's own code.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Stack {
    /// The library function that the first frame had called, if it is known.
    pub call: Option<String>,
    /// The innermost first. A recursion is shown once.
    pub frames: Vec<Frame>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Frame {
    pub function: Option<String>,
    /// Its path in the job, or else where the program was built.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The text of that line.
    pub source: Option<String>,
}

impl Finding {
    pub fn stack(&self) -> Option<&Stack> {
        self.ranks.iter().find_map(|place| place.stack.as_ref())
    }

    /// `Ranks 0-3, 7 failed in this way.`, if it is more than one.
    pub fn company(&self) -> Option<String> {
        let runs = self.ranks.chunk_by(|a, b| a.rank.checked_add(1) == Some(b.rank)).map(|run| match run {
            [first, .., last] => format!("{}-{}", first.rank, last.rank),
            _ => run[0].rank.to_string(),
        });
        (self.ranks.len() > 1).then(|| format!("Ranks {} failed in this way.", crate::words::join(runs)))
    }
}

impl Frame {
    /// `ring.c:23`.
    pub fn place(&self) -> Option<String> {
        Some(format!("{}:{}", self.file.as_ref()?, self.line?))
    }
}

impl Stack {
    pub const MAX_FRAMES: usize = 8;

    pub fn mpi_call(&self) -> Option<&str> {
        self.call.as_deref().filter(|call| call.starts_with("MPI_"))
    }

    /// A job can forge its stack, so this makes any one short and fit to print.
    pub fn tidied(mut self) -> Self {
        self.frames.truncate(Self::MAX_FRAMES);
        let texts = self.frames.iter_mut().flat_map(|frame| [&mut frame.function, &mut frame.file, &mut frame.source]);
        for text in texts.chain([&mut self.call]).flatten() {
            *text = text.trim().chars().map(|c| if c.is_control() { ' ' } else { c }).take(160).collect();
        }
        self
    }
}
