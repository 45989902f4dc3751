//! Prints jobs and nodes, as tables for people or as JSON.

use std::io::{self, Write};
use std::time::SystemTime;

use comfy_table::{Table, presets};
use serde::Serialize;
use skep_model::words::{self, join};
use skep_model::{JobId, Timestamp, Waiting};
use skep_protocol::rest::{Job, JobEvent, JobMetrics, List, Plan};

pub(crate) fn print_json(value: &impl Serialize) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::to_string_pretty(value)?)
}

pub(crate) fn print_table<const N: usize>(
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let mut table = Table::new();
    // Names and messages are other people's text, and must not steer this terminal.
    let harmless = |cell: String| cell.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}");
    table
        .load_style(presets::NOTHING)
        .add_rows(rows.into_iter().map(|row| row.map(harmless)));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    writeln!(io::stdout(), "{}", table.trim_fmt())
}

pub(crate) fn print_titled<const N: usize>(
    titles: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    print_table([titles.map(String::from)].into_iter().chain(rows))
}

/// In this machine's zone.
pub(crate) fn local(time: Timestamp) -> String {
    time.in_zone(&jiff::tz::TimeZone::system())
        .strftime("%Y-%m-%d %H:%M:%S")
        .to_string()
}

pub(crate) fn text(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub(crate) fn expected(start: Option<Timestamp>) -> String {
    text(start.map(|start| format!(" Expected start: {}.", local(start))))
}

pub(crate) fn sentence(waiting: &Waiting) -> String {
    format!("{}{}", waiting.message, expected(waiting.estimated_start))
}

fn node_names(job: &Job) -> String {
    job.nodes
        .iter()
        .map(|node| node.as_str())
        .collect::<Vec<_>>()
        .join(",")
}

fn run_time(job: &Job) -> String {
    job.run_time(SystemTime::now().into())
        .map(words::duration)
        .unwrap_or_default()
}

pub(crate) fn submitted(job: &Job, json: bool) -> io::Result<()> {
    if json {
        return print_json(job);
    }
    job.notes
        .iter()
        .chain(job.outcome.iter().map(|outcome| &outcome.message))
        .for_each(|note| eprintln!("skep: {note}"));
    writeln!(io::stdout(), "{}", job.id)
}

pub(crate) fn jobs(jobs: &List<Job>, json: bool) -> io::Result<()> {
    if json {
        return print_json(jobs);
    }
    if jobs.items.is_empty() {
        eprintln!("No jobs. Start one with: skep run hello.c -n 2");
        return Ok(());
    }
    let row = |job: &Job| {
        [
            job.id.to_string(),
            job.name.clone(),
            job.owner.to_string(),
            job.state_word(),
            job.ranks.to_string(),
            node_names(job),
            run_time(job),
            text(
                job.array
                    .as_ref()
                    .map(ToString::to_string)
                    .or(job.member.map(|member| format!("index {}", member.index)))
                    .or(job.waiting.as_ref().map(|waiting| waiting.message.clone())),
            ),
        ]
    };
    print_titled(
        [
            "JOB", "NAME", "OWNER", "STATE", "RANKS", "NODES", "TIME", "",
        ],
        jobs.items.iter().map(row),
    )?;
    if jobs.next.is_some() {
        eprintln!("There are more jobs. List them with --limit.");
    }
    Ok(())
}

pub(crate) async fn show_job(
    client: &skep_client::Client,
    id: JobId,
    json: bool,
) -> anyhow::Result<()> {
    let found = client.job(id, 0).await?;
    Ok(if json {
        print_json(&found)
    } else {
        job(
            &found,
            &client.job_metrics(id).await?,
            &crate::findings::lines(&found, &crate::findings::of(client, &found).await),
        )
    }?)
}

fn job(job: &Job, metrics: &JobMetrics, findings: &[String]) -> io::Result<()> {
    let mean =
        metrics.points.iter().map(|point| point.cores).sum::<f32>() / metrics.points.len() as f32;
    let used = metrics
        .points
        .iter()
        .map(|point| point.memory_mb)
        .max()
        .map(|peak| {
            format!(
                "{mean:.1} of {}, and up to {}",
                words::count(metrics.cores, "core"),
                words::mebibytes(peak)
            )
        });
    let waiting = job.waiting.as_ref();
    let facts = [
        ("Job", format!("{} ({})", job.id, job.name)),
        ("Owner", job.owner.to_string()),
        ("State", job.state_word()),
        ("Array", text(job.array.as_ref())),
        (
            "Array",
            text(
                job.member
                    .map(|member| format!("index {} of job {}", member.index, member.array)),
            ),
        ),
        ("Waiting", text(waiting.map(|waiting| &waiting.message))),
        (
            "Place in queue",
            text(waiting.and_then(|waiting| waiting.position)),
        ),
        (
            "Expected start",
            text(
                waiting
                    .and_then(|waiting| waiting.estimated_start)
                    .map(local),
            ),
        ),
        (
            "Outcome",
            text(job.outcome.as_ref().map(|outcome| &outcome.message)),
        ),
        ("Files", text(job.transfer)),
        ("Findings", findings.join("\n")),
        ("Ranks", job.ranks.to_string()),
        ("Nodes", node_names(job)),
        (
            "Queue",
            job.slurm_job.map_or(job.queue.clone(), |id| {
                format!("{}, as Slurm's job {id}", job.queue)
            }),
        ),
        ("Group", text(job.group.as_ref())),
        ("Asks for nodes", job.node_terms()),
        ("Depends on", join(&job.depends_on)),
        ("Earliest start", text(job.earliest_start.map(local))),
        ("Submitted", local(job.submitted_at)),
        ("Run time", run_time(job)),
        ("Used", text(used)),
        ("Time limit", words::seconds(job.time_limit_s)),
        ("Signal", text(job.spec.signal.as_ref())),
        ("MPI", job.mpi.clone()),
        (
            "Folder",
            Some(job.root.clone())
                .filter(|root| root != ".")
                .unwrap_or_default(),
        ),
        ("Build", job.build_command.clone().unwrap_or_default()),
        ("Run", job.run_command.clone()),
        (
            "Files",
            job.files_removed_at
                .map(|time| format!("removed at {time}, after the retention time"))
                .unwrap_or_default(),
        ),
        (
            "Notes",
            [&job.notes[..], &metrics.remarks].concat().join("\n"),
        ),
    ];
    print_facts(facts)
}

pub(crate) fn history(events: &List<JobEvent>, json: bool) -> io::Result<()> {
    if json {
        print_json(events)
    } else {
        print_table(
            events
                .items
                .iter()
                .map(|event| [local(event.at), event.message.clone()]),
        )
    }
}

pub(crate) fn print_facts<const N: usize>(facts: [(&str, String); N]) -> io::Result<()> {
    print_table(
        facts
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(label, value)| [label.to_owned(), value]),
    )
}

pub(crate) fn plan(plan: &Plan, json: bool) -> io::Result<()> {
    if json {
        return print_json(plan);
    }
    print_facts([
        ("Name", plan.name.clone()),
        ("Files", plan.files.to_string()),
        (
            "Main",
            plan.main
                .as_ref()
                .map(ToString::to_string)
                .unwrap_or_default(),
        ),
        ("Root", plan.root.clone()),
        ("MPI", plan.mpi.clone()),
        ("Build", plan.build_command.clone().unwrap_or_default()),
        ("Run", plan.run_command.clone()),
        ("Size", plan.size()),
        ("Queue", plan.queue.to_string()),
        (
            "Start",
            plan.waiting.as_ref().map_or("at once".into(), sentence),
        ),
        ("Notes", plan.notes.join("\n")),
    ])
}

/// As JSON, or with a row for each item.
pub(crate) fn print_list<T: Serialize, const N: usize>(
    list: &List<T>,
    json: bool,
    titles: [&str; N],
    row: impl Fn(&T) -> [String; N],
) -> io::Result<()> {
    if json {
        print_json(list)
    } else {
        print_titled(titles, list.items.iter().map(row))
    }
}
