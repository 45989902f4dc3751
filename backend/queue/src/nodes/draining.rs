//! Takes a node out of service while its jobs go on.
//!
//! A node that a check has drained comes back when the check passes. One that an admin or a run of
//! failures has drained waits for an admin.

use std::sync::Arc;

use skep_model::records::NodeChange;
use skep_model::words::count;
use skep_model::{NodeName, TaskEnd, TaskResult, UserId, UserName};

use crate::Queue;
use crate::tables::nodes::ClusterNode;

/// Each result says what is wrong now, if anything is.
pub enum CheckResult {
    /// The worker has run its own checks.
    FromWorker(Option<String>),
    /// The server has looked at the node's samples.
    FromSamples(Option<String>),
}

impl Queue {
    /// Changes what is known of a node's health, and alerts the admins if it has become worse or is well again.
    pub(crate) fn change_health(&mut self, name: &NodeName, change: impl FnOnce(&mut ClusterNode)) {
        let Some(node) = self.nodes.get_mut(name) else {
            return;
        };
        let earlier_count = node.faults().count();
        change(node);
        let faults: Vec<String> = node.faults().cloned().collect();

        // A script's words may differ every time, so only the number of faults is compared.
        if faults.is_empty() && earlier_count > 0 {
            self.alert_admins(name, "is well again", "Its checks pass.");
        } else if faults.len() > earlier_count {
            self.alert_admins(name, "is drained", &faults.join(" "));
        }
        self.cluster.invalidate_view();
    }

    pub fn on_checked(&mut self, name: &NodeName, result: CheckResult) {
        self.change_health(name, |node| match result {
            CheckResult::FromWorker(fault) => {
                if let Some(machine) = &mut node.machine {
                    Arc::make_mut(machine).fault = fault;
                }
            }
            CheckResult::FromSamples(alert) => node.health_alert = alert,
        });
    }

    /// Drains the node, or resumes it if there is no reason.
    pub fn on_drain(&mut self, name: &NodeName, by: &UserName, reason: Option<String>) {
        let reason =
            reason.map(|reason| format!("Drained by {by}: {}.", reason.trim_end_matches('.')));
        self.log_node_event(
            name,
            reason
                .clone()
                .unwrap_or_else(|| format!("Resumed by {by}.")),
        );
        if let Some(node) = self.nodes.get_mut(name) {
            node.failed_starts.clear();
        }
        self.set_drain_reason(name, reason);
    }

    fn set_drain_reason(&mut self, name: &NodeName, reason: Option<String>) {
        self.change_health(name, |node| node.drain_reason = reason.clone());
        self.effects
            .save_node(name, NodeChange::DrainReason(reason));
    }

    /// Drains a node that keeps failing to start tasks. Only what cannot be the job's own doing counts, or
    /// a class's first crashes would drain the cluster.
    pub(crate) fn count_failed_start(
        &mut self,
        name: &NodeName,
        owner: UserId,
        result: &TaskResult,
    ) {
        let limit = self.settings.failures_to_drain as usize;
        let Some(node) = self
            .nodes
            .get_mut(name)
            .filter(|node| node.drain_reason.is_none())
        else {
            return;
        };
        if result.has_begun {
            return node.failed_starts.clear();
        }
        let TaskEnd::Fault(fault) = &result.ending else {
            return;
        };
        if result.out_of_memory || limit == 0 {
            return;
        }

        node.failed_starts.push(owner);
        if node.failed_starts.len() > limit {
            node.failed_starts.remove(0);
        }
        let failed_starts = node.failed_starts.clone();
        if failed_starts.len() < limit || self.is_one_users_doing(&failed_starts) {
            return;
        }

        // Every user can read the reason, and the fault may name somebody's file. So that goes only to the log.
        let reason = format!(
            "It failed to start {} in a row.",
            count(limit as u64, "job")
        );
        tracing::warn!("Node {name} is drained. {reason} The last: {fault}");
        self.alert_admins(name, "is drained", &reason);
        self.set_drain_reason(name, Some(reason));
    }

    /// When one user's jobs, and only theirs, have drained another node already, the fault may well be in
    /// the jobs.
    fn is_one_users_doing(&self, failed_starts: &[UserId]) -> bool {
        let is_one_user = failed_starts.iter().all(|owner| *owner == failed_starts[0]);
        is_one_user
            && self.nodes.iter().any(|(_, other)| {
                other.drain_reason.is_some() && other.failed_starts == failed_starts
            })
    }
}
