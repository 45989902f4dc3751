//! Nodes join, connect, disconnect and leave.
//!
//! A dropped connection changes nothing for a node's jobs. They are given up only when the node's grace
//! period has passed, or when its credential is revoked.

use std::sync::Arc;

use skep_model::records::NodeChange;
use skep_model::words::seconds;
use skep_model::{Machine, NodeName, TaskId, Timestamp};
use skep_protocol::worker::ToWorker;

use crate::jobs::losses::node_lost;
use crate::tables::nodes::Contact;
use crate::{Error, Queue, Result};

impl Queue {
    pub fn on_joined(&mut self, name: NodeName) {
        self.log_node_event(&name, "Joined.");
        self.nodes.add(name, self.now);
        self.cluster.invalidate_view();
    }

    /// `kept` are the tasks that the worker has. Returns false if the node may not connect.
    pub fn on_connected(
        &mut self,
        name: &NodeName,
        machine: Machine,
        health_alert: Option<String>,
        kept: &[TaskId],
    ) -> bool {
        let Some(node) = self
            .nodes
            .get_mut(name)
            .filter(|node| node.contact != Contact::Revoked)
        else {
            return false;
        };
        let was_down = node.contact == Contact::Down;
        let earlier_machine = node.machine.clone();
        node.contact = Contact::Connected;
        node.protocol_mismatch = None;

        if was_down {
            self.alert_admins(name, "is back", "It is in touch again.");
        } else {
            self.log_node_event(name, "Connected.");
        }
        self.change_health(name, |node| {
            node.machine = Some(machine.clone().into());
            node.health_alert = health_alert;
        });

        let has_restarted = earlier_machine
            .as_ref()
            .is_some_and(|earlier| earlier.boot_id != machine.boot_id);
        if earlier_machine.as_deref() != Some(&machine) {
            self.cluster.invalidate_shapes();
            self.effects
                .save_node(name, NodeChange::Machine(machine.into()));
        }

        self.stop_lost_attempts(name, kept);
        self.forget_unneeded_tasks(name, kept);
        for id in self.jobs.busy_on(name) {
            // A power cut can take the folder of a task that had begun, which must not begin again.
            if has_restarted && !kept.contains(&self.jobs[id].job().task_id()) {
                self.lose_node_of(id, name, node_lost(name, "was restarted"));
            } else {
                self.repeat_orders(id, name, kept);
            }
        }
        true
    }

    pub(crate) fn forget_unneeded_tasks(&mut self, name: &NodeName, kept: &[TaskId]) {
        for &task in kept {
            // A task that has ended here is still needed until its whole job's result has been committed.
            let is_needed = self.jobs.get(task.job).is_some_and(|active| {
                let was_given_up = matches!(active.task.ends.get(name), Some(None));
                active.job().task_id() == task
                    && active.nodes().any(|node| node == name)
                    && !was_given_up
            });
            if !is_needed {
                self.effects.send(name, ToWorker::Forget { task });
            }
        }
    }

    pub fn on_disconnected(&mut self, name: &NodeName) {
        if let Some(node) = self.slurm.get_mut(name) {
            node.absent_since = Some(self.now);
            self.effects.wakes_slurm = true;
        }
        if let Some(node) = self.nodes.get_mut(name)
            && node.contact == Contact::Connected
        {
            node.contact = Contact::Absent { since: self.now };
            self.log_node_event(name, "Lost touch.");
            self.cluster.invalidate_view();
        }
    }

    /// A worker has called in another version of the protocol. Each such call shows that it is alive, so
    /// its node's grace period begins again.
    pub fn on_other_protocol(&mut self, name: &NodeName, explanation: String) {
        if let Some(since) = self
            .slurm
            .get_mut(name)
            .and_then(|node| node.absent_since.as_mut())
        {
            *since = self.now;
        }
        let Some(node) = self.nodes.get_mut(name) else {
            return;
        };
        if !matches!(node.contact, Contact::Absent { .. } | Contact::Down) {
            return;
        }

        node.contact = Contact::Absent { since: self.now };
        let is_first_call = node
            .protocol_mismatch
            .replace(explanation.clone())
            .is_none();
        if is_first_call {
            self.alert_admins(name, "needs an upgrade", &explanation);
            self.cluster.invalidate_view();
        }
    }

    pub fn on_remove(&mut self, name: &NodeName, force: bool) -> Result<()> {
        if let Some(job) = self.jobs.busy_on(name).first() {
            return Err(Error::WrongState(format!(
                "Node {name} still has job {job}. Drain it and wait, or revoke it first."
            )));
        }
        if !force {
            self.check_removal(name)?;
        }

        self.nodes.remove(name);
        Arc::make_mut(&mut self.cluster.setup).labels.remove(name);
        self.effects.save_node(name, NodeChange::Removed);
        self.cluster.invalidate_shapes();
        Ok(())
    }

    pub fn on_revoked(&mut self, name: &NodeName) {
        self.log_node_event(name, "Its credential was revoked.");
        self.give_up_revoked(name);
    }

    pub(crate) fn give_up_revoked(&mut self, name: &NodeName) {
        self.give_up(
            name,
            Contact::Revoked,
            "was removed from the cluster while the job ran",
        );
        self.cluster.invalidate_shapes();
    }

    /// Gives up the nodes whose grace periods have passed.
    pub fn expire_nodes(&mut self) {
        let how = format!(
            "was out of touch for more than {}",
            seconds(self.settings.node_grace_s)
        );
        self.expire_slurm_nodes(&how);

        let overdue = self
            .nodes
            .absences()
            .filter(|(_, since)| self.has_grace_passed(*since));
        let overdue: Vec<NodeName> = overdue.map(|(name, _)| name.clone()).collect();
        for name in overdue {
            self.alert_admins(&name, "is down", &format!("It {how}."));
            self.give_up(&name, Contact::Down, &how);
        }
    }

    pub(crate) fn has_grace_passed(&self, since: Timestamp) -> bool {
        since.plus_seconds(self.settings.node_grace_s) <= self.now
    }

    fn give_up(&mut self, name: &NodeName, contact: Contact, how: &str) {
        let Some(node) = self.nodes.get_mut(name) else {
            return;
        };
        node.contact = contact;
        node.protocol_mismatch = None;
        self.cluster.invalidate_view();
        for id in self.jobs.busy_on(name) {
            self.lose_node_of(id, name, node_lost(name, how));
        }
    }
}
