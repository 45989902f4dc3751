//! What an admin can change in the configuration file. The manual's reference explains each key.

pub(crate) mod ldap;
pub(crate) mod mail;
pub(crate) mod notebook_origins;
pub(crate) mod oidc;
pub(crate) mod slurm;

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU32;
use std::path::PathBuf;

use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer};
use skep_model::{LOG_GROWTH, Mount, TaskLimits};
use skep_protocol::worker::Pin;
use skep_queue::{BacklogLimits, QueueSettings};
use skep_scheduler::Policy;
use url::Url;

use crate::settings::ldap::LdapSettings;
use crate::settings::mail::MailSettings;
use crate::settings::notebook_origins::{NotebookUrl, PortRange};
use crate::settings::oidc::OidcSettings;
use crate::settings::slurm::SlurmSettings;

/// A log has this much room for builds and remarks, beyond the output limit.
pub(crate) const LOG_SLACK_BYTES: u64 = 16 << 20;
const BUILD_OUTPUT_BYTES: u64 = 1 << 20;
const BUILD_PROCESSES: u32 = 256;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    #[serde(deserialize_with = "base_url")]
    pub public_url: Option<Url>,
    /// The header `X-Forwarded-For` is believed only from these addresses.
    pub trusted_proxies: Vec<IpAddr>,
    pub upload_limit_mb: NonZeroU32,
    pub unpacked_limit_mb: NonZeroU32,
    pub file_limit: NonZeroU32,
    /// This quota covers all that a user stores. Without it, the quota follows the size of the
    /// disk.
    pub home_quota_mb: Option<u32>,
    /// Home folders are kept here, on a site's file system, and not in the data folder.
    #[serde(deserialize_with = "whole_path")]
    pub homes_folder: Option<PathBuf>,
    pub output_limit_mb: NonZeroU32,
    pub result_limit_mb: NonZeroU32,
    /// With 0, a job may write as much as its node can spare.
    pub disk_limit_mb: u32,
    pub disk_file_limit: u32,
    pub build_time_limit_s: NonZeroU32,
    pub build_memory_mb: NonZeroU32,
    pub stop_grace_s: u32,
    pub node_grace_s: NonZeroU32,
    /// A job's files are kept for this many seconds after it ends.
    #[serde(deserialize_with = "duration")]
    pub job_file_retention: Option<u32>,
    pub mounts: Vec<Mount>,
    /// With 0, nobody can open a shell. Terminals in jobs still work.
    pub shells_per_user: u32,
    pub shell_memory_mb: NonZeroU32,
    #[serde(deserialize_with = "duration")]
    pub shell_idle_time: Option<u32>,
    #[serde(deserialize_with = "duration")]
    pub notebook_idle_time: Option<u32>,
    /// A notebook that names no environment gets this published one.
    pub notebook_environment: Option<skep_model::Name>,
    pub notebook_url: Option<NotebookUrl>,
    pub notebook_ports: Option<PortRange>,
    pub array_limit: NonZeroU32,
    pub user_job_limit: NonZeroU32,
    pub user_backlog_mb: NonZeroU32,
    pub cluster_job_limit: NonZeroU32,
    pub cluster_backlog_mb: NonZeroU32,
    pub scheduler: Policy,
    pub health: HealthSettings,
    pub ldap: Option<LdapSettings>,
    pub oidc: Option<OidcSettings>,
    pub mail: Option<MailSettings>,
    pub slurm: SlurmSettings,
    #[serde(skip)]
    pub serving: Serving,
}

/// What the server finds out as it starts.
#[derive(Clone, Default)]
pub struct Serving {
    /// The server's best guess at the address at which other machines reach it.
    pub url: Option<Url>,
    /// The address on which the server listens.
    pub address: Option<SocketAddr>,
    pub has_tls: bool,
    /// The pin of the server's certificate, if the server has generated that itself.
    pub pin: Option<Pin>,
}

/// The limits of the checks on nodes. Setting one to 0 turns its check off.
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

