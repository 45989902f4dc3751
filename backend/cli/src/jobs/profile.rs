//! `skep profile`, which shows where a job's time goes.

use std::cmp::Reverse;
use std::io;

use anyhow::ensure;
use skep_client::Client;
use skep_model::words::{bytes, nanoseconds, percent};
use skep_model::{JobId, JobState, MessageEnd, Profile, RankActivity};

use super::computing::{print_comparison, print_computing};
use super::speed;
use crate::output::{Table, or_blank, print, print_json, print_list};

const MAX_ROWS: usize = 16;
const MAX_MESSAGES: usize = 32;

#[derive(clap::Args)]
pub struct Options {
    job: JobId,
    /// Print JSON, as the API gives it.
    #[arg(long)]
    json: bool,
    /// Print its timeline as a trace for Perfetto.
    #[arg(long, conflicts_with = "json")]
    trace: bool,
    /// Show how it differs from another job [default: the one it was rerun from, or the last of its name].
    #[arg(long, value_name = "OTHER", conflicts_with = "trace")]
    compare: Option<Option<JobId>>,
}

pub(super) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    let id = options.job;
    if options.trace {
        return Ok(client.trace(id, &mut tokio::io::stdout()).await?);
    }

    if let Some(other) = options.compare {
        let comparison = client.comparison(id, other).await?;
        if options.json {
            return Ok(print_json(&comparison)?);
        }
        return Ok(print_comparison(&comparison)?);
    }

    let job = client.job(id, 0).await?;
    if job.state == JobState::Running && job.array.is_none() {
        return Ok(print_list(
            &client.ranks(id).await?,
            options.json,
            activity_table,
        )?);
    }

    let profiles = client.profiles(id).await?;
    if options.json {
        return Ok(print_json(&profiles)?);
    }
    ensure!(
        !profiles.launches.is_empty(),
        "Job {id} has no profile. {}",
        job.why_no_profile()
    );
    for profile in &profiles.launches {
        print_profile(profile)?;
    }
    Ok(())
}

fn activity_table(ranks: &[RankActivity]) -> Table<4> {
    let mut table = Table::titled(["RANK", "NODE", "IN MPI", "NOW"]);
    for activity in ranks {
        table.add([
            activity.rank.to_string(),
            activity.node.to_string(),
            percent(activity.mpi_share),
            activity.message.clone(),
        ]);
    }
    table
}

fn print_profile(profile: &Profile) -> io::Result<()> {
    print(format_args!("{}: {}\n", profile.program, profile.summary()))?;
    if let Some(reason) = profile.unjudged {
        print(format_args!("{}\n", reason.sentence()))?;
    }
    if !profile.advice.is_empty() {
        print(format_args!(
            "{}\n",
            speed::describe(&profile.advice).join("\n")
        ))?;
    }
    if profile.ranks.len() > MAX_ROWS {
        print("The ranks that computed most, and least:")?;
    }
    print(format_args!("{}\n", rank_table(profile)))?;
    print_computing(profile)?;
    print(format_args!("{}\n", call_table(profile)))?;
    if !profile.traffic.is_empty() {
        print(format_args!("{}\n", traffic_table(profile)))?;
    }
    if !profile.messages.is_empty() {
        let shown = profile.messages.len().min(MAX_MESSAGES) as u64;
        if shown < profile.message_count() {
            print(format_args!(
                "The first {shown} of {} messages:",
                profile.message_count()
            ))?;
        }
        print(format_args!("{}\n", message_table(profile)))?;
    }
    Ok(())
}

fn rank_table(profile: &Profile) -> Table<4> {
    let mut ranks: Vec<_> = profile.ranks.iter().collect();
    if ranks.len() > MAX_ROWS {
        ranks.sort_by_key(|time| Reverse(time.compute_ns));
        let middle = MAX_ROWS / 2..ranks.len() - MAX_ROWS / 2;
        ranks.drain(middle);
    }

    let mut table = Table::titled(["RANK", "NODE", "COMPUTING", "IN MPI"]);
    for time in ranks {
        table.add([
            time.rank.to_string(),
            time.node.to_string(),
            nanoseconds(time.compute_ns),
            nanoseconds(time.mpi_ns),
        ]);
    }
    table
}

fn call_table(profile: &Profile) -> Table<5> {
    let mut table = Table::titled(["CALL", "WHERE", "CALLS", "DATA", "TIME"]);
    for cost in profile.calls.iter().take(MAX_ROWS) {
        table.add([
            cost.call.clone(),
            or_blank(cost.place()),
            cost.count.to_string(),
            bytes(cost.bytes),
            nanoseconds(cost.total_ns),
        ]);
    }
    table
}

fn traffic_table(profile: &Profile) -> Table<5> {
    let mut pairs: Vec<_> = profile.traffic.iter().collect();
    pairs.sort_by_key(|pair| Reverse(pair.bytes.saturating_add(pair.collective_bytes)));

    let mut table = Table::titled(["FROM", "TO", "MESSAGES", "DATA", "IN COLLECTIVES"]);
    for pair in pairs.into_iter().take(MAX_ROWS) {
        table.add([
            pair.from.to_string(),
            pair.to.to_string(),
            pair.messages.to_string(),
            bytes(pair.bytes),
            bytes(pair.collective_bytes),
        ]);
    }
    table
}

fn message_table(profile: &Profile) -> Table<5> {
    let describe = |end: MessageEnd| {
        let call = profile
            .call(end.call)
            .map_or("MPI".into(), |call| call.label());
        format!("{call}, after {}", nanoseconds(end.at_ns))
    };
    let mut table = Table::titled(["MESSAGE", "TAG", "DATA", "SENT", "RECEIVED"]);
    for message in profile.messages.iter().take(MAX_MESSAGES) {
        table.add([
            format!("{} -> {}", message.from, message.to),
            message.tag.to_string(),
            bytes(message.bytes),
            describe(message.sent),
            message.received.map_or("never".into(), describe),
        ]);
    }
    table
}
