//! Checks the size of a list's page, and the cursor at which it begins.

use crate::{Error, Result};

pub(crate) const MAX_PAGE_SIZE: u32 = 1000;

pub(crate) fn page_size(limit: Option<u32>, default: u32) -> Result<u32> {
    match limit.unwrap_or(default) {
        size @ 1..=MAX_PAGE_SIZE => Ok(size),
        _ => Err(Error::invalid(format!(
            "limit must be from 1 to {MAX_PAGE_SIZE}."
        ))),
    }
}

pub(crate) fn parse_cursor<T: std::str::FromStr>(cursor: &Option<String>) -> Result<Option<T>> {
    let parsed = cursor.as_deref().map(str::parse).transpose();
    parsed.map_err(|_| Error::invalid("cursor must be the next of an earlier page."))
}
