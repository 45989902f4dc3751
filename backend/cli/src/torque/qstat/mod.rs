//! `qstat`.

use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use skep_client::Client;
use skep_model::{JobState, Queue, WaitReason, Waiting};
use skep_protocol::rest::{Job, JobFilter, JobSummary};

use super::{SERVER, clock, for_each, full_id, members};

/// How long a job that has ended is still listed, as with Torque's `keep_completed`.
const KEEP_COMPLETED: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub struct Options {
    /// Jobs, or a queue [default: jobs that have not ended, or have in the last five minutes]
    #[arg(value_name = "JOB")]
    ids: Vec<String>,
    /// The wide table
    #[arg(short = 'a')]
    all: bool,
    /// Everything about each job
    #[arg(short = 'f')]
    full: bool,
    /// Only jobs that wait
    #[arg(short = 'i')]
    idle: bool,
    /// Only jobs that run
    #[arg(short = 'r')]
    running: bool,
    /// Only these users' jobs
    #[arg(short = 'u', value_name = "USER", value_delimiter = ',')]
    users: Vec<String>,
    /// With each job's nodes
    #[arg(short = 'n')]
    nodes: bool,
    /// With why each job waits, or how it ended
    #[arg(short = 's')]
    comments: bool,
    /// Those on the job's own line; with -f, no effect
    #[arg(short = '1')]
    one_line: bool,
    /// An array's members in place of the array
    #[arg(short = 't')]
    members: bool,
    /// Queues in place of jobs
    #[arg(short = 'Q', short_alias = 'q')]
    queues: bool,
}

/// Oldest first.
pub(super) async fn unfinished(client: &Client, owner: Option<String>) -> anyhow::Result<Vec<Job>> {
    let mut jobs = std::collections::BTreeMap::new();
    // In the order in which a job passes through them, so that none slips between two requests.
    for state in [
        JobState::Building,
        JobState::Held,
        JobState::Queued,
        JobState::Running,
    ] {
        let filter = JobFilter {
            state: Some(state),
            owner: owner.clone(),
            ..JobFilter::default()
        };
        jobs.extend(
            client
                .all_jobs(filter)
                .await?
                .into_iter()
                .map(|job| (job.id, job)),
        );
    }
    Ok(jobs.into_values().collect())
}

pub(super) async fn run(client: &Client, options: Options) -> anyhow::Result<u8> {
    let mut named = client.all::<Queue>().await?;
    named.retain(|queue| {
        options.ids.iter().any(|id| id == queue.name.as_str())
            || (options.queues && options.ids.is_empty())
    });
    if options.queues {
        let jobs = client.schedule(Default::default()).await?;
        queues(&mut io::stdout().lock(), &named, &jobs)?;
        return Ok(u8::from(named.is_empty()));
    }
    let (mut jobs, code) = if named.len() == options.ids.len() {
        let now = skep_model::Timestamp::from(SystemTime::now());
        let mut jobs = unfinished(client, None).await?;
        let latest = client
            .jobs(&JobFilter {
                limit: Some(200),
                ..JobFilter::default()
            })
            .await?
            .items;
        jobs.splice(
            ..0,
            latest.into_iter().filter(|job| {
                job.finished_at
                    .is_some_and(|end| now.since(end) < KEEP_COMPLETED)
            }),
        );
        jobs.sort_by_key(|job| job.id);
        jobs.dedup_by_key(|job| job.id);
        jobs.retain(|job| named.is_empty() || options.ids.contains(&job.queue));
        (jobs, 0)
    } else {
        for_each(client, "qstat", &options.ids, async |id| {
            client.job(id, 0).await
        })
        .await?
    };
    for job in if options.members {
        std::mem::take(&mut jobs)
    } else {
        Vec::new()
    } {
        let members = if job.array.is_some() {
            members(client, job.id).await?
        } else {
            Vec::new()
        };
        jobs.extend(if members.is_empty() {
            vec![job]
        } else {
            members
        });
    }
    jobs.retain(|job| {
        let is_chosen = (options.idle && matches!(letter(job), "Q" | "H" | "W"))
            || (options.running && letter(job) == "R");
        let is_owners =
            options.users.is_empty() || options.users.iter().any(|user| user == job.owner.as_str());
        is_owners && (is_chosen || !(options.idle || options.running))
    });
    let out = &mut io::stdout().lock();
    match options {
        _ if jobs.is_empty() => {}
        Options { full: true, .. } => jobs.iter().try_for_each(|job| full(out, job))?,
        Options {
            all: false,
            idle: false,
            running: false,
            nodes: false,
            comments: false,
            ref users,
            ..
        } if users.is_empty() => brief(out, &jobs)?,
        _ => wide(out, &jobs, &options)?,
    }
    Ok(code)
}

