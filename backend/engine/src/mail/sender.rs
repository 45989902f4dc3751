//! Sends what is in the outbox. Nothing waits for this task, so a dead mail server delays only mail.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use governor::{Quota, RateLimiter};
use lettre::message::Mailbox;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use serde::{Deserialize, Deserializer, de};
use skep_model::Timestamp;
use skep_store::{QueuedMail, Store};
use tokio::time::timeout;

use crate::feeds::Feeds;
use crate::now;

const PATIENCE: Duration = Duration::from_secs(30);
const GIVE_UP: Duration = Duration::from_secs(24 * 3600);
/// A job may name any address, so this is what keeps the cluster from being a source of spam.
const JOB_MAILS_AN_HOUR: NonZeroU32 = NonZeroU32::new(100).expect("it is not zero");

type Transport = AsyncSmtpTransport<Tokio1Executor>;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MailSettings {
    #[serde(deserialize_with = "transport")]
    url: Transport,
    #[serde(deserialize_with = "mailbox")]
    from: Mailbox,
}

fn transport<'de, D: Deserializer<'de>>(text: D) -> Result<Transport, D::Error> {
    let advice = |error| {
        de::Error::custom(format!(
            "{error}; write it like smtp://host:25 or smtps://user:password@host"
        ))
    };
    let text = String::deserialize(text)?;
    let is_exposed = |url: url::Url| {
        url.scheme() == "smtp" && url.password().is_some() && url.query() != Some("tls=required")
    };
    if text.parse().is_ok_and(is_exposed) {
        return Err(de::Error::custom(
            "a password needs smtps://, or ?tls=required at the end",
        ));
    }
    Ok(Transport::from_url(&text).map_err(advice)?.build())
}

fn mailbox<'de, D: Deserializer<'de>>(text: D) -> Result<Mailbox, D::Error> {
    String::deserialize(text)?
        .parse()
        .map_err(|_| de::Error::custom("write it like Skep <skep@example.org>"))
}

enum Failure {
    ForGood(String),
    ForNow(String),
}

impl MailSettings {
    async fn send(&self, letter: &QueuedMail) -> Result<(), Failure> {
        let for_good = |error: &dyn ToString| Failure::ForGood(error.to_string());
        let mut message = Message::builder()
            .from(self.from.clone())
            .to(letter.address.parse().map_err(|error| for_good(&error))?)
            .subject(format!("[Skep] {}", letter.subject))
            .message_id(None)
            .header(ContentType::TEXT_PLAIN)
            .body(letter.body.clone())
            .map_err(|error| for_good(&error))?;
        // So that nobody's holiday notice answers it.
        message.headers_mut().insert_raw(HeaderValue::new(
            HeaderName::new_from_ascii_str("Auto-Submitted"),
            "auto-generated".into(),
        ));
        match timeout(PATIENCE, self.url.send(message)).await {
            Ok(Ok(_)) => Ok(()),
            // 53x is about our own login, which the admin can mend.
            Ok(Err(error))
                if error.is_permanent()
                    && error.status().is_none_or(|code| u16::from(code) / 10 != 53) =>
            {
                Err(for_good(&error))
            }
            Ok(Err(error)) => Err(Failure::ForNow(error.to_string())),
            Err(_) => Err(Failure::ForNow("the mail server does not answer".into())),
        }
    }

    pub(crate) async fn run(self, store: Store, feeds: Arc<Feeds>) {
        let limiter = RateLimiter::keyed(Quota::per_hour(JOB_MAILS_AN_HOUR));
        // How long there is nothing to do.
        let step = async || {
            let Some(letter) = store.next_letter(now()).await? else {
                return Ok(Duration::MAX);
            };
            let wait = Timestamp::from_millis(letter.due_at).since(now());
            let age = now().since(Timestamp::from_millis(letter.created_at));
            if !wait.is_zero() {
                return Ok(wait);
            }
            let is_too_many = letter.due_at == letter.created_at
                && letter
                    .owner_id
                    .is_some_and(|owner| limiter.check_key(&owner).is_err());
            match if is_too_many {
                Err(Failure::ForGood(
                    "its user's jobs have sent too many".into(),
                ))
            } else {
                self.send(&letter).await
            } {
                Err(Failure::ForNow(cause)) if age < GIVE_UP => {
                    tracing::warn!("Mail to {} is put off: {cause}", letter.address);
                    return store
                        .put_off_letter(
                            &letter,
                            now().plus_seconds((age.as_secs() / 2).clamp(1, 600) as u32),
                        )
                        .await
                        .map(|()| Duration::ZERO);
                }
                Err(Failure::ForNow(cause) | Failure::ForGood(cause)) => {
                    let message = format!("Mail to {} is given up: {cause}", letter.address);
                    tracing::error!("{message}");
                    if letter.owner_id.is_none() {
                        let _ = store
                            .add_to_audit(now(), None, "mail_failed", &message)
                            .await;
                    }
                }
                Ok(()) => {}
            }
            // It must not be sent again and again because the disk is full.
            while store.remove_letter(&letter).await.is_err() {
                tokio::time::sleep(PATIENCE).await;
            }
            Ok(Duration::ZERO)
        };
        loop {
            let _ = timeout(step().await.unwrap_or(PATIENCE), feeds.mail.notified()).await;
        }
    }
}
