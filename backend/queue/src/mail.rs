//! Writes the mail about jobs and nodes. It is committed with what it tells of, and sent by the mailer.

use skep_model::records::{OutgoingMail, Recipient};
use skep_model::words::{duration, join};
use skep_model::{Job, NodeName};

use super::Queue;

impl Queue {
    fn post(&mut self, to: Recipient, subject: String, text: &str, page: &str) {
        if self.settings.mail.is_some() {
            let link = self
                .settings
                .public_url
                .as_ref()
                .map(|site| format!("{site}{page}\n"))
                .unwrap_or_default();
            self.effects.batch.letters.push(OutgoingMail {
                to,
                at: self.now,
                body: format!("{subject}.\n{text}\n{link}\n"),
                subject,
            });
        }
    }

    /// `job` has just started or ended. An array sends mail as a whole.
    pub(super) fn mail_owner(&mut self, job: &Job) {
        if job.member.is_some() || !job.plan.mail.iter().any(|event| event.has_happened_to(job)) {
            return;
        }
        let lines = [
            job.outcome.as_ref().map(|outcome| outcome.message.clone()),
            (!job.placement.is_empty()).then(|| {
                format!(
                    "Nodes: {}",
                    join(job.placement.iter().map(|part| &part.node))
                )
            }),
            job.started_at
                .zip(job.finished_at)
                .map(|(start, end)| format!("Run time: {}", duration(end.since(start)))),
        ];
        let text: Vec<String> = lines
            .into_iter()
            .flatten()
            .chain(job.notes.iter().cloned())
            .collect();
        let news = if job.state.is_final() {
            job.state.to_string()
        } else {
            "has begun".into()
        };
        let subject = format!("Job {} ({}) {news}", job.id, job.plan.name);
        self.post(
            Recipient::Owner(job.owner, job.plan.mail_to.clone()),
            subject,
            &text.join("\n"),
            &format!("jobs/{}", job.id),
        );
    }

    /// An event that admins are also sent.
    pub(super) fn alert(&mut self, node: &NodeName, news: &str, cause: &str) {
        self.node_event(node, format!("It {news}. {cause}"));
        self.post(
            Recipient::Admins,
            format!("Node {node} {news}"),
            cause,
            &format!("nodes/{node}"),
        );
    }
}
