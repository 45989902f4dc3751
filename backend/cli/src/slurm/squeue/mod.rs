//! `squeue`.

mod fields;

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use skep_client::Client;
use skep_protocol::rest::JobRecord;

use self::fields::FIELDS;
use super::conditions::{Conditions, parse_nodes};
use super::format::{self, Format};
use super::job_refs::{self, JobRef};
use super::records::{is_forgotten, join_waiting_members, oldest_remembered_end, split_members};
use super::state::{self, COMPLETING, PENDING, RUNNING, State};
use super::times::Times;
use super::{CommonFlags, failure, print_version, users};
use crate::client;
use crate::output::join_with;

const DEFAULT_FORMAT: &str = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R";
const LONG_FORMAT: &str = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R";
const START_FORMAT: &str = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R";
const DEFAULT_ORDER: &str = "P,t,-Q";

#[derive(clap::Args)]
#[command(
    disable_help_flag = true,
    infer_long_args = true,
    args_override_self = true
)]
pub struct Options {
    /// Only these jobs, such as 7,8_3.
    #[arg(short, long, value_name = "JOB,...", num_args = 0..=1)]
    jobs: Vec<String>,
    /// Only these users' jobs; your login name here means you.
    #[arg(
        short,
        long = "user",
        alias = "users",
        value_name = "USER,...",
        value_delimiter = ','
    )]
    users: Vec<String>,
    /// Only your own jobs, even if you are an admin.
    #[arg(long)]
    me: bool,
    /// Only jobs in these states, such as PD,R; "all" adds those that ended in the last 5 minutes.
    #[arg(short = 't', long, value_name = "STATE,...", value_delimiter = ',')]
    states: Vec<String>,
    /// Only jobs in these queues.
    #[arg(
        short,
        long = "partition",
        alias = "partitions",
        value_name = "QUEUE,...",
        value_delimiter = ','
    )]
    partitions: Vec<String>,
    /// Only jobs with these names.
    #[arg(short, long = "name", value_name = "NAME,...", value_delimiter = ',')]
    names: Vec<String>,
    /// Only jobs that are charged to these groups.
    #[arg(
        short = 'A',
        long = "account",
        value_name = "GROUP,...",
        value_delimiter = ','
    )]
    accounts: Vec<String>,
    /// Only jobs on these nodes.
    #[arg(short = 'w', long, value_name = "NODES")]
    nodelist: Option<String>,
    /// The columns, by letter, such as "%.10i %j %T".
    #[arg(short = 'o', long, value_name = "FORMAT", allow_hyphen_values = true)]
    format: Option<String>,
    /// The columns, by name, such as JobID,Name:30,State.
    #[arg(short = 'O', long = "Format", value_name = "FIELD,...")]
    named_format: Option<String>,
    /// Leave out the header.
    #[arg(short = 'h', long)]
    noheader: bool,
    /// With whole state names and the time limit.
    #[arg(short, long)]
    long: bool,
    /// Jobs that wait, with when they are expected to start.
    #[arg(long)]
    start: bool,
    /// A line for each waiting member of an array.
    #[arg(short = 'r', long)]
    array: bool,
    /// The order, by the format's letters, such as t,-i.
    #[arg(
        short = 'S',
        long,
        value_name = "LETTER,...",
        allow_hyphen_values = true
    )]
    sort: Option<String>,
    /// List them again and again, with this pause.
    #[arg(short, long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    iterate: Option<u32>,
    /// This is accepted, and has no effect.
    #[arg(short, long, hide = true, aliases = ["local", "hide", "noconvert", "only-job-state"])]
    all: bool,
    #[command(flatten)]
    common: CommonFlags,
}

impl Options {
    fn format(&self) -> Format<JobRecord> {
        let variable = |name| std::env::var(name).ok();
        let format = if let Some(names) = &self.named_format {
            Format::from_names(names, FIELDS)
        } else if let Some(letters) = &self.format {
            Format::from_letters(letters, FIELDS)
        } else if self.start {
            Format::from_letters(START_FORMAT, FIELDS)
        } else if self.long {
            Format::from_letters(LONG_FORMAT, FIELDS)
        } else if let Some(letters) = variable("SQUEUE_FORMAT") {
            Format::from_letters(&letters, FIELDS)
        } else if let Some(names) = variable("SQUEUE_FORMAT2") {
            Format::from_names(&names, FIELDS)
        } else {
            Format::from_letters(DEFAULT_FORMAT, FIELDS)
        };

        for unknown in &format.unknown {
            eprintln!("squeue: error: Invalid job format specification: {unknown}");
        }
        format
    }

