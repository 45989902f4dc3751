//! The notice that admins put on every page.

use std::sync::{Arc, Mutex};

use skep_model::User;
use skep_protocol::rest::Notice;
use skep_store::Store;

use crate::Result;
use crate::access::authorize_admin;
use crate::audit::log::AuditLog;
use crate::support::lock;
use crate::support::text::one_line;

pub struct NoticeBoard {
    store: Store,
    audit: Arc<AuditLog>,
    /// Every page shows the notice, so it is kept in memory.
    text: Mutex<String>,
}

impl NoticeBoard {
    pub(crate) async fn load(store: Store, audit: Arc<AuditLog>) -> skep_store::Result<Self> {
        let text = store.notice().await?.into();
        Ok(Self { store, audit, text })
    }

    /// The notice is public, so this needs no user.
    pub fn get(&self) -> Notice {
        Notice {
            text: lock(&self.text).clone(),
        }
    }

    /// Empty text takes the notice down.
    pub async fn set(&self, actor: &User, text: &str) -> Result<Notice> {
        authorize_admin(actor)?;
        let text = one_line("A notice", text, 0..=500)?;
        self.store.set_notice(text).await?;
        *lock(&self.text) = text.to_owned();

        let message = match text {
            "" => "Took the notice down.".into(),
            _ => format!("Put up the notice: {text}"),
        };
        self.audit.record(actor, "notice_set", message).await;
        Ok(self.get())
    }
}
