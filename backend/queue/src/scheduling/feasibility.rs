//! Keeps the scheduler's view of the cluster up to date, and with it whether each waiting job can ever run.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use jiff::tz::TimeZone;
use skep_model::{
    Event, Job, JobId, NodeName, Resources, Setup, Shape, Timestamp, WaitReason, Waiting,
};
use skep_scheduler::{
    Claim, ClusterView, NeverFits, Node, Request, ScheduledReservation, choose_shape,
    oversubscription_note,
};

use crate::jobs::groups::check_group_size;
use crate::tables::jobs::ActiveJob;
use crate::tables::nodes::{ClusterNode, Contact};
use crate::{Queue, Result};

/// The scheduler sees this many windows of a weekly reservation.
const WEEKS_IN_VIEW: usize = 10;
const VIEW_LIFE_S: u32 = 3600;
/// A job may take this long beyond the grace period for stopping, to stage its files and collect its results.
const SLACK_S: u32 = 5;

/// The setup, and the view that the scheduler has of it and of the nodes.
pub(crate) struct ClusterState {
    pub setup: Arc<Setup>,
    /// This is as [`Queue::refresh_view`] last made it.
    pub view: Arc<ClusterView>,
    pub view_expires_at: Timestamp,
    /// Something has changed that may decide whether a waiting job can ever run.
    are_shapes_outdated: bool,
}

impl ClusterState {
    pub fn new(setup: Setup) -> Self {
        Self {
            setup: setup.into(),
            view: Arc::default(),
            view_expires_at: Timestamp::from_millis(i64::MIN),
            are_shapes_outdated: true,
        }
    }

    /// Call this after any change to a node or to the setup.
    pub fn invalidate_view(&mut self) {
        self.view_expires_at = Timestamp::from_millis(i64::MIN);
    }

