//! Finds results that depend on the order in which wildcard receives take their messages.
//!
//! In strict mode, a program that has succeeded and has used `MPI_ANY_SOURCE` is run again in a copy
//! of its folder. In each such *trial*, its wildcards prefer either the lowest or the highest
//! sender. A trial that fails ends the job as any run would. The outputs of the others are compared.

mod outputs;

use skep_model::{ChangedResult, Finding, FindingKind};

pub use outputs::{Source, TrialOutput, changed_result, is_alike};

/// This variable tells the probe which sender to prefer.
pub const SENDER_ORDER_VARIABLE: &str = "SKEP_SENDER_ORDER";

/// One of the runs that follow the first. Its number is also that of its launch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Trial(u64);

impl Trial {
    /// Each order is tried twice, which shows what changes by itself. The orders alternate, so that a
    /// value that follows the clock cannot seem to follow the order.
    pub const ALL: [Self; 4] = [Self(1), Self(2), Self(3), Self(4)];

    /// A job's own launch has the number 0, and those of a script are numbered by the clock.
    pub fn of_launch(launch: u64) -> Option<Self> {
        Self::ALL.into_iter().find(|trial| trial.0 == launch)
    }

    pub fn launch(self) -> u64 {
        self.0
    }

    /// Returns which sender the trial prefers, as a word for both the probe and the user.
    pub fn sender_order(self) -> &'static str {
        if self.0 % 2 == 1 { "lowest" } else { "highest" }
    }
}

const ADVICE: &str = "MPI may match a wildcard receive with any sender's message. Name the source, or use the \
    status's MPI_SOURCE to put each message in its place.";

/// What the records of a job's trials show.
#[derive(Default)]
pub(crate) struct Trials {
    pub last: Option<Trial>,
    /// The first wildcard at which a trial had the messages of several ranks to choose from.
    pub choice: Option<Finding>,
}

impl Trials {
    /// Returns a finding if the last trial failed, or if the trials' results differ.
    pub fn finding(self, has_failed: bool, changed: Option<&ChangedResult>) -> Option<Finding> {
        let trial = self.last?;
        let consequence = if has_failed {
            format!(
                "The first run succeeded. The failure came in another run, in which strict mode took the {} \
                sender first.",
                trial.sender_order()
            )
        } else {
            // Without a choice of messages, a difference has some other cause.
            self.choice.as_ref()?;
            let ChangedResult {
                source,
                lowest_first,
                highest_first,
            } = changed?;
            format!(
                "With the lowest sender first, {source} \"{lowest_first}\", and with the highest first, \
                \"{highest_first}\"."
            )
        };

        let mut finding = self.choice.unwrap_or(Finding {
            kind: FindingKind::MessageRace,
            message: "The program receives from MPI_ANY_SOURCE.".into(),
            ranks: Vec::new(),
            parts: Vec::new(),
            advice: None,
            variables: Vec::new(),
        });
        finding.message = format!("{} {consequence} {ADVICE}", finding.message);
        finding.advice = Some(format!("{consequence} {ADVICE}"));
        Some(finding)
    }
}
