//! The queue as it was after the last pass. Readers share one of these, and never wait for the queue's owner.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use skep_model::words::{count, join};
use skep_model::{Job, JobId, JobState, Setup, Shape, Timestamp, UserId, WaitReason, Waiting};
use skep_scheduler::{
    Claim, ClusterView, Gate, Ledger, Pending, Running, Schedule, Snapshot, Wait,
    oversubscription_note, settle,
};

use super::{handover, losses, settling, waiting};
use crate::Result;

#[derive(Clone)]
pub(crate) struct Entry {
    pub job: Arc<Job>,
    pub(super) claim: Arc<Claim>,
    pub(super) unfit: Option<Arc<Waiting>>,
}

#[derive(Default)]
pub(crate) struct Outlook {
    pub site: Arc<ClusterView>,
    pub setup: Arc<Setup>,
    pub(super) ledger: Arc<Ledger>,
    /// Every job that has not ended, by id.
    pub entries: Vec<Entry>,
    pub schedule: Schedule,
    /// Of the jobs that wait to be built.
    pub builds: HashMap<JobId, Waiting>,
    /// Each user's running jobs, as places in `entries`. They are found when first asked for.
    pub(super) running: OnceLock<HashMap<UserId, Vec<usize>>>,
}

/// `entries` are by id.
pub(super) fn pass<'a>(
    site: &ClusterView,
    ledger: &Ledger,
    entries: impl Iterator<Item = &'a Entry> + Clone,
    now: Timestamp,
) -> Schedule {
    let mut running = Vec::new();
    let mut pending = Vec::new();
    let mut arrays: HashMap<JobId, &Job> = HashMap::new();
    // For each array, the place in `pending` of the member that its unmade ones follow.
    let mut leaders: HashMap<JobId, usize> = HashMap::new();
    let lost_attempt =
        |entry: &Entry| Some((entry.job.id, losses::wait_for_lost_attempt(&entry.job)?));
    let lost_attempts: HashMap<JobId, Waiting> = entries.clone().filter_map(lost_attempt).collect();
    for Entry { job, claim, unfit } in entries {
        let id = job.id;
        let scheduling = &job.scheduling;
        let array = job.member.map(|member| member.array);
        if job.plan.job_group.is_some() {
            arrays.insert(id, job);
        } else if job.started_at.is_some() && job.allocation().is_some() {
            continue;
        } else if let Some(started_at) = job.started_at {
            running.push(Running {
                id,
                claim,
                parts: &job.placement,
                started_at,
                time_limit_s: job.plan.time_limit_s,
                array,
            });
        } else if job.state != JobState::Building {
            let gate = match unfit {
                _ if scheduling.held_by.is_some() => Gate::Held,
                _ if !scheduling.lost_on.is_empty() => Gate::Unfit(&lost_attempts[&id]),
                Some(unfit) => Gate::Unfit(unfit),
                None if !scheduling.awaiting.is_empty() => Gate::After(&scheduling.awaiting),
                None if scheduling.urgent => Gate::Urgent,
                None => Gate::Open,
            };
            let whole = array.and_then(|array| arrays.get(&array));
            if let Some(whole) = whole
                && whole.is_led_by(job)
            {
                leaders.insert(whole.id, pending.len());
            }
            pending.push(Pending {
                id,
                claim,
                request: (&job.plan).into(),
                shape: job.shape.as_ref().unwrap_or(&Shape::Packed),
                gate,
                // Only an earliest start may keep a job waiting for the clock.
                eligible_at: job
                    .eligible_at()
                    .min(job.plan.earliest_start.map_or(now, |start| start.max(now))),
                array: array.map(|array| {
                    (
                        array,
                        whole.and_then(|whole| whole.plan.job_group.as_ref()?.limit),
                    )
                }),
                followers: 0,
            });
        }
    }
    for (array, at) in leaders {
        pending[at].followers = arrays[&array].unmade_waiting();
    }

    skep_scheduler::plan(&Snapshot {
        site,
        ledger,
        running: &running,
        pending: &pending,
        now,
    })
}

impl Outlook {
    pub fn job(&self, id: JobId) -> Option<&Job> {
        self.entries
            .binary_search_by_key(&id, |entry| entry.job.id)
            .ok()
            .map(|at| &*self.entries[at].job)
    }

    /// An array's is that of its member that is first in the queue.
    pub fn wait_of(&self, job: &Job) -> Option<&Wait> {
        let ids = job.member_ids();
        let first = self
            .entries
            .partition_point(|entry| entry.job.id < ids.start);
        let members = self.entries[first..]
            .iter()
            .map(|entry| entry.job.id)
            .take_while(|id| ids.contains(id));
        members
            .chain([job.id])
            .filter_map(|id| self.schedule.wait_of(id))
            .min_by_key(|wait| wait.position)
    }

    pub fn waiting(&self, id: JobId) -> Option<Waiting> {
        let Some(wait) = self.wait_of(self.job(id)?) else {
            return self.builds.get(&id).cloned();
        };
        let mut waiting = Waiting::from(wait);
        if let Some(holder) = self
            .job(wait.job)?
            .scheduling
            .held_by
            .as_ref()
            .filter(|_| waiting.reason == WaitReason::Held)
        {
            waiting.message = format!("Held by {holder} until it is released.");
        }
        Some(waiting)
    }

    /// Counts the members of its array that wait right behind this job, and have not been made yet.
    pub fn followers_of(&self, job: &Job) -> u32 {
        let Some(array) = job.member.and_then(|member| self.job(member.array)) else {
            return 0;
        };
        let is_last_made = array.unmade_member(JobId(job.id.0 + 1)).is_some();
        if is_last_made && array.is_led_by(job) {
            array.unmade_waiting()
        } else {
            0
        }
    }

