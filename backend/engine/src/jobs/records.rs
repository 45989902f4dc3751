//! Lists many jobs briefly, as Slurm's `squeue` and `sacct` need them.

use std::path::Path;

use skep_model::{Action, Job, JobId, JobState, Shape, Timestamp, User, WaitReason, Waiting};
use skep_protocol::rest::{ArrayPart, JobRecord, List, MemberId, RecordFilter};
use skep_queue::QueueSnapshot;
use skep_scheduler::Request;
use skep_store::JobScan;

use crate::access::{ListFilter, Resource, may};
use crate::cluster::schedule::gpu_count;
use crate::jobs::lookup::Jobs;
use crate::support::now;
use crate::support::paging::parse_cursor;
use crate::{Error, Result};

/// A page covers this many stored jobs.
const PAGE_SIZE: u32 = 10_000;
/// A job that works on a copy finds that copy here.
const COPY_FOLDER: &str = "/job";

impl Jobs {
    /// Lists records in the order of their ids.
    pub async fn records(&self, actor: &User, filter: &RecordFilter) -> Result<List<JobRecord>> {
        let mut owner = match ListFilter::of(actor) {
            ListFilter::Everybody => None,
            ListFilter::Only(user) => Some(user.id),
        };
        if let Some(name) = &filter.owner {
            match self.store.user_named(name).await? {
                Some(named) if owner.is_none_or(|only| only == named.id) => owner = Some(named.id),
                _ => return Ok(Vec::new().into()),
            }
        }
        let scan = JobScan {
            owner,
            ids: filter.ids.as_deref().map(parse_ids).transpose()?,
            names: filter
                .names
                .as_deref()
                .map(|list| list.split(',').map(String::from).collect()),
            ended_since: filter.ended_since,
            after: parse_cursor(&filter.cursor)?,
            limit: PAGE_SIZE,
        };

        let snapshot = self.feed.snapshot();
        let now = now();
        let mut items = Vec::new();
        let mut scanned = 0;
        let mut next = None;
        self.store
            .scan_jobs(&scan, |job| {
                scanned += 1;
                if scanned == PAGE_SIZE {
                    next = Some(job.id.to_string());
                }
                if !may(actor, Action::View, Resource::from(&job)) {
                    return;
                }
                let record = if job.is_group() {
                    unmade_members(job, &snapshot, now)
                } else {
                    Some(record(job, &snapshot, now))
                };
                items.extend(record.filter(|record| is_recent_enough(record, &scan)));
            })
            .await?;
        Ok(List { items, next })
    }
}

fn parse_ids(list: &str) -> Result<Vec<JobId>> {
    let ids: std::result::Result<_, _> = list.split(',').map(str::parse).collect();
    ids.map_err(|_| Error::invalid("ids must be numbers, with commas between them."))
}

/// The unmade members of a group may have ended long before the group does.
fn is_recent_enough(record: &JobRecord, scan: &JobScan) -> bool {
    let Some(end) = record.finished_at else {
        return true;
    };
    scan.ids.is_some() || scan.ended_since.is_some_and(|since| end >= since)
}

/// Returns one record for all of a group's members that are not stored by themselves.
fn unmade_members(group: Job, snapshot: &QueueSnapshot, now: Timestamp) -> Option<JobRecord> {
    let variants = group.plan.job_group.clone()?;
    let id = group.id;

    let mut members = Vec::new();
    let example = match &group.progress {
        Some(progress) => {
            for place in progress.unmade.iter().cloned().flatten() {
                members.push(MemberId {
                    index: variants.indices().at(place)?,
                    id: Some(progress.id_at(place)),
                });
            }
            Job {
                spec: group.spec.clone(),
                ..group.unmade_member(members.first()?.id?)?
            }
        }
        None => {
            let indices = (0..).map_while(|place| variants.indices().at(place));
            members.extend(indices.map(|index| MemberId { index, id: None }));
            group
        }
    };
    Some(JobRecord {
        id,
        array: Some(ArrayPart {
            id,
            limit: variants.limit,
            members,
        }),
        ..record(example, snapshot, now)
    })
}

