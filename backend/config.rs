//! Reads the server's configuration file.

use std::path::{Component, Path};

use anyhow::{Context, ensure};
use skep_engine::Settings;
use skep_model::Mount;

/// `data` is the data folder's real path, if a server is to use it.
pub fn read(file: Option<&Path>, data: Option<&Path>) -> anyhow::Result<Settings> {
    let Some(file) = file else { return Ok(Settings::default()) };
    let read = || {
        let settings: Settings = toml::from_str(&std::fs::read_to_string(file)?)?;
        let is_site = |url: &url::Url| matches!(url.scheme(), "http" | "https") && url.path() == "/";
        ensure!(
            settings.public_url.as_ref().is_none_or(is_site),
            "public_url must be like https://cluster.example.org, with no path"
        );
        for Mount { path, .. } in &settings.mounts {
            let is_plain = path.is_absolute() && !path.components().any(|part| part == Component::ParentDir);
            ensure!(is_plain, "the path of a mount must be whole, like /scratch, and {} is not", path.display());
            ensure!(
                skep_launch::can_be_mounted(path),
                "a mount cannot be at {}, which jobs have their own of",
                path.display()
            );
            ensure!(
                !data.is_some_and(|data| data.starts_with(path.canonicalize().as_ref().unwrap_or(path))),
                "the mount {} would show jobs the data folder",
                path.display()
            );
        }
        Ok(settings)
    };
    read().with_context(|| format!("Cannot use {}", file.display()))
}
