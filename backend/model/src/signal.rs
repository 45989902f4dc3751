//! Signals that a user has sent to a job, at once or shortly before its time limit.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Invalid;

/// The signals are in the order of their numbers on x86, ARM, POWER and RISC-V, which begin at 1.
const NAMES: [&str; 31] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2",
    "PIPE", "ALRM", "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG",
    "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO", "PWR", "SYS",
];
/// Slurm sends a signal this long before the time limit, unless the user says otherwise.
const DEFAULT_LEAD_S: u32 = 60;

/// A signal's name, such as `USR1` or `SIGTERM`, or its number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String)]
pub struct Signal(u8);

impl Signal {
    pub fn number(self) -> i32 {
        self.0.into()
    }
}

impl FromStr for Signal {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let upper = text.trim().to_uppercase();
        let name = upper.strip_prefix("SIG").unwrap_or(&upper);
        let mut known = NAMES.iter().zip(1u8..);
        let found = known.find(|(known, number)| **known == name || name.parse() == Ok(*number));
        found.map(|(_, number)| Self(number)).ok_or_else(|| {
            Invalid(format!(
                "\"{text}\" is not a signal. Name one such as USR1 or TERM."
            ))
        })
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SIG{}", NAMES[usize::from(self.0) - 1])
    }
}

impl TryFrom<String> for Signal {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl From<Signal> for String {
    fn from(signal: Signal) -> Self {
        signal.to_string()
    }
}

/// Which processes get a signal. In a job that has no script or command, the ranks always do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SignalTarget {
    /// The ranks get it. While the script has no `mpirun` or `srun` running, the script itself
    /// does.
    #[default]
    Auto,
    /// Only the processes that `mpirun` or `srun` has started get it.
    Ranks,
    /// Only the shell that runs the script or the command gets it.
    Script,
    /// The script, all that it has started, and the ranks get it.
    All,
}

/// A signal that warns a job of its time limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct EarlySignal {
    pub signal: Signal,
    pub target: SignalTarget,
    /// The signal is sent this long before the time limit.
    pub lead_s: u32,
}

impl EarlySignal {
    /// Returns the lead that a job with this time limit gets. A signal at the very start would come
    /// before the job could catch it, so a lead that is too long is shortened.
    pub fn lead_s_within(self, time_limit_s: u32) -> u32 {
        const START_UP_S: u32 = 30;
        if self.lead_s < time_limit_s {
            self.lead_s
        } else {
            time_limit_s - START_UP_S.min(time_limit_s / 2)
        }
    }
}

impl FromStr for EarlySignal {
    type Err = Invalid;

    /// Reads Slurm's form, `[B:]SIGNAL[@SECONDS]`. Its flag `R` is about reservations, and has no effect here.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let malformed = || {
            Invalid(format!(
                "\"{text}\" is not a signal before the time limit. Write it like USR1@60, or B:USR1@60 for the script."
            ))
        };
        let upper = text.trim().to_uppercase();
        let (flags, rest) = upper.rsplit_once(':').unwrap_or(("", &upper));
        if !flags.chars().all(|flag| "BR:".contains(flag)) {
            return Err(malformed());
        }
        let (name, lead_s) = match rest.split_once('@') {
            Some((name, seconds)) => (name, seconds.parse().map_err(|_| malformed())?),
            None => (rest, DEFAULT_LEAD_S),
        };
        let target = if flags.contains('B') {
            SignalTarget::Script
        } else {
            SignalTarget::Auto
        };
        Ok(Self {
            signal: name.parse()?,
            target,
            lead_s,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slurms_forms_are_read() {
        for (text, number, target, lead_s) in [
            ("USR1", 10, SignalTarget::Auto, 60),
            ("B:SIGUSR2@300", 12, SignalTarget::Script, 300),
            ("rb:term@5", 15, SignalTarget::Script, 5),
            ("R:2@0", 2, SignalTarget::Auto, 0),
        ] {
            let early: EarlySignal = text.parse().unwrap();
            assert_eq!(
                (early.signal.number(), early.target, early.lead_s),
                (number, target, lead_s)
            );
        }
    }

    #[test]
    fn other_forms_are_refused() {
        for text in [
            "",
            "USR3",
            "0",
            "99",
            "X:USR1",
            "USR1@",
            "USR1@1:00",
            "USR1@-5",
        ] {
            assert!(text.parse::<EarlySignal>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_lead_beyond_the_time_limit_leaves_the_job_time_to_start() {
        let early: EarlySignal = "USR1@600".parse().unwrap();
        assert_eq!(
            [601, 600, 20].map(|limit| early.lead_s_within(limit)),
            [600, 570, 10]
        );
    }
}
