//! Torque's tables, whose columns have fixed widths.

use std::io::{self, Write};

use crate::output::join_with;

pub(super) struct Column {
    title: &'static str,
    width: usize,
    is_left_aligned: bool,
}

/// Makes a column whose text is aligned to the left, and is cut off if it is too long.
pub(super) const fn left(title: &'static str, width: usize) -> Column {
    Column {
        title,
        width,
        is_left_aligned: true,
    }
}

/// Makes a column whose text is aligned to the right. It holds numbers, so it is never cut off.
pub(super) const fn right(title: &'static str, width: usize) -> Column {
    Column {
        title,
        width,
        is_left_aligned: false,
    }
}

pub(super) fn row<const N: usize>(columns: &[Column; N], cells: [&str; N]) -> String {
    let padded = columns.iter().zip(cells).map(|(column, text)| {
        let width = column.width;
        if column.is_left_aligned {
            format!("{text:<width$.width$}")
        } else {
            format!("{text:>width$}")
        }
    });
    join_with(" ", padded).trim_end().to_owned()
}

pub(super) fn write_heading<const N: usize>(
    out: &mut impl Write,
    columns: &[Column; N],
) -> io::Result<()> {
    let titles = columns.each_ref().map(|column| column.title);
    let rules = columns.iter().map(|column| "-".repeat(column.width));
    writeln!(out, "{}", row(columns, titles))?;
    writeln!(out, "{}", join_with(" ", rules))
}
