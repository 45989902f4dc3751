//! Looking at jobs, and ending them. Somebody else's job does not exist, except for an admin.

use std::time::Duration;

use skep_model::{Event, GroupProgress, Job, JobId, JobState, User, WaitReason, Waiting};
use skep_protocol::rest::{self, JobFilter, List};
use skep_store::JobQuery;
use tokio::sync::watch;

use crate::owner::Command;
use crate::{Engine, Error, Result};

const MAX_SOUGHT_CHARS: usize = 100;
const DEFAULT_PAGE: u32 = 50;
pub(crate) const MAX_PAGE: u32 = 1000;

pub(crate) fn shown_folder(folder: &str) -> String {
    if folder.is_empty() { "." } else { folder }.to_owned()
}

pub(crate) fn progress(job: &Job) -> Option<rest::ArrayProgress> {
    let jobs = job.run_count();
    let limit = job.plan.job_group.as_ref()?.limit;
    let none = rest::ArrayProgress {
        jobs,
        limit,
        ..Default::default()
    };
    Some(match job.progress {
        Some(
            ref progress @ GroupProgress {
                running,
                succeeded,
                failed,
                cancelled,
                ..
            },
        ) => rest::ArrayProgress {
            waiting: jobs - running - progress.ended(),
            running,
            succeeded,
            failed,
            cancelled,
            ..none
        },
        None if job.state.is_final() => rest::ArrayProgress {
            cancelled: jobs,
            ..none
        },
        None => rest::ArrayProgress {
            waiting: jobs,
            ..none
        },
    })
}

/// A page's size, and where it begins.
pub(crate) fn page<T: std::str::FromStr>(
    limit: u32,
    cursor: Option<&str>,
) -> Result<(u32, Option<T>)> {
    if !(1..=MAX_PAGE).contains(&limit) {
        return Err(Error::invalid(format!(
            "limit must be from 1 to {MAX_PAGE}."
        )));
    }
    let cursor = cursor.map(str::parse).transpose();
    Ok((
        limit,
        cursor.map_err(|_| Error::invalid("cursor must be the next of an earlier page."))?,
    ))
}

impl Engine {
    pub(crate) async fn visible_job(&self, actor: &User, id: JobId) -> Result<Job> {
        self.store
            .job(id)
            .await?
            .filter(|job| actor.may_see(job.owner))
            .ok_or_else(|| Error::NotFound(format!("job {id}")))
    }

    pub(crate) async fn job_with_files(&self, actor: &User, id: JobId) -> Result<Job> {
        let gone = || {
            Error::WrongState(format!(
                "The files of job {id} have passed the retention time, and are gone."
            ))
        };
        Some(self.visible_job(actor, id).await?)
            .filter(|job| job.files_removed_at.is_none())
            .ok_or_else(gone)
    }

    pub(crate) fn view(&self, actor: &User, mut job: Job) -> rest::Job {
        // The outlook may be a moment older or newer than the row.
        let waits = job.is_waiting() || (job.progress.is_some() && !job.state.is_final());
        let unexplained = || Waiting {
            reason: WaitReason::QueueOrder,
            message: "Waiting for its turn in the queue.".into(),
            position: None,
            estimated_start: None,
        };
        let outlook = self.feeds.outlook();
        let mut waiting = None;
        if waits && job.builder.is_none() {
            waiting = outlook
                .waiting(job.id)
                .or_else(|| outlook.waiting_in_array(job.member?.array, job.id));
        }
        if let Some(waiting) = &mut waiting {
            outlook.add_own_jobs_in_the_way(waiting, &job, actor.id);
        }
        let waiting = waiting
            .or_else(|| matches!(job.state, JobState::Queued | JobState::Held).then(unexplained));
        rest::Job {
            slurm_job: job
                .scheduling
                .allocation
                .as_ref()
                .and_then(|allocation| allocation.slurm_id),
            transfer: if job.state.is_final() {
                None
            } else {
                self.feeds.transfer(job.id)
            },
            run_command: skep_intake::run_command(&job.plan),
            array: progress(&job),
            held_by: job.scheduling.held_by.filter(|_| waits),
            id: job.id,
            name: job.plan.name,
            owner: job.owner_name,
            state: job.state,
            stopping: job.stopping.is_some(),
            ranks: job.plan.ranks,
            threads: job.plan.threads,
            nodes: job.placement.into_iter().map(|part| part.node).collect(),
            time_limit_s: job.plan.time_limit_s,
            memory_mb: job.plan.memory_mb,
            queue: job.plan.needs.queue.to_string(),
            group: job.plan.group,
            exclusive: job.plan.exclusive,
            labels: job.plan.needs.labels,
            hosts: job.plan.needs.hosts,
            reservation: job.plan.needs.reservation,
            earliest_start: job.plan.earliest_start,
            depends_on: job.plan.depends_on,
            member: job.member,
            mpi: job.plan.needs.mpi,
            root: shown_folder(&job.plan.root),
            attempt: job.attempt,
            submitted_at: job.submitted_at,
            started_at: job.started_at,
            finished_at: job.finished_at,
            files_removed_at: job.files_removed_at,
            folder_kept_until: job.folder_kept_until.take_if(|until| *until > crate::now()),
            waiting,
            outcome: job.outcome,
            notes: job.notes,
            build_command: job.plan.build,
            build_reused_from: job.build_reused_from,
            spec: job.spec,
        }
    }

