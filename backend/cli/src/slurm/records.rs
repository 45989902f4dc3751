//! What several commands say about a job's record, in Slurm's forms.

use std::collections::HashMap;
use std::path::Path;

use skep_model::{JobId, NodeName, Timestamp, write_host_list};
use skep_protocol::rest::{ArrayPart, JobRecord};

use super::or_null;
use super::state::{PENDING, State};
use crate::output::join_with;

/// In a job that is no member of an array, `%a` stands for this number.
const NO_INDEX: u32 = 4_294_967_294;

/// `squeue` knows a job for this long after its end, as with Slurm's setting `MinJobAge`.
pub(super) const MIN_JOB_AGE_S: i64 = 300;

pub(super) fn oldest_remembered_end(now: Timestamp) -> Timestamp {
    now.plus_millis(-MIN_JOB_AGE_S * 1000)
}

/// Returns whether the job ended so long ago that Slurm would have it only in its accounts.
pub(super) fn is_forgotten(job: &JobRecord, now: Timestamp) -> bool {
    job.finished_at
        .is_some_and(|end| end < oldest_remembered_end(now))
}

/// Returns `7` for a job, `7_3` for a member of an array, and `7_[4-9%2]` for several.
pub(super) fn full_id(job: &JobRecord) -> String {
    match &job.array {
        None => job.id.to_string(),
        Some(array) if array.members.len() == 1 => format!("{}_{}", array.id, indices(array)),
        Some(array) => format!("{}_[{}]", array.id, indices(array)),
    }
}

/// Returns the id that was printed when the job was submitted.
pub(super) fn submitted_id(job: &JobRecord) -> JobId {
    job.array.as_ref().map_or(job.id, |array| array.id)
}

/// Returns a key that sorts jobs by their full ids.
pub(super) fn id_order(job: &JobRecord) -> (JobId, Option<u32>) {
    let first = job.array.as_ref().and_then(|array| array.members.first());
    (submitted_id(job), first.map(|member| member.index))
}

/// Writes the members' indices as `3`, `1-9:2` or `1,4-6%2`.
pub(super) fn indices(array: &ArrayPart) -> String {
    let all: Vec<u32> = array.members.iter().map(|member| member.index).collect();
    let list = match all[..] {
        [only] => return only.to_string(),
        [first, second, .., last]
            if second - first > 1
                && all
                    .windows(2)
                    .all(|pair| pair[1] - pair[0] == second - first) =>
        {
            format!("{first}-{last}:{}", second - first)
        }
        _ => {
            let runs = all
                .chunk_by(|index, next| next - index == 1)
                .map(|run| match run {
                    [first, .., last] => format!("{first}-{last}"),
                    _ => run[0].to_string(),
                });
            join_with(",", runs)
        }
    };
    match array.limit {
        Some(limit) => format!("{list}%{limit}"),
        None => list,
    }
}

/// Joins the records of an array's members that wait alike, as Slurm shows them on one line.
pub(super) fn join_waiting_members(mut jobs: Vec<JobRecord>) -> Vec<JobRecord> {
    jobs.sort_by_key(id_order);

    let mut joined: Vec<JobRecord> = Vec::new();
    let mut places = HashMap::new();
    for job in jobs {
        let Some(array) = &job.array else {
            joined.push(job);
            continue;
        };
        if State::of(&job) != PENDING || job.attempt > 0 {
            joined.push(job);
            continue;
        }

        let likeness = (
            array.id,
            job.held_by.clone(),
            job.queue.clone(),
            job.time_limit_s,
            job.cores,
        );
        let place = *places.entry(likeness).or_insert(joined.len());
        match joined.get_mut(place) {
            Some(JobRecord {
                id,
                array: Some(first),
                ..
            }) => {
                *id = array.id;
                first.members.extend(&array.members);
                first.members.sort_by_key(|member| member.index);
            }
            _ => joined.push(job),
        }
    }
    joined
}

/// Gives each member of an array a record of its own.
pub(super) fn split_members(jobs: Vec<JobRecord>) -> Vec<JobRecord> {
    let mut split = Vec::new();
    for mut job in jobs {
        let Some(array) = job.array.take() else {
            split.push(job);
            continue;
        };
        for &member in &array.members {
            split.push(JobRecord {
                array: Some(ArrayPart {
                    members: vec![member],
                    ..array
                }),
                ..job.clone()
            });
        }
    }
    split
}

