//! The record of logins and of what admins do.

use skep_model::{Timestamp, User, UserName};
use skep_protocol::rest::{AuditEntry, AuditFilter, List};
use skep_store::{AuditQuery, AuditRecord, Store};

use crate::Result;
use crate::access::authorize_admin;
use crate::support::now;
use crate::support::paging::{page_size, parse_cursor};
use crate::support::text::{non_blank, one_line};

const DEFAULT_PAGE_SIZE: u32 = 100;

pub struct AuditLog {
    pub(crate) store: Store,
}

fn audit_query(filter: &AuditFilter) -> Result<AuditQuery<'_>> {
    let subject =
        non_blank(&filter.subject).map(|text| one_line("What to search for", text, 1..=200));
    Ok(AuditQuery {
        actor: non_blank(&filter.actor),
        action: non_blank(&filter.action),
        subject: subject.transpose()?,
        before: None,
    })
}

impl AuditLog {
    /// Lists the newest entries first.
    pub async fn entries(&self, actor: &User, filter: &AuditFilter) -> Result<List<AuditEntry>> {
        authorize_admin(actor)?;
        let size = page_size(filter.limit, DEFAULT_PAGE_SIZE)?;
        let query = AuditQuery {
            before: parse_cursor(&filter.cursor)?,
            ..audit_query(filter)?
        };

        // One entry more than the page shows whether there is another page.
        let mut records = self
            .store
            .audit(&query, filter.skip.unwrap_or(0), size + 1)
            .await?;
        let next = records
            .get(size as usize)
            .map(|older| (older.id + 1).to_string());
        records.truncate(size as usize);

        let view = |record: AuditRecord| AuditEntry {
            id: record.id,
            at: Timestamp::from_millis(record.at),
            actor: record.actor,
            action: record.action,
            message: record.message,
        };
        Ok(List {
            items: records.into_iter().map(view).collect(),
            next,
        })
    }

    /// Counts the entries that the filter lets through, on all of their pages.
    pub async fn count(&self, actor: &User, filter: &AuditFilter) -> Result<u64> {
        authorize_admin(actor)?;
        Ok(self.store.count_audit(&audit_query(filter)?).await?)
    }

    /// Call this after the action has been carried out.
    pub(crate) async fn record(&self, actor: &User, action: &str, message: impl AsRef<str>) {
        self.record_as(Some(&actor.name), action, message).await;
    }

    /// A full disk must not keep an admin from fixing it, so a failure to record is only logged.
    pub(crate) async fn record_as(
        &self,
        actor: Option<&UserName>,
        action: &str,
        message: impl AsRef<str>,
    ) {
        let message = message.as_ref();
        if let Err(error) = self
            .store
            .add_to_audit(now(), actor.map(UserName::as_str), action, message)
            .await
        {
            tracing::error!("Not in the audit log ({error}): {actor:?} {action} {message:?}");
        }
    }
}