    /// Call this instead if the change may decide whether a waiting job can ever run.
    pub fn invalidate_shapes(&mut self) {
        self.are_shapes_outdated = true;
        self.invalidate_view();
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ShapeChoice {
    /// A job keeps its shape for as long as the registered nodes can give it.
    KeepIfPossible,
    Anew,
}

/// Refuses a job that can never run, and otherwise returns its shape. A job for which no node has joined
/// yet has no shape, and may wait.
pub(crate) fn check_feasible(
    view: &ClusterView,
    job: &Job,
    now: Timestamp,
) -> Result<Option<Shape>> {
    check_group_size(job)?;

    // A run may not fit although the group's own size does. For example, the memory that a scaling
    // study names may be too much for the one node of its smallest run.
    if let Some(group) = job
        .plan
        .job_group
        .as_ref()
        .filter(|group| !group.are_members_alike())
    {
        let mut run = job.clone();
        let variants = (0..).map_while(|place| group.variant(place));
        for variant in variants.unique_by(|variant| {
            (
                variant.ranks,
                variant
                    .listed
                    .map(|run| (run.nodes, run.threads, &run.gpus)),
            )
        }) {
            run.plan = job.plan.for_variant(variant);
            check_feasible(view, &run, now)?;
        }
    }

    if let Some(name) = &job.plan.needs.reservation
        && let Some(reserved) = view.reservation(name)
        && let Some(start) = job.plan.earliest_start
        && start > now
        && reserved
            .terms
            .windows(start, &TimeZone::UTC)
            .next()
            .is_none()
    {
        return Err(NeverFits::Rule(format!(
            "The reservation \"{name}\" is over before the job's earliest start."
        ))
        .into());
    }

    let claim = Claim::new(&job.owner_name, &job.plan);
    match choose_shape(view, &claim, &Request::from(&job.plan), None, now) {
        Ok(shape) => Ok(Some(shape)),
        Err(NeverFits::NoNodes(_)) => Ok(None),
        Err(cause) => Err(cause.into()),
    }
}

/// Says why a job waits that cannot run as things are.
pub(crate) fn unfit_wait(cause: &NeverFits) -> Waiting {
    match cause {
        NeverFits::NoNodes(_) | NeverFits::Size(_) => Waiting::new(
            WaitReason::Nodes,
            format!("Waiting for nodes to join. {cause}"),
        ),
        NeverFits::Rule(_) => Waiting::new(
            WaitReason::Stranded,
            format!("It cannot start until it is changed. {cause}"),
        ),
    }
}

type ShapeAnswer = std::result::Result<Shape, NeverFits>;

/// Chooses shapes, and remembers its answers because most waiting jobs are like others.
pub(crate) struct ShapeChooser {
    view: Arc<ClusterView>,
    now: Timestamp,
    answers: HashMap<(Arc<Claim>, Request, Option<Shape>), ShapeAnswer>,
}

impl ShapeChooser {
    pub fn new(view: Arc<ClusterView>, now: Timestamp) -> Self {
        Self {
            view,
            now,
            answers: HashMap::new(),
        }
    }

    pub fn choose(&mut self, active: &ActiveJob, choice: ShapeChoice) -> ShapeAnswer {
        let job = active.job();
        let present = match choice {
            ShapeChoice::KeepIfPossible => job.shape.clone(),
            ShapeChoice::Anew => None,
        };
        let question = (active.claim().clone(), Request::from(&job.plan), present);
        let answer =
            self.answers
                .entry(question)
                .or_insert_with_key(|(claim, request, present)| {
                    choose_shape(&self.view, claim, request, present.as_ref(), self.now)
                });
        answer.clone()
    }
}

/// Returns the scheduler's view of a node, unless that is revoked or has never connected.
fn node_in_view(name: &NodeName, node: &ClusterNode, setup: &Setup) -> Option<Node> {
    if node.contact == Contact::Revoked {
        return None;
    }
    let machine = node.machine.as_ref()?;
    let mut seen = Node {
        name: name.clone(),
        resources: machine.resources,
        cards: Vec::new(),
        arch: machine.toolchain.arch.clone(),
        mpis: machine.toolchain.mpis.clone(),
        has_nvcc: machine.toolchain.cuda.is_some(),
        environments: machine.environments.clone(),
        labels: setup.labels.get(name).cloned().unwrap_or_default(),
        sharing: machine.sharing,
        reaches_homes: machine.reaches_homes,
        is_isolated: false,
        is_up: node.takes_work(),
        is_away: node.is_healthy() && matches!(node.contact, Contact::Absent { .. }),
    };

    seen.set_cards(&machine.cards);
    let needs_private_network = setup
        .queues
        .iter()
        .any(|queue| !queue.is_slurms() && !queue.host_network && seen.is_among(&queue.nodes));
    seen.is_isolated = machine.lacks_private_network && needs_private_network;
    Some(seen)
}

fn total_cores(view: &ClusterView) -> u32 {
    view.nodes
        .iter()
        .map(|node| node.resources)
        .sum::<Resources>()
        .cores
}

impl Queue {
    /// Returns the view that the scheduler would have with this setup.
    pub(crate) fn view_with(&self, setup: &Setup) -> ClusterView {
        let reservations = setup.reservations.iter().map(|terms| ScheduledReservation {
            terms: terms.clone(),
            windows: terms
                .windows(self.now, &self.settings.time_zone)
                .take(WEEKS_IN_VIEW)
                .collect(),
        });
        ClusterView {
            nodes: self
                .nodes
                .iter()
                .filter_map(|(name, node)| node_in_view(name, node, setup))
                .collect(),
            queues: setup.queues.clone(),
            groups: setup.groups.clone(),
            reservations: reservations.collect(),
            shares: setup.shares.clone(),
            policy: self.settings.policy.clone(),
            slack_s: self
                .settings
                .build_limits
                .stop_grace_s
                .saturating_add(SLACK_S),
        }
    }

    /// Brings the view, and the shapes of waiting jobs, up to date.
    pub(crate) fn refresh_view(&mut self) {
        if self.now >= self.cluster.view_expires_at {
            self.replace_view();
            self.jobs
                .drop_unused(|id| self.unannounced.iter().any(|job| job.id == id));
        }
        if std::mem::take(&mut self.cluster.are_shapes_outdated) {
            let waiting = self
                .jobs
                .iter()
                .map(ActiveJob::job)
                .filter(|job| job.is_waiting());
            let ids: Vec<JobId> = waiting.map(|job| job.id).collect();
            self.choose_shapes(ids, ShapeChoice::KeepIfPossible);
        }
    }

    fn replace_view(&mut self) {
        let view = self.view_with(&self.cluster.setup);
        if total_cores(&view) != total_cores(&self.cluster.view) {
            self.effects.changes.capacity = Some((self.now, total_cores(&view)));
        }
        self.cluster.are_shapes_outdated |= view.reservations != self.cluster.view.reservations;

        let window_ends = view
            .reservations
            .iter()
            .filter_map(|reserved| Some(reserved.windows.first()?.end));
        self.cluster.view_expires_at =
            window_ends.fold(self.now.plus_seconds(VIEW_LIFE_S), Timestamp::min);
        self.cluster.view = view.into();
    }

    /// Gives each of these jobs a shape, or a reason why it has none. A job's MPI changes only if the
    /// registered nodes do not have it.
    pub(crate) fn choose_shapes(
        &mut self,
        ids: impl IntoIterator<Item = JobId>,
        choice: ShapeChoice,
    ) {
        let mut chooser = ShapeChooser::new(self.cluster.view.clone(), self.now);
        for id in ids {
            let job = self.jobs[id].job();
            let spec = &self.jobs[job.submitted_id()].job().spec;
            if let Some((mpi, arch)) =
                skep_intake::substitute_software(spec, &job.plan.needs, &self.cluster.view)
            {
                self.record(id, Event::SoftwareChosen { mpi, arch });
            }

            let answer = chooser.choose(&self.jobs[id], choice);
            self.jobs[id].obstacles.unfit =
                answer.as_ref().err().map(|cause| unfit_wait(cause).into());
            let cause = answer.as_ref().err().map(ToString::to_string);
            let shape = answer.ok();

            let job = self.jobs[id].job();
            let note = shape
                .as_ref()
                .and_then(|shape| oversubscription_note(&job.plan, shape));
            if job.shape != shape {
                self.record(id, Event::LayoutChosen { shape, cause });
            }
            if let Some(note) = note {
                self.add_note(id, note);
            }
        }
    }
}
