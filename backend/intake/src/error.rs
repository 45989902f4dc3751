//! Why a job is refused, and helpers for wording that.

use std::fmt::Display;

use skep_model::{Choices, Invalid};

const MAX_LISTED_ITEMS: usize = 5;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    TooLarge(String),
    /// The user has to choose among several files.
    #[error("{0}")]
    Ambiguous(String, Choices),
    /// The fault is with the server's own disk, and not with the user's file.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<Invalid> for Refusal {
    fn from(invalid: Invalid) -> Self {
        Self::Invalid(invalid.0)
    }
}

pub(crate) type Result<T, E = Refusal> = std::result::Result<T, E>;

pub(crate) fn refuse<T>(message: impl Into<String>) -> Result<T> {
    Err(Refusal::Invalid(message.into()))
}

/// Asks the user to give one of `options` as the spec's `field`. `several` says what there are
/// several of.
pub(crate) fn ambiguous<T>(several: &str, field: &str, options: Vec<String>) -> Result<T> {
    let message = format!(
        "There are {several}: {}. Choose one as \"{field}\".",
        listed(&options)
    );
    let choices = Choices {
        field: field.into(),
        options,
    };
    Err(Refusal::Ambiguous(message, choices))
}

/// Joins the first few items for use in a sentence, and counts the rest.
pub(crate) fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let first: Vec<String> = items
        .by_ref()
        .take(MAX_LISTED_ITEMS)
        .map(|item| item.to_string())
        .collect();
    match items.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}
