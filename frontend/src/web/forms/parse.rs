//! Turns the text of a form's field into a value. A field that is blank has no value.

use std::str::FromStr;

use jiff::Zoned;
use skep_engine::{Error, Result};
use skep_model::{Invalid, parse_duration};

/// Returns the text without the spaces around it, unless nothing else is there.
pub(crate) fn given(text: &str) -> Option<&str> {
    let text = text.trim();
    (!text.is_empty()).then_some(text)
}

pub(crate) fn optional<T: FromStr<Err = Invalid>>(text: &str) -> Result<Option<T>> {
    Ok(given(text).map(str::parse).transpose()?)
}

/// `field` names the field in the error.
pub(crate) fn number<T: FromStr>(text: &str, field: &str) -> Result<Option<T>> {
    let Some(text) = given(text) else {
        return Ok(None);
    };
    match text.parse() {
        Ok(number) => Ok(Some(number)),
        Err(_) => Err(Error::invalid(format!(
            "\"{text}\" is not a number for {field}."
        ))),
    }
}

/// Returns the duration in seconds.
pub(crate) fn duration(text: &str) -> Result<Option<u32>> {
    Ok(given(text).map(parse_duration).transpose()?)
}

/// Returns the present time in the named zone, or in the server's zone if the name is blank.
pub(crate) fn now_in(time_zone: &str) -> Result<Zoned> {
    let zone = skep_engine::time_zone(given(time_zone))?;
    Ok(Zoned::now().with_time_zone(zone))
}
