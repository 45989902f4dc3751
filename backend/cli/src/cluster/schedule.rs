//! Commands about the queue as a whole: what is to come, and what has been used.

use std::io;
use std::time::Duration;

use skep_client::Client;
use skep_model::words::{duration, join, seconds};
use skep_protocol::rest::{
    JobSummary, List, Period, ScheduleFilter, Timeline, Usage, UsageFilter, UsageKey,
};

use crate::listing::{local, print_json, print_titled, text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List everybody's jobs in the order of the queue, with why each waits
    Schedule {
        /// Only this queue's
        #[arg(short, long)]
        queue: Option<String>,
        /// Only this user's
        #[arg(long, value_name = "USER")]
        owner: Option<String>,
        /// Print JSON, as the API gives it
        #[arg(long)]
        json: bool,
    },
    /// List what the nodes are booked for: running jobs, planned starts and reservations
    Timeline {
        /// Print JSON, as the API gives it
        #[arg(long)]
        json: bool,
    },
    /// Show core-hours, waits and utilisation: your own, or everybody's for an admin
    Usage(UsageOptions),
}

#[derive(clap::Args)]
pub struct UsageOptions {
    /// A row for each user, group, queue or job
    #[arg(long)]
    by: Option<UsageKey>,
    /// And for each hour, day, week or month
    #[arg(long)]
    period: Option<Period>,
    /// A date or a time [default: 30 days with the last]
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// A date, which is included, or a time [default: now]
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// Only this user's jobs
    #[arg(long)]
    user: Option<String>,
    /// Only this group's
    #[arg(long)]
    group: Option<String>,
    /// Only this queue's
    #[arg(short, long)]
    queue: Option<String>,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print JSON, as the API gives it
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(client: &Client, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Schedule { queue, owner, json } => {
            let jobs = client
                .schedule(ScheduleFilter {
                    queue,
                    owner,
                    ..Default::default()
                })
                .await?;
            if json {
                print_json(&List::from(jobs))?
            } else {
                print_schedule(&jobs)?
            }
        }
        Command::Timeline { json: true } => print_json(&client.timeline().await?)?,
        Command::Timeline { json: false } => print_timeline(client.timeline().await?)?,
        Command::Usage(UsageOptions {
            by,
            period,
            from,
            to,
            user,
            group,
            queue,
            csv,
            json,
        }) => {
            let time_zone = jiff::tz::TimeZone::system().iana_name().map(Into::into);
            let filter = UsageFilter {
                by,
                period,
                from,
                to,
                time_zone,
                user,
                group,
                queue,
            };
            match (csv, json) {
                (true, _) => client.usage_csv(&filter, &mut tokio::io::stdout()).await?,
                (_, true) => print_json(&client.usage(&filter).await?)?,
                _ => print_usage(&client.usage(&filter).await?, by)?,
            }
        }
    }
    Ok(())
}

fn print_schedule(jobs: &[JobSummary]) -> io::Result<()> {
    if jobs.is_empty() {
        eprintln!("No job is running or waiting.");
        return Ok(());
    }
    let row = |job: &JobSummary| {
        let waiting = job.waiting.as_ref();
        let remarks = job
            .array
            .iter()
            .map(|array| format!("{array}."))
            .chain(waiting.map(|waiting| waiting.message.clone()));
        [
            text(waiting.and_then(|waiting| waiting.position)),
            job.id.to_string(),
            job.owner.to_string(),
            job.queue.to_string(),
            job.state.to_string(),
            job.cores.to_string(),
            seconds(job.time_limit_s),
            text(
                job.started_at
                    .or(waiting.and_then(|waiting| waiting.estimated_start))
                    .map(local),
            ),
            remarks.collect::<Vec<_>>().join(" "),
        ]
    };
    print_titled(
        [
            "PLACE", "JOB", "OWNER", "QUEUE", "STATE", "CORES", "LIMIT", "START", "",
        ],
        jobs.iter().map(row),
    )
}

fn print_timeline(
    Timeline {
        jobs, reservations, ..
    }: Timeline,
) -> io::Result<()> {
    let jobs = jobs.iter().map(|job| {
        let what = format!(
            "job {}{} of {}, {}",
            job.id,
            job.followers_in_words(),
            job.owner,
            if job.planned { "planned" } else { "running" }
        );
        (
            job.start,
            job.end,
            what,
            join(
                job.nodes
                    .iter()
                    .map(|node| format!("{}:{}", node.name, node.cores)),
            ),
        )
    });
    let windows = reservations.iter().flat_map(|reserved| {
        let what = format!(
            "{} {}",
            if reserved.maintenance {
                "maintenance"
            } else {
                "reservation"
            },
            reserved.name
        );
        reserved.windows.iter().take(2).map(move |window| {
            (
                window.start,
                window.end,
                what.clone(),
                join(&reserved.nodes),
            )
        })
    });
    let mut rows: Vec<_> = jobs.chain(windows).collect();
    rows.sort();
    print_titled(
        ["FROM", "UNTIL", "WHAT", "NODES"],
        rows.into_iter()
            .map(|(start, end, what, nodes)| [local(start), local(end), what, nodes]),
    )
}

pub(crate) fn print_usage(usage: &Usage, by: Option<UsageKey>) -> io::Result<()> {
    eprintln!("From {} until {}", local(usage.from), local(usage.to));
    let wait = |seconds| duration(Duration::from_secs_f64(seconds));
    let rows = usage.items.iter().map(|row| {
        let subject = Some(row.subject())
            .filter(|subject| !subject.is_empty())
            .or(by.map(|_| "(none)".into()));
        let label: Vec<String> = row.period.clone().into_iter().chain(subject).collect();
        let label = if label.is_empty() {
            "all".into()
        } else {
            label.join("  ")
        };
        [
            label,
            row.jobs.to_string(),
            format!("{:.2}", row.core_hours),
            wait(row.mean_wait_s),
            wait(row.max_wait_s),
            format!("{:.1}%", row.utilisation * 100.0),
        ]
    });
    print_titled(
        [
            &text(by).to_uppercase(),
            "JOBS",
            "CORE-HOURS",
            "MEAN WAIT",
            "LONGEST WAIT",
            "UTILISATION",
        ],
        rows,
    )
}
