//! The only way in which a job changes. A job's events are stored, and are its history.

use serde::{Deserialize, Serialize};

use crate::{FilePath, Job, JobId, JobState, Launch, NodeName, Outcome, Part, Shape, Timestamp};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    Submitted,
    Shaped {
        shape: Option<Shape>,
    },
    /// For a job that was submitted before any node had an MPI for it.
    MpiChosen {
        mpi: String,
    },
    Noted {
        note: String,
    },
    BuildStarted {
        node: NodeName,
    },
    /// The build's node was lost, so another builds it.
    BuildAbandoned,
    /// `program` is given when the build made another program than the plan expected.
    Built {
        reused_from: Option<JobId>,
        program: Option<FilePath>,
    },
    Started {
        placement: Vec<Part>,
    },
    StopRequested {
        outcome: Outcome,
    },
    Finished {
        outcome: Outcome,
    },
}

impl Job {
    pub fn apply(&mut self, event: &Event, now: Timestamp) {
        match event {
            Event::Submitted => self.submitted_at = now,
            Event::Shaped { shape } => self.shape.clone_from(shape),
            Event::MpiChosen { mpi } => self.plan.mpi.clone_from(mpi),
            Event::Noted { note } => self.notes.push(note.clone()),
            Event::BuildStarted { node } => {
                self.build_attempt += 1;
                self.builder = Some(node.clone());
            }
            Event::BuildAbandoned => self.builder = None,
            Event::Built { reused_from, program } => {
                if let Some(program) = program {
                    self.plan.launch = Launch::Program(program.clone());
                }
                self.build_reused_from = *reused_from;
                self.builder = None;
                self.state = JobState::Queued;
            }
            Event::Started { placement } => {
                self.attempt += 1;
                self.placement.clone_from(placement);
                self.state = JobState::Running;
                self.started_at = Some(now);
            }
            Event::StopRequested { outcome } => self.stopping = Some(outcome.clone()),
            Event::Finished { outcome } => {
                self.builder = None;
                self.stopping = None;
                self.state = outcome.state();
                self.outcome = Some(outcome.clone());
                self.finished_at = Some(now);
            }
        }
    }
}
