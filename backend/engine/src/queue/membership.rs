//! Nodes coming and going.
//!
//! A dropped connection makes a node unknown, and changes nothing for its jobs. Only when the grace
//! period passes, or its credential is revoked, are they given up.

use std::collections::HashMap;
use std::sync::Arc;

use skep_model::words::seconds;
use skep_model::{Cause, Event, JobId, Machine, Mpi, NodeName, NodeState, Outcome, Shape, TaskId, Timestamp};
use skep_protocol::worker::ToWorker;
use skep_scheduler::{Node, Request, oversubscription_note, settle};

use super::Queue;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Link {
    Connected,
    Unknown { since: Timestamp },
    Down,
    Revoked,
}

pub(super) struct Member {
    /// `None` until its worker has connected.
    pub machine: Option<Arc<Machine>>,
    pub link: Link,
}

impl Member {
    pub fn takes_work(&self) -> bool {
        self.link == Link::Connected && self.machine.as_ref().is_some_and(|machine| machine.fault.is_none())
    }
}

#[derive(Clone, PartialEq)]
pub(crate) struct NodeStatus {
    pub name: NodeName,
    pub state: NodeState,
    pub revoked: bool,
    pub machine: Option<Arc<Machine>>,
    pub cores_in_use: u32,
}

pub(crate) fn scheduler_node(name: &NodeName, machine: &Machine) -> Node {
    Node {
        name: name.clone(),
        cores: machine.cores,
        memory_mb: machine.memory_mb,
        mpis: machine.toolchain.mpis.clone(),
    }
}

impl Queue {
    pub(super) fn nodes_where(&self, wanted: impl Fn(&Member) -> bool) -> Vec<Node> {
        let members = self.members.iter().filter(|(_, member)| wanted(member));
        members.filter_map(|(name, member)| Some(scheduler_node(name, member.machine.as_ref()?))).collect()
    }

    pub(super) fn registered(&self) -> Vec<Node> {
        self.nodes_where(|member| member.link != Link::Revoked)
    }

    pub fn node_statuses(&self) -> Vec<NodeStatus> {
        let mut in_use: HashMap<&NodeName, u32> = HashMap::new();
        for part in self.jobs.values().flat_map(|active| &active.job.placement) {
            *in_use.entry(&part.node).or_default() += part.cores;
        }
        let status = |(name, member): (&NodeName, &Member)| {
            let cores_in_use = in_use.get(name).copied().unwrap_or(0);
            let state = match member.link {
                Link::Connected if member.takes_work() => NodeState::Up,
                Link::Connected if cores_in_use > 0 => NodeState::Draining,
                Link::Connected => NodeState::Drained,
                Link::Unknown { .. } => NodeState::Unknown,
                Link::Down | Link::Revoked => NodeState::Down,
            };
            NodeStatus {
                name: name.clone(),
                state,
                revoked: member.link == Link::Revoked,
                machine: member.machine.clone(),
                cores_in_use,
            }
        };
        self.members.iter().map(status).collect()
    }

    pub fn on_enrolled(&mut self, node: NodeName) {
        self.members.insert(node, Member { machine: None, link: Link::Unknown { since: self.now } });
    }

    /// `kept` are the tasks that the worker has. False if the node may not connect.
    pub fn on_connected(&mut self, node: &NodeName, machine: Machine, kept: &[TaskId]) -> bool {
        let Some(member) = self.members.get_mut(node).filter(|member| member.link != Link::Revoked) else {
            return false;
        };
        member.link = Link::Connected;
        let before = member.machine.replace(Arc::new(machine.clone()));
        if before.as_ref().is_none_or(|before| scheduler_node(node, before) != scheduler_node(node, &machine)) {
            self.settle_waiting_jobs();
        }
        if before.as_deref() != Some(&machine) {
            self.effects.batch.machines.push((node.clone(), machine));
        }

        let wanted = self.jobs_busy_on(node);
        for &task in kept {
            // A finished part is kept until its whole job's result has been committed.
            let needed = self.jobs.get(&task.job).is_some_and(|active| {
                active.task_id() == task
                    && active.nodes().any(|name| name == node)
                    && !matches!(active.ends.get(node), Some(None))
            });
            if !needed {
                self.effects.messages.push((node.clone(), ToWorker::Forget { task }));
            }
        }
        for id in wanted {
            self.resume(id, node, kept);
        }
        true
    }

