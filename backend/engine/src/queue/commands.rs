//! The commands that the rest of the engine sends to the queue's task.

use std::collections::HashSet;
use std::sync::Arc;

use skep_model::{AllocationId, Job, JobId, Machine, NodeName, TaskId, User, UserId, UserName};
use skep_protocol::rest::{Affected, SendSignal};
use skep_protocol::worker::ToWorker;
use skep_queue::{
    CheckResult, ControlRequest, Controller, SetupChange, SlurmStatus, Submission, TaskReport,
    UserChanges,
};
use skep_store::Lease;
use tokio::sync::{mpsc, oneshot};

use crate::{Error, Result};

/// This tells one connection of a node from its others.
pub(crate) type SessionId = u64;

pub(crate) enum Command {
    /// The lease holds the contents of the job's files until they are committed.
    Submit(Box<Submission>, Lease),
    Cancel {
        job: JobId,
        by: UserName,
    },
    Signal {
        job: JobId,
        by: UserName,
        request: SendSignal,
    },
    Extend {
        job: JobId,
        by: UserName,
        extra_s: u32,
    },
    Requeue {
        job: JobId,
        by: UserName,
    },
    Note {
        job: JobId,
        note: String,
    },
    Control {
        job: JobId,
        by: Controller,
        request: ControlRequest,
    },
    Configure {
        change: Box<SetupChange>,
        force: bool,
    },
    ChangeUsers(UserChanges),
    /// The queue's task deletes users, so that this cannot come between a job's submission and its commit.
    DeleteUser(User),
    /// The queue's task deletes environments for the same reason.
    DropUnusedEnvironments,
    UsersOverQuota(HashSet<UserId>),
    Slurm(Vec<(AllocationId, SlurmStatus)>),
    Node(NodeName, NodeCommand),
}

pub(crate) enum NodeCommand {
    Joined,
    Revoked,
    Remove {
        force: bool,
    },
    /// With no reason, the node is resumed.
    Drain {
        by: UserName,
        reason: Option<String>,
    },
    OtherProtocol {
        explanation: String,
    },
    Connected(Box<Connection>),
    /// This is dropped if the node has connected again since.
    FromSession(SessionId, SessionEvent),
}

/// A worker's connection, with what it said in its hello.
pub(crate) struct Connection {
    pub session: SessionId,
    pub outbox: mpsc::Sender<ToWorker>,
    /// This is set only for a worker that Slurm has started.
    pub allocation: Option<AllocationId>,
    pub machine: Machine,
    pub kept_tasks: Vec<TaskId>,
    pub health_alert: Option<String>,
}

pub(crate) enum SessionEvent {
    Report(TaskId, TaskReport),
    Checked(CheckResult),
    Disconnected,
}

#[derive(Default)]
pub(crate) struct Reply {
    /// The job that a submission made, or found by its idempotency key.
    pub job_id: Option<JobId>,
    /// That job, if this commit has changed it.
    pub job: Option<Arc<Job>>,
    /// The jobs that a change to the setup affects.
    pub affected: Vec<Affected>,
}

pub(crate) struct Envelope {
    pub command: Command,
    pub reply_to: Option<oneshot::Sender<Result<Reply>>>,
}

#[derive(Clone)]
pub(crate) struct QueueHandle(pub(super) mpsc::Sender<Envelope>);

impl QueueHandle {
    /// Returns once the command's effects are committed.
    pub async fn ask(&self, command: Command) -> Result<Reply> {
        let (reply_to, reply) = oneshot::channel();
        let envelope = Envelope {
            command,
            reply_to: Some(reply_to),
        };
        self.0.send(envelope).await.map_err(Error::internal)?;
        reply.await.map_err(Error::internal)?
    }

    /// Returns once the command is on its way. It fails only if the queue's task has stopped.
    pub async fn tell(&self, command: Command) -> Result<()> {
        self.0
            .send(Envelope {
                command,
                reply_to: None,
            })
            .await
            .map_err(Error::internal)
    }

    pub async fn stopped(&self) {
        self.0.closed().await;
    }
}
