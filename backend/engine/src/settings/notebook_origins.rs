//! The keys `notebook_url` and `notebook_ports`, which say where notebooks are served.

use std::ops::RangeInclusive;

use serde::Deserialize;
use url::Url;

use crate::settings::Settings;

/// The address at which browsers reach notebooks.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub enum NotebookUrl {
    /// Each notebook has a host name beneath this URL's.
    Wildcard(Url),
    /// Each notebook has a port at this URL's host, on which a proxy listens.
    Ports(Url),
}

impl TryFrom<String> for NotebookUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        const ADVICE: &str = "write it like https://*.notebooks.example.org, or like \
                              https://notebooks.example.org with notebook_ports. It has no path";
        let without_star = text.replacen("://*.", "://", 1);
        let url: Url = without_star.parse().map_err(|_| ADVICE)?;
        let is_only_an_origin = url.as_str() == format!("{}/", url.origin().ascii_serialization());
        if !matches!(url.scheme(), "http" | "https")
            || !is_only_an_origin
            || without_star.contains('*')
        {
            return Err(ADVICE);
        }

        let is_wildcard = without_star != text;
        if is_wildcard && url.domain().is_some() {
            Ok(Self::Wildcard(url))
        } else if !is_wildcard && url.port().is_none() {
            Ok(Self::Ports(url))
        } else {
            Err(ADVICE)
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct PortRange(pub(crate) RangeInclusive<u16>);

impl TryFrom<String> for PortRange {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (first, last) = text.split_once('-').unwrap_or((&text, &text));
        match (first.trim().parse(), last.trim().parse()) {
            (Ok(first @ 1..), Ok(last)) if first <= last => Ok(Self(first..=last)),
            _ => Err("write the first and the last port, like \"9000-9099\""),
        }
    }
}

impl Settings {
    /// Says what is wrong with `notebook_url`, if it does not go with the other keys.
    pub fn check_notebook_url(&self) -> Result<(), &'static str> {
        match (&self.notebook_url, &self.notebook_ports) {
            (Some(NotebookUrl::Wildcard(_)), Some(_)) => {
                Err("with a * here, notebooks need no ports. Remove notebook_ports")
            }
            (Some(NotebookUrl::Ports(_)), None) => {
                Err("each notebook needs an origin of its own. \
                 Begin the host name with \"*.\", or set notebook_ports")
            }
            _ => Ok(()),
        }
    }
}