    pub async fn job(&self, actor: &User, id: JobId) -> Result<rest::Job> {
        Ok(self.view(actor, self.visible_job(actor, id).await?))
    }

    /// The job once it has ended, or as it is when `patience` runs out.
    pub async fn wait_for_job(
        &self,
        actor: &User,
        id: JobId,
        patience: Duration,
    ) -> Result<rest::Job> {
        let mut changes = self.feeds.watch(id);
        let deadline = tokio::time::Instant::now() + patience;
        loop {
            let seen = *changes.borrow_and_update();
            let job = self.job(actor, id).await?;
            if job.state.is_final()
                || tokio::time::timeout_at(deadline, changes.wait_for(|&count| count != seen))
                    .await
                    .is_err()
            {
                return Ok(job);
            }
        }
    }

    /// Returns `None` if the filter names an owner whose jobs the actor may not see.
    async fn job_query(&self, actor: &User, filter: &JobFilter) -> Result<Option<JobQuery>> {
        let owner = match &filter.owner {
            None => (!actor.is_admin()).then_some(actor.id),
            Some(name) => match self.store.user_named(name).await? {
                Some(owner) if actor.may_see(owner.id) => Some(owner.id),
                _ => return Ok(None),
            },
        };
        let given = |text: &Option<String>| {
            text.as_deref()
                .map(str::trim)
                .filter(|text| !text.is_empty())
                .map(String::from)
        };
        let name = given(&filter.name);
        if name
            .as_ref()
            .is_some_and(|name| name.chars().count() > MAX_SOUGHT_CHARS)
        {
            return Err(Error::invalid(format!(
                "A job's name has at most {MAX_SOUGHT_CHARS} characters."
            )));
        }
        Ok(Some(JobQuery {
            owner,
            state: filter.state,
            array: filter.array,
            name,
            queue: given(&filter.queue),
            order: filter.sort.unwrap_or_default(),
            ..JobQuery::default()
        }))
    }

    /// How many jobs the filter lets through, on all of their pages.
    pub async fn count_jobs(&self, actor: &User, filter: &JobFilter) -> Result<u64> {
        match self.job_query(actor, filter).await? {
            Some(query) => Ok(self.store.count_jobs(&query).await?),
            None => Ok(0),
        }
    }

