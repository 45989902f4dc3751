//! `skep schedule` and `skep timeline`, which show what runs now and what is to come.

use skep_client::Client;
use skep_model::Timestamp;
use skep_model::words::{join, seconds};
use skep_protocol::rest::{Booking, JobSummary, List, ScheduleFilter, Timeline};

use crate::output::{Clock, Table, or_blank, print, print_json};

/// A weekly reservation is shown this many times.
const MAX_WINDOWS_SHOWN: usize = 2;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List everybody's jobs in the order of the queue, with why each waits.
    Schedule {
        /// Only this queue's.
        #[arg(short, long)]
        queue: Option<String>,
        /// Only this user's.
        #[arg(long, value_name = "USER")]
        owner: Option<String>,
        /// Print JSON, as the API gives it.
        #[arg(long)]
        json: bool,
    },
    /// List what the nodes are booked for: running jobs, planned starts and reservations.
    Timeline {
        /// Print JSON, as the API gives it.
        #[arg(long)]
        json: bool,
    },
}

pub(super) async fn run(client: &Client, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Schedule { queue, owner, json } => {
            let filter = ScheduleFilter {
                queue,
                owner,
                ..ScheduleFilter::default()
            };
            let jobs = client.schedule(filter).await?;
            if json {
                print_json(&List::from(jobs))?;
            } else if jobs.is_empty() {
                eprintln!("No job is running or waiting.");
            } else {
                print(schedule_table(&jobs, &Clock::system()))?;
            }
        }
        Command::Timeline { json } => {
            let timeline = client.timeline().await?;
            if json {
                print_json(&timeline)?;
            } else {
                print(timeline_table(&timeline, &Clock::system()))?;
            }
        }
    }
    Ok(())
}

fn schedule_table(jobs: &[JobSummary], clock: &Clock) -> Table<10> {
    let mut table = Table::titled([
        "PLACE", "JOB", "OWNER", "QUEUE", "STATE", "CORES", "GPUS", "LIMIT", "START", "",
    ]);
    for job in jobs {
        let waiting = job.waiting.as_ref();
        let expected_start = waiting.and_then(|waiting| waiting.estimated_start);
        table.add([
            or_blank(waiting.and_then(|waiting| waiting.position)),
            job.id.to_string(),
            job.owner.to_string(),
            job.queue.to_string(),
            job.state.to_string(),
            job.cores.to_string(),
            or_blank((job.gpus > 0).then_some(job.gpus)),
            seconds(job.time_limit_s),
            clock.format_or(job.started_at.or(expected_start), ""),
            remarks(job),
        ]);
    }
    table.hide_if_empty("GPUS");
    table
}

fn remarks(job: &JobSummary) -> String {
    let mut sentences = Vec::new();
    if let Some(array) = &job.array {
        sentences.push(format!("{array}."));
    }
    if let Some(waiting) = &job.waiting {
        sentences.push(waiting.message.clone());
    }
    sentences.join(" ")
}

/// A job's booking, or one window of a reservation. Rows are sorted by these fields, in order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct TimelineRow {
    start: Timestamp,
    end: Timestamp,
    purpose: String,
    nodes: String,
}

fn timeline_table(timeline: &Timeline, clock: &Clock) -> Table<4> {
    let mut rows: Vec<TimelineRow> = timeline.jobs.iter().map(booking_row).collect();
    for reservation in &timeline.reservations {
        let kind = if reservation.maintenance {
            "maintenance"
        } else {
            "reservation"
        };
        for window in reservation.windows.iter().take(MAX_WINDOWS_SHOWN) {
            rows.push(TimelineRow {
                start: window.start,
                end: window.end,
                purpose: format!("{kind} {}", reservation.name),
                nodes: join(&reservation.nodes),
            });
        }
    }
    rows.sort();

    let mut table = Table::titled(["FROM", "UNTIL", "WHAT", "NODES"]);
    for row in rows {
        table.add([
            clock.format(row.start),
            clock.format(row.end),
            row.purpose,
            row.nodes,
        ]);
    }
    table
}

fn booking_row(job: &Booking) -> TimelineRow {
    let followers = job.followers_in_words();
    let state = if job.planned { "planned" } else { "running" };
    let nodes = job
        .nodes
        .iter()
        .map(|node| format!("{}:{}", node.name, node.cores));
    TimelineRow {
        start: job.start,
        end: job.end,
        purpose: format!("job {}{followers} of {}, {state}", job.id, job.owner),
        nodes: join(nodes),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{clock, schedule, timeline};

    #[test]
    fn the_schedule() {
        insta::assert_snapshot!(schedule_table(&schedule(), &clock()));
    }

    #[test]
    fn the_timeline() {
        insta::assert_snapshot!(timeline_table(&timeline(), &clock()));
    }
}