    /// Adds a sentence that names the running jobs of the same owner, if those have cores that this job is waiting for.
    pub fn add_own_jobs_in_the_way(&self, waiting: &mut Waiting, job: &Job, reader: UserId) {
        if let Some(sentence) = self.own_jobs_in_the_way(job, waiting.reason, reader) {
            waiting.message += &format!(" {sentence}");
        }
    }

    fn own_jobs_in_the_way(&self, job: &Job, reason: WaitReason, reader: UserId) -> Option<String> {
        const NAMED: usize = 3;
        if !matches!(
            reason,
            WaitReason::Cores | WaitReason::Memory | WaitReason::QueueOrder | WaitReason::UserLimit
        ) {
            return None;
        }
        let running = self.running.get_or_init(|| {
            let mut running: HashMap<UserId, Vec<usize>> = HashMap::new();
            for (place, entry) in self
                .entries
                .iter()
                .enumerate()
                .filter(|(_, entry)| !entry.job.placement.is_empty())
            {
                running.entry(entry.job.owner).or_default().push(place);
            }
            running
        });

        let whole = |job: &Job| job.member.map_or(job.id, |member| member.array);
        let usable: HashSet<_> = self
            .site
            .nodes_for(&job.plan.needs)
            .map(|node| &self.site.nodes[node].name)
            .collect();
        let mut cores_by_job: BTreeMap<JobId, u32> = BTreeMap::new();
        for other in running
            .get(&job.owner)?
            .iter()
            .map(|&place| &*self.entries[place].job)
        {
            for part in other
                .placement
                .iter()
                .filter(|part| whole(other) != whole(job) && usable.contains(&part.node))
            {
                *cores_by_job.entry(whole(other)).or_default() += part.resources.cores;
            }
        }

        let whose = if reader == job.owner {
            "Your".to_owned()
        } else {
            format!("{}'s", job.owner_name)
        };
        let cores = count(cores_by_job.values().sum::<u32>(), "core");
        let named = join(cores_by_job.keys().take(NAMED));
        match cores_by_job.len() {
            0 => None,
            1 => Some(format!("{whose} own job {named} holds {cores}.")),
            2..=NAMED => Some(format!("{whose} own jobs {named} hold {cores}.")),
            jobs => Some(format!(
                "{whose} own jobs {named} and {} more hold {cores}.",
                jobs - NAMED
            )),
        }
    }

    /// Why a member of this array waits that has not been made yet. Its place and its start are estimated
    /// from those of the members before it.
    pub fn waiting_in_array(&self, array: JobId, member: JobId) -> Option<Waiting> {
        let whole = self.job(array)?;
        let ids = whole.member_ids();
        let end = self.entries.partition_point(|entry| entry.job.id < ids.end);
        let members = self.entries[..end]
            .iter()
            .rev()
            .take_while(|entry| ids.contains(&entry.job.id));
        let mut led = members
            .map(|entry| &entry.job)
            .filter(|member| whole.is_led_by(member));
        let leader = led.next()?;
        let mut waiting = self.waiting(leader.id)?;

        let places_behind = member.0.saturating_sub(leader.id.0).max(0);
        waiting.position = waiting
            .position
            .map(|position| position.saturating_add(places_behind as u32));
        let with_start = led
            .filter_map(|earlier| Some((earlier.id, self.waiting(earlier.id)?.estimated_start?)));
        waiting.estimated_start = waiting.estimated_start.zip(with_start.last()).map(
            |(leaders_start, (first, firsts_start))| {
                let ms_per_member =
                    (leaders_start.millis() - firsts_start.millis()) / (leader.id.0 - first.0);
                Timestamp::from_millis(leaders_start.millis() + ms_per_member * places_behind)
            },
        );
        if matches!(
            waiting.reason,
            WaitReason::Cores | WaitReason::Memory | WaitReason::QueueOrder
        ) {
            waiting.reason = WaitReason::QueueOrder;
            waiting.message = "Waiting behind earlier jobs of its array.".into();
        }
        Some(waiting)
    }

    /// What would become of one more job that was built already: any note, and its wait. It takes a whole pass.
    pub fn preview(
        &self,
        mut job: Job,
        now: Timestamp,
    ) -> Result<(Option<String>, Option<Waiting>)> {
        job.shape = settling::check(&self.site, &job, now)?;
        waiting::check_room(
            &self.site,
            self.entries.iter().map(|entry| &*entry.job),
            &job,
            job.run_count(),
        )?;
        job.id = JobId(i64::MAX);
        job.state = JobState::Queued;
        job.plan.job_group = None;
        job.scheduling.held_by = job.plan.starts_held.then(|| job.owner_name.clone());
        let claim = Claim::new(&job.owner_name, &job.plan);
        let request = (&job.plan).into();
        let note = job
            .shape
            .as_ref()
            .and_then(|shape| oversubscription_note(&request, shape));
        let unfit = settle(&self.site, &claim, &request, job.shape.as_ref(), now)
            .err()
            .map(|cause| settling::unfit(&cause).into());
        let is_up_to_slurm = self.site.is_slurms(&claim.needs.queue)
            && job.scheduling.awaiting.is_empty()
            && job.eligible_at() <= now;
        let unfit = unfit
            .or(is_up_to_slurm
                .then(|| handover::up_to_slurm("Slurm decides when it starts.", None)));
        let entry = Entry {
            job: job.into(),
            claim: claim.into(),
            unfit,
        };
        let schedule = pass(
            &self.site,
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
