//! Shows any name that a job can give a file as one that pages and the API can carry.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use unicode_normalization::{UnicodeNormalization, is_nfc};

const MAX_NAME_BYTES: usize = 255;
/// A name that grows too long keeps this much of its start, and ends in a hash.
const KEPT_BYTES: usize = 200;

/// Writes control characters and bytes that are not UTF-8 as in a URL, and composes accents as
/// typed paths have them. Any other name is shown as it is.
pub(crate) fn shown_name(name: &OsStr) -> Cow<'_, str> {
    if let Some(text) = name.to_str()
        && !text.contains(char::is_control)
        && is_nfc(text)
    {
        return text.into();
    }

    let escaped =
        |bytes: &[u8]| -> String { bytes.iter().map(|byte| format!("%{byte:02X}")).collect() };
    let mut shown = String::new();
    for chunk in name.as_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            if character.is_control() {
                shown += &escaped(character.to_string().as_bytes());
            } else {
                shown.push(character);
            }
        }
        shown += &escaped(chunk.invalid());
    }

    let mut shown: String = shown.nfc().collect();
    if shown.len() > MAX_NAME_BYTES {
        shown.truncate(shown.floor_char_boundary(KEPT_BYTES));
        shown += &format!("%~{}", &blake3::hash(name.as_bytes()).to_hex()[..16]);
    }
    shown.into()
}

/// Whether [`shown_name`] may have made this out of another name.
pub(crate) fn may_stand_for_another(shown: &str) -> bool {
    shown.contains('%') || !shown.is_ascii()
}

/// Joins two parts of a path, either of which may be empty.
pub(crate) fn joined(folder: &str, rest: &str) -> String {
    format!("{folder}/{rest}").trim_matches('/').to_owned()
}
