//! What Skep has found wrong with a run, and where in the user's code.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{NodeName, VariableTable, words};

/// The kind of a finding. Later releases may add kinds.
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
    strum::EnumIter,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FindingKind {
    Crash,
    MpiAbort,
    MpiError,
    /// A rank exited with a code other than 0.
    Exit,
    MissingFinalize,
    CallBeforeInit,
    CallAfterFinalize,
    Deadlock,
    /// No rank has made progress in MPI for a while. The job is left to run.
    NoProgress,
    UnreceivedMessage,
    UnfinishedRequest,
    /// The ranks disagree on the order, root, operation, type or size of a collective.
    CollectiveMismatch,
    TypeMismatch,
    Truncation,
    /// A sanitizer's check, or Fortran's check of bounds, failed.
    FailedCheck,
    /// An argument of an MPI call has a value that MPI does not allow, although MPI let it pass.
    InvalidArgument,
    /// A variable was handed to MPI with a datatype that is not its own.
    BufferType,
    /// A call's count reaches beyond the end of its buffer.
    BufferOverrun,
    /// A buffer was used before the operation on it had completed.
    BufferInUse,
    /// Two buffers share memory, and MPI writes to at least one of them.
    OverlappingBuffers,
    /// A derived datatype does not fit the struct or the array that it describes.
    DatatypeLayout,
    /// A request was started, awaited or freed in a state that does not allow that.
    RequestMisuse,
    /// A communicator, a datatype or another handle was never freed.
    LeakedHandle,
    /// A one-sided call was made outside an epoch, or an epoch was opened or closed wrongly.
    WindowEpoch,
    /// A one-sided call does not fit its target, or a window's memory is not valid.
    WindowAccess,
    /// Two accesses to the same part of a window conflict within one epoch.
    WindowRace,
    /// Threads called MPI in a way that the thread level, or MPI itself, does not allow.
    ThreadMisuse,
    /// The result depends on the order in which wildcard receives match their messages.
    MessageRace,
    /// This client does not know the kind, because it is from a later release.
    #[serde(other)]
    Other,
}

impl FindingKind {
    /// Returns the heading under which a finding of this kind is shown.
    pub fn title(self) -> &'static str {
        match self {
            Self::Crash => "Crash",
            Self::MpiAbort => "MPI_Abort",
            Self::MpiError => "Error in an MPI call",
            Self::Exit => "Early exit",
            Self::MissingFinalize => "No MPI_Finalize",
            Self::CallBeforeInit => "Call before MPI_Init",
            Self::CallAfterFinalize => "Call after MPI_Finalize",
            Self::Deadlock => "Deadlock",
            Self::NoProgress => "Stalled",
            Self::UnreceivedMessage => "Unreceived message",
            Self::UnfinishedRequest => "Unfinished request",
            Self::CollectiveMismatch => "Collectives differ",
            Self::TypeMismatch => "Types differ",
            Self::Truncation => "Message too long",
            Self::FailedCheck => "Fault in the program",
            Self::InvalidArgument => "Invalid argument",
            Self::BufferType => "Wrong datatype for the variable",
            Self::BufferOverrun => "Count beyond the buffer",
            Self::BufferInUse => "Buffer still in use",
            Self::OverlappingBuffers => "Buffers overlap",
            Self::DatatypeLayout => "Datatype does not fit the data",
            Self::RequestMisuse => "Request misused",
            Self::LeakedHandle => "Handle never freed",
            Self::WindowEpoch => "One-sided epoch misused",
            Self::WindowAccess => "Invalid window access",
            Self::WindowRace => "One-sided accesses conflict",
            Self::ThreadMisuse => "Threads misuse MPI",
            Self::MessageRace => "Result depends on message order",
            Self::Other => "Other finding",
        }
    }

    /// Whether a finding of this kind says why a rank or the job ended. A run may survive the others.
    pub fn ends_the_run(self) -> bool {
        matches!(
            self,
            Self::Crash
                | Self::MpiAbort
                | Self::MpiError
                | Self::Exit
                | Self::MissingFinalize
                | Self::CallBeforeInit
                | Self::CallAfterFinalize
                | Self::Deadlock
                | Self::Truncation
                | Self::FailedCheck
        )
    }

    /// Returns the page of the manual that explains this kind, such as `findings/deadlock`.
    pub fn manual_page(self) -> Option<String> {
        let name: &str = self.into();
        (self != Self::Other).then(|| format!("findings/{name}"))
    }
}

