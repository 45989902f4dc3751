//! Reads who somebody is from the claims of their ID token and of their userinfo.

use serde_json::Value;
use skep_model::{Email, OidcIdentity, Role};

use crate::accounts::oidc::failure::Failure;
use crate::settings::oidc::OidcSettings;

/// The standard allows a subject this many characters.
pub(super) const MAX_SUBJECT_CHARS: usize = 255;

/// Somebody who has just logged in at the provider.
#[derive(Debug)]
pub(super) struct Person {
    pub identity: OidcIdentity,
    /// The name as the provider gives it. It may be any text, or empty.
    pub name: String,
    /// Whether the name says who this is. Otherwise, they may have chosen somebody else's.
    pub name_is_trusted: bool,
    /// An address that the provider has not verified is left out.
    pub email: Option<Email>,
    pub groups: Vec<String>,
}

/// Finds a claim. A name with dots may also be a path, as in `realm_access.roles`.
fn claim<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    let nested = || {
        name.split('.')
            .try_fold(claims, |object, key| object.get(key))
    };
    claims
        .get(name)
        .or_else(nested)
        .filter(|value| !value.is_null())
}

fn first_claim<'a>(sources: &'a [Value], name: &str) -> Option<&'a Value> {
    sources.iter().find_map(|claims| claim(claims, name))
}

/// Whether an ID token says so much that the userinfo need not be fetched.
pub(super) fn has_all_claims(claims: &Value, settings: &OidcSettings) -> bool {
    let has = |name| claim(claims, name).is_some();
    has(&settings.name_claim)
        && has("email_verified")
        && (!settings.uses_groups() || has(&settings.groups_claim))
}

/// An address and the word that it is verified must come from the same source.
fn verified_email(claims: &Value) -> Option<Email> {
    if claims["email_verified"] != true {
        return None;
    }
    claims["email"].as_str()?.parse().ok()
}

fn groups(sources: &[Value], settings: &OidcSettings) -> Result<Vec<String>, Failure> {
    if !settings.uses_groups() {
        return Ok(Vec::new());
    }
    let name = &settings.groups_claim;
    let is_elsewhere = sources
        .iter()
        .any(|claims| claims["_claim_names"].get(name).is_some());
    match first_claim(sources, name) {
        None if is_elsewhere => Err(Failure::BadAnswer(format!(
            "The claim {name} is only referred to, as when a user has too many groups. \
             Have the provider send only the groups that Skep uses"
        ))),
        // Providers leave the claim out for somebody who is in no group.
        None => Ok(Vec::new()),
        Some(Value::String(group)) => Ok(vec![group.clone()]),
        Some(list) => serde_json::from_value(list.clone())
            .map_err(|_| Failure::BadAnswer(format!("The claim {name} is not a list of names"))),
    }
}

impl Person {
    /// Takes each claim from the first of the sources that has it.
    pub fn read(
        subject: &str,
        sources: &[Value],
        settings: &OidcSettings,
    ) -> Result<Self, Failure> {
        if !(1..=MAX_SUBJECT_CHARS).contains(&subject.chars().count())
            || subject.contains(char::is_control)
        {
            return Err(Failure::BadAnswer(
                "The claim sub is not one short line".into(),
            ));
        }

        let email = sources.iter().find_map(verified_email);
        let name = match first_claim(sources, &settings.name_claim) {
            Some(Value::String(name)) => name.clone(),
            Some(Value::Number(number)) => number.to_string(),
            _ => String::new(),
        };
        let is_own_address = email
            .as_ref()
            .is_some_and(|email| email.as_str().eq_ignore_ascii_case(&name));

        Ok(Self {
            identity: OidcIdentity {
                issuer: settings.issuer.to_string(),
                subject: subject.to_owned(),
            },
            name_is_trusted: is_own_address
                || (settings.trust_names && settings.name_claim != "email"),
            name,
            email,
            groups: groups(sources, settings)?,
        })
    }

    /// Returns `None` if the groups do not let this person in.
    pub fn role(&self, settings: &OidcSettings) -> Option<Role> {
        let is_in = |groups: &[String]| groups.iter().any(|group| self.groups.contains(group));
        if is_in(&settings.admin_groups) {
            Some(Role::Admin)
        } else if settings.user_groups.is_empty() || is_in(&settings.user_groups) {
            Some(Role::User)
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(mut settings: Value, sources: &[Value]) -> Result<Person, Failure> {
        settings["issuer"] = "https://login.example.org".into();
        settings["client_id"] = "skep".into();
        Person::read("7", sources, &serde_json::from_value(settings).unwrap())
    }

    #[test]
    fn groups_are_read_in_the_forms_that_providers_send() {
        for (name, claims) in [
            ("groups", json!({"groups": "hpc"})),
            ("access.roles", json!({"access": {"roles": ["hpc"]}})),
            ("https://a.org/g", json!({"https://a.org/g": ["hpc"]})),
        ] {
            let settings = json!({"groups_claim": name, "user_groups": ["hpc"]});
            assert_eq!(
                read(settings, &[json!({}), claims]).unwrap().groups,
                ["hpc"]
            );
        }
    }

    #[test]
    fn groups_that_cannot_be_read_do_not_count_as_none() {
        for claims in [
            json!({"groups": [{"name": "hpc"}]}),
            json!({"_claim_names": {"groups": "src1"}}),
        ] {
            assert!(read(json!({"user_groups": ["hpc"]}), &[claims]).is_err());
        }
    }

    #[test]
    fn an_unverified_address_is_not_trusted_as_a_name() {
        let settings = json!({"name_claim": "email", "trust_names": true});
        let sources = [
            json!({"email": "ada@example.org"}),
            json!({"email_verified": true}),
        ];
        let person = read(settings, &sources).unwrap();
        assert!(person.email.is_none() && !person.name_is_trusted);
    }
}
