//! Events are the only way in which a job changes. They are stored, and are the job's history.

use serde::{Deserialize, Serialize};

use crate::words::{count, join, seconds};
use crate::{
    AllocatedNode, Allocation, AllocationRequest, Cause, Dependency, FilePath, Job, JobId, JobSpec,
    JobState, Launch, NodeAssignment, NodeName, Outcome, Plan, Shape, Timestamp, UserName,
};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "type", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Event {
    Submitted,
    /// The job has a new shape. If it has none, `cause` says why.
    LayoutChosen {
        shape: Option<Shape>,
        cause: Option<String>,
    },
    /// The job's MPI and architecture were chosen from what the nodes have. That happens at
    /// submission, and when the nodes change.
    SoftwareChosen {
        mpi: String,
        arch: Option<String>,
    },
    Held {
        by: UserName,
    },
    Released {
        by: UserName,
    },
    /// An admin has put the job before all others, whatever it waited for.
    Expedited {
        by: UserName,
    },
    Changed {
        by: UserName,
        changes: Box<JobSpec>,
        /// The plan after the changes. It is stored with the job, and so is not stored here too.
        #[serde(skip)]
        plan: Option<Box<Plan>>,
        loses_place: bool,
    },
    DependencyMet {
        dependency: Dependency,
    },
    /// A group has reserved ids for its members, which begin with `first`.
    MembersMade {
        first: JobId,
    },
    Noted {
        note: String,
    },
    /// Something was found wrong with the run. Findings are read from the events, so that a list of
    /// jobs need not carry them.
    Found {
        finding: crate::Finding,
    },
    /// The environment that the job has waited for is built.
    EnvironmentBuilt {
        built: Box<crate::BuiltEnvironment>,
    },
    /// The job is in a Slurm queue, and is to be built once Slurm starts it.
    BuildPutOff,
    /// The job has left the Slurm queues unbuilt, and is to be built on the cluster's own nodes.
    BuildDue,
    /// The job is to be submitted to Slurm.
    HandedOver {
        ask: Box<AllocationRequest>,
        asked_at: Timestamp,
    },
    SlurmAccepted {
        slurm_id: u64,
    },
    Allocated {
        #[serde(rename = "guests")]
        nodes: Vec<AllocatedNode>,
    },
    /// The job's allocation in Slurm is no longer wanted.
    TakenBack,
    BuildStarted {
        node: NodeName,
    },
    /// The node that was building the job was lost, so another is to build it.
    BuildAbandoned,
    /// The job is built. `program` is set if the build made another program than the plan expected.
    Built {
        reused_from: Option<JobId>,
        program: Option<FilePath>,
    },
    Started {
        placement: Vec<NodeAssignment>,
        in_turn: bool,
    },
    Signalled {
        by: UserName,
        signal: crate::Signal,
    },
    /// The running attempt was given `extra_s` more seconds, which makes `time_limit_s` in all.
    Extended {
        by: UserName,
        extra_s: u32,
        time_limit_s: u32,
    },
    StopRequested {
        outcome: Outcome,
    },
    /// The job is to stop, and then to wait for another attempt.
    RequeueRequested {
        by: UserName,
    },
    /// The job's attempt ended with the loss of a node or on request, and it waits to run again.
    Requeued {
        cause: String,
        lost_on: Vec<NodeName>,
        /// The next attempt does not start before this time.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        not_before: Option<Timestamp>,
    },
    /// The lost attempt has stopped on this node. With no node, an admin has confirmed that for all
    /// of them.
    AttemptGone {
        node: Option<NodeName>,
    },
    Finished {
        outcome: Outcome,
    },
}

