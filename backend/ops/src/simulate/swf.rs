//! Reads the Standard Workload Format: a line of 18 numbers for each job, with -1 for what is not known,
//! after comments that begin with a semicolon.

use anyhow::{Context, ensure};

pub(crate) struct TraceJob {
    pub submitted_s: u32,
    pub run_s: u32,
    pub cores: u32,
    pub asked_s: Option<u32>,
    pub user: Option<u32>,
    pub group: Option<u32>,
}

#[derive(Default)]
pub(crate) struct Trace {
    /// The machine's, if the header has them.
    pub cores: Option<u32>,
    /// In order of submission.
    pub jobs: Vec<TraceJob>,
    /// Those that never ran, or whose time or size is not known.
    pub left_out: usize,
}

pub(crate) fn read(text: &str) -> anyhow::Result<Trace> {
    let mut trace = Trace::default();
    let mut nodes = None;
    for (line, number) in text.replace("\r\n", "\n").split(['\n', '\r']).zip(1..) {
        let (fields, comment) = line.split_once(';').unwrap_or((line, ""));
        let header = |name| {
            comment
                .trim()
                .strip_prefix(name)?
                .split_whitespace()
                .next()?
                .parse()
                .ok()
                .filter(|&count| count > 0)
        };
        trace.cores = trace.cores.or(header("MaxProcs:"));
        nodes = nodes.or(header("MaxNodes:"));
        let parse = |word: &str| {
            word.parse::<f64>()
                .ok()
                .filter(|value| value.is_finite())
                .with_context(|| {
                    format!(
                        "line {number}: {:?} is not a number",
                        word.chars().take(20).collect::<String>()
                    )
                })
        };
        let fields: Vec<f64> = fields
            .split_whitespace()
            .map(parse)
            .collect::<anyhow::Result<_>>()?;
        if fields.is_empty() {
            continue;
        }
        ensure!(
            fields.len() == 18,
            "line {number} has {} numbers, and a job has 18",
            fields.len()
        );
        let field = |place: usize| {
            Some(fields[place - 1])
                .filter(|&value| value >= 0.0)
                .map(|value| value.ceil() as u32)
        };
        let positive = |place| field(place).filter(|&value| value > 0);
        match (field(2), positive(4), positive(5).or(positive(8))) {
            (Some(submitted_s), Some(run_s), Some(cores)) => {
                trace.jobs.push(TraceJob {
                    submitted_s,
                    run_s,
                    cores,
                    asked_s: positive(9),
                    user: field(12),
                    group: field(13),
                });
            }
            _ => trace.left_out += 1,
        }
    }
    trace.jobs.sort_by_key(|job| job.submitted_s);
    Ok(Trace {
        cores: trace.cores.or(nodes),
        ..trace
    })
}
