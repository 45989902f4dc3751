//! `showq`.

use std::io::{self, Write};

use skep_client::Client;
use skep_model::{JobState, NodeState, WaitReason};
use skep_protocol::rest::{JobSummary, Node, ScheduleFilter};

use super::from_now;
use crate::output::{Clock, Table};
use crate::torque::hms;

#[derive(clap::Args, Default)]
pub struct Options {
    /// Only jobs that run.
    #[arg(short = 'r')]
    running: bool,
    /// Only jobs that wait their turn.
    #[arg(short = 'i')]
    idle: bool,
    /// Only jobs that wait for something else.
    #[arg(short = 'b')]
    blocked: bool,
    /// Only this user's.
    #[arg(short = 'u', value_name = "USER")]
    owner: Option<String>,
}

impl Options {
    fn shows(&self, section: Section) -> bool {
        let shows_all = !(self.running || self.idle || self.blocked);
        shows_all
            || match section {
                Section::Active => self.running,
                Section::Idle => self.idle,
                Section::Blocked => self.blocked,
            }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Section {
    Active,
    Idle,
    Blocked,
}

impl Section {
    fn of(job: &JobSummary) -> Self {
        if job.state == JobState::Running {
            return Self::Active;
        }
        let Some(waiting) = &job.waiting else {
            return Self::Idle;
        };
        match waiting.reason {
            WaitReason::Cores
            | WaitReason::Memory
            | WaitReason::Gpus
            | WaitReason::QueueOrder
            | WaitReason::Reservation
            | WaitReason::Build => Self::Idle,
            _ => Self::Blocked,
        }
    }

    fn title(self) -> &'static str {
        match self {
            Self::Active => "ACTIVE JOBS",
            Self::Idle => "IDLE JOBS",
            Self::Blocked => "BLOCKED JOBS",
        }
    }

    fn jobs(self, all: &[JobSummary]) -> impl Iterator<Item = &JobSummary> {
        all.iter().filter(move |job| Self::of(job) == self)
    }
}

pub(super) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    let filter = ScheduleFilter {
        owner: options.owner.clone(),
        ..ScheduleFilter::default()
    };
    let jobs = client.schedule(filter).await?;
    let nodes = client.nodes().await?.items;

    write_sections(&mut io::stdout(), &jobs, &options, &Clock::system())?;
    Ok(write_totals(&mut io::stdout(), &jobs, &nodes)?)
}

fn write_sections(
    out: &mut impl Write,
    jobs: &[JobSummary],
    options: &Options,
    clock: &Clock,
) -> io::Result<()> {
    for section in [Section::Active, Section::Idle, Section::Blocked] {
        if !options.shows(section) {
            continue;
        }
        let mut table = Table::titled(match section {
            Section::Active => [
                "JOBNAME",
                "USERNAME",
                "STATE",
                "PROC",
                "REMAINING",
                "STARTTIME",
            ],
            _ => [
                "JOBNAME",
                "USERNAME",
                "STATE",
                "PROC",
                "WCLIMIT",
                "QUEUETIME",
            ],
        });
        for job in section.jobs(jobs) {
            table.add(job_row(job, clock));
        }
        writeln!(out, "{:-<32}\n{table}\n", section.title())?;
    }
    Ok(())
}

fn job_row(job: &JobSummary, clock: &Clock) -> [String; 6] {
    let name = match &job.array {
        Some(array) if array.running > 0 => format!("{}({})", job.id, array.running),
        Some(array) => format!("{}({})", job.id, array.waiting),
        None => job.id.to_string(),
    };
    let state = match Section::of(job) {
        Section::Active => "Running",
        Section::Idle => "Idle",
        Section::Blocked if job.state == JobState::Held => "Hold",
        Section::Blocked => "Deferred",
    };
    let running_members = job.array.as_ref().map_or(1, |array| array.running.max(1));
    let time_left = match job.started_at {
        Some(start) if job.array.is_none() => from_now(start.plus_seconds(job.time_limit_s), clock),
        _ => hms(job.time_limit_s.into()),
    };
    let since = job.started_at.unwrap_or(job.submitted_at);

    [
        name,
        job.owner.to_string(),
        state.into(),
        (job.cores * running_members).to_string(),
        time_left,
        clock.format(since),
    ]
}

fn write_totals(out: &mut impl Write, jobs: &[JobSummary], nodes: &[Node]) -> io::Result<()> {
    let up: Vec<&Node> = nodes
        .iter()
        .filter(|node| node.state == NodeState::Up)
        .collect();
    let busy_cores: u32 = up.iter().map(|node| node.cores_in_use).sum();
    let all_cores: u32 = up.iter().map(|node| node.cores).sum();
    let busy_nodes = up.iter().filter(|node| node.cores_in_use > 0).count();
    writeln!(
        out,
        "{busy_cores} of {all_cores} Processors Active, {busy_nodes} of {} Nodes Active",
        up.len()
    )?;

    writeln!(
        out,
        "Total Jobs: {}   Active Jobs: {}   Idle Jobs: {}   Blocked Jobs: {}",
        jobs.len(),
        Section::Active.jobs(jobs).count(),
        Section::Idle.jobs(jobs).count(),
        Section::Blocked.jobs(jobs).count()
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{clock, node, schedule, written};

    #[test]
    fn the_whole_queue() {
        let output = written(|out| {
            write_sections(out, &schedule(), &Options::default(), &clock())?;
            write_totals(out, &schedule(), &[node()])
        });
        insta::assert_snapshot!(output);
    }
}
