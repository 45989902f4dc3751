//! Maui's commands. People read these, so they have Maui's sections and words, but not its exact
//! columns.

mod showq;
mod showres;

use std::io::{self, Write};

use skep_client::Client;
use skep_model::Timestamp;
use skep_model::words::{count, join};
use skep_protocol::rest::{Job, Node, UsageFilter, UsageKey};

use super::hms;
use super::job_ids::{fetch_each, job_number};
use crate::cluster::usage::print_usage;
use crate::jobs::listing::history_table;
use crate::jobs::show_job;
use crate::output::{Clock, Facts, print};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the whole queue, as Maui's showq does.
    Showq(showq::Options),
    /// Show when jobs should start, as Maui's showstart does.
    Showstart {
        #[arg(required = true, value_name = "JOB")]
        jobs: Vec<String>,
    },
    /// Show jobs' bookings and reservations, as Maui's showres does.
    Showres(showres::Options),
    /// Show the last 30 days' usage, as Maui's showstats does.
    Showstats(StatsOptions),
    /// Show jobs and why they wait, as Maui's checkjob does.
    Checkjob {
        #[arg(required = true, value_name = "JOB")]
        jobs: Vec<String>,
        /// With their histories.
        #[arg(short = 'v')]
        verbose: bool,
    },
    /// Show a node and what it is booked for, as Maui's checknode does.
    Checknode { node: String },
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct StatsOptions {
    /// By user.
    #[arg(short = 'u')]
    users: bool,
    /// By group.
    #[arg(short = 'g', short_alias = 'a')]
    groups: bool,
    /// By queue.
    #[arg(short = 'c')]
    queues: bool,
}

pub(super) async fn run(client: &Client, command: Command) -> anyhow::Result<u8> {
    match command {
        Command::Showq(options) => showq::run(client, options).await?,
        Command::Showstart { jobs } => return showstart(client, &jobs).await,
        Command::Showres(options) => showres::run(client, options).await?,
        Command::Showstats(options) => showstats(client, options).await?,
        Command::Checkjob { jobs, verbose } => return checkjob(client, &jobs, verbose).await,
        Command::Checknode { node } => return checknode(client, &node).await,
    }
    Ok(0)
}

async fn showstart(client: &Client, ids: &[String]) -> anyhow::Result<u8> {
    let jobs = fetch_each(client, "showstart", ids).await?;
    let clock = Clock::system();
    for job in &jobs.items {
        write_start(&mut io::stdout(), job, &clock)?;
    }
    Ok(jobs.exit_code)
}

fn write_start(out: &mut impl Write, job: &Job, clock: &Clock) -> io::Result<()> {
    let processors = count(job.ranks * job.threads, "proc");
    let limit = hms(job.time_limit_s.into());
    writeln!(
        out,
        "job {} requires {processors} for {limit}",
        job_number(job)
    )?;

    let estimate = job
        .waiting
        .as_ref()
        .and_then(|waiting| waiting.estimated_start);
    if let Some(start) = estimate.or(job.started_at) {
        let end = job
            .finished_at
            .unwrap_or(start.plus_seconds(job.time_limit_s));
        let when = |time| format!("{:>12} on {}", from_now(time, clock), clock.format(time));
        writeln!(out, "Earliest start in      {}", when(start))?;
        writeln!(out, "Earliest completion in {}", when(end))?;
    } else {
        writeln!(out, "Its start cannot be estimated.")?;
    }

    if let Some(waiting) = &job.waiting {
        writeln!(out, "{}", waiting.message)?;
    }
    Ok(())
}

async fn showstats(client: &Client, options: StatsOptions) -> anyhow::Result<()> {
    let by = if options.users {
        Some(UsageKey::User)
    } else if options.groups {
        Some(UsageKey::Group)
    } else if options.queues {
        Some(UsageKey::Queue)
    } else {
        None
    };
    let filter = UsageFilter {
        by,
        ..UsageFilter::default()
    };
    Ok(print_usage(&client.usage(&filter).await?, by)?)
}

async fn checkjob(client: &Client, ids: &[String], with_history: bool) -> anyhow::Result<u8> {
    let jobs = fetch_each(client, "checkjob", ids).await?;
    for job in &jobs.items {
        print(format_args!("checking job {}\n", job_number(job)))?;
        show_job(client, job.id).await?;
        if with_history {
            let history = client.history(job.id).await?;
            print("")?;
            print(history_table(&history.items, &Clock::system()))?;
        }
    }
    Ok(jobs.exit_code)
}

async fn checknode(client: &Client, name: &str) -> anyhow::Result<u8> {
    let nodes = client.nodes().await?.items;
    let Some(node) = nodes.iter().find(|node| node.name.as_str() == name) else {
        eprintln!("checknode: Unknown node {name}");
        return Ok(1);
    };
    print(format_args!(
        "checking node {name}\n\n{}\n",
        node_facts(node)
    ))?;
    showres::print_for_node(client, &node.name).await?;
    Ok(0)
}

fn node_facts(node: &Node) -> Facts {
    let mut facts = Facts::new();
    facts.add("State:", node.state);
    facts.add(
        "Configured Resources:",
        format!("PROCS: {}  MEM: {}M", node.cores, node.memory_mb),
    );
    facts.add(
        "Dedicated Resources:",
        format!("PROCS: {}", node.cores_in_use),
    );
    facts.add("Arch:", &node.toolchain.arch);
    if let Some(health) = node.health {
        facts.add("Load:", format!("{:.2}", health.load));
    }
    facts.add("Features:", join(&node.labels));
    facts.add(
        "MPI:",
        join(node.toolchain.mpis.iter().map(|mpi| &mpi.name)),
    );
    facts.add_optional("Note:", node.reason.as_ref());
    facts
}

/// Writes how far off a time is, with a minus sign if it is past.
fn from_now(time: Timestamp, clock: &Clock) -> String {
    let seconds = (time.millis() - clock.now.millis()) / 1000;
    let sign = if seconds < 0 { "-" } else { "" };
    format!("{sign}{}", hms(seconds.unsigned_abs()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{clock, jobs, written};

    #[test]
    fn the_start_of_a_waiting_job() {
        insta::assert_snapshot!(written(|out| write_start(out, &jobs()[0], &clock())));
    }
}
