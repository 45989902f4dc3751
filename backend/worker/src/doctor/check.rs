//! One line of the doctor's report.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Good,
    /// Jobs run, but something is missing.
    Lacking,
    /// Jobs cannot run.
    Broken,
}

#[derive(Debug)]
pub struct Check {
    pub subject: &'static str,
    pub verdict: Verdict,
    /// The text says what was found and, unless that is good, how to fix it.
    pub text: String,
}

impl Check {
    pub(super) fn good(subject: &'static str, text: impl Into<String>) -> Self {
        Self {
            subject,
            verdict: Verdict::Good,
            text: text.into(),
        }
    }

    pub(super) fn lacking(subject: &'static str, text: impl Into<String>) -> Self {
        Self {
            subject,
            verdict: Verdict::Lacking,
            text: text.into(),
        }
    }

    pub(super) fn broken(subject: &'static str, text: impl Into<String>) -> Self {
        Self {
            subject,
            verdict: Verdict::Broken,
            text: text.into(),
        }
    }
}
