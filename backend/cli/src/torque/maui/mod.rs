//! Maui's commands. People read these, so they have its sections and words but not its exact columns.

use std::io::{self, Write};

use skep_client::Client;
use skep_model::words::{count, join};
use skep_model::{JobState, NodeState, Timestamp, WaitReason};
use skep_protocol::rest::{Job, JobSummary, Node, ScheduleFilter, Timeline, UsageFilter, UsageKey};

use super::{clock, for_each, number};
use crate::listing::{self, local, print_facts, print_titled, text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the whole queue, as Maui's showq does
    Showq {
        /// Only jobs that run
        #[arg(short = 'r')]
        running: bool,
        /// Only jobs that wait their turn
        #[arg(short = 'i')]
        idle: bool,
        /// Only jobs that wait for something else
        #[arg(short = 'b')]
        blocked: bool,
        /// Only this user's
        #[arg(short = 'u', value_name = "USER")]
        owner: Option<String>,
    },
    /// Show when jobs should start, as Maui's showstart does
    Showstart {
        #[arg(required = true, value_name = "JOB")]
        jobs: Vec<String>,
    },
    /// Show jobs' bookings and reservations, as Maui's showres does
    Showres {
        /// Only this job or reservation
        name: Option<String>,
        /// With the nodes' names
        #[arg(short = 'n')]
        nodes: bool,
    },
    /// Show the last 30 days' usage, as Maui's showstats does
    #[group(multiple = false)]
    Showstats {
        /// By user
        #[arg(short = 'u')]
        users: bool,
        /// By group
        #[arg(short = 'g', short_alias = 'a')]
        groups: bool,
        /// By queue
        #[arg(short = 'c')]
        queues: bool,
    },
    /// Show jobs and why they wait, as Maui's checkjob does
    Checkjob {
        #[arg(required = true, value_name = "JOB")]
        jobs: Vec<String>,
        /// With their histories
        #[arg(short = 'v')]
        verbose: bool,
    },
    /// Show a node and what it is booked for, as Maui's checknode does
    Checknode { node: String },
}

pub(super) async fn run(client: &Client, command: Command) -> anyhow::Result<u8> {
    let out = &mut io::stdout();
    match command {
        Command::Showq {
            running,
            idle,
            blocked,
            owner,
        } => {
            let jobs = client
                .schedule(ScheduleFilter {
                    owner,
                    ..Default::default()
                })
                .await?;
            let wanted = [running, idle, blocked].map(|flag| flag || !(running || idle || blocked));
            showq(out, &jobs, &client.nodes().await?.items, wanted)?;
        }
        Command::Showstart { jobs } => {
            let (jobs, code) = for_each(client, "showstart", &jobs, async |id| {
                client.job(id, 0).await
            })
            .await?;
            jobs.iter().try_for_each(|job| showstart(out, job))?;
            return Ok(code);
        }
        Command::Showres { name, nodes } => showres(
            &client.timeline().await?,
            |id, _| {
                name.as_ref()
                    .is_none_or(|name| name.trim_end_matches(".skep") == id)
            },
            nodes,
        )?,
        Command::Showstats {
            users,
            groups,
            queues,
        } => {
            let by = [
                (users, UsageKey::User),
                (groups, UsageKey::Group),
                (queues, UsageKey::Queue),
            ]
            .into_iter()
            .find_map(|(flag, key)| flag.then_some(key));
            crate::schedule::print_usage(
                &client
                    .usage(&UsageFilter {
                        by,
                        ..Default::default()
                    })
                    .await?,
                by,
            )?;
        }
        Command::Checkjob { jobs, verbose } => {
            let (jobs, code) = for_each(client, "checkjob", &jobs, async |id| {
                client.job(id, 0).await
            })
            .await?;
            for job in jobs {
                writeln!(out, "checking job {}\n", number(&job))?;
                listing::show_job(client, job.id, false).await?;
                if verbose {
                    writeln!(out)?;
                    listing::history(&client.history(job.id).await?, false)?;
                }
            }
            return Ok(code);
        }
        Command::Checknode { node: name } => {
            let Some(node) = client
                .nodes()
                .await?
                .items
                .into_iter()
                .find(|node| node.name.as_str() == name)
            else {
                eprintln!("checknode: Unknown node {name}");
                return Ok(1);
            };
            checknode(out, &node)?;
            showres(
                &client.timeline().await?,
                |_, nodes| nodes.contains(&&*name),
                false,
            )?;
        }
    }
    Ok(0)
}

fn now() -> Timestamp {
    std::time::SystemTime::now().into()
}

/// From now, with a sign if it is past.
fn relative(time: Timestamp) -> String {
    let seconds = (time.millis() - now().millis()) / 1000;
    format!(
        "{}{}",
        if seconds < 0 { "-" } else { "" },
        clock(seconds.unsigned_abs())
    )
}

