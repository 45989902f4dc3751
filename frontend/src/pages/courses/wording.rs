//! Words the values that several pages of courses show.

use skep_courses::CheckStatus;
use skep_model::words;

/// Writes points with at most two decimals.
pub(crate) fn points(value: &f64) -> String {
    // Adding zero turns a negative zero into a plain one.
    ((value * 100.0).round() / 100.0 + 0.0).to_string()
}

/// Counts the items of a list. A template cannot pass the result of a cast to [`words::count`].
pub(crate) fn count(length: usize, noun: &str) -> String {
    words::count(length as u64, noun)
}

/// Returns the CSS class that colours a score.
pub(crate) fn score_tone(points: &f64, max_points: &f64) -> &'static str {
    if points >= max_points {
        "succeeded"
    } else if *points > 0.0 {
        "cautioned"
    } else {
        "failed"
    }
}

/// The way in which the status of a check is shown. Colour is never the only sign.
pub(super) struct StatusLook {
    pub word: &'static str,
    pub symbol: char,
    pub tone: &'static str,
}

pub(super) fn look(status: &CheckStatus) -> StatusLook {
    let look = |word, symbol, tone| StatusLook { word, symbol, tone };
    match status {
        CheckStatus::Passed => look("passed", '✓', "succeeded"),
        CheckStatus::Partial => look("too slow", '◐', "cautioned"),
        CheckStatus::Failed => look("failed", '✗', "failed"),
        CheckStatus::NotGraded => look("not graded", '?', "queued"),
    }
}
