//! The ways in which a talk with the provider fails. Their causes are for the admin alone.

use itertools::Itertools;
use openidconnect::ClientSecret;

use crate::Error;

const MAX_CAUSE_CHARS: usize = 500;

#[derive(Debug, Clone, thiserror::Error)]
pub(super) enum Failure {
    /// The provider is down, or the settings do not fit it. Nobody can log in.
    #[error("{}.", one_line(.0))]
    Unusable(String),
    /// The code is spent, has expired, or belongs to another login.
    #[error("{}.", one_line(.0))]
    BadCode(String),
    /// The provider's answer does not prove who the user is.
    #[error("{}.", one_line(.0))]
    BadAnswer(String),
}

/// A cause quotes the provider, which must not be able to forge lines of the log.
fn one_line(cause: &str) -> String {
    let words = cause
        .trim_end_matches('.')
        .split(char::is_control)
        .join(" ");
    words.chars().take(MAX_CAUSE_CHARS).collect()
}

fn with_sources(step: &str, error: &(dyn std::error::Error + 'static)) -> String {
    let mut errors = std::iter::successors(Some(error), |error| error.source());
    format!("{step}: {}", errors.join(": "))
}

impl Failure {
    pub fn unusable(step: &str, error: &(dyn std::error::Error + 'static)) -> Self {
        Self::Unusable(with_sources(step, error))
    }

    pub fn bad_answer(step: &str, error: &(dyn std::error::Error + 'static)) -> Self {
        Self::BadAnswer(with_sources(step, error))
    }

    /// A provider may quote the request that it refuses.
    pub fn without_secret(mut self, secret: Option<&ClientSecret>) -> Self {
        let (Self::Unusable(cause) | Self::BadCode(cause) | Self::BadAnswer(cause)) = &mut self;
        if let Some(secret) = secret.map(ClientSecret::secret)
            && !secret.is_empty()
        {
            let in_a_form: String =
                url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
            *cause = cause
                .replace(secret, "[secret]")
                .replace(&in_a_form, "[secret]");
        }
        self
    }
}

impl From<Failure> for Error {
    /// Logs the cause, and returns an error that does not reveal it.
    fn from(failure: Failure) -> Self {
        tracing::warn!("Single sign-on failed. {failure}");
        match failure {
            Failure::Unusable(_) => Self::ProviderDown,
            Failure::BadCode(_) => Self::Forbidden(
                "The provider did not accept this login. It may have been used already. Log in again.",
            ),
            Failure::BadAnswer(_) => Self::Forbidden(
                "The provider's answer cannot be used. Tell the cluster's admin; the server's log \
                 has the cause.",
            ),
        }
    }
}
