//! Finds and lists jobs. A job that the actor may not see does not exist for them.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use skep_model::{Action, Dependency, Event, Job, JobId, JobSpec, JobState, Timestamp, User};
use skep_protocol::rest;
use skep_protocol::rest::{JobFilter, List};
use skep_queue::never_met;
use skep_store::{JobQuery, Store};
use tokio::sync::watch;

use crate::access::{ListFilter, Resource, authorize, may, needs_share, sees_shared_jobs};
use crate::jobs::view::job_view;
use crate::queue::feed::QueueFeed;
use crate::running::RunningJobs;
use crate::support::paging::{page_size, parse_cursor};
use crate::support::text::non_blank;
use crate::{Error, Result};

const MAX_NAME_CHARS: usize = 100;
const DEFAULT_PAGE_SIZE: u32 = 50;

pub struct Jobs {
    pub(crate) store: Store,
    pub(crate) feed: Arc<QueueFeed>,
    pub(crate) running: Arc<RunningJobs>,
}

/// What becomes of a request with a dependency that can no longer be met.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum UnmetDependency {
    Refuse,
    /// The job is accepted, and then cancelled.
    Accept,
}

impl Jobs {
    /// Returns the job, if the actor may take this action on it.
    pub(crate) async fn find(&self, actor: &User, action: Action, id: JobId) -> Result<Job> {
        let job = self
            .store
            .job(id)
            .await?
            .ok_or_else(|| Error::NotFound(format!("job {id}")))?;
        let is_shared = needs_share(actor, &job)
            && self
                .store
                .is_shared_with(job.submitted_id(), actor.id)
                .await?;
        let resource = if is_shared {
            Resource::SharedJob(&job)
        } else {
            Resource::from(&job)
        };
        authorize(actor, action, resource)?;
        if matches!(action, Action::Browse | Action::Rerun) {
            self.check_inherited_files(actor, id).await?;
        }
        Ok(job)
    }

    /// Does as [`Self::find`] does, and also refuses a job whose files have been removed.
    pub(crate) async fn find_with_files(
        &self,
        actor: &User,
        action: Action,
        id: JobId,
    ) -> Result<Job> {
        let job = self.find(actor, action, id).await?;
        if job.files_removed_at.is_some() {
            return Err(Error::WrongState(format!(
                "The files of job {id} have passed the retention time, and are gone."
            )));
        }
        Ok(job)
    }

    pub(crate) fn view(&self, actor: &User, job: Job) -> rest::Job {
        let transfer = self.running.transfer(job.id);
        let awaits_input =
            job.state == JobState::Running && self.running.input_waits.is_waiting(job.id);
        rest::Job {
            awaits_input,
            ..job_view(actor, job, &self.feed.snapshot(), transfer)
        }
    }

    pub async fn get(&self, actor: &User, id: JobId) -> Result<rest::Job> {
        self.full_view(actor, self.find(actor, Action::View, id).await?)
            .await
    }

    /// Does as [`Self::view`] does, and adds the packages of the job's environment.
    pub(crate) async fn full_view(&self, actor: &User, job: Job) -> Result<rest::Job> {
        let mut view = self.view(actor, job);
        if let Some(environment) = &mut view.environment
            && environment.is_built
        {
            let manifest = self
                .store
                .environment(environment.id)
                .await?
                .and_then(|record| record.manifest);
            environment.packages = manifest
                .map(|manifest| manifest.packages)
                .unwrap_or_default();
        }
        Ok(view)
    }

    /// Returns the job once it has ended, or as it is when the timeout has passed.
    pub async fn wait_for_end(
        &self,
        actor: &User,
        id: JobId,
        timeout: Duration,
    ) -> Result<rest::Job> {
        let mut changes = self.watch(id);
        let deadline = tokio::time::Instant::now() + timeout;
        loop {
            let seen = *changes.borrow_and_update();
            let job = self.get(actor, id).await?;
            if job.state.is_final() {
                return Ok(job);
            }
            let next_change = changes.wait_for(|&count| count != seen);
            if tokio::time::timeout_at(deadline, next_change)
                .await
                .is_err()
            {
                return Ok(job);
            }
        }
    }