    fn states(&self) -> anyhow::Result<Vec<State>> {
        if self
            .states
            .iter()
            .any(|state| state.eq_ignore_ascii_case("all"))
        {
            return Ok(state::ALL.into());
        }
        if self.states.is_empty() {
            return Ok(if self.start {
                vec![PENDING]
            } else {
                vec![PENDING, RUNNING, COMPLETING]
            });
        }
        let parse = |text: &String| {
            State::parse(text).ok_or_else(|| {
                let valid = join_with(",", state::ALL.map(|state| state.name));
                failure(format!(
                    "squeue: error: Invalid job state specified: {text}\n\
                 squeue: error: Valid job states include: {valid}\n"
                ))
            })
        };
        self.states.iter().map(parse).collect()
    }

    async fn conditions(&self, client: &Client) -> anyhow::Result<Conditions> {
        Ok(Conditions {
            states: self.states()?,
            users: if self.me {
                vec![users::own_name(client).await?]
            } else {
                users::resolve(client, &self.users).await?
            },
            names: self.names.clone(),
            partitions: self.partitions.clone(),
            accounts: self.accounts.clone(),
            nodes: parse_nodes(self.nodelist.as_deref())?,
        })
    }
}

pub(super) async fn run(options: Options) -> anyhow::Result<u8> {
    if options.common.version {
        return print_version();
    }
    let refs = JobRef::parse_lists(&options.jobs)
        .map_err(|text| failure(format!("squeue: error: Invalid job id: {text}")))?;
    let client = client()?;
    let conditions = options.conditions(&client).await?;
    let format = options.format();

    loop {
        let times = Times::system();
        let jobs = fetch(&client, &refs, &conditions, &times).await?;
        write(jobs, &format, &options, &times)?;

        let Some(pause_s) = options.iterate else {
            return Ok(0);
        };
        writeln!(io::stdout())?;
        tokio::time::sleep(Duration::from_secs(pause_s.into())).await;
    }
}

async fn fetch(
    client: &Client,
    refs: &[JobRef],
    conditions: &Conditions,
    times: &Times,
) -> anyhow::Result<Vec<JobRecord>> {
    let now = times.clock.now;
    if refs.is_empty() {
        let wants_ended = conditions
            .states
            .iter()
            .any(|state| ![PENDING, RUNNING, COMPLETING].contains(state));
        let ended_since = wants_ended.then(|| oldest_remembered_end(now));
        return Ok(conditions.fetch(client, refs, ended_since).await?);
    }

    let mut jobs = job_refs::fetch(client, refs).await?;
    jobs.retain(|job| !is_forgotten(job, now));
    // Slurm minds an unknown job only if no other is named. Tools rely on both halves of that.
    if refs.len() == 1 && jobs.is_empty() {
        return Err(failure("slurm_load_jobs error: Invalid job id specified"));
    }
    jobs.retain(|job| conditions.admit(job));
    Ok(jobs)
}

fn write(
    jobs: Vec<JobRecord>,
    format: &Format<JobRecord>,
    options: &Options,
    times: &Times,
) -> io::Result<()> {
    let mut jobs = join_waiting_members(jobs);
    if options.array {
        jobs = split_members(jobs);
    }
    let default_order = if options.start { "S" } else { DEFAULT_ORDER };
    format::sort(
        &mut jobs,
        options.sort.as_deref().unwrap_or(default_order),
        FIELDS,
        times,
    );

    let mut out = BufWriter::new(io::stdout().lock());
    if !options.noheader {
        if options.long || options.iterate.is_some() {
            writeln!(out, "{}", times.heading())?;
        }
        format.write_header(&mut out)?;
    }
    for job in &jobs {
        format.write_row(&mut out, job, times)?;
    }
    out.flush()
}
