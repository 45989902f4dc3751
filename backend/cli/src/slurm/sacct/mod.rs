//! `sacct`.

mod fields;

use std::io::{self, BufWriter, Write};

use skep_client::Client;
use skep_model::Timestamp;
use skep_protocol::rest::JobRecord;

use self::fields::{FIELDS, Field, Row, Usage, accounted_state};
use super::conditions::{Conditions, parse_nodes};
use super::job_refs::JobRef;
use super::records::join_waiting_members;
use super::state::State;
use super::times::{Times, parse_bound};
use super::{CommonFlags, failure, print_version, users};
use crate::client;
use crate::output::{join_with, print};

const DEFAULT_FORMAT: &str = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode";
const BRIEF_FORMAT: &str = "JobID,State,ExitCode";
const LONG_FORMAT: &str = "JobID,JobIDRaw,JobName,Partition,MaxRSS,AveRSS,NTasks,AllocCPUS,\
                           Elapsed,State,ExitCode,ReqMem,ReqTRES,AllocTRES";
const MAX_WIDTH: i32 = 10_000;

#[derive(clap::Args)]
#[command(
    disable_help_flag = true,
    infer_long_args = true,
    args_override_self = true
)]
pub struct Options {
    /// Only these jobs, such as 7,8_3, whenever they ran.
    #[arg(short, long, value_name = "JOB,...")]
    jobs: Vec<String>,
    /// Jobs that had not ended by this time, such as 2027-01-05 or now-2days [default: midnight].
    #[arg(short = 'S', long, value_name = "TIME")]
    starttime: Option<String>,
    /// Jobs that had been submitted by this time.
    #[arg(short = 'E', long, value_name = "TIME")]
    endtime: Option<String>,
    /// Only jobs that are in these states, such as CD,F.
    #[arg(short, long = "state", value_name = "STATE,...", value_delimiter = ',')]
    states: Vec<String>,
    /// Only jobs with these names.
    #[arg(long = "name", value_name = "NAME,...", value_delimiter = ',')]
    names: Vec<String>,
    /// These users' jobs, in place of your own (for admins).
    #[arg(
        short,
        long = "user",
        alias = "uid",
        value_name = "USER,...",
        value_delimiter = ','
    )]
    users: Vec<String>,
    /// Everybody's jobs (for admins).
    #[arg(short, long)]
    allusers: bool,
    /// Only jobs in these queues.
    #[arg(
        short = 'r',
        long = "partition",
        value_name = "QUEUE,...",
        value_delimiter = ','
    )]
    partitions: Vec<String>,
    /// Only jobs that are charged to these groups.
    #[arg(short = 'A', long, value_name = "GROUP,...", value_delimiter = ',')]
    accounts: Vec<String>,
    /// Only jobs on these nodes.
    #[arg(short = 'N', long, value_name = "NODES")]
    nodelist: Option<String>,
    /// One line for each job, without that of its script.
    #[arg(short = 'X', long)]
    allocations: bool,
    /// The columns, such as JobID,JobName%30,Elapsed.
    #[arg(short = 'o', long, alias = "fields", value_name = "FIELD,...")]
    format: Vec<String>,
    /// List the fields that --format takes.
    #[arg(short = 'e', long)]
    helpformat: bool,
    /// Only the id, the state and the exit code.
    #[arg(short, long)]
    brief: bool,
    /// With times and memory.
    #[arg(short, long)]
    long: bool,
    /// Leave out the header.
    #[arg(short, long)]
    noheader: bool,
    /// With a | after each field, and no padding.
    #[arg(short, long)]
    parsable: bool,
    /// With a | between the fields, and no padding.
    #[arg(short = 'P', long)]
    parsable2: bool,
    /// What stands in place of that |.
    #[arg(long, value_name = "TEXT", default_value = "|")]
    delimiter: String,
    /// This is accepted, and has no effect.
    #[arg(short = 'D', long, hide = true, short_aliases = ['L', 'T'])]
    #[arg(aliases = ["allclusters", "local", "noconvert", "truncate"])]
    duplicates: bool,
    /// This is accepted, and has no effect, since every amount has its unit.
    #[arg(long, hide = true)]
    units: Option<String>,
    #[command(flatten)]
    common: CommonFlags,
}

struct Column {
    field: &'static Field,
    /// A negative width aligns the text to the left.
    width: i32,
}

impl Column {
    /// Reads `NAME[%WIDTH]`. The beginning of a name stands for the first field that has it.
    fn parse(item: &str) -> anyhow::Result<Self> {
        let (name, width) = item.split_once('%').unwrap_or((item, ""));
        let lower = name.to_lowercase();
        let field = FIELDS
            .iter()
            .find(|field| field.name.to_lowercase().starts_with(&lower))
            .ok_or_else(|| failure(format!("sacct: error: Invalid field requested: \"{name}\"")))?;
        Ok(Self {
            field,
            width: width
                .parse()
                .unwrap_or(field.width)
                .clamp(-MAX_WIDTH, MAX_WIDTH),
        })
    }

    /// Pads the text, or cuts it off and ends it with `mark`.
    fn fit(&self, text: &str, mark: &str) -> String {
        let width = self.width.unsigned_abs() as usize;
        if width == 0 {
            text.into()
        } else if text.chars().count() > width {
            format!("{text:.kept$}{mark}", kept = width - mark.len())
        } else if self.width < 0 {
            format!("{text:<width$}")
        } else {
            format!("{text:>width$}")
        }
    }
}

