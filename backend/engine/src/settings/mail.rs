//! The section `[mail]` of the configuration.

use lettre::message::Mailbox;
use lettre::{AsyncSmtpTransport, Tokio1Executor};
use serde::{Deserialize, Deserializer, de};

type Transport = AsyncSmtpTransport<Tokio1Executor>;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MailSettings {
    #[serde(rename = "url", deserialize_with = "transport")]
    pub(crate) transport: Transport,
    #[serde(deserialize_with = "mailbox")]
    pub(crate) from: Mailbox,
}

fn transport<'de, D: Deserializer<'de>>(text: D) -> std::result::Result<Transport, D::Error> {
    let advice = |error| {
        de::Error::custom(format!(
            "{error}; write it like smtp://host:25 or smtps://user:password@host"
        ))
    };
    let text = String::deserialize(text)?;
    let sends_password_in_clear = |url: url::Url| {
        url.scheme() == "smtp" && url.password().is_some() && url.query() != Some("tls=required")
    };
    if text.parse().is_ok_and(sends_password_in_clear) {
        return Err(de::Error::custom(
            "a password needs smtps://, or ?tls=required at the end",
        ));
    }
    Ok(Transport::from_url(&text).map_err(advice)?.build())
}

fn mailbox<'de, D: Deserializer<'de>>(text: D) -> std::result::Result<Mailbox, D::Error> {
    String::deserialize(text)?
        .parse()
        .map_err(|_| de::Error::custom("write it like Skep <skep@example.org>"))
}
