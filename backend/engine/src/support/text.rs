//! Checks and tidies short texts from users.

use std::ops::RangeInclusive;

use skep_model::JobSpec;

use crate::{Error, Result};

/// Trims text that will be shown to others, and refuses it unless it is one line of this length.
pub(crate) fn one_line<'a>(
    what: &str,
    text: &'a str,
    length: RangeInclusive<usize>,
) -> Result<&'a str> {
    let text = text.trim();
    if !length.contains(&text.chars().count()) || text.contains(char::is_control) {
        return Err(Error::invalid(format!(
            "{what}: one line of at most {} characters.",
            length.end()
        )));
    }
    Ok(text)
}

/// A form sends an empty field for a filter that is not used.
pub(crate) fn non_blank(text: &Option<String>) -> Option<&str> {
    text.as_deref()
        .map(str::trim)
        .filter(|text| !text.is_empty())
}

/// The top folder is empty text inside Skep, and `.` to users.
pub(crate) fn shown_folder(folder: &str) -> String {
    if folder.is_empty() { "." } else { folder }.to_owned()
}

pub(crate) fn check_spec_size(spec: &JobSpec) -> Result<()> {
    const MAX_SPEC_BYTES: usize = 100 << 10;
    if serde_json::to_vec(spec).map_err(Error::internal)?.len() > MAX_SPEC_BYTES {
        return Err(Error::TooLarge(format!(
            "A spec may have at most {} KiB. Put long text in a file.",
            MAX_SPEC_BYTES >> 10
        )));
    }
    Ok(())
}
