//! Writes jobs in the three formats of `qstat`: brief, wide and full.

use std::io::{self, Write};

use skep_model::{Cause, Outcome, Timestamp};
use skep_protocol::rest::Job;

use super::Options;
use super::columns::{Column, left, right, row, write_heading};
use super::state::TorqueState;
use crate::output::join_with;
use crate::torque::hms;
use crate::torque::job_ids::{SERVER, full_id};

const BRIEF_COLUMNS: [Column; 6] = [
    left("Job ID", 25),
    left("Name", 16),
    left("User", 15),
    right("Time Use", 8),
    left("S", 1),
    left("Queue", 15),
];

const WIDE_COLUMNS: [Column; 11] = [
    left("Job ID", 23),
    left("Username", 11),
    left("Queue", 8),
    left("Jobname", 16),
    right("SessID", 6),
    right("NDS", 5),
    right("TSK", 6),
    right("Memory", 9),
    right("Time", 9),
    left("S", 1),
    right("Time", 9),
];

pub(super) fn write(
    out: &mut impl Write,
    jobs: &[Job],
    options: &Options,
    now: Timestamp,
) -> io::Result<()> {
    if jobs.is_empty() {
        Ok(())
    } else if options.full {
        jobs.iter().try_for_each(|job| write_full(out, job, now))
    } else if options.is_wide() {
        write_wide(out, jobs, options, now)
    } else {
        write_brief(out, jobs, now)
    }
}

fn write_brief(out: &mut impl Write, jobs: &[Job], now: Timestamp) -> io::Result<()> {
    write_heading(out, &BRIEF_COLUMNS)?;
    for job in jobs {
        let cells = [
            &full_id(job),
            &name(job),
            job.owner.as_str(),
            &elapsed(job, now).unwrap_or("0".into()),
            TorqueState::of(job).letter(),
            &job.queue,
        ];
        writeln!(out, "{}", row(&BRIEF_COLUMNS, cells))?;
    }
    Ok(())
}

fn write_wide(
    out: &mut impl Write,
    jobs: &[Job],
    options: &Options,
    now: Timestamp,
) -> io::Result<()> {
    let upper_titles = ["", "", "", "", "", "", "", "Req'd", "Req'd", "", "Elap"];
    writeln!(out, "\n{SERVER}:\n{}", row(&WIDE_COLUMNS, upper_titles))?;
    write_heading(out, &WIDE_COLUMNS)?;

    let separator = if options.one_line { "   " } else { "\n   " };
    for job in jobs {
        let node_count = (!job.nodes.is_empty()).then(|| job.nodes.len().to_string());
        let cells = [
            &full_id(job),
            job.owner.as_str(),
            &job.queue,
            &name(job),
            "--",
            &or_dashes(node_count),
            &processors(job),
            &or_dashes(memory(job)),
            &hms(job.time_limit_s.into()),
            TorqueState::of(job).letter(),
            &or_dashes(elapsed(job, now)),
        ];

        write!(out, "{}", row(&WIDE_COLUMNS, cells))?;
        if options.nodes {
            write!(out, "{separator}{}", or_dashes(hosts(job)))?;
        }
        if options.comments {
            write!(out, "{separator}{}", or_dashes(comment(job)))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn write_full(out: &mut impl Write, job: &Job, now: Timestamp) -> io::Result<()> {
    let time = |time: Option<Timestamp>| time.map(|time| time.to_string());
    let dependencies = (!job.depends_on.is_empty()).then(|| join_with(",", &job.depends_on));
    let exit_status = job.outcome.as_ref().map(exit_status);
    let attributes = [
        ("Job_Name", Some(name(job))),
        ("Job_Owner", Some(format!("{}@{SERVER}", job.owner))),
        ("resources_used.walltime", elapsed(job, now)),
        ("job_state", Some(TorqueState::of(job).letter().into())),
        ("queue", Some(job.queue.clone())),
        ("server", Some(SERVER.into())),
        ("exec_host", hosts(job)),
        ("Account_Name", job.group.as_ref().map(ToString::to_string)),
        ("depend", dependencies),
        ("Execution_Time", time(job.earliest_start)),
        ("qtime", Some(job.submitted_at.to_string())),
        ("Resource_List.mem", memory(job)),
        (
            "Resource_List.gpus",
            job.gpus.as_ref().map(|gpus| gpus.count.to_string()),
        ),
        ("Resource_List.procs", Some(processors(job))),
        ("Resource_List.walltime", Some(hms(job.time_limit_s.into()))),
        ("comment", comment(job)),
        ("exit_status", exit_status.map(|status| status.to_string())),
        ("start_time", time(job.started_at)),
        ("comp_time", time(job.finished_at)),
    ];

    writeln!(out, "Job Id: {}", full_id(job))?;
    for (name, value) in attributes {
        if let Some(value) = value {
            writeln!(out, "    {name} = {value}")?;
        }
    }
    writeln!(out)
}

/// Returns the status that Torque gives to a job that ended in this way.
fn exit_status(outcome: &Outcome) -> i32 {
    const SIGTERM: i32 = 15;
    match outcome.cause {
        Cause::Completed => 0,
        Cause::MemoryLimit => -10,
        Cause::TimeLimit => -11,
        Cause::Cancelled | Cause::Dependency | Cause::Deadlock => 256 + SIGTERM,
        _ => outcome.exit_code.filter(|&code| code != 0).unwrap_or(1),
    }
}

/// Returns the job's name without blanks, since scripts split these lines at blanks.
fn name(job: &Job) -> String {
    let name = job.name.replace(char::is_whitespace, "_");
    match job.member {
        Some(member) => format!("{name}-{}", member.index),
        None => name,
    }
}

fn elapsed(job: &Job, now: Timestamp) -> Option<String> {
    job.run_time(now).map(|time| hms(time.as_secs()))
}

fn processors(job: &Job) -> String {
    (job.ranks * job.threads).to_string()
}

fn memory(job: &Job) -> Option<String> {
    job.memory_mb.map(|memory| format!("{memory}mb"))
}

fn hosts(job: &Job) -> Option<String> {
    (!job.nodes.is_empty()).then(|| join_with("+", &job.nodes))
}

fn comment(job: &Job) -> Option<String> {
    let message = match &job.outcome {
        Some(outcome) => &outcome.message,
        None => &job.waiting.as_ref()?.message,
    };
    Some(message.replace(char::is_control, " "))
}

fn or_dashes(value: Option<String>) -> String {
    value.filter(|text| !text.is_empty()).unwrap_or("--".into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{clock, jobs, written};

    fn output(options: Options) -> String {
        written(|out| write(out, &jobs(), &options, clock().now))
    }

    #[test]
    fn the_brief_format() {
        insta::assert_snapshot!(output(Options::default()));
    }

    #[test]
    fn the_wide_format_with_nodes_and_comments() {
        let options = Options {
            nodes: true,
            comments: true,
            ..Options::default()
        };
        insta::assert_snapshot!(output(options));
    }

    #[test]
    fn the_full_format() {
        let options = Options {
            full: true,
            ..Options::default()
        };
        insta::assert_snapshot!(output(options));
    }
}
