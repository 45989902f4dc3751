//! Reads the `[[check]]` tables of assignment.toml.

use std::collections::BTreeSet;

use skep_model::{FilePath, GpuRequest, Invalid, parse_duration};

use super::data::Draft;
use super::document::{Table, Value};
use super::folder::{Files, TOP_KEYS, without_folder};
use super::rules::read_rules;
use super::runs::SEED_PLACEHOLDER;
use super::{CHECKER_FOLDER, Check, DATA_FOLDER, Order, STARTER_FOLDER, SpeedBand, StandardInput};
use crate::judging::{MAX_OUTPUT_BYTES, text_of};

const MAX_CHECKS: usize = 200;
/// The checks together may have this many rank counts.
const MAX_RUNS: usize = 1000;
/// The probe follows no larger run.
const MAX_RANKS: u32 = 16_384;
const MAX_THREADS: u32 = 4096;
const MAX_POINTS: f64 = 100_000.0;
const DEFAULT_TIME_LIMIT_S: u32 = 60;
const MAX_TIME_LIMIT_S: u32 = 7 * 24 * 3600;
/// The expected output is stored with the assignment, and is in memory whenever that is.
const MAX_TOTAL_EXPECTED_BYTES: usize = 16 << 20;

pub(super) const CHECK_KEYS: [&str; 28] = [
    "name",
    "points",
    "hidden",
    "ranks",
    "nodes",
    "threads",
    "gpus",
    "time_limit",
    "strict",
    "args",
    "input",
    "input_file",
    "files",
    "seed",
    "output_file",
    "expect",
    "expect_file",
    "order",
    "tolerance",
    "checker",
    "require",
    "forbid",
    "max_messages",
    "max_bytes",
    "pattern",
    "all_ranks",
    "no_findings",
    "speed",
];

pub(super) fn read_checks(top: Table, files: &Files) -> Result<Vec<Draft>, Invalid> {
    let items = top.get("check").map(Value::items).unwrap_or_default();
    if items.is_empty() {
        return Err(
            top.refuse("The assignment has no check. Add one, beginning with the line [[check]].")
        );
    }

    let mut drafts: Vec<Draft> = Vec::new();
    for &item in &items {
        let table = item
            .table()
            .ok_or_else(|| item.must_be("a table that begins with [[check]]"))?;
        let draft = read_check(table, drafts.len() + 1, files)?;
        let name = &draft.check.name;
        if drafts.iter().any(|earlier| earlier.check.name == *name) {
            let cause = format!("An earlier check is already named \"{name}\".");
            return Err(table.get("name").unwrap_or(item).refuse(cause));
        }
        drafts.push(draft);
        if let Some(cause) = exceeded_limit(&drafts) {
            return Err(table.refuse(cause));
        }
    }

    for (draft, item) in drafts.iter().zip(items) {
        let mut answers = drafts.iter().flat_map(|draft| &draft.expect_file);
        if let Some(answer) = answers.find(|answer| draft.check.files.contains(answer)) {
            return Err(item.refuse(format!(
                "This check's runs would get {DATA_FOLDER}/{answer}, which is an `expect_file`. No \
                 run may read expected output."
            )));
        }
    }
    Ok(drafts)
}

fn exceeded_limit(drafts: &[Draft]) -> Option<String> {
    let checks = drafts.iter().map(|draft| &draft.check);
    let runs: usize = checks.clone().map(|check| check.ranks.len()).sum();
    let expected_bytes: usize = checks
        .flat_map(|check| &check.expect)
        .map(String::len)
        .sum();
    if drafts.len() > MAX_CHECKS {
        Some(format!(
            "An assignment may have at most {MAX_CHECKS} checks."
        ))
    } else if runs > MAX_RUNS {
        Some(format!(
            "The checks may have at most {MAX_RUNS} rank counts in all."
        ))
    } else if expected_bytes > MAX_TOTAL_EXPECTED_BYTES {
        Some(format!(
            "The checks may expect at most {} MiB in all. Leave out `expect_file`, and the \
             solution's output is used.",
            MAX_TOTAL_EXPECTED_BYTES >> 20
        ))
    } else {
        None
    }
}

