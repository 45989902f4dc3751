//! What Skep has found wrong with a run, and where in the user's code.

use std::collections::BTreeSet;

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
    Deadlock,
    /// No rank has got anywhere in MPI for a while. The job is left to run.
    NoProgress,
    UnreceivedMessage,
    UnfinishedRequest,
    /// In their order, root, operation, type or size.
    CollectiveMismatch,
    TypeMismatch,
    Truncation,
    /// A sanitizer's, or Fortran's of bounds.
    FailedCheck,
    /// A kind from a later release than this client's.
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    pub kind: FindingKind,
    pub message: String,
    /// In order. Others may have been ended before they could fail in the same way.
    pub ranks: Vec<RankPlace>,
    /// The message taken apart, where it is about several lines or states.
    #[serde(default)]
    pub parts: Vec<FindingPart>,
    /// The likely cause, or the rule that was broken. The message ends with it.
    #[serde(default)]
    pub advice: Option<String>,
}

/// Ranks that did the same at the same line.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FindingPart {
    pub ranks: Vec<u32>,
    pub message: String,
    pub frame: Option<Frame>,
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
    /// In a deadlock, up to 16 of the ranks that it waits for.
    #[serde(default)]
    pub waits_for: Vec<u32>,
}

/// Where a rank was, in the user's own code.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Stack {
    /// The library function that the first frame had called, if it is known.
    pub call: Option<String>,
    /// The innermost first. A recursion is shown once.
    pub frames: Vec<Frame>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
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
    pub fn other_ranks_sentence(&self) -> Option<String> {
        let ranks = || crate::words::ranks(self.ranks.iter().map(|place| place.rank));
        (self.ranks.len() > 1 && self.parts.is_empty())
            .then(|| format!("R{} failed in this way.", &ranks()[1..]))
    }

    /// Each line that its parts name, with `rank 0` or `ranks 0-3`.
    pub fn frames(&self) -> Vec<(String, &Frame)> {
        const MAX_FRAMES: usize = 8;
        let placed = || {
            self.parts.iter().filter_map(|part| {
                Some((
                    part,
                    part.frame.as_ref().filter(|frame| frame.line.is_some())?,
                ))
            })
        };
        let mut seen = BTreeSet::new();
        let with_ranks = |(_, frame): (_, &Frame)| {
            let there = placed().filter(|(_, other)| other.place() == frame.place());
            crate::words::ranks(
                there
                    .flat_map(|(part, _)| part.ranks.clone())
                    .collect::<BTreeSet<_>>(),
            )
        };
        placed()
            .filter(|(_, frame)| seen.insert(frame.place()))
            .take(MAX_FRAMES)
            .map(|it| (with_ranks(it), it.1))
            .collect()
    }

    pub fn lines(&self) -> impl Iterator<Item = Option<String>> {
        self.parts
            .iter()
            .map(|part| part.frame.as_ref().and_then(Frame::place))
    }
}

impl Frame {
    /// `ring.c:23`.
    pub fn place(&self) -> Option<String> {
        Some(format!("{}:{}", self.file.as_ref()?, self.line?))
    }

    /// ` at ring.c:23`, or as much as is known.
    pub fn location(&self) -> Option<String> {
        match self.place() {
            Some(place) => Some(format!(" at {place}")),
            None => Some(format!(
                " in {} (build with -g to see the line)",
                self.function.as_ref()?
            )),
        }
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
        let texts = self
            .frames
            .iter_mut()
            .flat_map(|frame| [&mut frame.function, &mut frame.file, &mut frame.source]);
        for text in texts.chain([&mut self.call]).flatten() {
            *text = text
                .trim()
                .chars()
                .map(|c| if c.is_control() { ' ' } else { c })
                .take(160)
                .collect();
        }
        self
    }
}

/// Something to say beside a line of a job's source.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[schema(as = Mark)]
pub struct SourceMark {
    /// Its path in the job.
    pub file: String,
    pub line: u32,
    /// From 1, as the compiler counts.
    pub column: Option<u32>,
    pub severity: Severity,
    pub message: String,
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Severity {
    Error,
    #[serde(other)]
    Warning,
}
