//! The whole queue, as everybody may see it. Only those who may see a job learn its name.

use std::sync::Arc;

use skep_model::{Action, Job, JobState, Shape, Timestamp, User};
use skep_protocol::rest::{
    ArrayProgress, BookedNode, Booking, JobSummary, List, ReservedTimes, ScheduleFilter, Timeline,
    Window,
};
use skep_queue::QueueSnapshot;
use skep_scheduler::{ClusterView, Request, ScheduledReservation};

use crate::Result;
use crate::access::may;
use crate::queue::feed::QueueFeed;
use crate::support::now;
use crate::support::paging::{MAX_PAGE_SIZE, page_size, parse_cursor};

pub struct ScheduleView {
    pub(crate) feed: Arc<QueueFeed>,
}

/// Counts a group's members by their states. Other jobs have no such counts.
pub(crate) fn group_progress(job: &Job) -> Option<ArrayProgress> {
    let group = job.plan.job_group.as_ref()?;
    let mut counts = ArrayProgress {
        jobs: group.member_count(),
        limit: group.limit,
        ..ArrayProgress::default()
    };
    match &job.progress {
        Some(progress) => {
            counts.waiting = counts.jobs - progress.running - progress.ended();
            counts.running = progress.running;
            counts.succeeded = progress.succeeded;
            counts.failed = progress.failed;
            counts.cancelled = progress.cancelled;
        }
        // The group ended before it was built.
        None if job.state.is_final() => counts.cancelled = counts.jobs,
        None => counts.waiting = counts.jobs,
    }
    Some(counts)
}

fn visible_name(actor: &User, job: &Job) -> Option<String> {
    may(actor, Action::View, job.into()).then(|| job.plan.name.clone())
}

fn is_listed(job: &Job, filter: &ScheduleFilter) -> bool {
    let has_owner = filter
        .owner
        .as_ref()
        .is_none_or(|owner| owner.eq_ignore_ascii_case(job.owner_name.as_str()));
    let is_in_queue = filter
        .queue
        .as_ref()
        .is_none_or(|queue| queue == job.plan.needs.queue.as_str());
    job.member.is_none() && has_owner && is_in_queue
}

/// Counts the cards that the job has, or would have.
pub(crate) fn gpu_count(job: &Job) -> u32 {
    if job.placement.is_empty() {
        Request::from(&job.plan).total_gpus(job.shape.as_ref().unwrap_or(&Shape::Packed))
    } else {
        job.gpus()
    }
}

fn summary(actor: &User, job: &Job, snapshot: &QueueSnapshot) -> JobSummary {
    let asked_cores = Request::from(&job.plan).cores(job.shape.as_ref().unwrap_or(&Shape::Packed));
    JobSummary {
        id: job.id,
        name: visible_name(actor, job),
        owner: job.owner_name.clone(),
        queue: job.plan.needs.queue.clone(),
        state: job.state,
        cores: job.cores().max(asked_cores),
        gpus: gpu_count(job),
        time_limit_s: job.plan.time_limit_s,
        array: group_progress(job),
        submitted_at: job.submitted_at,
        started_at: job.started_at,
        waiting: snapshot.waiting(job.id),
    }
}

fn reserved_times(reserved: &ScheduledReservation, view: &ClusterView) -> ReservedTimes {
    let nodes = view
        .nodes
        .iter()
        .filter(|node| node.is_among(&reserved.terms.nodes));
    let windows = reserved.windows.iter().map(|window| Window {
        start: window.start,
        end: window.end,
    });
    ReservedTimes {
        name: reserved.terms.name.clone(),
        maintenance: reserved.terms.is_maintenance(),
        nodes: nodes.map(|node| node.name.clone()).collect(),
        windows: windows.collect(),
    }
}

impl ScheduleView {
    /// Counts the jobs that [`Self::list`] lists, on all of its pages.
    pub fn count(&self, filter: &ScheduleFilter) -> u64 {
        self.feed
            .snapshot()
            .jobs()
            .filter(|job| is_listed(job, filter))
            .count() as u64
    }

    /// Lists the jobs that run, then those that wait in the order of the queue, and last those that are
    /// being built.
    pub fn list(&self, actor: &User, filter: &ScheduleFilter) -> Result<List<JobSummary>> {
        let size = page_size(filter.limit, MAX_PAGE_SIZE)? as usize;
        let skipped = parse_cursor::<u32>(&filter.cursor)?.unwrap_or(0) as usize;
        let snapshot = self.feed.snapshot();
        let mut jobs: Vec<&Arc<Job>> = snapshot
            .jobs()
            .filter(|job| is_listed(job, filter))
            .collect();
        jobs.sort_by_cached_key(|job| match job.state {
            JobState::Running => 0,
            _ => snapshot.wait_of(job).map_or(u32::MAX, |wait| wait.position),
        });

        let page = jobs.iter().skip(skipped).take(size);
        let end = skipped + size;
        Ok(List {
            items: page.map(|job| summary(actor, job, &snapshot)).collect(),
            next: (jobs.len() > end).then(|| end.to_string()),
        })
    }

    /// Shows the running jobs, the bookings of waiting ones, and the reservations.
    pub fn timeline(&self, actor: &User) -> Timeline {
        let snapshot = self.feed.snapshot();
        let view = &snapshot.view;
        let booking = |job: &Job, start: Timestamp, nodes| Booking {
            id: job.id,
            name: visible_name(actor, job),
            owner: job.owner_name.clone(),
            planned: job.started_at.is_none(),
            followers: snapshot.followers_of(job),
            start,
            end: start.plus_seconds(job.plan.time_limit_s),
            nodes,
        };

        let mut jobs = Vec::new();
        for job in snapshot.jobs() {
            if let Some(start) = job.started_at
                && !job.placement.is_empty()
            {
                let nodes = job.placement.iter().map(|assignment| BookedNode {
                    name: assignment.node.clone(),
                    cores: assignment.resources.cores,
                });
                jobs.push(booking(job, start, nodes.collect()));
            }
        }
        for booked in &snapshot.schedule.bookings {
            if let Some(job) = snapshot.job(booked.job) {
                let nodes = booked.nodes.iter().map(|&(node, cores)| BookedNode {
                    name: view.nodes[node].name.clone(),
                    cores,
                });
                jobs.push(booking(job, booked.start, nodes.collect()));
            }
        }

        let reservations = view
            .reservations
            .iter()
            .map(|reserved| reserved_times(reserved, view));
        Timeline {
            now: now(),
            jobs,
            reservations: reservations.collect(),
        }
    }
}