fn waiting_letter(waiting: Option<&Waiting>) -> &'static str {
    match waiting.map(|waiting| waiting.reason) {
        Some(WaitReason::Held | WaitReason::Dependency) => "H",
        Some(WaitReason::EarliestStart) => "W",
        _ => "Q",
    }
}

fn letter(job: &Job) -> &'static str {
    match job.state {
        JobState::Building | JobState::Queued if job.held_by.is_none() => {
            waiting_letter(job.waiting.as_ref())
        }
        JobState::Building | JobState::Queued | JobState::Held => "H",
        JobState::Running if job.stopping => "E",
        JobState::Running => "R",
        JobState::Succeeded | JobState::Failed | JobState::Cancelled => "C",
    }
}

fn elapsed(job: &Job) -> Option<String> {
    job.run_time(SystemTime::now().into())
        .map(|time| clock(time.as_secs()))
}

/// Scripts split these lines at blanks.
fn name(job: &Job) -> String {
    job.name.replace(char::is_whitespace, "_")
        + &job
            .member
            .map(|member| format!("-{}", member.index))
            .unwrap_or_default()
}

fn hosts(job: &Job) -> String {
    job.nodes
        .iter()
        .map(|node| node.as_str())
        .collect::<Vec<_>>()
        .join("+")
}

fn comment(job: &Job) -> Option<String> {
    let message = job
        .outcome
        .as_ref()
        .map(|outcome| &outcome.message)
        .or(job.waiting.as_ref().map(|waiting| &waiting.message));
    message.map(|message| message.replace(char::is_control, " "))
}

/// A negative width aligns to the left.
fn row<const N: usize>(widths: [i8; N], cells: [&str; N]) -> String {
    let cell = |(width, text): (i8, &str)| match usize::from(width.unsigned_abs()) {
        room if width < 0 => format!("{text:<room$.room$}"),
        room => format!("{text:>room$}"),
    };
    widths
        .into_iter()
        .zip(cells)
        .map(cell)
        .collect::<Vec<_>>()
        .join(" ")
        .trim_end()
        .to_owned()
}

fn heading<const N: usize>(
    out: &mut impl Write,
    widths: [i8; N],
    titles: [&str; N],
) -> io::Result<()> {
    writeln!(
        out,
        "{}\n{}",
        row(widths, titles),
        widths
            .map(|width| "-".repeat(width.unsigned_abs().into()))
            .join(" ")
    )
}

fn brief(out: &mut impl Write, jobs: &[Job]) -> io::Result<()> {
    let widths = [-25, -16, -15, 8, -1, -15];
    heading(
        out,
        widths,
        ["Job ID", "Name", "User", "Time Use", "S", "Queue"],
    )?;
    jobs.iter().try_for_each(|job| {
        let time = elapsed(job).unwrap_or("0".into());
        writeln!(
            out,
            "{}",
            row(
                widths,
                [
                    &full_id(job),
                    &name(job),
                    job.owner.as_str(),
                    &time,
                    letter(job),
                    &job.queue
                ]
            )
        )
    })
}

fn wide(out: &mut impl Write, jobs: &[Job], options: &Options) -> io::Result<()> {
    let widths = [-23, -11, -8, -16, 6, 5, 6, 9, 9, -1, 9];
    writeln!(
        out,
        "\n{SERVER}:\n{}",
        row(
            widths,
            ["", "", "", "", "", "", "", "Req'd", "Req'd", "", "Elap"]
        )
    )?;
    heading(
        out,
        widths,
        [
            "Job ID", "Username", "Queue", "Jobname", "SessID", "NDS", "TSK", "Memory", "Time",
            "S", "Time",
        ],
    )?;
    let or_dashes =
        |value: Option<String>| value.filter(|text| !text.is_empty()).unwrap_or("--".into());
    for job in jobs {
        let nodes = or_dashes((!job.nodes.is_empty()).then(|| job.nodes.len().to_string()));
        let tasks = (job.ranks * job.threads).to_string();
        let memory = or_dashes(job.memory_mb.map(|memory| format!("{memory}mb")));
        let limit = clock(job.time_limit_s.into());
        let time = or_dashes(elapsed(job));
        let line = row(
            widths,
            [
                &full_id(job),
                job.owner.as_str(),
                &job.queue,
                &name(job),
                "--",
                &nodes,
                &tasks,
                &memory,
                &limit,
                letter(job),
                &time,
            ],
        );
        let extras = [
            options.nodes.then(|| or_dashes(Some(hosts(job)))),
            options.comments.then(|| or_dashes(comment(job))),
        ];
        let separator = if options.one_line { "   " } else { "\n   " };
        writeln!(
            out,
            "{}",
            [line]
                .into_iter()
                .chain(extras.into_iter().flatten())
                .collect::<Vec<_>>()
                .join(separator)
        )?;
    }
    Ok(())
}

