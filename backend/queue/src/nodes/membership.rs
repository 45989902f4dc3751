//! Nodes coming and going.
//!
//! A dropped connection makes a node unknown, and changes nothing for its jobs. Only when the grace
//! period passes, or its credential is revoked, are they given up.

use std::collections::HashMap;
use std::sync::Arc;

use skep_model::records::{NodeChange};
use skep_model::words::seconds;
use skep_model::{JobId, Machine, Name, NodeName, NodeState, TaskId, Timestamp};
use skep_protocol::worker::ToWorker;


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
    /// Why it takes no jobs until an admin resumes it.
    pub drain_reason: Option<String>,
    /// What its samples show to be wrong.
    pub ailment: Option<String>,
    /// Set while its worker keeps calling in another version of the protocol.
    pub protocol_mismatch: Option<String>,
    /// The owners of the last few tasks, if it has failed to start those in a row.
    pub failures: Vec<skep_model::UserId>,
}

impl Member {
    pub fn new(link: Link) -> Self {
        Self {
            machine: None,
            link,
            drain_reason: None,
            ailment: None,
            protocol_mismatch: None,
            failures: Vec::new(),
        }
    }

    /// What its checks have found.
    pub fn faults(&self) -> impl Iterator<Item = &String> {
        self.machine
            .iter()
            .flat_map(|machine| &machine.fault)
            .chain(&self.ailment)
    }

    pub fn takes_work(&self) -> bool {
        self.link == Link::Connected && self.is_sound()
    }

    /// It would take work if it were in touch.
    pub fn is_sound(&self) -> bool {
        self.machine.is_some() && self.drain_reason.is_none() && self.faults().next().is_none()
    }
}

#[derive(Clone, PartialEq)]
pub(crate) struct NodeStatus {
    pub name: NodeName,
    pub state: NodeState,
    pub revoked: bool,
    pub reason: Option<String>,
    pub needs_resuming: bool,
    pub machine: Option<Arc<Machine>>,
    pub cores_in_use: u32,
    pub labels: Vec<Name>,
}

