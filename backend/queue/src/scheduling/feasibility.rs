//! Keeps the scheduler's view of the cluster up to date, and with it whether each waiting job can ever run.

use std::collections::HashMap;
use std::sync::Arc;

use skep_model::{Event, Job, JobId, Resources, Setup, Shape, Timestamp, WaitReason, Waiting};
use skep_scheduler::{
    Claim, ClusterView, NeverFits, Node, Request, ScheduledReservation, oversubscription_note,
    settle,
};

use super::Queue;
use super::membership::Link;

/// How many of a weekly reservation's windows the scheduler sees.
const WEEKS: usize = 10;
const SITE_LIFE_S: u32 = 3600;
/// Beyond the grace period, for staging a job's files and collecting its results.
const SLACK_S: u32 = 5;

/// Refuses a job that can never run. One for which no node has joined yet has no shape, and may wait.
pub(super) fn check(site: &ClusterView, job: &Job, now: Timestamp) -> crate::Result<Option<Shape>> {
    super::arrays::check_weight(job)?;
    // The memory that it names may not fit on the one node of its smallest run.
    if let Some(smallest @ skep_model::Variant { ranks: Some(_), .. }) = job
        .plan
        .job_group
        .as_ref()
        .and_then(|group| group.variant(0))
    {
        check(
            site,
            &Job {
                plan: job.plan.for_variant(smallest),
                ..job.clone()
            },
            now,
        )?;
    }
    let own = job
        .plan
        .needs
        .reservation
        .as_ref()
        .and_then(|name| site.reservation(name))
        .zip(job.plan.earliest_start.filter(|&start| start > now));
    if let Some((own, _)) = own.filter(|(own, start)| {
        own.terms
            .windows(*start, &jiff::tz::TimeZone::UTC)
            .next()
            .is_none()
    }) {
        return Err(NeverFits::Rule(format!(
            "The reservation \"{}\" is over before the job's earliest start.",
            own.terms.name
        ))
        .into());
    }
    match settle(
        site,
        &Claim::new(&job.owner_name, &job.plan),
        &(&job.plan).into(),
        None,
        now,
    ) {
        Err(NeverFits::NoNodes(_)) => Ok(None),
        settled => Ok(Some(settled?)),
    }
}

pub(super) fn unfit(cause: &NeverFits) -> Waiting {
    let (reason, message) = match cause {
        NeverFits::NoNodes(_) | NeverFits::Size(_) => (
            WaitReason::Nodes,
            format!("Waiting for nodes to join. {cause}"),
        ),
        NeverFits::Rule(_) => (
            WaitReason::Stranded,
            format!("It cannot start until it is changed. {cause}"),
        ),
    };
    Waiting {
        reason,
        message,
        position: None,
        estimated_start: None,
    }
}

/// Remembers its answers, since most waiting jobs are like others.
pub(super) struct Settler {
    site: Arc<ClusterView>,
    now: Timestamp,
    answers: HashMap<Question, Result<Shape, NeverFits>>,
}

type Question = (Arc<Claim>, Request, Option<Shape>);

impl Settler {
    pub fn new(site: Arc<ClusterView>, now: Timestamp) -> Self {
        Self {
            site,
            now,
            answers: HashMap::new(),
        }
    }

    pub fn settle(&mut self, question: Question) -> Result<Shape, NeverFits> {
        let answer = |(claim, request, known): &Question| {
            settle(&self.site, claim, request, known.as_ref(), self.now)
        };
        self.answers
            .entry(question)
            .or_insert_with_key(answer)
            .clone()
    }
}