    /// Wakes when any job changes, and says nothing of which.
    pub fn watch_all(&self) -> watch::Receiver<()> {
        self.running.watchers.watch_all()
    }

    /// Wakes when this job changes, which alters the number, and when it prints.
    pub fn watch(&self, id: JobId) -> watch::Receiver<u64> {
        self.running.watchers.watch(id)
    }

    /// Returns `None` if the filter names an owner or an array whose jobs the actor may not see.
    async fn query_for(&self, actor: &User, filter: &JobFilter) -> Result<Option<JobQuery>> {
        // An array's members are listed for whoever may see the array.
        let lists_shared = filter.shared == Some(true) && filter.array.is_none();
        if lists_shared && !sees_shared_jobs(actor) {
            return Ok(None);
        }
        let only_notebooks = filter.notebook == Some(true);
        if only_notebooks && filter.array.is_some() {
            return Ok(None);
        }
        let mut owner = match ListFilter::of(actor) {
            ListFilter::Only(user) if !lists_shared && filter.array.is_none() => Some(user.id),
            _ => None,
        };
        if let Some(array) = filter.array {
            match self.find(actor, Action::View, array).await {
                Err(Error::NotFound(_)) => return Ok(None),
                found => found?,
            };
        }
        if let Some(name) = &filter.owner {
            match self.store.user_named(name).await? {
                Some(named) if owner.is_none_or(|only| only == named.id) => owner = Some(named.id),
                _ => return Ok(None),
            }
        }

        let name = non_blank(&filter.name);
        if name.is_some_and(|name| name.chars().count() > MAX_NAME_CHARS) {
            return Err(Error::invalid(format!(
                "A job's name has at most {MAX_NAME_CHARS} characters."
            )));
        }
        Ok(Some(JobQuery {
            owner,
            shared_with: lists_shared.then_some(actor.id),
            state: filter.state,
            array: filter.array,
            name: name.map(String::from),
            queue: non_blank(&filter.queue).map(String::from),
            only_notebooks,
            order: filter.sort.unwrap_or_default(),
            ..JobQuery::default()
        }))
    }

    /// Counts the jobs that the filter lets through, on all of their pages.
    pub async fn count(&self, actor: &User, filter: &JobFilter) -> Result<u64> {
        match self.query_for(actor, filter).await? {
            Some(query) => Ok(self.store.count_jobs(&query).await?),
            None => Ok(0),
        }
    }

    pub async fn list(&self, actor: &User, filter: &JobFilter) -> Result<List<rest::Job>> {
        let size = page_size(filter.limit, DEFAULT_PAGE_SIZE)?;
        let cursor = parse_cursor::<JobId>(&filter.cursor)?;
        let Some(mut query) = self.query_for(actor, filter).await? else {
            return Ok(Vec::new().into());
        };

        // In an order by id, the cursor names the last job. In other orders it counts jobs, since the one
        // that it would name may be deleted.
        match cursor {
            Some(last) if query.is_by_id() => query.after = Some(last),
            Some(JobId(skipped)) => query.skipped = skipped.clamp(0, i32::MAX.into()) as u32,
            None => query.skipped = filter.skip.unwrap_or(0).min(i32::MAX as u32),
        }
        // One job more than the page shows whether there is another page.
        query.limit = size + 1;
        let mut jobs = self.store.jobs(&query).await?;
        let has_more = jobs.len() > size as usize;
        jobs.truncate(size as usize);

        let next = match jobs.last() {
            Some(last) if has_more && query.is_by_id() => Some(last.id.to_string()),
            Some(_) if has_more => Some((query.skipped + size).to_string()),
            _ => None,
        };
        Ok(List {
            items: jobs.into_iter().map(|job| self.view(actor, job)).collect(),
            next,
        })
    }

    /// Lists the oldest event first.
    pub async fn history(&self, actor: &User, id: JobId) -> Result<Vec<rest::JobEvent>> {
        let job = self.find(actor, Action::View, id).await?;
        let mut events = self.store.job_events(id).await?;
        // A member that its group has not made has no stored events.
        if events.is_empty() {
            events.push((job.submitted_at, Event::Submitted));
            if let Some((at, outcome)) = job.finished_at.zip(job.outcome) {
                events.push((at, Event::Finished { outcome }));
            }
        }

        events.retain(|(_, event)| !matches!(event, Event::Found { .. }));
        let view = |(at, event): (Timestamp, Event)| rest::JobEvent {
            at,
            kind: <&str>::from(&event).into(),
            message: event.describe(),
        };
        Ok(events.into_iter().map(view).collect())
    }

