//! Tells what a user has changed in a form from what has changed elsewhere while the form was open.
//!
//! A form that shows present values also carries them in its hidden field `original`.

use std::collections::BTreeSet;

use skep_engine::Error;

use super::Typed;

/// What it means that a form lacks a field.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Presence {
    /// The form did not offer the field.
    OnlySent,
    /// The field is a box that is not ticked.
    EmptyIfAbsent,
}

/// Each is a list of names, in which two people's changes can both be kept.
const LISTS: [&str; 5] = ["members", "users", "groups", "nodes", "labels"];

fn items(list: &str) -> BTreeSet<&str> {
    list.split(|c: char| c.is_whitespace() || ",;".contains(c))
        .filter(|item| !item.is_empty())
        .collect()
}

fn merge_lists(original: &str, typed: &str, present: &str) -> String {
    let original = items(original);
    let typed = items(typed);
    let kept = items(present)
        .into_iter()
        .filter(|item| typed.contains(item) || !original.contains(item));
    skep_model::words::join(
        kept.chain(typed.difference(&original).copied())
            .collect::<BTreeSet<_>>(),
    )
}

impl Typed {
    /// The value of the field `original` for a form that shows these values.
    pub fn as_original(&self) -> String {
        serde_urlencoded::to_string(&self.0).unwrap_or_default()
    }

    /// Those of the fields in `present` that the user has changed, with the values that they are to have.
    /// It fails if somebody else has given one of them another value meanwhile.
    pub fn changes_to(&self, present: &Self, presence: Presence) -> skep_engine::Result<Self> {
        let original = self
            .0
            .get("original")
            .and_then(|text| serde_urlencoded::from_str::<Self>(text).ok());
        let original = original.as_ref().unwrap_or(present);

        let mut changes = Self::default();
        for (name, now) in &present.0 {
            let typed = self.get(name).trim();
            let before = original.get(name);
            if (presence == Presence::OnlySent && !self.has(name))
                || typed == before
                || typed == now
            {
                continue;
            }
            let value = if now == before {
                typed.to_owned()
            } else if LISTS.contains(&name.as_str()) {
                merge_lists(before, typed, now)
            } else {
                let shown = if now.is_empty() {
                    "nothing".to_owned()
                } else {
                    format!("\"{now}\"")
                };
                return Err(Error::Changed(format!(
                    "The {} was set to {shown} while this form was open, so nothing was changed. Reload the page to see it as it is now.",
                    name.replace("depend", "dependency").replace('_', " ")
                )));
            };
            changes.0.insert(name.clone(), value);
        }
        Ok(changes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(
        original: [&str; 2],
        typed: [&str; 2],
        present: [&str; 2],
    ) -> skep_engine::Result<String> {
        let form = |[shares, members]: [&str; 2]| {
            Typed::from_fields([("shares", shares.into()), ("members", members.into())])
        };
        let mut sent = form(typed);
        sent.0
            .insert("original".into(), form(original).as_original());
        Ok(sent
            .changes_to(&form(present), Presence::OnlySent)?
            .as_original())
    }

    #[test]
    fn a_field_that_was_left_alone_is_no_change() {
        assert_eq!(
            changes(["1", "a"], ["2", "a"], ["1", "a, b"]).unwrap(),
            "shares=2"
        );
    }

    #[test]
    fn two_changes_to_a_list_are_both_kept() {
        assert_eq!(
            changes(["1", "a, b"], ["1", "b c"], ["1", "a, b, d"]).unwrap(),
            "members=b%2C+c%2C+d"
        );
    }

    #[test]
    fn two_changes_to_one_value_are_a_conflict() {
        assert!(matches!(
            changes(["1", ""], ["2", ""], ["3", ""]),
            Err(Error::Changed(_))
        ));
    }
}
