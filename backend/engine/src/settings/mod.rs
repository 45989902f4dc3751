//! What an admin can change in the configuration file. docs/configuration.md explains each key.

use std::net::IpAddr;
use std::num::NonZeroU32;

use serde::{Deserialize, Deserializer};
use skep_model::Mount;
use skep_protocol::worker::Pin;
use skep_scheduler::Policy;
use url::Url;

use crate::directory::Directory;
use crate::mailer::MailSettings;
use crate::slurm::SlurmSettings;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    #[serde(deserialize_with = "site")]
    pub public_url: Option<Url>,
    /// Whose `X-Forwarded-For` is believed.
    pub trusted_proxies: Vec<IpAddr>,
    pub upload_limit_mb: NonZeroU32,
    pub unpacked_limit_mb: NonZeroU32,
    pub file_limit: NonZeroU32,
    /// It covers all that a user stores. Without it, the quota follows the size of the disk.
    pub home_quota_mb: Option<u32>,
    pub output_limit_mb: NonZeroU32,
    pub result_limit_mb: NonZeroU32,
    /// 0 for as much as a node can spare.
    pub disk_limit_mb: u32,
    pub disk_file_limit: u32,
    pub build_time_limit_s: NonZeroU32,
    pub build_memory_mb: NonZeroU32,
    pub stop_grace_s: u32,
    pub node_grace_s: NonZeroU32,
    /// In seconds.
    #[serde(deserialize_with = "duration")]
    pub job_file_retention: Option<u32>,
    pub mounts: Vec<Mount>,
    pub array_limit: NonZeroU32,
    pub user_job_limit: NonZeroU32,
    pub user_backlog_mb: NonZeroU32,
    pub cluster_job_limit: NonZeroU32,
    pub cluster_backlog_mb: NonZeroU32,
    pub scheduler: Policy,
    pub health: HealthSettings,
    pub ldap: Option<Directory>,
    pub mail: Option<MailSettings>,
    pub slurm: SlurmSettings,
    #[serde(skip)]
    pub serving: Serving,
}

/// What the server finds out as it starts.
#[derive(Clone, Default)]
pub struct Serving {
    /// Its best guess at how other machines reach it.
    pub url: Option<Url>,
    pub has_tls: bool,
    /// Only of a certificate that it has generated.
    pub pin: Option<Pin>,
}

/// 0 turns a check off.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct HealthSettings {
    pub min_free_disk_mb: u64,
    pub max_clock_skew_s: u32,
    pub failures_to_drain: u32,
}

impl Default for HealthSettings {
    fn default() -> Self {
        Self {
            min_free_disk_mb: 500,
            max_clock_skew_s: 30,
            failures_to_drain: 3,
        }
    }
}

/// Its path ends with a slash, so that a page's can follow.
pub(crate) fn site<'de, D: Deserializer<'de>>(text: D) -> Result<Option<Url>, D::Error> {
    let advice = || {
        serde::de::Error::custom(
            "write it like https://cluster.example.org or https://example.org/skep",
        )
    };
    let mut url: Url = String::deserialize(text)?.parse().map_err(|_| advice())?;
    let path = format!("{}/", url.path().trim_end_matches('/'));
    let is_plain = path
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "/-._~".contains(c))
        && !path.contains("//");
    if !matches!(url.scheme(), "http" | "https")
        || !is_plain
        || url.query().or(url.fragment()).is_some()
    {
        return Err(advice());
    }
    url.set_path(&path);
    Ok(Some(url))
}

fn duration<'de, D: Deserializer<'de>>(text: D) -> Result<Option<u32>, D::Error> {
    skep_model::parse_duration(&String::deserialize(text)?)
        .map(Some)
        .map_err(serde::de::Error::custom)
}

impl Default for Settings {
    fn default() -> Self {
        let positive = |value| NonZeroU32::new(value).expect("no default is zero");
        Self {
            public_url: None,
            trusted_proxies: Vec::new(),
            upload_limit_mb: positive(256),
            unpacked_limit_mb: positive(1024),
            file_limit: positive(500_000),
            home_quota_mb: None,
            output_limit_mb: positive(64),
            result_limit_mb: positive(100 << 10),
            disk_limit_mb: 0,
            disk_file_limit: 1_000_000,
            build_time_limit_s: positive(600),
            build_memory_mb: positive(2048),
            stop_grace_s: 5,
            node_grace_s: positive(120),
            job_file_retention: None,
            mounts: Vec::new(),
            array_limit: positive(10_000),
            user_job_limit: positive(20_000),
            user_backlog_mb: positive(128),
            cluster_job_limit: positive(100_000),
            cluster_backlog_mb: positive(384),
            scheduler: Policy::default(),
            health: HealthSettings::default(),
            ldap: None,
            mail: None,
            slurm: SlurmSettings::default(),
            serving: Serving::default(),
        }
    }
}

impl Settings {
    /// What comes before the path of every page: empty, or like `/skep`.
    pub fn root(&self) -> &str {
        self.public_url
            .as_ref()
            .map_or("", |url| url.path().trim_end_matches('/'))
    }

    /// Whether browsers reach it over TLS.
    pub fn is_encrypted(&self) -> bool {
        self.public_url
            .as_ref()
            .map_or(self.serving.has_tls, |url| url.scheme() == "https")
    }

    pub(crate) fn url_for_slurm(&self) -> &str {
        [&self.slurm.server_url, &self.public_url, &self.serving.url]
            .into_iter()
            .flatten()
            .next()
            .map_or("", Url::as_str)
    }

    /// A job's uploaded and built files are listed in the message that starts it, so fewer of those are
    /// allowed than of results.
    pub fn input_file_limit(&self) -> u32 {
        self.file_limit.get().min(100_000)
    }

    pub(crate) fn intake_limits(&self) -> skep_intake::Limits {
        skep_intake::Limits {
            unpacked_bytes: bytes(self.unpacked_limit_mb),
            files: self.input_file_limit() as usize,
        }
    }
}

pub(crate) fn bytes(mebibytes: NonZeroU32) -> u64 {
    u64::from(mebibytes.get()) << 20
}