fn showq(
    out: &mut impl Write,
    jobs: &[JobSummary],
    nodes: &[Node],
    wanted: [bool; 3],
) -> io::Result<()> {
    let section = |job: &JobSummary| match job.waiting.as_ref().map(|waiting| waiting.reason) {
        _ if job.state == JobState::Running => 0,
        None
        | Some(
            WaitReason::Cores
            | WaitReason::Memory
            | WaitReason::QueueOrder
            | WaitReason::Reservation
            | WaitReason::Build,
        ) => 1,
        Some(_) => 2,
    };
    let sections = [0, 1, 2].map(|at| {
        jobs.iter()
            .filter(|job| section(job) == at)
            .collect::<Vec<_>>()
    });
    let row = |job: &&JobSummary| {
        let state = [
            "Running",
            "Idle",
            if job.state == JobState::Held {
                "Hold"
            } else {
                "Deferred"
            },
        ][section(job)];
        let (time, since) = match (job.started_at, &job.array) {
            (Some(start), None) => (relative(start.plus_seconds(job.time_limit_s)), start),
            _ => (
                clock(job.time_limit_s.into()),
                job.started_at.unwrap_or(job.submitted_at),
            ),
        };
        let cores = job.cores * job.array.as_ref().map_or(1, |array| array.running.max(1));
        [
            format!(
                "{}{}",
                job.id,
                text(job.array.as_ref().map(|array| format!(
                    "({})",
                    if array.running > 0 {
                        array.running
                    } else {
                        array.waiting
                    }
                )))
            ),
            job.owner.to_string(),
            state.into(),
            cores.to_string(),
            time,
            local(since),
        ]
    };
    for (at, title) in ["ACTIVE JOBS", "IDLE JOBS", "BLOCKED JOBS"]
        .into_iter()
        .enumerate()
        .filter(|(at, _)| wanted[*at])
    {
        let [time, since] = if at == 0 {
            ["REMAINING", "STARTTIME"]
        } else {
            ["WCLIMIT", "QUEUETIME"]
        };
        writeln!(out, "{title:-<32}")?;
        print_titled(
            ["JOBNAME", "USERNAME", "STATE", "PROC", time, since],
            sections[at].iter().map(row),
        )?;
        writeln!(out)?;
    }
    let up = || nodes.iter().filter(|node| node.state == NodeState::Up);
    let (busy, all): (u32, u32) = (
        up().map(|node| node.cores_in_use).sum(),
        up().map(|node| node.cores).sum(),
    );
    writeln!(
        out,
        "{busy} of {all} Processors Active, {} of {} Nodes Active",
        up().filter(|node| node.cores_in_use > 0).count(),
        up().count()
    )?;
    let [active, idle, blocked] = sections.map(|jobs| jobs.len());
    writeln!(
        out,
        "Total Jobs: {}   Active Jobs: {active}   Idle Jobs: {idle}   Blocked Jobs: {blocked}",
        jobs.len()
    )
}

fn showstart(out: &mut impl Write, job: &Job) -> io::Result<()> {
    writeln!(
        out,
        "job {} requires {} for {}",
        number(job),
        count(job.ranks * job.threads, "proc"),
        clock(job.time_limit_s.into())
    )?;
    if let Some(start) = job
        .waiting
        .as_ref()
        .and_then(|waiting| waiting.estimated_start)
        .or(job.started_at)
    {
        let end = job
            .finished_at
            .unwrap_or(start.plus_seconds(job.time_limit_s));
        writeln!(
            out,
            "Earliest start in      {:>12} on {}",
            relative(start),
            local(start)
        )?;
        writeln!(
            out,
            "Earliest completion in {:>12} on {}",
            relative(end),
            local(end)
        )?;
    } else {
        writeln!(out, "Its start cannot be estimated.")?;
    }
    job.waiting
        .iter()
        .try_for_each(|waiting| writeln!(out, "{}", waiting.message))
}

/// `is_wanted` is given each one's name and nodes.
fn showres(
    timeline: &Timeline,
    is_wanted: impl Fn(&str, &[&str]) -> bool,
    with_nodes: bool,
) -> io::Result<()> {
    let jobs = timeline.jobs.iter().map(|job| {
        let nodes: Vec<&str> = job.nodes.iter().map(|node| node.name.as_str()).collect();
        (
            job.id.to_string(),
            "Job",
            if job.planned { "I" } else { "R" },
            job.start,
            job.end,
            nodes,
        )
    });
    let reservations = timeline.reservations.iter().filter_map(|reserved| {
        let window = reserved.windows.first()?;
        let kind = if reserved.maintenance {
            "System"
        } else {
            "User"
        };
        Some((
            reserved.name.to_string(),
            kind,
            "-",
            window.start,
            window.end,
            reserved.nodes.iter().map(|node| node.as_str()).collect(),
        ))
    });
    let rows = jobs
        .chain(reservations)
        .filter(|(name, .., nodes)| is_wanted(name, nodes))
        .map(|(name, kind, state, start, end, nodes)| {
            let nodes = if with_nodes {
                nodes.join(",")
            } else {
                nodes.len().to_string()
            };
            [
                name,
                kind.into(),
                state.into(),
                relative(start),
                relative(end),
                clock(end.since(start).as_secs()),
                nodes,
                local(start),
            ]
        });
    print_titled(
        [
            "ReservationID",
            "Type",
            "S",
            "Start",
            "End",
            "Duration",
            "Nodes",
            "StartTime",
        ],
        rows,
    )
}

fn checknode(out: &mut impl Write, node: &Node) -> io::Result<()> {
    writeln!(out, "checking node {}\n", node.name)?;
    print_facts([
        ("State:", node.state.to_string()),
        (
            "Configured Resources:",
            format!("PROCS: {}  MEM: {}M", node.cores, node.memory_mb),
        ),
        (
            "Dedicated Resources:",
            format!("PROCS: {}", node.cores_in_use),
        ),
        ("Arch:", node.toolchain.arch.clone()),
        (
            "Load:",
            text(node.health.map(|health| format!("{:.2}", health.load))),
        ),
        ("Features:", join(&node.labels)),
        (
            "MPI:",
            join(node.toolchain.mpis.iter().map(|mpi| &mpi.name)),
        ),
        ("Note:", text(node.reason.as_ref())),
    ])?;
    writeln!(out)
}
