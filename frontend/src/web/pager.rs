//! The line beneath a long list, which says which rows are shown and links to the others.

use askama::Template;
use skep_model::words;

#[derive(Template)]
#[template(path = "web/pager.html")]
pub(crate) struct Pager {
    /// A phrase such as `51 to 100 of 230 jobs`.
    summary: String,
    previous: Option<String>,
    next: Option<String>,
}

/// The place of one page in a list, counted in rows.
pub(crate) struct Position {
    pub skipped: u64,
    pub page_size: u64,
    pub shown: usize,
    pub total: u64,
}

impl Pager {
    /// `page_url` returns the URL of the page that begins after a given number of rows.
    pub fn new(position: Position, noun: &str, page_url: impl Fn(u64) -> String) -> Self {
        let Position {
            skipped,
            page_size,
            shown,
            total,
        } = position;
        let last_row = skipped + shown as u64;

        let mut summary = words::count(total, noun);
        if shown > 0 && shown as u64 != total {
            summary = format!("{} to {last_row} of {summary}", skipped + 1);
        }

        let skipped_by_previous = skipped.min(total).saturating_sub(page_size);
        Self {
            summary,
            previous: (skipped > 0).then(|| page_url(skipped_by_previous)),
            next: (last_row < total).then(|| page_url(last_row)),
        }
    }
}
