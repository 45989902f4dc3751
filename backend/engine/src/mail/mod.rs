//! Mail is stored in an outbox, and a task of its own sends it.

pub(crate) mod sender;

use skep_model::records::{OutgoingMail, Recipient};
use skep_store::Store;
use tokio::sync::Notify;

use crate::Result;
use crate::support::now;

pub(crate) struct Outbox {
    pub store: Store,
    /// Whether the cluster has a mail server at all.
    pub is_enabled: bool,
    pub has_new_mail: Notify,
}

impl Outbox {
    pub async fn post(&self, to: Recipient, subject: &str, body: String) -> Result<()> {
        let mail = OutgoingMail {
            to,
            at: now(),
            subject: subject.into(),
            body,
        };
        self.store.post(&mail).await?;
        self.has_new_mail.notify_one();
        Ok(())
    }
}
