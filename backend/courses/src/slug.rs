//! The short names of courses, assignments and quizzes.

use serde::{Deserialize, Serialize};
use skep_model::Invalid;
use utoipa::ToSchema;

const MAX_LENGTH: usize = 64;

/// A name that is safe in an address and as a folder's name. Letter case does not tell two apart.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(pattern = "^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")]
pub struct Slug(String);

impl TryFrom<String> for Slug {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        let is_allowed =
            |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
        let starts_well = text.starts_with(|first: char| first.is_ascii_alphanumeric());
        if text.len() <= MAX_LENGTH && starts_well && text.chars().all(is_allowed) {
            return Ok(Self(text));
        }
        Err(Invalid(format!(
            "\"{text}\" cannot be the name of a course, an assignment or a quiz. Use up to \
             {MAX_LENGTH} of a-z, A-Z, 0-9 and . _ -, starting with a letter or digit."
        )))
    }
}

impl std::str::FromStr for Slug {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        text.to_owned().try_into()
    }
}

impl std::fmt::Display for Slug {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&self.0)
    }
}

impl Slug {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}
