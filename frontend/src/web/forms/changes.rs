//! Tells what a user has changed in a form from what changed elsewhere while the form was open.
//!
//! A form that shows current values also carries them, URL-encoded, in its hidden field `original`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde::de::DeserializeOwned;
use skep_engine::{Error, Result};
use skep_model::words;

use super::FormBody;

/// These fields are lists of names, in which the changes of two people can both be kept.
const LISTS: [&str; 5] = ["members", "users", "groups", "nodes", "labels"];

/// The three versions of a form's values that are compared.
pub(crate) struct Edit<'a, T> {
    /// The hidden field `original`. Without it, nothing is taken to have changed elsewhere.
    pub original: Option<&'a str>,
    pub submitted: &'a T,
    pub current: &'a T,
}

impl<T: Serialize + DeserializeOwned> Edit<'_, T> {
    /// Returns a form that has only the fields which the user has changed. A field that was not
    /// submitted was not offered, and so is no change.
    pub fn changes(&self) -> Result<T> {
        let submitted = fields_of(self.submitted);
        let changed = self.changed_fields(submitted.keys())?;
        FormBody::encode(changed).read()
    }

    /// Returns the current values with the user's changes applied. A field that was not submitted
    /// is a checkbox that is not ticked.
    pub fn merged(&self) -> Result<T> {
        let submitted = fields_of(self.submitted);
        let mut merged = fields_of(self.current);
        let names: BTreeSet<&String> = merged.keys().chain(submitted.keys()).collect();
        let changed = self.changed_fields(names)?;
        merged.extend(changed);

        // A checkbox counts as ticked if its field is there at all.
        merged.retain(|_, value| !value.is_empty());
        FormBody::encode(merged).read()
    }

    /// Returns those of the named fields that the user has changed, with the values that they are
    /// to have. It fails if somebody else has given one of them another value meanwhile.
    fn changed_fields<'n>(&self, names: impl IntoIterator<Item = &'n String>) -> Result<Fields> {
        let submitted_fields = fields_of(self.submitted);
        let current_fields = fields_of(self.current);
        let original_fields: Fields = self
            .original
            .and_then(|text| serde_urlencoded::from_str(text).ok())
            .unwrap_or_else(|| current_fields.clone());

        let mut changed = Fields::new();
        for name in names {
            let original = text_of(&original_fields, name);
            let submitted = text_of(&submitted_fields, name).trim();
            let current = text_of(&current_fields, name);
            if submitted == original || submitted == current {
                continue;
            }

            let value = if current == original {
                submitted.to_owned()
            } else if LISTS.contains(&name.as_str()) {
                merge_lists(original, submitted, current)
            } else {
                return Err(conflict(name, current));
            };
            changed.insert(name.clone(), value);
        }
        Ok(changed)
    }
}

type Fields = BTreeMap<String, String>;

fn fields_of(form: &impl Serialize) -> Fields {
    FormBody::encode(form).fields()
}

fn text_of<'a>(fields: &'a Fields, name: &str) -> &'a str {
    fields.get(name).map_or("", String::as_str)
}

fn conflict(field: &str, current: &str) -> Error {
    let noun = field.replace("depend", "dependency").replace('_', " ");
    let value = if current.is_empty() {
        "nothing".to_owned()
    } else {
        format!("\"{current}\"")
    };
    Error::Changed(format!(
        "The {noun} was set to {value} while this form was open, so nothing was changed. \
         Reload the page to see it as it is now."
    ))
}

fn list_items(list: &str) -> BTreeSet<&str> {
    list.split(|c: char| c.is_whitespace() || ",;".contains(c))
        .filter(|item| !item.is_empty())
        .collect()
}

/// Applies the user's additions and removals to the current list.
fn merge_lists(original: &str, submitted: &str, current: &str) -> String {
    let original = list_items(original);
    let submitted = list_items(submitted);

    let mut merged = list_items(current);
    for removed in original.difference(&submitted) {
        merged.remove(removed);
    }
    merged.extend(submitted.difference(&original));
    words::join(merged)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::web::forms::Checkbox;
    use crate::web::page::query_string;

    #[derive(Default, Serialize, serde::Deserialize)]
    #[serde(default)]
    struct TestForm {
        shares: Option<String>,
        members: Option<String>,
        weekly: Checkbox,
    }

    fn form(fields: &str) -> TestForm {
        serde_urlencoded::from_str(fields).unwrap()
    }

    fn changes(original: &str, submitted: &str, current: &str) -> Result<String> {
        let edit = Edit {
            original: Some(original),
            submitted: &form(submitted),
            current: &form(current),
        };
        edit.changes().map(query_string)
    }

    #[test]
    fn a_field_that_was_left_alone_is_no_change() {
        let changed = changes(
            "shares=1&members=a",
            "shares=2&members=a",
            "shares=1&members=a,b",
        );
        assert_eq!(changed.unwrap(), "shares=2");
    }

    #[test]
    fn two_changes_to_a_list_are_both_kept() {
        let changed = changes("members=a,b", "members=b+c", "members=a,b,d");
        assert_eq!(changed.unwrap(), "members=b%2C+c%2C+d");
    }

    #[test]
    fn two_changes_to_one_value_are_a_conflict() {
        let changed = changes("shares=1", "shares=2", "shares=3");
        assert!(matches!(changed, Err(Error::Changed(_))));
    }

    #[test]
    fn unticking_a_box_keeps_what_changed_elsewhere() {
        let edit = Edit {
            original: Some("shares=1&weekly=on"),
            submitted: &form("shares=1"),
            current: &form("shares=5&weekly=on"),
        };
        assert_eq!(query_string(edit.merged().unwrap()), "shares=5");
    }
}
