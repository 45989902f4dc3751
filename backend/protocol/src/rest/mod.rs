//! The bodies of `/api/v1`. The doc comments of these types and their fields are the descriptions
//! in the OpenAPI document, so they are written for callers of the API.

mod admin;
mod environments;
mod gpus;
mod home;
mod job_records;
mod jobs;
mod logins;
mod nodes;
mod notebook_tickets;
mod plans;
mod results;
mod scheduling;
mod shells;
mod storage;
mod templates;
mod usage;
mod users;

use serde::{Deserialize, Deserializer, Serialize};
use skep_model::Choices;
use utoipa::ToSchema;

pub use self::admin::*;
pub use self::environments::*;
pub use self::gpus::*;
pub use self::home::*;
pub use self::job_records::*;
pub use self::jobs::*;
pub use self::logins::*;
pub use self::nodes::*;
pub use self::notebook_tickets::*;
pub use self::plans::*;
pub use self::results::*;
pub use self::scheduling::*;
pub use self::shells::*;
pub use self::storage::*;
pub use self::templates::*;
pub use self::usage::*;
pub use self::users::*;

/// An error, in the form that RFC 9457 describes.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub title: String,
    pub status: u16,
    /// A stable name for this kind of error.
    pub code: String,
    /// The cause, and what to do about it.
    pub detail: String,
    /// The values to choose from. This is present only with the code `ambiguous`.
    pub choices: Option<Box<Choices>>,
    /// The jobs that the change would affect. This is present only with the code `affects_jobs`.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub affected: Box<[Affected]>,
}

/// One page of a list.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct List<T> {
    pub items: Vec<T>,
    /// Pass this as `cursor` to get the next page. It is null on the last page.
    pub next: Option<String>,
}

impl<T> From<Vec<T>> for List<T> {
    fn from(items: Vec<T>) -> Self {
        Self { items, next: None }
    }
}

/// A wrapper that ignores the fields which `T` does not know. It lets a client read a type that
/// refuses unknown fields from the answer of a later release, which may have some.
#[derive(Deserialize)]
pub struct Known<T> {
    #[serde(flatten)]
    pub fields: T,
}

fn known_fields<'de, D: Deserializer<'de>, T: Deserialize<'de>>(value: D) -> Result<T, D::Error> {
    Ok(Known::deserialize(value)?.fields)
}
