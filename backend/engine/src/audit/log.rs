//! The record of logins and of what admins do, and the notice that they put on every page.

use skep_model::{Job, Timestamp, User, UserName};
use skep_protocol::rest::{AuditEntry, AuditFilter, List, Notice};
use skep_store::AuditQuery;

use crate::jobs::page;
use crate::{Engine, Result, now, one_line, require_admin};

fn audit_query(filter: &AuditFilter) -> Result<AuditQuery<'_>> {
    fn given(text: &Option<String>) -> Option<&str> {
        text.as_deref()
            .map(str::trim)
            .filter(|text| !text.is_empty())
    }
    let subject = given(&filter.subject)
        .map(|text| one_line("What to search for", text, 1..=200))
        .transpose()?;
    Ok(AuditQuery {
        actor: given(&filter.actor),
        action: given(&filter.action),
        subject,
        before: None,
    })
}

impl Engine {
    /// How many entries the filter lets through, on all of their pages.
    pub async fn count_audit(&self, actor: &User, filter: &AuditFilter) -> Result<u64> {
        require_admin(actor)?;
        Ok(self.store.count_audit(&audit_query(filter)?).await?)
    }

    /// For after the deed. A full disk must not keep an admin from mending it, so a failure is only logged.
    pub(crate) async fn record_as(
        &self,
        actor: Option<&UserName>,
        action: &str,
        message: impl AsRef<str>,
    ) {
        if let Err(error) = self
            .store
            .add_to_audit(now(), actor.map(UserName::as_str), action, message.as_ref())
            .await
        {
            tracing::error!(
                "Not in the audit log ({error}): {actor:?} {action} {:?}",
                message.as_ref()
            );
        }
    }

    pub(crate) async fn record(&self, actor: &User, action: &str, message: impl AsRef<str>) {
        self.record_as(Some(&actor.name), action, message).await;
    }

    /// What people do to their own jobs is in those jobs' histories alone.
    pub(crate) async fn record_on_job(&self, actor: &User, job: &Job, done: &str) {
        if actor.id != job.owner || done == "expedited" {
            self.record(
                actor,
                &format!("job_{done}"),
                format!("Job {} of {} was {done}.", job.id, job.owner_name),
            )
            .await;
        }
    }

    /// Newest first.
    pub async fn audit(&self, actor: &User, filter: &AuditFilter) -> Result<List<AuditEntry>> {
        require_admin(actor)?;
        let (limit, before) = page(filter.limit.unwrap_or(100), filter.cursor.as_deref())?;
        let query = AuditQuery {
            before,
            ..audit_query(filter)?
        };
        let mut records = self
            .store
            .audit(&query, filter.skip.unwrap_or(0), limit + 1)
            .await?;
        let next = records
            .drain(records.len().min(limit as usize)..)
            .next()
            .map(|older| (older.id + 1).to_string());
        let view = |skep_store::AuditRecord {
                        id,
                        at,
                        actor,
                        action,
                        message,
                    }| AuditEntry {
            id,
            at: Timestamp::from_millis(at),
            actor,
            action,
            message,
        };
        Ok(List {
            items: records.into_iter().map(view).collect(),
            next,
        })
    }

    /// It is public.
    pub fn notice(&self) -> Notice {
        Notice {
            text: self.feeds.notice.borrow().clone(),
        }
    }

    pub async fn set_notice(&self, actor: &User, text: &str) -> Result<Notice> {
        require_admin(actor)?;
        let text = one_line("A notice", text, 0..=500)?;
        self.store.set_notice(text).await?;
        self.feeds.notice.send_replace(text.into());
        self.record(
            actor,
            "notice_set",
            if text.is_empty() {
                "Took the notice down.".into()
            } else {
                format!("Put up the notice: {text}")
            },
        )
        .await;
        Ok(self.notice())
    }
}
