//! Taking a node out of service while its jobs go on. What a check drains it also brings back; what an
//! admin or a run of failures drains waits for an admin.

use std::sync::Arc;

use skep_model::records::{NodeChange};
use skep_model::{NodeName, TaskEnd, TaskResult, UserId, UserName};

use super::Queue;
use super::membership::Member;

/// What is wrong now, if anything.
pub(crate) enum Check {
    /// By the node's own checks.
    Own(Option<String>),
    /// By the server's, on its samples.
    Sampled(Option<String>),
}

impl Queue {
    pub(super) fn node_event(&mut self, node: &NodeName, message: impl Into<String>) {
        self.effects
            .batch
            .nodes
            .push((node.clone(), NodeChange::Event(self.now, message.into())));
    }

    pub(super) fn change_checks(&mut self, node: &NodeName, change: impl FnOnce(&mut Member)) {
        let Some(member) = self.members.get_mut(node) else {
            return;
        };
        let faults = |member: &Member| member.faults().cloned().collect::<Vec<_>>();
        let before = faults(member);
        change(member);
        let after = faults(member);
        // A script's words may be different every time, so only a change in what fails is news.
        if after.is_empty() && !before.is_empty() {
            self.alert(node, "is well again", "Its checks pass.");
        } else if after.len() > before.len() {
            self.alert(node, "is drained", &after.join(" "));
        }
        self.outdate_site();
    }

    pub fn on_checked(&mut self, node: &NodeName, check: Check) {
        self.change_checks(node, |member| match (check, &mut member.machine) {
            (Check::Own(fault), Some(machine)) => Arc::make_mut(machine).fault = fault,
            (Check::Own(_), None) => {}
            (Check::Sampled(ailment), _) => member.ailment = ailment,
        });
    }

    pub fn on_drain(&mut self, node: &NodeName, by: &UserName, reason: Option<String>) {
        let reason =
            reason.map(|reason| format!("Drained by {by}: {}.", reason.trim_end_matches('.')));
        self.node_event(node, reason.clone().unwrap_or(format!("Resumed by {by}.")));
        if let Some(member) = self.members.get_mut(node) {
            member.failures.clear();
        }
        self.set_drain_reason(node, reason);
    }

    fn set_drain_reason(&mut self, node: &NodeName, reason: Option<String>) {
        self.change_checks(node, |member| member.drain_reason = reason.clone());
        self.effects
            .batch
            .nodes
            .push((node.clone(), NodeChange::DrainReason(reason)));
    }

    /// Only what cannot be the job's own doing counts, or a class's first crashes would drain the cluster.
    pub(super) fn count_failure(&mut self, node: &NodeName, owner: UserId, result: &TaskResult) {
        let Some(member) = self
            .members
            .get_mut(node)
            .filter(|member| member.drain_reason.is_none())
        else {
            return;
        };
        let enough = self.settings.health.failures_to_drain as usize;
        let failures = &mut member.failures;
        if result.has_begun {
            return failures.clear();
        }
        let (TaskEnd::Fault(fault), false, 1..) = (&result.ending, result.out_of_memory, enough)
        else {
            return;
        };
        failures.push(owner);
        failures.drain(..failures.len().saturating_sub(enough));
        // When one user's jobs, and only theirs, fail on a second node too, the fault may well be in the jobs.
        let (failures, theirs) = (failures.clone(), vec![owner; failures.len()]);
        let has_drained_one = self
            .members
            .values()
            .any(|other| other.drain_reason.is_some() && other.failures == theirs);
        if failures.len() == enough && !(failures == theirs && has_drained_one) {
            // Every user can read this, and the fault may name somebody's file.
            let reason = format!(
                "It failed to start {} in a row.",
                skep_model::words::count(enough as u64, "job")
            );
            tracing::warn!("Node {node} is drained. {reason} The last: {fault}");
            self.alert(node, "is drained", &reason);
            self.set_drain_reason(node, Some(reason));
        }
    }
}
