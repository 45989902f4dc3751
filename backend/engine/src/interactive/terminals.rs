//! Leads a user to a terminal in their shell or their running job, and passes on typed input.

use std::sync::Arc;
use std::time::Duration;

use skep_model::stream::{Frame, StreamReply, StreamRequest};
use skep_model::terminal::{MAX_TYPED_BYTES, TerminalOptions};
use skep_model::words::join;
use skep_model::{Action, Interaction, Job, JobId, JobState, NodeName, TaskId, User};
use skep_protocol::rest::TypedInput;
use skep_protocol::worker::ToWorker;
use tokio::io::DuplexStream;

use crate::interactive::shells::Shells;
use crate::interactive::stream::{self, NodeStream, TerminalReader, TerminalWriter};
use crate::jobs::lookup::Jobs;
use crate::queue::feed::QueueFeed;
use crate::workers::links::NodeLinks;
use crate::{Error, Result};

/// This is longer than a worker waits for a task to start.
const STREAM_TIMEOUT: Duration = Duration::from_secs(15);
const BUFFER_BYTES: usize = 32 << 10;
const MAX_SESSION_NAME_BYTES: usize = 64;

pub struct Terminals {
    pub(crate) feed: Arc<QueueFeed>,
    pub(crate) links: Arc<NodeLinks>,
    pub(crate) jobs: Arc<Jobs>,
    pub(crate) shells: Arc<Shells>,
}

/// A terminal that its owner has asked for, and may have.
pub struct TerminalAddress {
    task: TaskId,
    node: NodeName,
    /// The job's first node, if the terminal is on another.
    first_node: Option<NodeName>,
    options: TerminalOptions,
}

fn check_options(options: &TerminalOptions) -> Result<()> {
    if options
        .session
        .as_ref()
        .is_some_and(|name| name.len() > MAX_SESSION_NAME_BYTES)
    {
        return Err(Error::invalid(format!(
            "A session's name has at most {MAX_SESSION_NAME_BYTES} characters."
        )));
    }
    Ok(())
}

impl Terminals {
    pub fn of_shell(
        &self,
        actor: &User,
        id: i64,
        options: TerminalOptions,
    ) -> Result<TerminalAddress> {
        let shell = self.shells.find(actor, id)?;
        check_options(&options)?;
        Ok(TerminalAddress {
            task: TaskId::of_shell(id),
            node: shell.node,
            first_node: None,
            options,
        })
    }

    pub async fn of_job(
        &self,
        actor: &User,
        id: JobId,
        options: TerminalOptions,
    ) -> Result<TerminalAddress> {
        let job = self.find_running(actor, id).await?;
        check_options(&options)?;

        let nodes: Vec<&NodeName> = job
            .placement
            .iter()
            .map(|assignment| &assignment.node)
            .collect();
        let first_node = nodes[0];
        let node = options.node.as_ref().unwrap_or(first_node);
        if !nodes.contains(&node) {
            return Err(Error::invalid(format!(
                "Job {id} does not run on {node}, but on {}.",
                join(nodes)
            )));
        }
        Ok(TerminalAddress {
            task: job.task_id(),
            node: node.clone(),
            first_node: (node != first_node).then(|| first_node.clone()),
            options,
        })
    }

    pub async fn attach(
        &self,
        address: TerminalAddress,
    ) -> Result<(TerminalReader, TerminalWriter)> {
        let TerminalAddress {
            task,
            node,
            first_node,
            options,
        } = address;
        // A viewer that comes back to its session finds the node connected already.
        if let Some(first_node) = first_node
            && options.offset.is_none_or(|offset| offset == 0)
        {
            let introduction = StreamRequest::Introduce(node.clone());
            // Without it the job's folder is out of reach there, but its processes can still be seen.
            let _ =
                tokio::time::timeout(STREAM_TIMEOUT, self.ask(&first_node, task, &introduction))
                    .await;
        }
        self.open(&node, task, &StreamRequest::Attach(options))
            .await
    }

    /// Returns once the text is in the job's standard input. That takes a while if the job has much
    /// input that it has not read.
    pub async fn type_input(&self, actor: &User, id: JobId, input: TypedInput) -> Result<()> {
        let job = self.find_running(actor, id).await?;
        if job.plan.interaction != Interaction::TypedInput {
            return Err(Error::invalid(format!(
                "Job {id} takes no typed input. Submit it with \"interactive\", or with --stdin -."
            )));
        }
        if input.text.len() > MAX_TYPED_BYTES {
            return Err(Error::TooLarge(format!(
                "Send at most {} KiB of input at a time.",
                MAX_TYPED_BYTES >> 10
            )));
        }

        let request = StreamRequest::Type {
            text: input.text,
            end: input.end,
        };
        match self
            .ask(&job.placement[0].node, job.task_id(), &request)
            .await?
        {
            Some(StreamReply::Done) => Ok(()),
            Some(StreamReply::InputIsClosed) => Err(Error::invalid(format!(
                "The input of job {id} has been ended."
            ))),
            // This is no refusal that a client may answer by sending the text again.
            _ => Err(Error::invalid(format!(
                "Job {id} ended or was cut off while this was being typed, and may not have got it."
            ))),
        }
    }

    /// Takes the stream with which a node answers. Returns `None` if nobody waits for it any more.
    pub fn accept_stream(&self, node: NodeName, request: u64) -> Option<NodeStream<DuplexStream>> {
        let closed = self.links.until_closed(&node).ok()?;
        let (stream, askers_end) = tokio::io::duplex(BUFFER_BYTES);
        let is_awaited = self.links.streams.answer(node, request, Some(askers_end));
        is_awaited.then_some(NodeStream { stream, closed })
    }

    async fn find_running(&self, actor: &User, id: JobId) -> Result<Job> {
        let job = self.jobs.find(actor, Action::Enter, id).await?;
        if job.is_group() {
            return Err(Error::invalid(format!(
                "Job {id} is an array. Name one of its running members."
            )));
        }
        if job.state != JobState::Running || job.placement.is_empty() {
            return Err(Error::WrongState(format!(
                "Job {id} is not running. Its state is \"{}\".",
                job.state
            )));
        }
        Ok(job)
    }

    /// Returns `None` if the stream broke after the request had been sent.
    async fn ask(
        &self,
        node: &NodeName,
        task: TaskId,
        request: &StreamRequest,
    ) -> Result<Option<StreamReply>> {
        let (mut reader, _writer) = self.open(node, task, request).await?;
        Ok(reader
            .receive()
            .await
            .ok()
            .and_then(|frame| frame.message()))
    }

    pub(super) async fn open(
        &self,
        node: &NodeName,
        task: TaskId,
        request: &StreamRequest,
    ) -> Result<(TerminalReader, TerminalWriter)> {
        let statuses = self.feed.nodes();
        let machine = statuses
            .iter()
            .find(|status| status.name == *node)
            .and_then(|status| status.machine.as_ref());
        if machine.is_some_and(|machine| !machine.has_terminals) {
            return Err(Error::invalid(format!(
                "The worker of {node} is too old for terminals and typed input. Ask an admin to upgrade it."
            )));
        }

        let message = |request| ToWorker::OpenStream { request, task };
        let stream = self
            .links
            .ask(node, &self.links.streams, STREAM_TIMEOUT, message)
            .await?;
        let away = || Error::NodeAway(node.clone());
        let (reader, mut writer) = stream::split(stream.ok_or_else(away)?);
        writer
            .send(&Frame::json(request))
            .await
            .map_err(|_| away())?;
        Ok((reader, writer))
    }
}