/// The snapshot may be a moment older than the job, so the job's own reasons come first.
fn why_it_waits(job: &Job, in_queue: Option<&Waiting>, now: Timestamp) -> WaitReason {
    if job.scheduling.held_by.is_some() {
        WaitReason::Held
    } else if !job.scheduling.awaiting.is_empty() {
        WaitReason::Dependency
    } else if job.plan.earliest_start.is_some_and(|start| start > now) {
        WaitReason::EarliestStart
    } else if job.state == JobState::Building {
        WaitReason::Build
    } else {
        in_queue.map_or(WaitReason::QueueOrder, |waiting| waiting.reason)
    }
}

fn starting_folder(job: &Job) -> String {
    let plan = &job.plan;
    let mut folder = match &plan.in_place {
        Some(in_place) => Path::new(&in_place.folder).to_owned(),
        None => Path::new(COPY_FOLDER).join(&plan.root),
    };
    folder.extend(
        plan.batch
            .as_ref()
            .and_then(|batch| batch.mounted_folder.as_ref()),
    );
    folder.components().as_path().to_string_lossy().into()
}

fn node_count(job: &Job) -> u32 {
    match &job.shape {
        _ if !job.placement.is_empty() => job.placement.len() as u32,
        Some(Shape::Shares(shares)) => shares.len() as u32,
        Some(Shape::Packed) | None => job.plan.nodes.unwrap_or(1),
    }
}

fn record(job: Job, snapshot: &QueueSnapshot, now: Timestamp) -> JobRecord {
    let mut waiting = None;
    let mut wait_reason = None;
    if job.is_waiting() {
        waiting = snapshot
            .waiting(job.id)
            .or_else(|| snapshot.waiting(job.submitted_id()));
        wait_reason = Some(why_it_waits(&job, waiting.as_ref(), now));
    }
    let is_blocked = matches!(wait_reason, Some(WaitReason::Held | WaitReason::Dependency));
    let array = job.member.map(|member| ArrayPart {
        id: member.array,
        limit: snapshot
            .job(member.array)
            .and_then(|group| group.plan.job_group.as_ref()?.limit),
        members: vec![MemberId {
            index: member.index,
            id: Some(job.id),
        }],
    });
    let asked_cores = Request::from(&job.plan).cores(job.shape.as_ref().unwrap_or(&Shape::Packed));
    let node_count = node_count(&job);
    let mean_memory_mb = job
        .plan
        .memory_mb
        .map(|total| total.div_ceil(node_count.max(1).into()));
    let batch = job.plan.batch.as_ref();

    JobRecord {
        id: job.id,
        array,
        wait_reason,
        node_count,
        position: waiting.as_ref().and_then(|waiting| waiting.position),
        estimated_start: waiting.and_then(|waiting| waiting.estimated_start),
        eligible_at: (!is_blocked).then(|| job.eligible_at()),
        cores: job.cores().max(asked_cores),
        gpus: gpu_count(&job),
        folder: starting_folder(&job),
        stdout: batch.and_then(|batch| batch.stdout.clone()),
        stderr: batch.and_then(|batch| batch.stderr.clone()),
        comment: batch.and_then(|batch| batch.comment.clone()),
        stdin: job
            .plan
            .stdin
            .map(|path| path.to_string())
            .or_else(|| batch?.stdin.clone()),
        batch: job.plan.interaction.is_none(),
        main: job.spec.main.filter(|main| !main.is_empty()),
        name: job.plan.name,
        owner: job.owner_name,
        owner_id: job.owner,
        queue: job.plan.needs.queue,
        group: job.plan.group,
        reservation: job.plan.needs.reservation,
        labels: job.plan.needs.labels,
        hosts: job.plan.needs.hosts,
        state: job.state,
        stopping: job.stopping.is_some(),
        held_by: job.scheduling.held_by,
        awaiting: job.scheduling.awaiting,
        ranks: job.plan.ranks,
        threads: job.plan.threads,
        nodes: job.placement.into_iter().map(|part| part.node).collect(),
        node_memory_mb: job.plan.node_memory_mb.or(mean_memory_mb),
        node_gpus: job.plan.needs.gpus,
        exclusive: job.plan.exclusive,
        requeue: job.plan.may_requeue,
        attempt: job.attempt,
        time_limit_s: job.plan.time_limit_s,
        submitted_at: job.submitted_at,
        started_at: job.started_at,
        finished_at: job.finished_at,
        cause: job.outcome.as_ref().map(|outcome| outcome.cause),
        exit_code: job.outcome.and_then(|outcome| outcome.exit_code),
    }
}
