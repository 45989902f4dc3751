//! Reads the server's configuration file.

use std::path::Path;

use anyhow::{Context, ensure};
use skep_engine::Settings;

pub fn read(file: Option<&Path>) -> anyhow::Result<Settings> {
    let Some(file) = file else { return Ok(Settings::default()) };
    let read = || {
        let settings: Settings = toml::from_str(&std::fs::read_to_string(file)?)?;
        let is_site = |url: &url::Url| matches!(url.scheme(), "http" | "https") && url.path() == "/";
        ensure!(
            settings.public_url.as_ref().is_none_or(is_site),
            "public_url must be like https://cluster.example.org, with no path"
        );
        Ok(settings)
    };
    read().with_context(|| format!("Cannot use {}", file.display()))
}
