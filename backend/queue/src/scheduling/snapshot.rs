//! The queue as it was after its last full pass. Readers share one snapshot, and never wait for the queue.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use skep_model::words::{count, join};
use skep_model::{
    Job, JobId, JobState, NodeAssignment, NodeName, Setup, Timestamp, UserId, WaitReason, Waiting,
};
use skep_scheduler::{
    Claim, ClusterView, Ledger, Request, Schedule, Wait, choose_shape, oversubscription_note,
};

use crate::Result;
use crate::jobs::submission::check_queue_limit;
use crate::scheduling::feasibility::{check_feasible, unfit_wait};
use crate::scheduling::pass::{PassEntry, run_pass};
use crate::slurm::status::wait_for_slurm;

/// A message names at most this many of the owner's jobs that are in the way.
const MAX_JOBS_NAMED: usize = 3;

#[derive(Default)]
pub struct QueueSnapshot {
    pub view: Arc<ClusterView>,
    pub setup: Arc<Setup>,
    pub schedule: Schedule,
    pub(crate) ledger: Arc<Ledger>,
    /// Every job that has not ended, sorted by id.
    pub(crate) entries: Vec<PassEntry>,
    /// The reasons of the jobs that wait to be built.
    pub(crate) build_waits: HashMap<JobId, Waiting>,
    /// Each user's running jobs. They are found when they are first asked for.
    pub(crate) running_by_owner: OnceLock<HashMap<UserId, Vec<Arc<Job>>>>,
}

impl QueueSnapshot {
    /// Returns every job that has not ended, sorted by id.
    pub fn jobs(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.entries.iter().map(|entry| &entry.job)
    }

    pub fn job(&self, id: JobId) -> Option<&Job> {
        let place = self
            .entries
            .binary_search_by_key(&id, |entry| entry.job.id)
            .ok()?;
        Some(&self.entries[place].job)
    }

    /// Whether the two snapshots give every waiting job the same reason, place and start.
    pub fn has_same_waits_as(&self, other: &Self) -> bool {
        self.schedule == other.schedule
            && self.build_waits == other.build_waits
            && Arc::ptr_eq(&self.view, &other.view)
    }