impl Queue {
    pub(super) fn site_with(&self, setup: &Setup) -> ClusterView {
        let nodes = self
            .members
            .iter()
            .filter(|(_, member)| member.link != Link::Revoked)
            .filter_map(|(name, member)| {
                let machine = member.machine.as_ref()?;
                let mut node = Node {
                    name: name.clone(),
                    resources: Resources {
                        cores: machine.resources.cores,
                        memory_mb: machine.resources.memory_mb,
                    },
                    arch: machine.toolchain.arch.clone(),
                    mpis: machine.toolchain.mpis.clone(),
                    labels: setup.labels.get(name).cloned().unwrap_or_default(),
                    sharing: machine.sharing,
                    is_up: member.takes_work(),
                    is_away: member.is_sound() && matches!(member.link, Link::Unknown { .. }),
                };
                let mut own_queues = setup
                    .queues
                    .iter()
                    .filter(|queue| !queue.is_slurms() && node.is_among(&queue.nodes));
                if machine.lacks_private_network && own_queues.any(|queue| !queue.host_network) {
                    // The scheduler then joins it to no other node.
                    node.sharing = skep_model::FolderSharing::default();
                }
                Some(node)
            });
        let reserved = setup.reservations.iter().map(|terms| ScheduledReservation {
            terms: terms.clone(),
            windows: terms.windows(self.now, &self.zone).take(WEEKS).collect(),
        });
        ClusterView {
            nodes: nodes.collect(),
            queues: setup.queues.clone(),
            groups: setup.groups.clone(),
            reservations: reserved.collect(),
            shares: setup.shares.clone(),
            policy: self.settings.scheduler.clone(),
            slack_s: self.settings.stop_grace_s.saturating_add(SLACK_S),
        }
    }

    /// For after any change to a member or to the setup.
    pub(super) fn outdate_site(&mut self) {
        self.site_expires = Timestamp::from_millis(i64::MIN);
    }

    pub(super) fn refresh(&mut self) {
        if self.now >= self.site_expires {
            let site = self.site_with(&self.setup);
            let cores = |site: &ClusterView| {
                site.nodes
                    .iter()
                    .fold(0, |sum: u32, node| sum.saturating_add(node.resources.cores))
            };
            if cores(&site) != cores(&self.site) {
                self.effects.batch.capacity = Some((self.now, cores(&site)));
            }
            self.is_unsettled |= site.reservations != self.site.reservations;
            let ends = site
                .reservations
                .iter()
                .filter_map(|reserved| Some(reserved.windows.first()?.end));
            self.site_expires = ends.fold(self.now.plus_seconds(SITE_LIFE_S), Timestamp::min);
            self.site = site.into();
            self.claims.retain(|claim| Arc::strong_count(claim) > 1);
            self.dependents.retain(|id, _| {
                self.jobs.contains_key(id) || self.moved.iter().any(|job| job.id == *id)
            });
        }
        if std::mem::take(&mut self.is_unsettled) {
            let waiting: Vec<JobId> = self
                .jobs
                .values()
                .filter(|active| active.job.is_waiting())
                .map(|active| active.job.id)
                .collect();
            self.settle_anew(waiting, true);
        }
    }

    /// An MPI and, with `keep_shapes`, a shape change only if the registered nodes cannot give them.
    pub(super) fn settle_anew(&mut self, ids: impl IntoIterator<Item = JobId>, keep_shapes: bool) {
        let mut settler = Settler::new(self.site.clone(), self.now);
        for id in ids {
            let job = &self.jobs[&id].job;
            let whole = job
                .member
                .map_or(job, |member| &self.jobs[&member.array].job);
            if let Some((mpi, arch)) =
                skep_intake::substitute_software(&whole.spec, &job.plan.needs, &self.site)
            {
                self.record(id, Event::SoftwareChosen { mpi, arch });
            }
            let active = self.active(id);
            let request = Request::from(&active.job.plan);
            let settled = settler.settle((
                active.claim.clone(),
                request,
                active.job.shape.clone().filter(|_| keep_shapes),
            ));
            active.unfit = settled.as_ref().err().map(|cause| unfit(cause).into());
            let cause = settled.as_ref().err().map(ToString::to_string);
            let shape = settled.ok();
            let note = shape
                .as_ref()
                .and_then(|shape| oversubscription_note(&request, shape));
            if active.job.shape != shape {
                self.record(id, Event::LayoutChosen { shape, cause });
            }
            note.into_iter().for_each(|note| self.note(id, note));
        }
    }
}
