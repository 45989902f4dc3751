//! What an admin can change in the configuration file. docs/administration.md explains each key.

use std::num::NonZeroU32;

use serde::Deserialize;
use url::Url;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    pub public_url: Option<Url>,
    pub upload_limit_mb: NonZeroU32,
    pub output_limit_mb: NonZeroU32,
    pub result_limit_mb: NonZeroU32,
    pub build_time_limit_s: NonZeroU32,
    pub build_memory_mb: NonZeroU32,
    pub stop_grace_s: u32,
    pub node_grace_s: NonZeroU32,
}

impl Default for Settings {
    fn default() -> Self {
        let positive = |value| NonZeroU32::new(value).expect("no default is zero");
        Self {
            public_url: None,
            upload_limit_mb: positive(256),
            output_limit_mb: positive(64),
            result_limit_mb: positive(4096),
            build_time_limit_s: positive(600),
            build_memory_mb: positive(2048),
            stop_grace_s: 5,
            node_grace_s: positive(120),
        }
    }
}

pub(crate) fn bytes(mebibytes: NonZeroU32) -> u64 {
    u64::from(mebibytes.get()) << 20
}