impl Queue {
    pub fn node_statuses(&self) -> Vec<NodeStatus> {
        let mut in_use: HashMap<&NodeName, u32> = HashMap::new();
        for part in self
            .placed
            .iter()
            .flat_map(|id| &self.jobs[id].job.placement)
        {
            *in_use.entry(&part.node).or_default() += part.resources.cores;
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
                reason: member
                    .drain_reason
                    .iter()
                    .chain(member.faults())
                    .chain(&member.protocol_mismatch)
                    .cloned()
                    .reduce(|first, next| format!("{first} {next}")),
                needs_resuming: member.drain_reason.is_some(),
                machine: member.machine.clone(),
                labels: self.setup.labels.get(name).cloned().unwrap_or_default(),
                cores_in_use,
            }
        };
        self.members.iter().map(status).collect()
    }

    pub fn on_enrolled(&mut self, node: NodeName) {
        self.node_event(&node, "Joined.");
        let drain_reason = self
            .members
            .remove(&node)
            .and_then(|earlier| earlier.drain_reason);
        self.members.insert(
            node,
            Member {
                drain_reason,
                ..Member::new(Link::Unknown { since: self.now })
            },
        );
        self.outdate_site();
    }

    /// `kept` are the tasks that the worker has. False if the node may not connect.
    pub fn on_connected(
        &mut self,
        node: &NodeName,
        machine: Machine,
        ailment: Option<String>,
        kept: &[TaskId],
    ) -> bool {
        let Some(member) = self
            .members
            .get_mut(node)
            .filter(|member| member.link != Link::Revoked)
        else {
            return false;
        };
        member.protocol_mismatch = None;
        let was_down = std::mem::replace(&mut member.link, Link::Connected) == Link::Down;
        let before = member.machine.clone();
        if was_down {
            self.alert(node, "is back", "It is in touch again.")
        } else {
            self.node_event(node, "Connected.")
        }
        self.change_checks(node, |member| {
            (member.machine, member.ailment) = (Some(machine.clone().into()), ailment)
        });
        let has_restarted = before
            .as_ref()
            .is_some_and(|before| before.boot_id != machine.boot_id);
        if before.as_deref() != Some(&machine) {
            self.is_unsettled = true;
            self.effects
                .batch
                .nodes
                .push((node.clone(), NodeChange::Machine(machine.into())));
        }

        self.ask_after_lost_attempts(node, kept);
        self.forget_unneeded(node, kept);
        for id in self.jobs_busy_on(node) {
            // A power cut can take the folder of a task that had begun, which must not begin again.
            if has_restarted && !kept.contains(&self.jobs[&id].task_id()) {
                self.lose_part(id, node, "was restarted");
            } else {
                self.resume(id, node, kept);
            }
        }
        true
    }

    pub(super) fn forget_unneeded(&mut self, node: &NodeName, kept: &[TaskId]) {
        for &task in kept {
            // A finished part is kept until its whole job's result has been committed.
            let needed = self.jobs.get(&task.job).is_some_and(|active| {
                active.task_id() == task
                    && active.nodes().any(|name| name == node)
                    && !matches!(active.ends.get(node), Some(None))
            });
            if !needed {
                self.effects
                    .messages
                    .push((node.clone(), ToWorker::Forget { task }));
            }
        }
    }

    pub fn on_disconnected(&mut self, node: &NodeName) {
        self.on_guest_left(node);
        if let Some(member) = self
            .members
            .get_mut(node)
            .filter(|member| member.link == Link::Connected)
        {
            member.link = Link::Unknown { since: self.now };
            self.node_event(node, "Lost touch.");
            self.outdate_site();
        }
    }

    /// Each call shows that the worker is alive, so the node's grace period begins again.
    pub fn on_other_protocol(&mut self, node: &NodeName, explanation: String) {
        if let Some(since) = self
            .guests
            .get_mut(node)
            .and_then(|visit| visit.away_since.as_mut())
        {
            *since = self.now;
        }
        let Some(member) = self.members.get_mut(node) else {
            return;
        };
        if !matches!(member.link, Link::Unknown { .. } | Link::Down) {
            return;
        }
        member.link = Link::Unknown { since: self.now };
        if member
            .protocol_mismatch
            .replace(explanation.clone())
            .is_none()
        {
            self.alert(node, "needs an upgrade", &explanation);
            self.outdate_site();
        }
    }

    pub fn on_remove(&mut self, node: &NodeName, force: bool) -> crate::Result<()> {
        if let Some(job) = self.jobs_busy_on(node).first() {
            return Err(crate::Error::WrongState(format!(
                "Node {node} still has job {job}. Drain it and wait, or revoke it first."
            )));
        }
        if !force {
            self.check_removal(node)?;
        }
        self.members.remove(node);
        Arc::make_mut(&mut self.setup).labels.remove(node);
        self.effects
            .batch
            .nodes
            .push((node.clone(), NodeChange::Removed));
        self.is_unsettled = true;
        self.outdate_site();
        Ok(())
    }

    pub fn on_revoked(&mut self, node: &NodeName) {
        self.node_event(node, "Its credential was revoked.");
        self.give_up_revoked(node);
    }

    pub(super) fn give_up_revoked(&mut self, node: &NodeName) {
        self.give_up(
            node,
            Link::Revoked,
            "was removed from the cluster while the job ran",
        );
        self.is_unsettled = true;
    }

    fn grace_ends(&self) -> impl Iterator<Item = (Timestamp, &NodeName)> {
        self.members
            .iter()
            .filter_map(|(name, member)| match member.link {
                Link::Unknown { since } => {
                    Some((since.plus_seconds(self.settings.node_grace_s.get()), name))
                }
                _ => None,
            })
    }

    /// When [`Self::expire_nodes`] or [`Self::dispatch`] next has work.
    pub fn next_deadline(&self) -> Timestamp {
        let graces = self
            .grace_ends()
            .chain(self.guests_grace_ends())
            .map(|(end, _)| end);
        graces
            .chain(self.passes.next)
            .fold(self.site_expires, Timestamp::min)
    }

    pub fn expire_nodes(&mut self) {
        self.expire_guests();
        let overdue: Vec<NodeName> = self
            .grace_ends()
            .filter(|(end, _)| *end <= self.now)
            .map(|(_, name)| name.clone())
            .collect();
        let how = format!(
            "was out of touch for more than {}",
            seconds(self.settings.node_grace_s.get())
        );
        for node in overdue {
            self.alert(&node, "is down", &format!("It {how}."));
            self.give_up(&node, Link::Down, &how);
        }
    }

    pub(super) fn jobs_busy_on(&self, node: &NodeName) -> Vec<JobId> {
        let is_busy = |id: &JobId| self.jobs[id].busy_nodes().any(|name| name == node);
        self.building
            .iter()
            .chain(&self.placed)
            .copied()
            .filter(is_busy)
            .collect()
    }

    fn give_up(&mut self, node: &NodeName, link: Link, how: &str) {
        let Some(member) = self.members.get_mut(node) else {
            return;
        };
        member.link = link;
        member.protocol_mismatch = None;
        self.outdate_site();
        self.jobs_busy_on(node)
            .into_iter()
            .for_each(|id| self.lose_part(id, node, how));
    }
}