fn read_check(table: Table, number: usize, files: &Files) -> Result<Draft, Invalid> {
    table.refuse_unknown_keys(
        &CHECK_KEYS,
        &TOP_KEYS,
        "belongs to the whole assignment. Move it above the first [[check]].",
    )?;
    table.refuse_both("input", "input_file")?;
    table.refuse_both("expect", "expect_file")?;
    table.refuse_both("checker", "order")?;
    table.refuse_both("checker", "tolerance")?;

    let ranks = table.read("ranks", read_ranks)?;
    let nodes = table.read("nodes", |value| value.whole_number(1..=MAX_RANKS))?;
    let ranks = ranks.unwrap_or(vec![nodes.unwrap_or(1)]);
    let speed = table.read("speed", read_bands)?.unwrap_or_default();
    let expect_file = table.read("expect_file", |value| read_expect_file(value, files))?;
    let (expect, expect_file) = match expect_file {
        Some((text, data_file)) => (Some(text), data_file),
        None => (table.read("expect", Value::text)?, None),
    };

    let mut check = Check {
        name: table
            .read("name", Value::label)?
            .unwrap_or(format!("Check {number}")),
        points: read_points(table, &speed)?,
        hidden: table.switch("hidden")?,
        rules: read_rules(table, &ranks)?,
        ranks,
        nodes,
        threads: table
            .read("threads", |value| value.whole_number(1..=MAX_THREADS))?
            .unwrap_or(1),
        gpus: table.read("gpus", read_gpus)?.filter(|gpus| gpus.count > 0),
        time_limit_s: table
            .read("time_limit", read_time_limit)?
            .unwrap_or(DEFAULT_TIME_LIMIT_S),
        strict: table.switch("strict")?,
        args: table.read("args", read_args)?.unwrap_or_default(),
        input: read_input(table, files)?,
        files: table
            .read("files", |value| read_files(value, files))?
            .unwrap_or_default(),
        seeded: table.switch("seed")?,
        output_file: table.read("output_file", read_output_file)?,
        expect,
        order: table
            .read("order", |value| read_order(value, table))?
            .unwrap_or_default(),
        tolerance: table.read("tolerance", read_tolerance)?,
        checker: table.read("checker", |value| files.named_by(value, CHECKER_FOLDER))?,
        speed,
    };
    match &check.input {
        Some(StandardInput::File(path)) => check.files.push(path.clone()),
        Some(StandardInput::Text(text)) => check.seeded |= text.contains(SEED_PLACEHOLDER),
        None => {}
    }
    check.seeded |= check.args.iter().any(|arg| arg.contains(SEED_PLACEHOLDER));
    Ok(Draft { check, expect_file })
}

fn read_ranks(value: Value) -> Result<Vec<u32>, Invalid> {
    let counts = value
        .items()
        .into_iter()
        .map(|item| item.whole_number(1..=MAX_RANKS));
    let counts: BTreeSet<u32> = counts.collect::<Result<_, _>>()?;
    if counts.is_empty() {
        return Err(value.must_be("a number or a list such as [2, 4]"));
    }
    Ok(counts.into_iter().collect())
}

fn read_gpus(value: Value) -> Result<GpuRequest, Invalid> {
    value.text()?.parse().map_err(|cause| value.refuse(cause))
}

/// A timed check is worth as much as its best band.
fn read_points(table: Table, bands: &[SpeedBand]) -> Result<f64, Invalid> {
    let best = bands.first().map(|band| band.points);
    let Some(value) = table.get("points") else {
        return Ok(best.unwrap_or(1.0));
    };
    let points = value.number(0.0..=MAX_POINTS)?;
    match best {
        Some(best) if best != points => {
            Err(value.must_be(format!("{best}, as in the best band of `speed`")))
        }
        _ => Ok(points),
    }
}

fn read_bands(value: Value) -> Result<Vec<SpeedBand>, Invalid> {
    const EXAMPLE: &str = "a list of bands such as [{ at_least = 0.7, points = 4 }]";
    /// A larger share of the solution's speed was surely meant as a percentage.
    const MAX_SHARE: f64 = 9.0;

    let mut bands = Vec::new();
    for item in value.items() {
        let table = item.table().ok_or_else(|| item.must_be(EXAMPLE))?;
        table.refuse_unknown_keys(&["at_least", "points"], &[], "")?;
        let (at_least, points) = table
            .get("at_least")
            .zip(table.get("points"))
            .ok_or_else(|| item.must_be(EXAMPLE))?;
        bands.push(SpeedBand {
            at_least: at_least
                .number(0.0..=MAX_SHARE)
                .map_err(|_| at_least.must_be("a share of the solution's speed, such as 0.7"))?,
            points: points.number(0.0..=MAX_POINTS)?,
        });
    }

    bands.sort_by(|one, other| other.at_least.total_cmp(&one.at_least));
    if !bands.is_sorted_by(|faster, slower| {
        faster.at_least > slower.at_least && faster.points >= slower.points
    }) {
        return Err(value.refuse(
            "Each band needs an `at_least` of its own, and a faster band cannot give fewer points.",
        ));
    }
    Ok(bands)
}

