//! Sends what is in the outbox. Nothing waits for this task, so a dead mail server delays only mail.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::{AsyncTransport, Message};
use skep_model::Timestamp;
use skep_store::QueuedMail;
use tokio::time::timeout;

use crate::mail::Outbox;
use crate::settings::mail::MailSettings;
use crate::support::now;

const SMTP_TIMEOUT: Duration = Duration::from_secs(30);
const PAUSE_AFTER_STORE_ERROR: Duration = Duration::from_secs(30);
const GIVE_UP_AFTER: Duration = Duration::from_secs(24 * 3600);
const MAX_RETRY_DELAY_S: u64 = 600;
/// A job may name any address, so this limit on each user keeps the cluster from being a source of spam.
const JOB_MAILS_AN_HOUR: NonZeroU32 = NonZeroU32::new(100).expect("it is not zero");

enum SendError {
    Permanent(String),
    Temporary(String),
}

pub(crate) struct MailSender {
    settings: MailSettings,
    outbox: Arc<Outbox>,
    limiter: DefaultKeyedRateLimiter<i64>,
}

impl MailSender {
    pub fn new(settings: MailSettings, outbox: Arc<Outbox>) -> Self {
        Self {
            settings,
            outbox,
            limiter: RateLimiter::keyed(Quota::per_hour(JOB_MAILS_AN_HOUR)),
        }
    }

    pub async fn run(self) {
        loop {
            let idle_time = self.send_next().await.unwrap_or(PAUSE_AFTER_STORE_ERROR);
            let _ = timeout(idle_time, self.outbox.has_new_mail.notified()).await;
        }
    }

    /// Deals with the mail that is due first. Returns the time for which there is then nothing to do.
    async fn send_next(&self) -> skep_store::Result<Duration> {
        let store = &self.outbox.store;
        let Some(mail) = store.next_mail(now()).await? else {
            return Ok(Duration::MAX);
        };
        let until_due = Timestamp::from_millis(mail.due_at).since(now());
        if !until_due.is_zero() {
            return Ok(until_due);
        }

        let age = now().since(Timestamp::from_millis(mail.created_at));
        match self.send(&mail).await {
            Ok(()) => {}
            Err(SendError::Temporary(cause)) if age < GIVE_UP_AFTER => {
                tracing::warn!("Mail to {} is put off: {cause}", mail.address);
                let delay_s = (age.as_secs() / 2).clamp(1, MAX_RETRY_DELAY_S);
                store
                    .put_off_mail(&mail, now().plus_seconds(delay_s as u32))
                    .await?;
                return Ok(Duration::ZERO);
            }
            Err(SendError::Temporary(cause) | SendError::Permanent(cause)) => {
                let message = format!("Mail to {} is given up: {cause}", mail.address);
                tracing::error!("{message}");
                if mail.owner_id.is_none() {
                    let _ = store
                        .add_to_audit(now(), None, "mail_failed", &message)
                        .await;
                }
            }
        }

        // The mail must not be sent again and again because the disk is full.
        while store.remove_mail(&mail).await.is_err() {
            tokio::time::sleep(PAUSE_AFTER_STORE_ERROR).await;
        }
        Ok(Duration::ZERO)
    }

    async fn send(&self, mail: &QueuedMail) -> std::result::Result<(), SendError> {
        let is_first_try = mail.due_at == mail.created_at;
        if is_first_try
            && mail
                .owner_id
                .is_some_and(|owner| self.limiter.check_key(&owner).is_err())
        {
            return Err(SendError::Permanent(
                "its user's jobs have sent too many".into(),
            ));
        }
        let message = self
            .compose(mail)
            .map_err(|error| SendError::Permanent(error.to_string()))?;

        let error = match timeout(SMTP_TIMEOUT, self.settings.transport.send(message)).await {
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(error)) => error,
            Err(_) => {
                return Err(SendError::Temporary(
                    "the mail server does not answer".into(),
                ));
            }
        };
        // The codes 53x are about the server's own login, which the admin can fix.
        let is_about_login = error
            .status()
            .is_some_and(|code| u16::from(code) / 10 == 53);
        if error.is_permanent() && !is_about_login {
            Err(SendError::Permanent(error.to_string()))
        } else {
            Err(SendError::Temporary(error.to_string()))
        }
    }

    fn compose(
        &self,
        mail: &QueuedMail,
    ) -> std::result::Result<Message, Box<dyn std::error::Error>> {
        let mut message = Message::builder()
            .from(self.settings.from.clone())
            .to(mail.address.parse()?)
            .subject(format!("[Skep] {}", mail.subject))
            .message_id(None)
            .header(ContentType::TEXT_PLAIN)
            .body(mail.body.clone())?;
        // This header keeps holiday notices from answering.
        let name = HeaderName::new_from_ascii_str("Auto-Submitted");
        message
            .headers_mut()
            .insert_raw(HeaderValue::new(name, "auto-generated".into()));
        Ok(message)
    }
}
