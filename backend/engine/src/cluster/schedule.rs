//! The whole queue, as everybody may see it. Only a job's owner and admins learn its name.

use skep_model::{Job, JobState, Shape, Timestamp, User};
use skep_protocol::rest::{
    BookedNode, Booking, JobSummary, List, ReservedTimes, ScheduleFilter, Timeline, Window,
};
use skep_scheduler::{Request, ScheduledReservation};

use crate::jobs::{MAX_PAGE, page, progress};
use crate::{Engine, Result, now};

fn name_for(actor: &User, job: &Job) -> Option<String> {
    actor.may_see(job.owner).then(|| job.plan.name.clone())
}

fn is_listed(job: &Job, filter: &ScheduleFilter) -> bool {
    let is_owners = filter
        .owner
        .as_ref()
        .is_none_or(|owner| owner.eq_ignore_ascii_case(job.owner_name.as_str()));
    let is_in_queue = filter
        .queue
        .as_ref()
        .is_none_or(|queue| queue == job.plan.needs.queue.as_str());
    job.member.is_none() && is_owners && is_in_queue
}

impl Engine {
    /// How many jobs [`Self::schedule`] lists, on all of its pages.
    pub fn count_scheduled(&self, filter: &ScheduleFilter) -> u64 {
        let outlook = self.feeds.outlook();
        outlook
            .entries
            .iter()
            .filter(|entry| is_listed(&entry.job, filter))
            .count() as u64
    }

    /// Lists the jobs that run, then those that wait in the order of the queue, and last those that are being built.
    pub fn schedule(&self, actor: &User, filter: &ScheduleFilter) -> Result<List<JobSummary>> {
        let (limit, skipped) =
            page::<u32>(filter.limit.unwrap_or(MAX_PAGE), filter.cursor.as_deref())?;
        let outlook = self.feeds.outlook();
        let skipped = skipped.unwrap_or(0) as usize;

        let mut jobs: Vec<&Job> = outlook
            .entries
            .iter()
            .map(|entry| &*entry.job)
            .filter(|job| is_listed(job, filter))
            .collect();
        jobs.sort_by_cached_key(|job| match job.state {
            JobState::Running => 0,
            _ => outlook.wait_of(job).map_or(u32::MAX, |wait| wait.position),
        });
        let summary = |job: &&Job| JobSummary {
            id: job.id,
            name: name_for(actor, job),
            owner: job.owner_name.clone(),
            queue: job.plan.needs.queue.clone(),
            state: job.state,
            cores: job
                .cores()
                .max(Request::from(&job.plan).cores(job.shape.as_ref().unwrap_or(&Shape::Packed))),
            time_limit_s: job.plan.time_limit_s,
            array: progress(job),
            submitted_at: job.submitted_at,
            started_at: job.started_at,
            waiting: outlook.waiting(job.id),
        };
        let end = skipped + limit as usize;
        Ok(List {
            items: jobs.iter().take(end).skip(skipped).map(summary).collect(),
            next: (jobs.len() > end).then(|| end.to_string()),
        })
    }

    pub fn timeline(&self, actor: &User) -> Timeline {
        let outlook = self.feeds.outlook();
        let nodes = &outlook.site.nodes;
        let booking = |job: &Job, start: Timestamp, nodes| Booking {
            id: job.id,
            name: name_for(actor, job),
            owner: job.owner_name.clone(),
            planned: job.started_at.is_none(),
            followers: outlook.followers_of(job),
            start,
            end: start.plus_seconds(job.plan.time_limit_s),
            nodes,
        };
        let running = outlook
            .entries
            .iter()
            .map(|entry| &entry.job)
            .filter(|job| !job.placement.is_empty())
            .filter_map(|job| {
                let parts = job.placement.iter().map(|part| BookedNode {
                    name: part.node.clone(),
                    cores: part.resources.cores,
                });
                Some(booking(job, job.started_at?, parts.collect()))
            });
        let planned = outlook.schedule.bookings.iter().filter_map(|booked| {
            let parts = booked.nodes.iter().map(|&(at, cores)| BookedNode {
                name: nodes[at].name.clone(),
                cores,
            });
            Some(booking(
                outlook.job(booked.job)?,
                booked.start,
                parts.collect(),
            ))
        });
        let times =
            |ScheduledReservation { terms, windows }: &ScheduledReservation| ReservedTimes {
                name: terms.name.clone(),
                maintenance: terms.is_maintenance(),
                nodes: nodes
                    .iter()
                    .filter(|node| node.is_among(&terms.nodes))
                    .map(|node| node.name.clone())
                    .collect(),
                windows: windows
                    .iter()
                    .map(|window| Window {
                        start: window.start,
                        end: window.end,
                    })
                    .collect(),
            };
        Timeline {
            now: now(),
            jobs: running.chain(planned).collect(),
            reservations: outlook.site.reservations.iter().map(times).collect(),
        }
    }
}