    pub fn on_disconnected(&mut self, node: &NodeName) {
        if let Some(member) = self.members.get_mut(node).filter(|member| member.link == Link::Connected) {
            member.link = Link::Unknown { since: self.now };
        }
    }

    pub fn on_revoked(&mut self, node: &NodeName) {
        self.give_up(node, Link::Revoked, "was removed from the cluster while the job ran");
        self.settle_waiting_jobs();
    }

    fn grace_ends(&self) -> impl Iterator<Item = (Timestamp, &NodeName)> {
        self.members.iter().filter_map(|(name, member)| match member.link {
            Link::Unknown { since } => Some((since.plus_seconds(self.settings.node_grace_s.get()), name)),
            _ => None,
        })
    }

    /// When [`Self::expire_nodes`] next has work.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.grace_ends().map(|(end, _)| end).min()
    }

    pub fn expire_nodes(&mut self) {
        let overdue: Vec<NodeName> =
            self.grace_ends().filter(|(end, _)| *end <= self.now).map(|(_, name)| name.clone()).collect();
        for node in overdue {
            self.give_up(
                &node,
                Link::Down,
                &format!("was out of touch for more than {}", seconds(self.settings.node_grace_s.get())),
            );
        }
    }

    fn jobs_busy_on(&self, node: &NodeName) -> Vec<JobId> {
        self.jobs
            .values()
            .filter(|active| active.busy_nodes().any(|name| name == node))
            .map(|active| active.job.id)
            .collect()
    }

    fn give_up(&mut self, node: &NodeName, link: Link, how: &str) {
        let Some(member) = self.members.get_mut(node) else { return };
        member.link = link;
        for id in self.jobs_busy_on(node) {
            let active = &self.jobs[&id];
            if active.job.builder.is_some() {
                let event =
                    active.job.stopping.clone().map_or(Event::BuildAbandoned, |outcome| Event::Finished { outcome });
                self.record(id, event);
                continue;
            }
            if matches!(active.ends.get(&active.job.placement[0].node), Some(Some(_))) {
                self.note(
                    id,
                    format!("Node {node} was lost after the program ended, with its last output and its files."),
                );
            } else {
                self.stop(id, Outcome::new(Cause::NodeLost, format!("Node {node} {how}, so the job was stopped.")));
            }
            self.end_part(id, node, None);
        }
    }

    fn settle_waiting_jobs(&mut self) {
        let registered = self.registered();
        let waiting = self.jobs.values().filter(|active| active.job.placement.is_empty());
        for id in waiting.map(|active| active.job.id).collect::<Vec<_>>() {
            self.settle_anew(id, &registered);
        }
    }

    /// An MPI and a shape are settled once. They change only if the registered nodes cannot give them.
    pub(super) fn settle_anew(&mut self, id: JobId, registered: &[Node]) {
        let job = &self.jobs[&id].job;
        if !registered.iter().any(|node| node.suits(&Request::from(&job.plan))) {
            let mpis = Mpi::among(registered.iter().map(|node| &node.mpis[..]));
            if let Some(mpi) = skep_intake::substitute_mpi(&job.spec, &job.plan, &mpis) {
                self.record(id, Event::MpiChosen { mpi: mpi.to_owned() });
            }
        }
        let job = &self.jobs[&id].job;
        let request = Request::from(&job.plan);
        if !job.shape.as_ref().is_some_and(|shape| skep_scheduler::could_hold(&request, shape, registered)) {
            self.reshape(id, settle(&request, registered).ok());
        }
    }

    pub(super) fn reshape(&mut self, id: JobId, shape: Option<Shape>) {
        let job = &self.jobs[&id].job;
        if job.shape != shape {
            let note = shape.as_ref().and_then(|shape| oversubscription_note(&Request::from(&job.plan), shape));
            self.record(id, Event::Shaped { shape });
            note.into_iter().for_each(|note| self.note(id, note));
        }
    }
}
