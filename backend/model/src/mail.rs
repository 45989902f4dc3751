//! Mail addresses, and the moments at which a job sends mail.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Cause, Invalid, Job, JobState, checked_string};

checked_string!(Email, check_address);

fn check_address(text: &str) -> Result<(), Invalid> {
    let plain = email_address::Options::default()
        .without_display_text()
        .without_domain_literal();
    match email_address::EmailAddress::parse_with_options(text, plain) {
        Ok(_) if text.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(()),
        _ => Err(Invalid(format!(
            "\"{text}\" is not a mail address, such as ada@example.org."
        ))),
    }
}

/// A moment at which Skep can send mail about a job.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MailEvent {
    /// The job starts.
    Begin,
    /// The job ends in any way.
    End,
    /// The job ends without success, and nobody cancelled it.
    Fail,
}

impl MailEvent {
    /// Whether this is what has happened to a job that has just started or ended.
    pub fn has_happened_to(self, job: &Job) -> bool {
        match self {
            Self::Begin => job.state == JobState::Running,
            Self::End => job.state.is_final(),
            Self::Fail => job.outcome.as_ref().is_some_and(|outcome| {
                !matches!(outcome.cause, Cause::Completed | Cause::Cancelled)
            }),
        }
    }
}
