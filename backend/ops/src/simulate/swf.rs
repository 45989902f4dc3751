//! Reads the Standard Workload Format.
//!
//! Each job is a line of 18 numbers, with -1 for what is not known. A semicolon begins a comment,
//! and the comments at the top may describe the machine.

use anyhow::{Context, ensure};

const FIELD_COUNT: usize = 18;

// The format numbers its fields from 1.
const SUBMIT_TIME: usize = 2;
const RUN_TIME: usize = 4;
const ALLOCATED_PROCESSORS: usize = 5;
const REQUESTED_PROCESSORS: usize = 8;
const REQUESTED_TIME: usize = 9;
const USER_ID: usize = 12;
const GROUP_ID: usize = 13;

pub(super) struct TraceJob {
    pub submitted_s: u32,
    pub run_s: u32,
    pub cores: u32,
    pub requested_s: Option<u32>,
    pub user: Option<u32>,
    pub group: Option<u32>,
}

#[derive(Default)]
pub(super) struct Trace {
    /// The machine's cores, if the header gives them.
    pub cores: Option<u32>,
    /// The jobs, in order of submission.
    pub jobs: Vec<TraceJob>,
    /// The number of jobs that never ran, or whose time or size is not known.
    pub left_out: usize,
}

pub(super) fn parse(text: &str) -> anyhow::Result<Trace> {
    let mut trace = Trace::default();
    let mut nodes = None;
    for (line, number) in text.replace("\r\n", "\n").split(['\n', '\r']).zip(1..) {
        let (words, comment) = line.split_once(';').unwrap_or((line, ""));
        trace.cores = trace.cores.or(header_value(comment, "MaxProcs:"));
        nodes = nodes.or(header_value(comment, "MaxNodes:"));

        let fields = parse_fields(words, number)?;
        if fields.is_empty() {
            continue;
        }
        ensure!(
            fields.len() == FIELD_COUNT,
            "line {number} has {} numbers, and a job has {FIELD_COUNT}",
            fields.len()
        );
        match to_job(&fields) {
            Some(job) => trace.jobs.push(job),
            None => trace.left_out += 1,
        }
    }

    trace.cores = trace.cores.or(nodes);
    trace.jobs.sort_by_key(|job| job.submitted_s);
    Ok(trace)
}

fn header_value(comment: &str, label: &str) -> Option<u32> {
    let after_label = comment.trim().strip_prefix(label)?;
    let word = after_label.split_whitespace().next()?;
    word.parse().ok().filter(|&count| count > 0)
}

fn parse_fields(words: &str, line_number: u32) -> anyhow::Result<Vec<f64>> {
    let mut fields = Vec::new();
    for word in words.split_whitespace() {
        let value = word.parse::<f64>().ok().filter(|value| value.is_finite());
        fields.push(value.with_context(|| {
            let beginning: String = word.chars().take(20).collect();
            format!("line {line_number}: {beginning:?} is not a number")
        })?);
    }
    Ok(fields)
}

fn to_job(fields: &[f64]) -> Option<TraceJob> {
    let known = |number: usize| {
        let value = fields[number - 1];
        (value >= 0.0).then(|| value.ceil() as u32)
    };
    let positive = |number| known(number).filter(|&value| value > 0);

    Some(TraceJob {
        submitted_s: known(SUBMIT_TIME)?,
        run_s: positive(RUN_TIME)?,
        cores: positive(ALLOCATED_PROCESSORS).or(positive(REQUESTED_PROCESSORS))?,
        requested_s: positive(REQUESTED_TIME),
        user: known(USER_ID),
        group: known(GROUP_ID),
    })
}
