//! The parts of `skep profile` that show the hottest code, and how two jobs differ.

use std::io;

use skep_model::words::{nanoseconds, percent};
use skep_model::{ComparedRow, Comparison, Computing, HotSpot, Profile};

use crate::output::{Table, or_blank, print};

const MAX_ROWS: usize = 10;

pub(super) fn print_computing(profile: &Profile) -> io::Result<()> {
    if let Some(startup) = profile.startup {
        print(format_args!("{}\n", startup.sentence()))?;
    }
    let computing = &profile.computing;
    if computing.functions.is_empty() {
        return Ok(());
    }
    print(format_args!("{}\n", computing.summary()))?;
    if !computing.lines.is_empty() {
        print(format_args!("{}\n", line_table(computing)))?;
    }
    print(format_args!("{}\n", function_table(computing)))
}

fn line_table(computing: &Computing) -> Table<5> {
    let mut table = Table::titled(["HOT LINE", "SHARE", "TIME", "MOSTLY IN", "SOURCE"]);
    for spot in computing.lines.iter().take(MAX_ROWS) {
        table.add([
            or_blank(spot.place()),
            percent(computing.share_of(spot)),
            nanoseconds(spot.total_ns),
            or_blank(spot.call.as_ref()),
            or_blank(source(spot)),
        ]);
    }
    table
}

fn source(spot: &HotSpot) -> Option<&str> {
    spot.frame.as_ref()?.source.as_deref()
}

fn function_table(computing: &Computing) -> Table<4> {
    let mut table = Table::titled(["HOT FUNCTION", "SHARE", "TIME", "HOTTEST AT"]);
    for spot in computing.functions.iter().take(MAX_ROWS) {
        table.add([
            spot.function().unwrap_or(HotSpot::UNNAMED).to_owned(),
            percent(computing.share_of(spot)),
            nanoseconds(spot.total_ns),
            or_blank(spot.place()),
        ]);
    }
    table
}

pub(super) fn print_comparison(comparison: &Comparison) -> io::Result<()> {
    print(comparison.summary())?;
    for (title, rows) in comparison.tables() {
        print(format_args!(
            "\n{}",
            comparison_table(comparison, title, rows)
        ))?;
    }
    Ok(())
}

fn comparison_table(comparison: &Comparison, title: &str, rows: &[ComparedRow]) -> Table<5> {
    let title = title.to_uppercase();
    let before = format!("JOB {}", comparison.before.job);
    let after = format!("JOB {}", comparison.after.job);
    let mut table = Table::titled([&title, &before, &after, "CHANGE", ""]);
    for row in rows.iter().take(MAX_ROWS) {
        table.add([
            row.name.clone(),
            or_blank(row.before.as_ref()),
            or_blank(row.after.as_ref()),
            row.change(),
            row.place(),
        ]);
    }
    table
}
