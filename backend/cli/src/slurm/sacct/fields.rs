//! The fields that `sacct` can show.

use skep_protocol::rest::JobRecord;

use crate::output::{join_with, or_blank};
use crate::slurm::CLUSTER;
use crate::slurm::records::{self, elapsed_s, full_id};
use crate::slurm::state::{self, COMPLETING, ExitStatus, RUNNING, State};
use crate::slurm::times::{Times, full_duration};

const UNKNOWN: &str = "Unknown";

/// One line of the listing.
pub(super) struct Row<'a> {
    pub job: &'a JobRecord,
    /// The line is that of the job's script, which Slurm counts as a step.
    pub is_step: bool,
    pub usage: Option<Usage>,
}

/// What a job has used on all of its nodes together.
#[derive(Clone, Copy)]
pub(super) struct Usage {
    pub peak_memory_mb: u64,
    pub mean_memory_mb: u64,
    pub mean_cores: f64,
}

/// The lines on which a field has a value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lines {
    Job,
    Step,
    Both,
}

pub(super) struct Field {
    pub name: &'static str,
    /// As in Slurm, a negative width aligns the text to the left.
    pub width: i32,
    lines: Lines,
    value: fn(&Row, &Times) -> String,
}

impl Field {
    pub fn text(&self, row: &Row, times: &Times) -> String {
        let other_lines = if row.is_step { Lines::Job } else { Lines::Step };
        if self.lines == other_lines {
            String::new()
        } else {
            (self.value)(row, times)
        }
    }

    /// Whether the field takes a request for each job.
    pub fn needs_usage(&self) -> bool {
        ["AveRSS", "MaxRSS", "TotalCPU"].contains(&self.name)
    }
}

const fn both(name: &'static str, width: i32, value: fn(&Row, &Times) -> String) -> Field {
    Field {
        name,
        width,
        lines: Lines::Both,
        value,
    }
}

const fn of_job(name: &'static str, width: i32, value: fn(&Row, &Times) -> String) -> Field {
    Field {
        lines: Lines::Job,
        ..both(name, width, value)
    }
}

const fn of_step(name: &'static str, width: i32, value: fn(&Row, &Times) -> String) -> Field {
    Field {
        lines: Lines::Step,
        ..both(name, width, value)
    }
}

/// Makes a field that Slurm has, and for which Skep has no value.
const fn blank(name: &'static str, width: i32) -> Field {
    both(name, width, |_, _| String::new())
}