    /// Returns a spec that would make this job again. For a member of a group, it makes only that member.
    pub(crate) async fn spec_to_repeat(&self, actor: &User, job: &Job) -> Result<JobSpec> {
        if job.plan.builds_environment.is_some() {
            return Err(Error::WrongState(format!(
                "Job {} only builds an environment. Make the environment again, or run the job again that needed it.",
                job.id
            )));
        }
        let Some(member) = job.member else {
            return Ok(job.spec.clone());
        };
        let group = self.find(actor, Action::View, member.array).await?;
        let mut spec = group.spec.changed_by(job.spec.clone());
        if spec.scaling.take().is_some() {
            if group.plan.is_weak_study() {
                spec.args = Some(job.plan.args.clone());
            }
            spec.ranks = Some(job.plan.ranks);
            spec.nodes = job.plan.nodes;
        } else {
            spec.array = Some(member.index.to_string());
        }
        Ok(spec)
    }

    /// Replaces each array index by its member's id, and returns the dependencies that are still open.
    pub(crate) async fn resolve_dependencies(
        &self,
        actor: &User,
        dependencies: &mut [Dependency],
        unmet: UnmetDependency,
    ) -> Result<Vec<Dependency>> {
        let mut open = Vec::new();
        for dependency in dependencies {
            let mut job = self.find_awaited(actor, dependency.job).await?;
            if let Some(index) = dependency.index.take() {
                dependency.job = job.member_with_index(index).ok_or_else(|| Error::invalid(format!("Job {} has no member {index}. An array makes its members once it is built.", job.id)))?;
                job = self.find_awaited(actor, dependency.job).await?;
            }

            match dependency
                .condition
                .is_met(job.state, job.started_at.is_some())
            {
                None => open.push(*dependency),
                Some(false) if unmet == UnmetDependency::Refuse => {
                    let cause = never_met(*dependency, job.state);
                    return Err(Error::invalid(format!(
                        "The job would end at once, with: {cause}"
                    )));
                }
                Some(_) => {}
            }
        }
        Ok(open)
    }

    /// A job starts with the files of those that it waits for, and keeps them from being deleted
    /// meanwhile. So it is not enough that the actor may see them.
    async fn find_awaited(&self, actor: &User, id: JobId) -> Result<Job> {
        let owner = User {
            confined_to: None,
            ..actor.clone()
        };
        let job = match self.find(&owner, Action::Rerun, id).await {
            Err(Error::NotFound(_) | Error::Forbidden(_)) => Err(Error::invalid(format!(
                "You have no job {id} for this one to wait for."
            ))),
            found => found,
        }?;
        self.check_inherited_files(actor, id).await?;
        Ok(job)
    }

    /// Refuses a job that works on a copy the files of another job, if those may have come from a
    /// home folder. Its own files are exempt, so that it can have a successor.
    async fn check_inherited_files(&self, actor: &User, id: JobId) -> Result<()> {
        const REFUSAL: Error = Error::Forbidden(
            "A job that works on a copy cannot reach, or wait for, another job that may have files \
             from a home folder.",
        );
        let Some(caller) = actor.confined_to else {
            return Ok(());
        };
        let own_array = self.store.job(caller).await?.map(|job| job.submitted_id());
        let mut seen: HashSet<JobId> = own_array.into_iter().chain([caller]).collect();

        // A job passes on what it has inherited itself.
        let mut pending = vec![id];
        while let Some(id) = pending.pop() {
            if !seen.insert(id) {
                continue;
            }
            // Nothing tells where the files of a deleted job came from, or those that a rerun took over.
            let job = self.store.job(id).await?.ok_or(REFUSAL)?;
            if job.plan.has_inherited_files || !may(actor, Action::Rerun, Resource::from(&job)) {
                return Err(REFUSAL);
            }
            if !job.plan.starts_fresh {
                pending.extend(job.plan.depends_on.iter().map(|dependency| dependency.job));
            }
        }
        Ok(())
    }
}
