//! The section `[slurm]` of the configuration.

use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::Deserialize;
use url::Url;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct SlurmSettings {
    pub skep: Option<PathBuf>,
    #[serde(deserialize_with = "super::base_url")]
    pub server_url: Option<Url>,
    pub scratch: Option<PathBuf>,
    pub shared_storage: Option<PathBuf>,
    pub mpi: Vec<PathBuf>,
    pub options: Vec<String>,
    pub poll_s: NonZeroU32,
    pub jobs_per_user: NonZeroU32,
}

impl Default for SlurmSettings {
    fn default() -> Self {
        Self {
            skep: None,
            server_url: None,
            scratch: None,
            shared_storage: None,
            mpi: Vec::new(),
            options: Vec::new(),
            poll_s: super::positive(10),
            jobs_per_user: super::positive(100),
        }
    }
}