/// A number alone is in seconds.
fn read_time_limit(value: Value) -> Result<u32, Invalid> {
    let text = value.text()?;
    let seconds = match text.parse::<f64>() {
        Ok(seconds) => seconds.ceil() as u32,
        Err(_) => parse_duration(&text).map_err(|cause| value.refuse(cause))?,
    };
    if !(1..=MAX_TIME_LIMIT_S).contains(&seconds) {
        return Err(value.must_be("from 1 second to 7 days"));
    }
    Ok(seconds)
}

/// One text in place of a list is split as a shell would split it.
fn read_args(value: Value) -> Result<Vec<String>, Invalid> {
    if value.is_text() {
        return shlex::split(&value.text()?)
            .ok_or_else(|| value.must_be("a list, or a text whose quotes are closed"));
    }
    value.items().into_iter().map(Value::text).collect()
}

fn read_input(table: Table, files: &Files) -> Result<Option<StandardInput>, Invalid> {
    if let Some(mut text) = table.read("input", Value::text)? {
        // Some programs, such as those in Fortran, lose a last line that has no line break.
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        return Ok(Some(StandardInput::Text(text)));
    }
    table.read("input_file", |value| {
        files.named_by(value, DATA_FOLDER).map(StandardInput::File)
    })
}

/// An item names a file of the data folder, or a folder in it.
fn read_files(value: Value, files: &Files) -> Result<Vec<FilePath>, Invalid> {
    let mut named = Vec::new();
    for item in value.items() {
        let text = item.text()?;
        let folder = without_folder(&text, DATA_FOLDER);
        let is_inside = |path: &FilePath| !folder.is_empty() && path.beneath(folder).is_some();
        let inside: Vec<FilePath> = files.beneath(DATA_FOLDER).filter(is_inside).collect();
        if inside.is_empty() {
            named.push(files.named_by(item, DATA_FOLDER)?);
        }
        named.extend(inside);
    }
    Ok(named)
}

fn read_output_file(value: Value) -> Result<FilePath, Invalid> {
    value
        .text()?
        .trim_start_matches("./")
        .parse()
        .map_err(|cause| value.refuse(cause))
}

/// Returns the file's text, and its path in the data folder if that is where it is.
fn read_expect_file(value: Value, files: &Files) -> Result<(String, Option<FilePath>), Invalid> {
    let text = value.text()?;
    let in_data = files.named_by(value, DATA_FOLDER);
    let whole_path = match &in_data {
        Ok(path) => format!("{DATA_FOLDER}/{path}"),
        Err(_) => text.trim_start_matches("./").to_owned(),
    };
    let Some(path) = files.find(&whole_path) else {
        return Err(in_data.err().unwrap_or_else(|| value.must_be("a file")));
    };
    if path.beneath(STARTER_FOLDER).is_some() {
        return Err(value.refuse(format!("Students get {path}. Move it to {DATA_FOLDER}/.")));
    }
    let bytes = files
        .read(path, MAX_OUTPUT_BYTES)
        .map_err(|cause| value.refuse(cause))?;
    Ok((text_of(&bytes), in_data.ok()))
}

fn read_order(value: Value, table: Table) -> Result<Order, Invalid> {
    let order = value.choice(&[
        ("exact", Order::Exact),
        ("any", Order::Any),
        ("rank", Order::ByRank),
    ])?;
    let rankless = ["expect", "expect_file", "output_file"]
        .into_iter()
        .find(|key| table.get(key).is_some());
    match rankless {
        Some(key) if order == Order::ByRank => Err(value.refuse(format!(
            "order = \"rank\" compares what each rank prints with the solution's, so it cannot go \
             with `{key}`."
        ))),
        _ => Ok(order),
    }
}

/// The tolerance is also relative, so one of 1 would accept 0 for every number.
fn read_tolerance(value: Value) -> Result<f64, Invalid> {
    let tolerance = value
        .number(0.0..=1.0)
        .ok()
        .filter(|tolerance| *tolerance < 1.0);
    tolerance.ok_or_else(|| value.must_be("at least 0 and less than 1, such as 1e-6"))
}
