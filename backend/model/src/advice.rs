//! Why a run was slow, and what to try.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Frame;
use crate::words::percent;

/// How well a run used its ranks. Each figure is from 0 to 1, and is defined as in the POP metrics.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Efficiency {
    /// The part of the run for which the average rank computed. It is the product of the other two.
    pub parallel: f64,
    /// The computing of the average rank, divided by that of the busiest.
    pub load_balance: f64,
    /// The part of the run for which the busiest rank computed.
    pub communication: f64,
}

/// One reason why a run took longer than it had to. It is no mistake, and so it is not a finding.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Advice {
    pub cause: SlowCause,
    /// The part of all ranks' time that this cause cost, from 0 to 1. No time counts for two causes.
    pub share: f64,
    /// One sentence on who lost time, where, and why.
    pub message: String,
    /// What to try.
    pub remedy: String,
    /// The ranks that lost the time.
    pub ranks: Vec<u32>,
    /// The ranks that those waited for, if it was always the same ones.
    pub waits_for: Vec<u32>,
    /// The lines that the message names, in its order.
    pub lines: Vec<Frame>,
}

/// What made a run slow. Later releases may add causes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SlowCause {
    /// Some ranks have more of the shared work than others.
    Imbalance,
    /// One rank does a part of the work alone, while the others wait.
    SerialPart,
    /// Ranks wait for messages whose senders are still computing.
    LateSender,
    /// Each rank waits for its neighbour, so that one runs at a time.
    Chain,
    /// Very many calls each move very little data.
    TinyMessages,
    /// A loop of sends or receives does the work of a collective.
    LoopOfSends,
    /// The ranks wait in barriers that their messages do not need.
    NeedlessBarriers,
    /// The ranks read or write files, or wait for one that does.
    FileIo,
    /// The ranks' threads have too little to do.
    IdleThreads,
    /// This client does not know the cause, because it is from a later release.
    #[serde(other)]
    Other,
}

/// Why the times of a run say nothing about its program. Later releases may add reasons.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unjudged {
    TooShort,
    Strict,
    /// The job had more ranks and threads than it had booked cores.
    Oversubscribed,
    /// A rank spent much of the run waiting for a processor.
    Starved,
    /// The job waited for its owner to type.
    Interactive,
    /// The run failed early, or it hung.
    Unfinished,
    /// This client does not know the reason, because it is from a later release.
    #[serde(other)]
    Other,
}

impl Efficiency {
    /// Returns a sentence that gives all three figures.
    pub fn sentence(&self) -> String {
        format!(
            "Its parallel efficiency is {}: load balance {} times communication {}.",
            percent(self.parallel),
            percent(self.load_balance),
            percent(self.communication),
        )
    }
}

impl SlowCause {
    /// Returns the heading under which advice with this cause is shown.
    pub fn title(self) -> &'static str {
        match self {
            Self::Imbalance => "Load imbalance",
            Self::SerialPart => "Serial part",
            Self::LateSender => "Late sender",
            Self::Chain => "One rank at a time",
            Self::TinyMessages => "Many tiny messages",
            Self::LoopOfSends => "A loop instead of a collective",
            Self::NeedlessBarriers => "Needless barriers",
            Self::FileIo => "File I/O",
            Self::IdleThreads => "Idle threads",
            Self::Other => "Lost time",
        }
    }
}

impl Unjudged {
    /// Returns a sentence that says why the run has no advice.
    pub fn sentence(self) -> String {
        let reason = match self {
            Self::TooShort => "it was too short",
            Self::Strict => "strict mode changes its timing",
            Self::Oversubscribed => "it had more ranks and threads than cores",
            Self::Starved => "its ranks often had to wait for a processor",
            Self::Interactive => "it waited for typed input",
            Self::Unfinished => "it failed early or hung",
            Self::Other => "its times may mislead",
        };
        format!("Skep does not judge this run's speed, since {reason}.")
    }
}
