//! Finds micromamba and its settings.
//!
//! micromamba hides passwords when it lists its settings. So it is only asked which files it reads.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Context;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::local_paths::LocalPaths;
use super::settings_command;
use crate::mpi::stdout_of;

/// These settings say where packages come from and how to reach them.
const KEYS: [&str; 19] = [
    "channels",
    "channel_alias",
    "channel_priority",
    "default_channels",
    "custom_channels",
    "custom_multichannels",
    "mirrored_channels",
    "pinned_packages",
    "proxy_servers",
    "ssl_verify",
    "ssl_no_revoke",
    "cacert_path",
    "download_threads",
    "remote_backoff_factor",
    "remote_connect_timeout_secs",
    "remote_max_retries",
    "repodata_has_zst",
    "repodata_use_zst",
    "use_sharded_repodata",
];

/// Looks on the path, and then where micromamba's own installer puts it.
pub(super) fn find_micromamba() -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut folders =
        env::split_paths(&path).chain(env::home_dir().map(|home| home.join(".local/bin")));
    folders.find_map(|folder| {
        folder
            .join("micromamba")
            .canonicalize()
            .ok()
            .filter(|program| program.is_file())
    })
}

/// Returns the text of each file of settings, as the sandbox needs it. The first wins.
pub(super) fn settings(micromamba: &Path, paths: &mut LocalPaths) -> anyhow::Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Info {
        #[serde(rename = "populated config files")]
        files: Vec<PathBuf>,
    }

    let answer = stdout_of(settings_command(micromamba).args(["info", "--json"]))
        .context("\"micromamba info\" failed")?;
    let info: Info = serde_json::from_str(&answer)?;

    let mut texts = Vec::new();
    for file in info.files {
        // The parser's message would quote the file, which may hold a password.
        let settings: Option<Map<String, Value>> =
            serde_saphyr::from_str(&fs::read_to_string(&file)?)
                .ok()
                .with_context(|| format!("{} is not valid YAML", file.display()))?;
        let mut settings = settings.unwrap_or_default();
        settings.retain(|key, value| KEYS.contains(&key.as_str()) && !value.is_null());
        for value in settings.values_mut() {
            translate(value, paths)?;
        }
        // JSON is YAML too.
        texts.push(serde_json::to_string_pretty(&settings)?);
    }
    Ok(texts)
}

fn translate(value: &mut Value, paths: &mut LocalPaths) -> anyhow::Result<()> {
    match value {
        Value::String(text) => {
            for (name, content) in unicode_variables() {
                *text = text.replace(&format!("${{{name}}}"), &content);
            }
            *text = paths.translate(text)?;
            Ok(())
        }
        Value::Array(items) => items.iter_mut().try_for_each(|item| translate(item, paths)),
        Value::Object(items) => items
            .values_mut()
            .try_for_each(|item| translate(item, paths)),
        _ => Ok(()),
    }
}

fn unicode_variables() -> impl Iterator<Item = (String, String)> {
    env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

/// Returns the variables that stand for those settings, and those that describe the machine to the
/// solver, such as `CONDA_OVERRIDE_CUDA`.
pub(super) fn variables(paths: &mut LocalPaths) -> anyhow::Result<BTreeMap<String, String>> {
    // The solver would otherwise choose builds for this very processor, which other nodes may lack.
    let mut variables = BTreeMap::from([(
        "CONDA_OVERRIDE_ARCHSPEC".to_owned(),
        env::consts::ARCH.to_owned(),
    )]);

    for (name, value) in unicode_variables() {
        let Some(key) = name.strip_prefix("CONDA_").or(name.strip_prefix("MAMBA_")) else {
            continue;
        };
        if key.starts_with("OVERRIDE_") || KEYS.contains(&key.to_lowercase().as_str()) {
            let items = value.split(',').map(|item| paths.translate(item.trim()));
            variables.insert(name, items.collect::<anyhow::Result<Vec<_>>>()?.join(","));
        }
    }
    Ok(variables)
}