/// One thing that went wrong in a run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    pub kind: FindingKind,
    pub message: String,
    /// The ranks that the finding is about, in order. Others may have been ended before they could
    /// fail in the same way.
    pub ranks: Vec<RankPlace>,
    /// The parts of the message, if it is about several lines or states.
    #[serde(default)]
    pub parts: Vec<FindingPart>,
    /// The likely cause, or the rule that was broken. The message ends with it.
    #[serde(default)]
    pub advice: Option<String>,
    /// The variables of the user's own functions at a failure or a deadlock, the innermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<VariableTable>,
}

/// A group of ranks that did the same at the same line.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FindingPart {
    pub ranks: Vec<u32>,
    pub message: String,
    pub frame: Option<Frame>,
}

/// Where one rank was.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RankPlace {
    pub rank: u32,
    pub node: NodeName,
    /// The source file. This field and `line` are null where they are not known.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// Only the rank that the message names has a stack.
    pub stack: Option<Stack>,
    /// In a deadlock, this lists up to 16 of the ranks that this one waits for.
    #[serde(default)]
    pub waits_for: Vec<u32>,
}

/// Where a rank was, in the user's own code.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Stack {
    /// The library function that the first frame had called, if it is known.
    pub call: Option<String>,
    /// The frames, with the innermost first. A recursion is shown once.
    pub frames: Vec<Frame>,
}

/// One call in a stack.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Frame {
    pub function: Option<String>,
    /// The file's path in the job, or else its path where the program was built.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The text of that line.
    pub source: Option<String>,
}

impl Finding {
    pub fn stack(&self) -> Option<&Stack> {
        self.ranks.iter().find_map(|place| place.stack.as_ref())
    }

    /// Returns a sentence such as `Ranks 0-3, 7 failed in this way.`, if the finding is about
    /// several ranks.
    pub fn other_ranks_sentence(&self) -> Option<String> {
        if self.ranks.len() < 2 || !self.parts.is_empty() {
            return None;
        }
        let ranks = words::ranks(self.ranks.iter().map(|place| place.rank));
        Some(format!(
            "{} failed in this way.",
            ranks.replacen('r', "R", 1)
        ))
    }

    /// Returns the first few lines that the parts name, each with words such as `ranks 0-3` for the
    /// ranks that were there.
    pub fn frames(&self) -> Vec<(String, &Frame)> {
        const MAX_FRAMES: usize = 8;
        let mut lines: Vec<(&Frame, BTreeSet<u32>)> = Vec::new();
        for part in &self.parts {
            let Some(frame @ Frame { line: Some(_), .. }) = &part.frame else {
                continue;
            };
            if let Some((_, ranks)) = lines
                .iter_mut()
                .find(|(known, _)| known.place() == frame.place())
            {
                ranks.extend(&part.ranks);
            } else if lines.len() < MAX_FRAMES {
                lines.push((frame, part.ranks.iter().copied().collect()));
            }
        }
        lines
            .into_iter()
            .map(|(frame, ranks)| (words::ranks(ranks), frame))
            .collect()
    }

    /// Returns the file and line of each part, where those are known.
    pub fn lines(&self) -> impl Iterator<Item = Option<String>> {
        self.parts
            .iter()
            .map(|part| part.frame.as_ref().and_then(Frame::place))
    }
}

impl Frame {
    /// Returns the file and the line, as in `ring.c:23`.
    pub fn place(&self) -> Option<String> {
        Some(format!("{}:{}", self.file.as_ref()?, self.line?))
    }

    /// Returns words to end a sentence with, such as ` at ring.c:23`, or as much as is known.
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

    /// Shortens the stack and makes it fit to print, since a job can forge any stack.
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
                .map(|character| {
                    if character.is_control() {
                        ' '
                    } else {
                        character
                    }
                })
                .take(160)
                .collect();
        }
        self
    }
}

/// A remark to show beside a line of a job's source.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[schema(as = Mark)]
pub struct SourceMark {
    /// The file's path in the job.
    pub file: String,
    pub line: u32,
    /// The column counts from 1, as the compiler's does.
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
