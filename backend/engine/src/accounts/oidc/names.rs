//! Chooses the name of a new account from what the provider calls its user.

use itertools::Itertools;
use skep_model::UserName;

use crate::accounts::oidc::claims::Person;

/// This leaves room for a number within the 64 characters of a name.
const MAX_STEM_CHARS: usize = 56;
/// These names would pass for the cluster's admin, and `skep admin token` needs the first.
const RESERVED_NAMES: [&str; 2] = ["admin", "root"];

pub(super) struct Candidate {
    pub name: UserName,
    /// The name says who its user is, so it may have what was kept for that name.
    pub is_trusted: bool,
}

/// Returns the person's name, if it says who they are and can be a user name as it is.
pub(super) fn trusted_name(person: &Person) -> Option<UserName> {
    if !person.name_is_trusted {
        return None;
    }
    person.name.parse().ok()
}

/// Makes a user name from any text. It has no `@`, so it cannot pass for somebody's address.
fn stem(text: &str) -> Option<String> {
    let before_domain = text.split('@').next()?;
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
    let joined = before_domain
        .split(|character| !is_allowed(character))
        .filter(|part| !part.is_empty())
        .join("-");
    let stem: String = joined
        .trim_start_matches(['.', '_', '-'])
        .chars()
        .take(MAX_STEM_CHARS)
        .collect();
    (!stem.is_empty()).then_some(stem)
}

/// Lists without end the names that the account may have, the best first.
pub(super) fn candidates(person: &Person) -> impl Iterator<Item = Candidate> + use<> {
    let stem = stem(&person.name)
        .or_else(|| stem(person.email.as_ref()?.as_str()))
        .unwrap_or("user".into());
    // A name that had to be changed may be another person's, who would then be taken for this one.
    let unchanged = (stem == person.name).then(|| stem.clone());
    let first_number = if unchanged.is_some() { 2 } else { 1 };
    let numbered = (first_number..).map(move |number: u32| format!("{stem}-{number}"));

    let trusted = trusted_name(person).map(|name| Candidate {
        name,
        is_trusted: true,
    });
    let others = unchanged.into_iter().chain(numbered).map(|name| Candidate {
        name: name.parse().expect("a stem has only what a name may have"),
        is_trusted: false,
    });
    trusted.into_iter().chain(others).filter(|candidate| {
        !RESERVED_NAMES.contains(&candidate.name.as_str().to_lowercase().as_str())
    })
}

#[cfg(test)]
mod tests {
    use skep_model::OidcIdentity;

    use super::*;

    fn best_name(name: &str, name_is_trusted: bool) -> String {
        let person = Person {
            identity: OidcIdentity {
                issuer: "https://login.example.org".into(),
                subject: "7".into(),
            },
            name: name.into(),
            name_is_trusted,
            email: None,
            groups: Vec::new(),
        };
        candidates(&person).next().unwrap().name.to_string()
    }

    #[test]
    fn any_text_gives_a_name_and_a_changed_one_has_a_number() {
        let long = "a".repeat(500);
        for (given, expected) in [
            ("Ada.L", "Ada.L"),
            ("ada@example.org", "ada@example.org"),
            ("Ada Lovelace", "Ada-Lovelace-1"),
            ("../<b>\n", "b-1"),
            ("аda", "da-1"),
            ("李雷", "user-1"),
            ("", "user-1"),
            ("Admin", "Admin-2"),
            (&long, &format!("{}-1", &long[..MAX_STEM_CHARS])),
        ] {
            assert_eq!(best_name(given, true), expected);
        }
    }

    #[test]
    fn a_name_that_is_not_trusted_cannot_be_an_address() {
        assert_eq!(best_name("ada@example.org", false), "ada-1");
    }
}
