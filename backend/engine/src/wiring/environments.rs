//! Makes the part for software environments.

use std::sync::Arc;

use super::{ContentParts, Core};
use crate::environments::Environments;

impl Core {
    pub(super) fn environments(&self, content: &ContentParts) -> Arc<Environments> {
        Arc::new(Environments {
            store: self.store.clone(),
            settings: self.settings.clone(),
            audit: self.audit.clone(),
            queue: self.queue.clone(),
            feed: self.feed.clone(),
            contents: content.stored.clone(),
            quotas: content.quotas.clone(),
            uploads: content.uploads.clone(),
            ordering: Default::default(),
        })
    }
}