impl Event {
    /// Returns a sentence for the job's history.
    #[expect(clippy::too_many_lines, reason = "it has one short arm for each event")]
    pub fn describe(&self) -> String {
        match self {
            Self::Submitted => "Submitted.".into(),
            Self::LayoutChosen { shape: None, cause } => {
                format!(
                    "It cannot run as things are. {}",
                    cause.as_deref().unwrap_or_default()
                )
            }
            Self::LayoutChosen {
                shape: Some(Shape::Packed),
                ..
            } => "It may run on any nodes that have room.".into(),
            Self::LayoutChosen {
                shape: Some(Shape::Shares(shares)),
                ..
            } => {
                format!("It is to run on {}.", count(shares.len() as u64, "node"))
            }
            Self::SoftwareChosen { mpi, arch } => {
                format!(
                    "It is to use {mpi} on {}.",
                    arch.as_deref().unwrap_or("any processor")
                )
            }
            Self::Held { by } => format!("Held by {by}."),
            Self::Released { by } => format!("Released by {by}."),
            Self::Expedited { by } => format!("Put first by {by}."),
            Self::Changed {
                by,
                changes,
                loses_place,
                ..
            } => {
                format!(
                    "Changed by {by}: {}.{}",
                    changes.describe(),
                    if *loses_place {
                        " Its wait begins again."
                    } else {
                        ""
                    }
                )
            }
            Self::DependencyMet { dependency } => {
                format!(
                    "It no longer waits for job {} to {}.",
                    dependency.job,
                    dependency.condition.verb()
                )
            }
            Self::MembersMade { first } => format!("Its jobs have the ids from {first} on."),
            Self::Noted { note } => note.clone(),
            Self::Found { finding } => finding.message.clone(),
            Self::EnvironmentBuilt { .. } => "Its environment is built.".into(),
            Self::BuildPutOff => "It is to be built once Slurm starts it.".into(),
            Self::BuildDue => "It is to be built on the cluster's own nodes.".into(),
            Self::HandedOver { .. } => "Handed to Slurm.".into(),
            Self::SlurmAccepted { slurm_id } => format!("Slurm has it as job {slurm_id}."),
            Self::Allocated { nodes } => {
                let names = nodes.iter().map(|allocated| &allocated.assignment.node);
                format!("Slurm has given it {}.", join(names))
            }
            Self::TakenBack => "It has given up its job in Slurm.".into(),
            Self::BuildStarted { node } => format!("Its build began on {node}."),
            Self::BuildAbandoned => "The node that was building it was lost.".into(),
            Self::Built {
                reused_from: Some(job),
                ..
            } => format!("It uses the build of job {job}."),
            Self::Built { .. } => "Built.".into(),
            Self::Started { placement, .. } if placement.is_empty() => {
                "Its first job started.".into()
            }
            Self::Started { placement, .. } => {
                format!(
                    "Started on {}.",
                    join(placement.iter().map(NodeAssignment::describe))
                )
            }
            Self::Signalled { by, signal } => format!("Sent {signal} by {by}."),
            Self::Extended {
                by,
                extra_s,
                time_limit_s,
            } => format!(
                "Given {} more by {by}, for a time limit of {}.",
                seconds(*extra_s),
                seconds(*time_limit_s)
            ),
            Self::RequeueRequested { by } => format!("Told by {by} to stop and run again."),
            Self::StopRequested { outcome } => format!("Told to stop. {}", outcome.message),
            Self::Requeued { cause, .. } => format!("Put back in the queue. {cause}"),
            Self::AttemptGone { node: Some(node) } => {
                format!("Its lost attempt has stopped on {node}.")
            }
            Self::AttemptGone { node: None } => {
                "An admin has confirmed that its lost attempt has stopped.".into()
            }
            Self::Finished { outcome } => format!("Ended. {}", outcome.message),
        }
    }
}

impl Job {
    #[expect(clippy::too_many_lines, reason = "it has one short arm for each event")]
    pub fn apply(&mut self, event: &Event, now: Timestamp) {
        match event {
            Event::Submitted => self.submitted_at = now,
            Event::LayoutChosen { shape, .. } => {
                self.shape.clone_from(shape);
                self.forget_oversubscription();
            }
            Event::SoftwareChosen { mpi, arch } => {
                self.plan.needs.mpi.clone_from(mpi);
                self.plan.needs.arch.clone_from(arch);
            }
            Event::Held { by } => {
                self.scheduling.held_by = Some(by.clone());
                self.scheduling.urgent = false;
            }
            Event::Released { .. } => {
                self.scheduling.held_by = None;
                self.scheduling.ready_at = now;
            }
            Event::Expedited { .. } => self.expedite(now),
            Event::Changed {
                changes,
                plan,
                loses_place,
                ..
            } => self.change(changes, plan.as_deref(), *loses_place, now),
            Event::DependencyMet { dependency } => {
                self.scheduling.awaiting.retain(|other| other != dependency);
                self.scheduling.ready_at = now;
            }
            Event::MembersMade { first } => {
                self.progress = Some(crate::GroupProgress::new(*first, self.run_count()));
            }
            Event::Noted { note } => self.notes.push(note.clone()),
            Event::Found { .. } | Event::Signalled { .. } => {}
            Event::EnvironmentBuilt { built } => self.receive_environment(built, now),
            Event::BuildPutOff => {
                self.state = JobState::Queued;
                self.scheduling.is_build_put_off = true;
            }
            Event::BuildDue => {
                self.state = JobState::Building;
                self.scheduling.is_build_put_off = false;
            }
            Event::HandedOver { ask, asked_at } => {
                let new = Allocation {
                    asked_at: *asked_at,
                    ask: *ask.clone(),
                    slurm_id: None,
                    nodes: Vec::new(),
                };
                self.scheduling.allocation = Some(new.into());
            }
            Event::SlurmAccepted { slurm_id } => {
                if let Some(allocation) = &mut self.scheduling.allocation {
                    allocation.slurm_id = Some(*slurm_id);
                }
            }
            Event::Allocated { nodes } => {
                if let Some(allocation) = &mut self.scheduling.allocation {
                    allocation.nodes.clone_from(nodes);
                }
                if std::mem::take(&mut self.scheduling.is_build_put_off) {
                    self.state = JobState::Building;
                }
            }
            Event::TakenBack => self.scheduling.allocation = None,
            Event::BuildStarted { node } => {
                self.build_attempt += 1;
                self.builder = Some(node.clone());
            }
            Event::BuildAbandoned => self.builder = None,
            Event::Built {
                reused_from,
                program,
            } => {
                if let Some(program) = program {
                    self.plan.launch = Launch::Program(program.clone());
                }
                self.build_reused_from = *reused_from;
                self.builder = None;
                self.state = JobState::Queued;
                self.scheduling.ready_at = now;
            }
            Event::Started { placement, in_turn } => {
                self.scheduling.was_in_turn = *in_turn;
                self.attempt += 1;
                self.placement.clone_from(placement);
                self.state = JobState::Running;
                self.started_at = Some(now);
            }
            Event::Extended {
                extra_s,
                time_limit_s,
                ..
            } => {
                self.plan.time_limit_s = *time_limit_s;
                self.scheduling.extended_s += extra_s;
            }
            Event::StopRequested { outcome } => {
                self.stopping = Some(outcome.clone());
                self.scheduling.is_requeue_requested = false;
            }
            Event::RequeueRequested { by } => {
                self.stopping = Some(Outcome::new(Cause::Cancelled, format!("Requeued by {by}.")));
                self.scheduling.is_requeue_requested = true;
            }
            Event::Requeued {
                lost_on,
                not_before,
                ..
            } => self.requeue(lost_on, *not_before, now),
            Event::AttemptGone { node } => {
                self.scheduling
                    .lost_on
                    .retain(|lost| node.as_ref().is_some_and(|node| node != lost));
            }
            Event::Finished { outcome } => {
                self.builder = None;
                self.stopping = None;
                self.state = outcome.state();
                self.outcome = Some(outcome.clone());
                self.finished_at = Some(now);
            }
        }
        if matches!(self.state, JobState::Queued | JobState::Held) {
            self.state = self.state_while_waiting();
        }
    }

