//! The line beneath a long list: which rows are shown, of how many, and the ways to the others.

use askama::Template;

#[derive(Template)]
#[template(path = "web/pager.html")]
pub(crate) struct Pager {
    /// Such as `51 to 100 of 230 jobs`.
    summary: String,
    previous: Option<String>,
    next: Option<String>,
}

/// Where one page lies in a list.
pub(crate) struct Position {
    pub skipped: u64,
    pub page_size: u64,
    pub shown: usize,
    pub total: u64,
}

impl Pager {
    /// `address` gives the address of the page that begins after so many rows.
    pub fn new(position: Position, noun: &str, address: impl Fn(u64) -> String) -> Self {
        let Position {
            skipped,
            page_size,
            shown,
            total,
        } = position;
        let last = skipped + shown as u64;
        let all = skep_model::words::count(total, noun);
        Self {
            summary: if shown == 0 || shown as u64 == total {
                all
            } else {
                format!("{} to {last} of {all}", skipped + 1)
            },
            previous: (skipped > 0).then(|| address(skipped.min(total).saturating_sub(page_size))),
            next: (last < total).then(|| address(last)),
        }
    }
}