    pub async fn jobs(&self, actor: &User, filter: &JobFilter) -> Result<List<rest::Job>> {
        let (limit, cursor) = page::<JobId>(
            filter.limit.unwrap_or(DEFAULT_PAGE),
            filter.cursor.as_deref(),
        )?;
        let Some(mut query) = self.job_query(actor, filter).await? else {
            return Ok(Vec::new().into());
        };
        query.limit = limit + 1;
        if cursor.is_none() {
            query.skipped = filter.skip.unwrap_or(0).min(i32::MAX as u32);
        }

        // In other orders the cursor counts jobs, since the one that it would name may be deleted.
        match cursor {
            Some(count) if !query.is_by_id() => {
                query.skipped = count.0.clamp(0, i32::MAX.into()) as u32
            }
            last => query.after = last,
        }
        let mut jobs = self.store.jobs(&query).await?;
        let has_more = jobs.len() > limit as usize;
        jobs.truncate(limit as usize);
        let cursor = |last: &Job| {
            if query.is_by_id() {
                last.id.to_string()
            } else {
                (query.skipped + limit).to_string()
            }
        };
        let next = jobs.last().filter(|_| has_more).map(cursor);
        Ok(List {
            items: jobs.into_iter().map(|job| self.view(actor, job)).collect(),
            next,
        })
    }

    /// Oldest first.
    pub async fn history(&self, actor: &User, id: JobId) -> Result<Vec<rest::JobEvent>> {
        let job = self.visible_job(actor, id).await?;
        let view = |(at, event): (_, Event)| rest::JobEvent {
            at,
            kind: <&str>::from(&event).into(),
            message: event.describe(),
        };
        let mut events = self.store.job_events(id).await?;
        if events.is_empty() {
            // It is a member of an array that has not made it.
            events.push((job.submitted_at, Event::Submitted));
            events.extend(
                job.finished_at
                    .zip(job.outcome)
                    .map(|(at, outcome)| (at, Event::Finished { outcome })),
            );
        }
        Ok(events
            .into_iter()
            .filter(|(_, event)| !matches!(event, Event::Found { .. }))
            .map(view)
            .collect())
    }

    /// Wakes when any job changes, and says nothing of which.
    pub fn watch_jobs(&self) -> watch::Receiver<()> {
        self.feeds.any_job.subscribe()
    }

    /// Wakes when this job changes, which alters the number, and when it prints.
    pub fn watch_job(&self, id: JobId) -> watch::Receiver<u64> {
        self.feeds.watch(id)
    }

    /// Returns once the request is on disk. A running job ends when its nodes confirm.
    pub async fn cancel(&self, actor: &User, id: JobId) -> Result<rest::Job> {
        let job @ Job { state, .. } = self.visible_job(actor, id).await?;
        if state.is_final() && state != JobState::Cancelled {
            return Err(Error::WrongState(format!("Job {id} has already {state}.")));
        }
        self.owner
            .ask(Command::Cancel {
                job: id,
                by: actor.name.clone(),
            })
            .await?;
        self.record_on_job(actor, &job, "cancelled").await;
        self.job(actor, id).await
    }

    /// Returns once the signal is on its way to the job's nodes.
    pub async fn signal(
        &self,
        actor: &User,
        id: JobId,
        request: rest::SendSignal,
    ) -> Result<rest::Job> {
        let job = self.visible_job(actor, id).await?;
        if let Some(transfer) = self.feeds.transfer(id) {
            return Err(Error::WrongState(format!(
                "Job {id} has no processes just now. {transfer}"
            )));
        }
        let by = actor.name.clone();
        self.owner
            .ask(Command::Signal {
                job: id,
                by,
                request,
            })
            .await?;
        self.record_on_job(actor, &job, "signalled").await;
        self.job(actor, id).await
    }

    pub async fn delete_job(&self, actor: &User, id: JobId) -> Result<()> {
        let job = self.visible_job(actor, id).await?;
        if let Some(member) = job.member {
            return Err(Error::WrongState(format!(
                "Job {id} is part of the array {0}. Delete job {0}, and all of them go.",
                member.array
            )));
        } else if job.state.is_final()
            && let Some(heir) = self.store.heir_of(id).await?
        {
            return Err(Error::WrongState(format!(
                "Job {heir} is to start with the files of job {id}. Delete it once that job has started, or cancel that job first."
            )));
        } else if !self.store.delete_finished_job(&job).await? {
            return Err(Error::WrongState(format!(
                "Job {id} has not ended. Cancel it first."
            )));
        }
        self.feeds.jobs_changed([id]);
        self.record_on_job(actor, &job, "deleted").await;
        Ok(())
    }
}