/// Returns Skep's ids for all that the record stands for. The members of an array that is still
/// being built have none, so then the result is `None`.
pub(super) fn own_ids(job: &JobRecord) -> Option<Vec<JobId>> {
    match &job.array {
        None => Some(vec![job.id]),
        Some(array) => array.members.iter().map(|member| member.id).collect(),
    }
}

pub(super) fn node_list(nodes: &[NodeName]) -> String {
    write_host_list(nodes.iter().map(NodeName::as_str))
}

pub(super) fn elapsed_s(job: &JobRecord, now: Timestamp) -> u64 {
    job.started_at.map_or(0, |start| {
        job.finished_at.unwrap_or(now).since(start).as_secs()
    })
}

/// Returns the time at which the job started, or is expected to.
pub(super) fn start(job: &JobRecord) -> Option<Timestamp> {
    job.started_at.or(job.estimated_start)
}

/// Returns the time at which the job ended, or must end.
pub(super) fn end(job: &JobRecord) -> Option<Timestamp> {
    job.finished_at
        .or(start(job).map(|start| start.plus_seconds(job.time_limit_s)))
}

/// Returns a number that is higher for a job that starts sooner. As in Slurm, it is 0 for a job
/// that is held.
pub(super) fn priority(job: &JobRecord) -> u32 {
    const HIGHEST: u32 = 1_000_000;
    match job.position {
        _ if job.held_by.is_some() => 0,
        Some(position) => HIGHEST.saturating_sub(position).max(1),
        None => 1,
    }
}

/// Returns how often the job has been sent back to the queue.
pub(super) fn restarts(job: &JobRecord) -> u32 {
    job.attempt.saturating_sub(job.started_at.is_some().into())
}

pub(super) fn dependencies(job: &JobRecord) -> String {
    let unfulfilled = job
        .awaiting
        .iter()
        .map(|dependency| format!("{dependency}(unfulfilled)"));
    or_null(Some(join_with(",", unfulfilled)))
}

pub(super) fn features(job: &JobRecord) -> String {
    or_null(Some(join_with("&", &job.labels)))
}

/// Writes an amount of memory as `100M` or `4G`.
pub(super) fn memory(mebibytes: Option<u64>) -> String {
    match mebibytes {
        None | Some(0) => "0".into(),
        Some(amount) if amount.is_multiple_of(1024) => format!("{}G", amount / 1024),
        Some(amount) => format!("{amount}M"),
    }
}

pub(super) fn total_memory_mb(job: &JobRecord) -> Option<u64> {
    job.node_memory_mb
        .map(|each| each * u64::from(job.node_count))
}

/// Lists what the job has or asks for, as Slurm's "trackable resources".
pub(super) fn resources(job: &JobRecord) -> String {
    let mut parts = vec![format!("cpu={}", job.cores)];
    if let Some(total) = total_memory_mb(job) {
        parts.push(format!("mem={}", memory(Some(total))));
    }
    parts.push(format!("node={}", job.node_count));
    if let Some(gpus) = &job.node_gpus {
        parts.push(format!("gres/gpu={}", job.gpus));
        parts.extend(
            gpus.model()
                .map(|model| format!("gres/gpu:{model}={}", job.gpus)),
        );
    }
    parts.join(",")
}

/// Returns the generic resources that the job asked for on each node, such as `gres:gpu:a100:2`.
pub(super) fn node_gres(job: &JobRecord) -> Option<String> {
    job.node_gpus
        .as_ref()
        .map(|gpus| format!("gres:gpu:{gpus}"))
}

/// Returns the whole path of one of the job's files, with the commonest patterns filled in.
pub(super) fn file_path(job: &JobRecord, pattern: Option<&str>) -> String {
    let Some(pattern) = pattern else {
        return "/dev/null".into();
    };
    let index = match job.array.as_ref().map(|array| &array.members[..]) {
        Some([only]) => only.index,
        _ => NO_INDEX,
    };
    let fill = |part: &str| {
        part.replace("%j", &job.id.to_string())
            .replace("%A", &submitted_id(job).to_string())
            .replace("%a", &index.to_string())
            .replace("%u", job.owner.as_str())
            .replace("%x", &job.name)
    };
    let name = join_with("%", pattern.split("%%").map(fill));
    Path::new(&job.folder).join(name).to_string_lossy().into()
}