    fn requeue(&mut self, lost_on: &[NodeName], not_before: Option<Timestamp>, now: Timestamp) {
        self.state = JobState::Queued;
        self.started_at = None;
        self.stopping = None;
        self.placement.clear();
        self.plan.time_limit_s -= std::mem::take(&mut self.scheduling.extended_s);

        let scheduling = &mut self.scheduling;
        scheduling.measured_ms = None;
        scheduling.allocation = None;
        scheduling.lost_on = lost_on.to_vec();
        scheduling.ready_at = now;
        if std::mem::take(&mut scheduling.is_requeue_requested) {
            scheduling.requested_requeues += 1;
            // An admin has put the job first once, and not for as long as it cares to go on.
            scheduling.urgent = false;
        }
        if not_before.is_some() {
            self.plan.earliest_start = not_before;
            scheduling.was_changed_alone = self.member.is_some();
        }
    }

    fn receive_environment(&mut self, built: &crate::BuiltEnvironment, now: Timestamp) {
        if let Some(mut given) = self.plan.given_environment.take() {
            given.built = Some(built.clone());
            self.plan.give_environment(*given);
        }
        if self.plan.build.is_none() {
            self.state = JobState::Queued;
        }
        self.scheduling.ready_at = now;
    }

    fn expedite(&mut self, now: Timestamp) {
        let was_blocked = self.scheduling.held_by.is_some() || !self.scheduling.awaiting.is_empty();
        self.scheduling.ready_at = if was_blocked {
            now
        } else {
            self.eligible_at().min(now)
        };
        self.scheduling.held_by = None;
        self.scheduling.urgent = true;
        self.scheduling.awaiting.clear();
        self.scheduling.was_in_turn = false;
        self.plan.earliest_start = None;
    }

    fn change(
        &mut self,
        changes: &JobSpec,
        plan: Option<&Plan>,
        loses_place: bool,
        now: Timestamp,
    ) {
        if loses_place {
            self.scheduling.ready_at = now;
            self.scheduling.urgent = false;
        } else {
            self.scheduling.ready_at = self.eligible_at().min(now);
        }

        self.forget_oversubscription();
        if let Some(plan) = plan {
            self.plan = plan.clone();
        }
        if changes.depends_on.is_some() {
            self.scheduling.awaiting = self.plan.depends_on.clone();
            self.scheduling.ready_at = now;
        }

        // In a change, 0 takes the request away.
        self.spec = self.spec.clone().changed_by(changes.clone());
        self.spec.nodes.take_if(|nodes| *nodes == 0);
        self.spec.gpus.take_if(|gpus| gpus.count == 0);
        self.spec.memory_mb.take_if(|memory_mb| *memory_mb == 0);
    }
}
