//! Mail that is still to be sent. It is stored in the commit that causes it, so none is lost in a restart.

use skep_model::records::{OutgoingMail, Recipient};
use skep_model::{Email, Timestamp};
use sqlx::SqliteConnection;

use crate::{Result, Store};

/// An alert waits this long for others, so that a rack's power cut is one mail.
const GATHER_ALERTS_S: u32 = 5;
const MAX_WAITING_FOR_OWNER: u32 = 200;

pub struct QueuedMail {
    pub id: i64,
    pub address: String,
    pub owner_id: Option<i64>,
    pub subject: String,
    pub body: String,
    pub created_at: i64,
    pub due_at: i64,
}

/// Queues a mail for each recipient who has an address.
pub(crate) async fn save(
    db: &mut SqliteConnection,
    OutgoingMail {
        to,
        at,
        subject,
        body,
    }: &OutgoingMail,
) -> Result<()> {
    let (owner, address, is_alert) = match to {
        Recipient::Owner(owner, address) => (Some(owner.0), address.as_ref(), false),
        Recipient::Address(address) => (None, Some(address), false),
        Recipient::Admins => (None, None, true),
    };
    sqlx::query!(
        "INSERT INTO outbox (address, owner_id, is_alert, subject, body, created_at, due_at)
         SELECT address, ?1, ?3, ?4, ?5, ?6, ?7 FROM (
             SELECT coalesce(?2, (SELECT email FROM users WHERE id = ?1)) AS address
             UNION SELECT email FROM users WHERE ?3 AND role = 'admin' AND NOT disabled
         ) WHERE address IS NOT NULL AND (SELECT count(*) FROM outbox WHERE owner_id = ?1) < ?8
         ON CONFLICT (address) WHERE is_alert DO UPDATE SET subject = 'Several nodes need attention', body = substr(body || ?5, -200000)",
        owner,
        address.map(Email::as_str),
        is_alert,
        subject,
        body,
        at.millis(),
        at.plus_seconds(if is_alert { GATHER_ALERTS_S } else { 0 }).millis(),
        MAX_WAITING_FOR_OWNER,
    )
    .execute(db)
    .await?;
    Ok(())
}

impl Store {
    pub async fn post(&self, mail: &OutgoingMail) -> Result<()> {
        save(&mut *self.writer.acquire().await?, mail).await
    }

    /// Returns the mail that is due first. Among those that are due, mail about jobs comes last.
    pub async fn next_mail(&self, now: Timestamp) -> Result<Option<QueuedMail>> {
        let next = sqlx::query_as!(
            QueuedMail,
            r#"SELECT id AS "id!", address, owner_id, subject, body, created_at, due_at FROM outbox
               ORDER BY max(due_at, ?), owner_id IS NOT NULL, due_at, id LIMIT 1"#,
            now.millis()
        );
        Ok(next.fetch_optional(&self.readers).await?)
    }

    pub async fn put_off_mail(&self, mail: &QueuedMail, until: Timestamp) -> Result<()> {
        sqlx::query!(
            "UPDATE outbox SET due_at = ? WHERE id = ?",
            until.millis(),
            mail.id
        )
        .execute(&self.writer)
        .await?;
        Ok(())
    }

    /// Deletes a mail that has been dealt with. An alert to which more was added meanwhile stays.
    pub async fn remove_mail(&self, mail: &QueuedMail) -> Result<()> {
        sqlx::query!(
            "DELETE FROM outbox WHERE id = ? AND body = ?",
            mail.id,
            &*mail.body
        )
        .execute(&self.writer)
        .await?;
        Ok(())
    }
}