fn full(out: &mut impl Write, job: &Job) -> io::Result<()> {
    let exit_status = job.outcome.as_ref().map(|outcome| match outcome.cause {
        skep_model::Cause::MemoryLimit => -10,
        skep_model::Cause::TimeLimit => -11,
        // 256 and SIGTERM.
        skep_model::Cause::Cancelled
        | skep_model::Cause::Dependency
        | skep_model::Cause::Deadlock => 271,
        skep_model::Cause::Completed => 0,
        _ => outcome.exit_code.filter(|&code| code != 0).unwrap_or(1),
    });
    let attributes = [
        ("Job_Name", Some(name(job))),
        ("Job_Owner", Some(format!("{}@{SERVER}", job.owner))),
        ("resources_used.walltime", elapsed(job)),
        ("job_state", Some(letter(job).into())),
        ("queue", Some(job.queue.clone())),
        ("server", Some(SERVER.into())),
        (
            "exec_host",
            Some(hosts(job)).filter(|hosts| !hosts.is_empty()),
        ),
        ("Account_Name", job.group.as_ref().map(ToString::to_string)),
        (
            "depend",
            Some(
                job.depends_on
                    .iter()
                    .map(ToString::to_string)
                    .collect::<Vec<_>>()
                    .join(","),
            )
            .filter(|list| !list.is_empty()),
        ),
        (
            "Execution_Time",
            job.earliest_start.map(|time| time.to_string()),
        ),
        ("qtime", Some(job.submitted_at.to_string())),
        (
            "Resource_List.mem",
            job.memory_mb.map(|memory| format!("{memory}mb")),
        ),
        (
            "Resource_List.procs",
            Some((job.ranks * job.threads).to_string()),
        ),
        (
            "Resource_List.walltime",
            Some(clock(job.time_limit_s.into())),
        ),
        ("comment", comment(job)),
        ("exit_status", exit_status.map(|status| status.to_string())),
        ("start_time", job.started_at.map(|time| time.to_string())),
        ("comp_time", job.finished_at.map(|time| time.to_string())),
    ];
    writeln!(out, "Job Id: {}", full_id(job))?;
    attributes.into_iter().try_for_each(|(name, value)| {
        value.map_or(Ok(()), |value| writeln!(out, "    {name} = {value}"))
    })?;
    writeln!(out)
}

/// Counts everybody's jobs, and each member of an array.
fn queues(out: &mut impl Write, queues: &[Queue], jobs: &[JobSummary]) -> io::Result<()> {
    let widths = [-16, 5, 5, 5, 5, 5, 5, 5, 5, 5, 5, -1, 5];
    heading(
        out,
        widths,
        [
            "Queue", "Max", "Tot", "Ena", "Str", "Que", "Run", "Hld", "Wat", "Trn", "Ext", "T",
            "Cpt",
        ],
    )?;
    for Queue { name, .. } in queues {
        let [mut queued, mut running, mut held, mut timed] = [0; 4];
        for job in jobs.iter().filter(|job| job.queue == *name) {
            let alone = (
                u32::from(job.started_at.is_some()),
                u32::from(job.started_at.is_none()),
            );
            let (run, wait) = job
                .array
                .as_ref()
                .map_or(alone, |array| (array.running, array.waiting));
            running += run;
            *match waiting_letter(job.waiting.as_ref()) {
                "H" => &mut held,
                "W" => &mut timed,
                _ => &mut queued,
            } += wait;
        }
        let [all, queued, running, held, timed] = [
            queued + running + held + timed,
            queued,
            running,
            held,
            timed,
        ]
        .map(|jobs| jobs.to_string());
        writeln!(
            out,
            "{}",
            row(
                widths,
                [
                    name.as_str(),
                    "0",
                    &all,
                    "yes",
                    "yes",
                    &queued,
                    &running,
                    &held,
                    &timed,
                    "0",
                    "0",
                    "E",
                    "0"
                ]
            )
        )?;
    }
    Ok(())
}
