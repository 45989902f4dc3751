//! Writes the mail about jobs and nodes. It is committed with what it tells of, and the engine sends it.

use skep_model::records::{NodeChange, OutgoingMail, Recipient};
use skep_model::words::{duration, join};
use skep_model::{Job, NodeName};

use crate::Queue;

impl Queue {
    /// Mails the owner of a job that has just started or ended, if they asked for that. A group sends
    /// mail as a whole.
    pub(crate) fn mail_owner(&mut self, job: &Job) {
        let is_wanted = job.plan.mail.iter().any(|event| event.has_happened_to(job));
        // A job that requeues itself may begin any number of times.
        let begins_again = job.scheduling.requested_requeues > 0 && !job.state.is_final();
        if job.member.is_some() || begins_again || !is_wanted {
            return;
        }

        let mut lines = Vec::new();
        if let Some(outcome) = &job.outcome {
            lines.push(outcome.message.clone());
        }
        if !job.placement.is_empty() {
            let nodes = job.placement.iter().map(|assignment| &assignment.node);
            lines.push(format!("Nodes: {}", join(nodes)));
        }
        if let Some((start, end)) = job.started_at.zip(job.finished_at) {
            lines.push(format!("Run time: {}", duration(end.since(start))));
        }
        lines.extend(job.notes.iter().cloned());

        let change = if job.state.is_final() {
            job.state.to_string()
        } else {
            "has begun".into()
        };
        let subject = format!("Job {} ({}) {change}", job.id, job.plan.name);
        let owner = Recipient::Owner(job.owner, job.plan.mail_to.clone());
        self.send_mail(
            owner,
            subject,
            &lines.join("\n"),
            &format!("jobs/{}", job.id),
        );
    }

    /// Adds an entry to a node's events.
    pub(crate) fn log_node_event(&mut self, node: &NodeName, message: impl Into<String>) {
        self.effects
            .save_node(node, NodeChange::Event(self.now, message.into()));
    }

    /// Adds an entry to a node's events, and mails it to the admins. `change` follows the node's name in
    /// a sentence.
    pub(crate) fn alert_admins(&mut self, node: &NodeName, change: &str, cause: &str) {
        self.log_node_event(node, format!("It {change}. {cause}"));
        self.send_mail(
            Recipient::Admins,
            format!("Node {node} {change}"),
            cause,
            &format!("nodes/{node}"),
        );
    }

    fn send_mail(&mut self, to: Recipient, subject: String, text: &str, page: &str) {
        if !self.settings.sends_mail {
            return;
        }
        let link = match &self.settings.public_url {
            Some(url) => format!("{url}{page}\n"),
            None => String::new(),
        };
        let body = format!("{subject}.\n{text}\n{link}\n");
        self.effects.changes.mail.push(OutgoingMail {
            to,
            at: self.now,
            subject,
            body,
        });
    }
}