pub(super) const FIELDS: &[Field] = &[
    both("Account", 10, |row, _| or_blank(row.job.group.as_ref())),
    blank("AdminComment", 15),
    both("AllocCPUS", 10, |row, _| row.job.cores.to_string()),
    both("AllocNodes", 10, |row, _| row.job.nodes.len().to_string()),
    both("AllocTRES", 10, allocated_resources),
    blank("AveCPU", 10),
    blank("AveDiskRead", 14),
    blank("AveDiskWrite", 14),
    blank("AvePages", 10),
    of_step("AveRSS", 10, |row, _| {
        kibibytes(row.usage.map(|usage| usage.mean_memory_mb))
    }),
    blank("AveVMSize", 10),
    both("Cluster", 10, |_, _| CLUSTER.into()),
    of_job("Comment", 14, |row, _| or_blank(row.job.comment.as_ref())),
    of_job("Constraints", 19, |row, _| join_with("&", &row.job.labels)),
    blank("ConsumedEnergy", 14),
    both("CPUTime", 10, |row, times| {
        full_duration(core_seconds(row, times))
    }),
    both("CPUTimeRAW", 10, |row, times| {
        core_seconds(row, times).to_string()
    }),
    of_job("DerivedExitCode", 15, exit_status),
    both("Elapsed", 10, |row, times| {
        full_duration(elapsed_s(row.job, times.clock.now))
    }),
    both("ElapsedRaw", 10, |row, times| {
        elapsed_s(row.job, times.clock.now).to_string()
    }),
    both("Eligible", 19, |row, times| {
        times.write_or(row.job.eligible_at, UNKNOWN)
    }),
    both("End", 19, |row, times| {
        times.write_or(row.job.finished_at, UNKNOWN)
    }),
    both("ExitCode", 8, exit_status),
    blank("Flags", 19),
    of_job("GID", 6, |row, _| row.job.owner_id.0.to_string()),
    of_job("Group", 9, |row, _| row.job.owner.to_string()),
    both("JobID", -12, |row, _| with_step(full_id(row.job), row)),
    both("JobIDRaw", -12, |row, _| {
        with_step(row.job.id.to_string(), row)
    }),
    both("JobName", 10, name),
    blank("MaxDiskRead", 12),
    blank("MaxDiskWrite", 12),
    blank("MaxPages", 8),
    of_step("MaxRSS", 10, |row, _| {
        kibibytes(row.usage.map(|usage| usage.peak_memory_mb))
    }),
    blank("MaxRSSNode", 10),
    blank("MaxRSSTask", 10),
    blank("MaxVMSize", 10),
    blank("MinCPU", 10),
    both("NCPUS", 10, |row, _| row.job.cores.to_string()),
    both("NNodes", 8, |row, _| row.job.node_count.to_string()),
    both("NodeList", 15, nodes),
    of_step("NTasks", 8, |row, _| row.job.ranks.to_string()),
    of_job("Partition", 10, |row, _| row.job.queue.to_string()),
    of_job("Priority", 10, |row, _| {
        records::priority(row.job).to_string()
    }),
    blank("QOS", 10),
    of_job("Reason", 22, |row, _| state::reason(row.job).into()),
    both("ReqCPUS", 8, |row, _| row.job.cores.to_string()),
    of_job("ReqMem", 10, |row, _| {
        records::memory(records::total_memory_mb(row.job))
    }),
    both("ReqNodes", 8, |row, _| row.job.node_count.to_string()),
    of_job("ReqTRES", 10, |row, _| records::resources(row.job)),
    of_job("Reservation", 20, |row, _| {
        or_blank(row.job.reservation.as_ref())
    }),
    of_job("Reserved", 10, time_in_queue),
    both("Start", 19, |row, times| {
        times.write_or(row.job.started_at, UNKNOWN)
    }),
    both("State", 10, |row, _| accounted_state(row.job).name.into()),
    both("Submit", 19, |row, times| times.write(row.job.submitted_at)),
    blank("SubmitLine", 20),
    both("Suspended", 10, |_, _| full_duration(0)),
    blank("SystemCPU", 10),
    of_job("Timelimit", 10, |row, _| {
        full_duration(row.job.time_limit_s.into())
    }),
    of_job("TimelimitRaw", 10, |row, _| {
        row.job.time_limit_s.div_ceil(60).to_string()
    }),
    both("TotalCPU", 10, busy_time),
    of_job("UID", 6, |row, _| row.job.owner_id.0.to_string()),
    of_job("User", 9, |row, _| row.job.owner.to_string()),
    blank("UserCPU", 10),
    blank("WCKey", 10),
    of_job("WorkDir", 20, |row, _| row.job.folder.clone()),
];

/// Slurm's accounts know no state between running and having ended.
pub(super) fn accounted_state(job: &JobRecord) -> State {
    match State::of(job) {
        COMPLETING => RUNNING,
        other => other,
    }
}

fn with_step(id: String, row: &Row) -> String {
    if row.is_step { id + ".batch" } else { id }
}

fn name(row: &Row, _: &Times) -> String {
    if row.is_step {
        "batch".into()
    } else {
        row.job.name.clone()
    }
}

fn exit_status(row: &Row, _: &Times) -> String {
    ExitStatus::of(row.job).to_string()
}

fn nodes(row: &Row, _: &Times) -> String {
    if row.job.nodes.is_empty() {
        "None assigned".into()
    } else {
        records::node_list(&row.job.nodes)
    }
}

fn allocated_resources(row: &Row, _: &Times) -> String {
    if row.job.nodes.is_empty() {
        String::new()
    } else {
        records::resources(row.job)
    }
}

fn core_seconds(row: &Row, times: &Times) -> u64 {
    elapsed_s(row.job, times.clock.now) * u64::from(row.job.cores)
}

fn busy_time(row: &Row, times: &Times) -> String {
    let mean_cores = row.usage.map_or(0.0, |usage| usage.mean_cores);
    full_duration((elapsed_s(row.job, times.clock.now) as f64 * mean_cores).round() as u64)
}

fn time_in_queue(row: &Row, times: &Times) -> String {
    let until = row
        .job
        .started_at
        .or(row.job.finished_at)
        .unwrap_or(times.clock.now);
    full_duration(
        row.job
            .eligible_at
            .map_or(0, |eligible| until.since(eligible).as_secs()),
    )
}

fn kibibytes(mebibytes: Option<u64>) -> String {
    or_blank(mebibytes.map(|amount| format!("{}K", amount * 1024)))
}