/// Reads the address of the server. Its path is made to end with a slash, so that a page's path can
/// follow.
fn base_url<'de, D: Deserializer<'de>>(text: D) -> std::result::Result<Option<Url>, D::Error> {
    let advice = || {
        serde::de::Error::custom(
            "write it like https://cluster.example.org or https://example.org/skep",
        )
    };
    let mut url: Url = String::deserialize(text)?.parse().map_err(|_| advice())?;
    let path = format!("{}/", url.path().trim_end_matches('/'));
    let is_plain = path
        .chars()
        .all(|character| character.is_ascii_alphanumeric() || "/-._~".contains(character))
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

fn duration<'de, D: Deserializer<'de>>(text: D) -> std::result::Result<Option<u32>, D::Error> {
    skep_model::parse_duration(&String::deserialize(text)?)
        .map(Some)
        .map_err(serde::de::Error::custom)
}

fn whole_path<'de, D: Deserializer<'de>>(
    text: D,
) -> std::result::Result<Option<PathBuf>, D::Error> {
    let path = PathBuf::deserialize(text)?;
    if !path.is_absolute() {
        return Err(serde::de::Error::custom(
            "the path must be whole, such as /lustre/skep/homes",
        ));
    }
    Ok(Some(path))
}

fn positive(default: u32) -> NonZeroU32 {
    NonZeroU32::new(default).expect("no default is zero")
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            public_url: None,
            trusted_proxies: Vec::new(),
            upload_limit_mb: positive(256),
            unpacked_limit_mb: positive(1024),
            file_limit: positive(500_000),
            home_quota_mb: None,
            homes_folder: None,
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
            shells_per_user: 8,
            shell_memory_mb: positive(1024),
            shell_idle_time: Some(2 * 3600),
            notebook_idle_time: Some(30 * 60),
            notebook_environment: None,
            notebook_url: None,
            notebook_ports: None,
            array_limit: positive(10_000),
            user_job_limit: positive(20_000),
            user_backlog_mb: positive(128),
            cluster_job_limit: positive(100_000),
            cluster_backlog_mb: positive(384),
            scheduler: Policy::default(),
            health: HealthSettings::default(),
            ldap: None,
            oidc: None,
            mail: None,
            slurm: SlurmSettings::default(),
            serving: Serving::default(),
        }
    }
}

impl Settings {
    /// Returns what comes before the path of every page. That is empty, or like `/skep`.
    pub fn root(&self) -> &str {
        self.public_url
            .as_ref()
            .map_or("", |url| url.path().trim_end_matches('/'))
    }

    /// Whether browsers reach the server over TLS.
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

    pub fn upload_limit(&self) -> u64 {
        bytes(self.upload_limit_mb)
    }

    /// Returns the length at which a log takes no more. Supervisors keep to the output limit, so only a
    /// faulty node ever reaches this.
    pub(crate) fn max_log_bytes(&self) -> u64 {
        LOG_GROWTH * bytes(self.output_limit_mb) + LOG_SLACK_BYTES
    }

    pub(crate) fn for_queue(&self) -> QueueSettings {
        let build_limits = TaskLimits {
            time_s: self.build_time_limit_s.get(),
            stop_grace_s: self.stop_grace_s,
            memory_mb: self.build_memory_mb.get().into(),
            processes: BUILD_PROCESSES,
            output_bytes: BUILD_OUTPUT_BYTES,
            result_bytes: bytes(self.result_limit_mb),
            result_files: self.input_file_limit(),
            // The queue derives this from the output that is kept.
            printed_bytes: 0,
            disk_mb: self.disk_limit_mb.into(),
            disk_files: self.disk_file_limit.into(),
            min_free_disk_mb: self.health.min_free_disk_mb,
        };
        QueueSettings {
            policy: self.scheduler.clone(),
            backlog: BacklogLimits {
                user_jobs: self.user_job_limit.get(),
                user_mb: self.user_backlog_mb.get(),
                cluster_jobs: self.cluster_job_limit.get(),
                cluster_mb: self.cluster_backlog_mb.get(),
            },
            mounts: self.mounts.clone(),
            time_zone: TimeZone::system(),
            node_grace_s: self.node_grace_s.get(),
            failures_to_drain: self.health.failures_to_drain,
            build_limits,
            output_limit_bytes: bytes(self.output_limit_mb),
            result_file_limit: self.file_limit.get(),
            terminal_idle_s: self.shell_idle_time.unwrap_or(0),
            notebook_idle_s: self.notebook_idle_time.unwrap_or(0),
            sends_mail: self.mail.is_some(),
            public_url: self.public_url.as_ref().map(Url::to_string),
            url_for_slurm: self.url_for_slurm().to_owned(),
            slurm_jobs_per_user: self.slurm.jobs_per_user.get(),
        }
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