    /// Returns the members of a group that have been made and have not ended.
    fn members(&self, group: &Job) -> impl DoubleEndedIterator<Item = &Job> + use<'_> {
        let ids = group.member_ids();
        let start = self
            .entries
            .partition_point(|entry| entry.job.id < ids.start);
        let end = self.entries.partition_point(|entry| entry.job.id < ids.end);
        self.entries[start..end].iter().map(|entry| &*entry.job)
    }

    /// Returns the scheduler's answer for a job. For a group, it is that of the member that is first in the queue.
    pub fn wait_of(&self, job: &Job) -> Option<&Wait> {
        let ids = self.members(job).map(|member| member.id).chain([job.id]);
        ids.filter_map(|id| self.schedule.wait_of(id))
            .min_by_key(|wait| wait.position)
    }

    /// Says why a job in the snapshot waits.
    pub fn waiting(&self, id: JobId) -> Option<Waiting> {
        let Some(wait) = self.wait_of(self.job(id)?) else {
            return self.build_waits.get(&id).cloned();
        };
        let mut waiting = Waiting::from(wait);
        if waiting.reason == WaitReason::Held
            && let Some(holder) = &self.job(wait.job)?.scheduling.held_by
        {
            waiting.message = format!("Held by {holder} until it is released.");
        }
        Some(waiting)
    }

    /// Says to `reader` why a job waits. The job may be a member that has not been made yet.
    pub fn explain_wait(&self, job: &Job, reader: UserId) -> Option<Waiting> {
        let mut waiting = self.waiting(job.id).or_else(|| self.waiting_unmade(job))?;
        self.add_own_jobs_in_the_way(&mut waiting, job, reader);
        Some(waiting)
    }

    /// Counts the members of its group that wait right behind this job, and have not been made yet.
    pub fn followers_of(&self, job: &Job) -> u32 {
        let Some(group) = job.member.and_then(|member| self.job(member.array)) else {
            return 0;
        };
        let is_last_made = group.unmade_member(JobId(job.id.0 + 1)).is_some();
        if is_last_made && group.is_led_by(job) {
            group.unmade_waiting()
        } else {
            0
        }
    }

    /// Estimates the place and the start of an unmade member from those of the members before it.
    fn waiting_unmade(&self, member: &Job) -> Option<Waiting> {
        let group = self.job(member.member?.array)?;
        let mut leading = self.members(group).filter(|made| group.is_led_by(made));
        let last = leading.next_back()?;
        let mut waiting = self.waiting(last.id)?;

        let places_behind = (member.id.0 - last.id.0).max(0);
        waiting.position = waiting
            .position
            .map(|position| position.saturating_add(places_behind as u32));

        let first_with_start =
            leading.find_map(|made| Some((made.id, self.waiting(made.id)?.estimated_start?)));
        waiting.estimated_start = waiting.estimated_start.zip(first_with_start).map(
            |(last_start, (first_id, first_start))| {
                let ms_per_member =
                    (last_start.millis() - first_start.millis()) / (last.id.0 - first_id.0);
                last_start.plus_millis(ms_per_member * places_behind)
            },
        );

        if matches!(
            waiting.reason,
            WaitReason::Cores | WaitReason::Memory | WaitReason::Gpus | WaitReason::QueueOrder
        ) {
            waiting.reason = WaitReason::QueueOrder;
            waiting.message = "Waiting behind earlier jobs of its array.".into();
        }
        Some(waiting)
    }

    /// Adds a sentence that names the owner's running jobs, if those have what this job waits for.
    fn add_own_jobs_in_the_way(&self, waiting: &mut Waiting, job: &Job, reader: UserId) {
        if !matches!(
            waiting.reason,
            WaitReason::Cores
                | WaitReason::Memory
                | WaitReason::Gpus
                | WaitReason::QueueOrder
                | WaitReason::UserLimit
        ) {
            return;
        }
        // A job with cards is told about cards, unless it is known to lack something else.
        let counts_gpus = job.plan.needs.gpus.is_some()
            && !matches!(waiting.reason, WaitReason::Cores | WaitReason::Memory);
        let (noun, amount): (_, fn(&NodeAssignment) -> u32) = if counts_gpus {
            ("GPU", |part| part.gpus.len() as u32)
        } else {
            ("core", |part| part.resources.cores)
        };
        let held_by_job = self.held_in_the_way(job, amount);
        let whose = if reader == job.owner {
            "Your".to_owned()
        } else {
            format!("{}'s", job.owner_name)
        };
        let held = count(held_by_job.values().sum::<u32>(), noun);
        let named = join(held_by_job.keys().take(MAX_JOBS_NAMED));
        waiting.message += &match held_by_job.len() {
            0 => return,
            1 => format!(" {whose} own job {named} holds {held}."),
            2..=MAX_JOBS_NAMED => format!(" {whose} own jobs {named} hold {held}."),
            jobs => format!(
                " {whose} own jobs {named} and {} more hold {held}.",
                jobs - MAX_JOBS_NAMED
            ),
        };
    }

    /// Returns the amount that each of the owner's other jobs holds on nodes that this job could use.
    fn held_in_the_way(
        &self,
        job: &Job,
        amount: fn(&NodeAssignment) -> u32,
    ) -> BTreeMap<JobId, u32> {
        let running_by_owner = self.running_by_owner.get_or_init(|| {
            let mut running: HashMap<UserId, Vec<Arc<Job>>> = HashMap::new();
            for job in self.jobs().filter(|job| !job.placement.is_empty()) {
                running.entry(job.owner).or_default().push(job.clone());
            }
            running
        });
        let usable: HashSet<&NodeName> = self
            .view
            .nodes_for(&job.plan.needs)
            .map(|at| &self.view.nodes[at].name)
            .collect();

        let mut held_by_job = BTreeMap::new();
        let own = running_by_owner.get(&job.owner).into_iter().flatten();
        for other in own.filter(|other| other.submitted_id() != job.submitted_id()) {
            for assignment in &other.placement {
                if usable.contains(&assignment.node) && amount(assignment) > 0 {
                    *held_by_job.entry(other.submitted_id()).or_default() += amount(assignment);
                }
            }
        }
        held_by_job
    }

    /// Refuses a job that can never run, or for which its queue has no room.
    pub fn check_admission(&self, job: &Job, now: Timestamp) -> Result<()> {
        check_feasible(&self.view, job, now)?;
        check_queue_limit(&self.view, self.jobs(), job, job.run_count())
    }

    /// Says what would become of one more job if it were built already. It returns any note on
    /// oversubscription, and the reason for which the job would wait. This takes a full pass.
    pub fn preview(
        &self,
        mut job: Job,
        now: Timestamp,
    ) -> Result<(Option<String>, Option<Waiting>)> {
        job.shape = check_feasible(&self.view, &job, now)?;
        check_queue_limit(&self.view, self.jobs(), &job, job.run_count())?;

        let note = job
            .shape
            .as_ref()
            .and_then(|shape| oversubscription_note(&job.plan, shape));

        job.id = JobId(i64::MAX);
        job.state = JobState::Queued;
        job.plan.job_group = None;
        job.scheduling.held_by = job.plan.starts_held.then(|| job.owner_name.clone());
        let claim = Claim::new(&job.owner_name, &job.plan);
        let request = Request::from(&job.plan);

        let is_due_for_slurm = self.view.is_slurms(&claim.needs.queue)
            && job.scheduling.awaiting.is_empty()
            && job.eligible_at() <= now;
        let obstacle = match choose_shape(&self.view, &claim, &request, job.shape.as_ref(), now) {
            Err(cause) => Some(unfit_wait(&cause).into()),
            Ok(_) if is_due_for_slurm => Some(wait_for_slurm("Slurm decides when it starts.")),
            Ok(_) => None,
        };
        let entry = PassEntry {
            job: job.into(),
            claim: claim.into(),
            obstacle,
        };
        let schedule = run_pass(
            &self.view,
            &self.ledger,
            self.entries.iter().chain([&entry]),
            now,
        );

        let mut waiting = schedule.wait_of(entry.job.id).map(Waiting::from);
        if let Some(waiting) = &mut waiting {
            self.add_own_jobs_in_the_way(waiting, &entry.job, entry.job.owner);
        }
        Ok((note, waiting))
    }
}