impl Options {
    fn columns(&self) -> anyhow::Result<Vec<Column>> {
        let mut lists: Vec<String> = self.format.clone();
        if self.brief {
            lists.insert(0, BRIEF_FORMAT.into());
        }
        if self.long {
            lists.insert(0, LONG_FORMAT.into());
        }
        if lists.is_empty() {
            lists.push(std::env::var("SACCT_FORMAT").unwrap_or(DEFAULT_FORMAT.into()));
        }

        let mut columns = Vec::new();
        for item in lists
            .iter()
            .flat_map(|list| list.split([',', ' ']))
            .filter(|item| !item.is_empty())
        {
            if item.eq_ignore_ascii_case("all") {
                columns.extend(FIELDS.iter().map(|field| Column {
                    field,
                    width: field.width,
                }));
            } else {
                columns.push(Column::parse(item)?);
            }
        }
        Ok(columns)
    }

    fn write_line(
        &self,
        out: &mut impl Write,
        columns: &[Column],
        cut_mark: &str,
        text_of: impl Fn(&Column) -> String,
    ) -> io::Result<()> {
        let texts = columns
            .iter()
            .map(|column| text_of(column).replace(char::is_control, " "));
        if self.is_parsable() {
            let end = if self.parsable2 { "" } else { &self.delimiter };
            return writeln!(out, "{}{end}", join_with(&self.delimiter, texts));
        }
        for (column, text) in columns.iter().zip(texts) {
            write!(out, "{} ", column.fit(&text, cut_mark))?;
        }
        writeln!(out)
    }

    fn is_parsable(&self) -> bool {
        self.parsable || self.parsable2
    }
}

pub(super) async fn run(options: Options) -> anyhow::Result<u8> {
    if options.common.version {
        return print_version();
    }
    if options.helpformat {
        for four in FIELDS.chunks(4) {
            print(join_with(
                "",
                four.iter().map(|field| format!("{:20}", field.name)),
            ))?;
        }
        return Ok(0);
    }
    let columns = options.columns()?;
    let times = Times::system();
    let client = client()?;
    let jobs = fetch(&client, &options, &times).await?;

    let mut out = BufWriter::new(io::stdout());
    if !options.noheader {
        options.write_line(&mut out, &columns, "", |column| column.field.name.into())?;
        if !options.is_parsable() {
            options.write_line(&mut out, &columns, "", |column| {
                "-".repeat(column.width.unsigned_abs() as usize)
            })?;
        }
    }
    let needs_usage = columns.iter().any(|column| column.field.needs_usage());
    for job in &jobs {
        let has_started = job.started_at.is_some();
        let usage = if needs_usage && has_started {
            fetch_usage(&client, job).await?
        } else {
            None
        };
        let mut row = Row {
            job,
            is_step: false,
            usage,
        };
        options.write_line(&mut out, &columns, "+", |column| {
            column.field.text(&row, &times)
        })?;

        if has_started && job.batch && !options.allocations {
            row.is_step = true;
            options.write_line(&mut out, &columns, "+", |column| {
                column.field.text(&row, &times)
            })?;
        }
    }
    out.flush()?;
    Ok(0)
}

async fn fetch(
    client: &Client,
    options: &Options,
    times: &Times,
) -> anyhow::Result<Vec<JobRecord>> {
    let refs = JobRef::parse_lists(&options.jobs)
        .map_err(|text| failure(format!("sacct: fatal: Bad job/step specified: {text}")))?;
    let parse_state = |text: &String| {
        State::parse(text).ok_or_else(|| {
            failure(format!(
                "sacct: fatal: unrecognized job state value '{text}'"
            ))
        })
    };
    let states = options
        .states
        .iter()
        .map(parse_state)
        .collect::<anyhow::Result<Vec<State>>>()?;

    let default_start = refs.is_empty().then_some("midnight");
    let start = bound(options.starttime.as_deref().or(default_start), times)?;
    // This machine's clock may be behind the server's, which must not hide the newest jobs.
    let end = bound(
        options.endtime.as_deref().filter(|text| *text != "now"),
        times,
    )?;

    let mut conditions = Conditions {
        users: users::resolve(client, &options.users).await?,
        names: options.names.clone(),
        partitions: options.partitions.clone(),
        accounts: options.accounts.clone(),
        nodes: parse_nodes(options.nodelist.as_deref())?,
        states: Vec::new(),
    };
    if conditions.users.is_empty() && refs.is_empty() && !options.allusers {
        conditions.users.push(users::own_name(client).await?);
    }

    let mut jobs = conditions.fetch(client, &refs, start).await?;
    jobs.retain(|job| {
        let ended_before = job.finished_at.is_some_and(|finish| Some(finish) < start);
        let came_after = end.is_some_and(|end| job.submitted_at > end);
        !ended_before
            && !came_after
            && (states.is_empty() || states.contains(&accounted_state(job)))
    });
    Ok(join_waiting_members(jobs))
}

fn bound(text: Option<&str>, times: &Times) -> anyhow::Result<Option<Timestamp>> {
    let parse = |text| {
        parse_bound(text, &times.now())
            .ok_or_else(|| failure(format!("Invalid time specification (pos=0): {text}")))
    };
    text.map(parse).transpose()
}

/// Returns `None` for a job that was too short to have any readings.
async fn fetch_usage(client: &Client, job: &JobRecord) -> anyhow::Result<Option<Usage>> {
    let points = client.job_metrics(job.id).await?.points;
    let Some(peak_memory_mb) = points.iter().map(|point| point.memory_mb).max() else {
        return Ok(None);
    };
    let memory_sum: u64 = points.iter().map(|point| point.memory_mb).sum();
    let cores_sum: f64 = points.iter().map(|point| f64::from(point.cores)).sum();
    Ok(Some(Usage {
        peak_memory_mb,
        mean_memory_mb: memory_sum / points.len() as u64,
        mean_cores: cores_sum / points.len() as f64,
    }))
}
