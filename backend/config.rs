//! Reads the configuration file, which the server and the workers share.

use std::fmt::Display;
use std::net::SocketAddr;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IntoDeserializer};
use skep_engine::Settings;
use skep_model::Mount;
use skep_ops::tls::Tls;
use toml::Spanned;
use toml::de::DeTable;

use crate::logging::Log;

/// These keys belong to [`Process`]. All others are the engine's.
const PROCESS_KEYS: [&str; 6] = ["data", "listen", "own_worker", "tls", "log", "worker"];

#[derive(Default)]
pub struct Config {
    pub process: Process,
    pub settings: Settings,
}

/// The settings that the binary itself acts on.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Process {
    pub data: Option<PathBuf>,
    pub listen: Option<SocketAddr>,
    pub own_worker: Option<bool>,
    pub tls: Option<Tls>,
    pub log: Log,
    pub worker: skep_worker::Options,
}

impl Config {
    /// Reads the file, or returns the defaults if there is none.
    pub fn read(file: Option<&Path>) -> anyhow::Result<Self> {
        let Some(file) = file else {
            return Ok(Self::default());
        };
        let cannot_use = || format!("Cannot use {}", file.display());
        let bytes = std::fs::read(file).with_context(cannot_use)?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        parse(&text).with_context(cannot_use)
    }
}

fn parse(text: &str) -> anyhow::Result<Config> {
    if let Some(place) = text.find(char::REPLACEMENT_CHARACTER) {
        let fault = "this is not UTF-8. Save the file as that";
        return Err(error_at(text, Some(place..place), fault));
    }
    let table = DeTable::parse(text).map_err(|error| toml_error(text, error))?;
    let document = Document { text, table };

    let process = document.deserialize_keys(|key| PROCESS_KEYS.contains(&key))?;
    let mut settings: Settings = document.deserialize_keys(|key| !PROCESS_KEYS.contains(&key))?;
    for mount in &mut settings.mounts {
        mount.writable |= mount.private;
    }

    document.check_data_folders()?;
    document.check_mounts(&settings.mounts)?;
    if let Err(fault) = settings.check_notebook_url() {
        let place = document
            .table
            .get_ref()
            .get("notebook_url")
            .map(Spanned::span);
        return Err(error_at(text, place, fault));
    }
    Ok(Config { process, settings })
}

/// The parsed file. It knows where each value is, so that an error can name its line.
struct Document<'a> {
    text: &'a str,
    table: Spanned<DeTable<'a>>,
}

impl Document<'_> {
    /// Reads some of the top-level keys. serde's `flatten` would lose the values' places.
    fn deserialize_keys<T: DeserializeOwned>(
        &self,
        is_wanted: impl Fn(&str) -> bool,
    ) -> anyhow::Result<T> {
        let entries = self.table.get_ref().clone().into_iter();
        let wanted: DeTable = entries
            .filter(|(key, _)| is_wanted(key.get_ref()))
            .collect();
        let deserializer = Spanned::new(self.table.span(), wanted).into_deserializer();
        T::deserialize(deserializer).map_err(|error| toml_error(self.text, error))
    }

    fn check_data_folders(&self) -> anyhow::Result<()> {
        let top = self.table.get_ref();
        let of_server = top.get("data");
        let of_worker = top
            .get("worker")
            .and_then(|worker| worker.get_ref().get("data"));

        for folder in [of_server, of_worker].into_iter().flatten() {
            let path = folder.get_ref().as_str().unwrap_or_default();
            if path.starts_with('~') {
                let fault = "only a shell knows what ~ means. Write the whole path";
                return Err(error_at(self.text, Some(folder.span()), fault));
            }
        }
        Ok(())
    }

    fn check_mounts(&self, mounts: &[Mount]) -> anyhow::Result<()> {
        let entries = self.table.get_ref().get("mounts");
        let entries = entries.and_then(|entries| entries.get_ref().as_array());
        for (mount, entry) in mounts.iter().zip(entries.into_iter().flatten()) {
            let place = entry.get_ref().get("path").map(Spanned::span);
            check_mount(&mount.path, mounts).map_err(|fault| error_at(self.text, place, fault))?;
        }
        Ok(())
    }
}

fn check_mount(path: &Path, all: &[Mount]) -> anyhow::Result<()> {
    let goes_up = path.components().any(|part| part == Component::ParentDir);
    ensure!(
        path.is_absolute() && !goes_up,
        "the path of a mount must be whole, like /scratch, and {} is not",
        path.display()
    );
    ensure!(
        skep_launch::can_be_mounted(path),
        "a mount cannot be at {}, which jobs have their own of",
        path.display()
    );

    // The mount itself is among these.
    let overlapping: Vec<&Mount> = all
        .iter()
        .filter(|other| other.path.starts_with(path) || path.starts_with(&other.path))
        .collect();
    ensure!(
        overlapping.len() == 1 || !overlapping.iter().any(|mount| mount.private),
        "a private mount may be neither inside another mount nor around one, \
         which would show its folders to all"
    );
    Ok(())
}

fn toml_error(text: &str, error: toml::de::Error) -> anyhow::Error {
    // For an unknown key, serde lists only the engine's keys, of which `public_url` is the first.
    let with_process_keys = format!("one of `{}`, `public_url`", PROCESS_KEYS.join("`, `"));
    let message = error
        .message()
        .replace("one of `public_url`", &with_process_keys);
    error_at(text, error.span(), message)
}

/// Makes an error that names a line. The file holds passwords, so only the line's key is shown.
fn error_at(text: &str, place: Option<Range<usize>>, fault: impl Display) -> anyhow::Error {
    let lines_before = text[..place.unwrap_or_default().start]
        .matches('\n')
        .count();
    let line = text.lines().nth(lines_before).unwrap_or_default();
    let number = lines_before + 1;
    match line.split_once('=') {
        Some((key, _)) => anyhow!("line {number}, {}: {fault}", key.trim()),
        None => anyhow!("line {number}: {fault}"),
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    const PACKAGED: &str = include_str!("../packaging/skep.toml");

    #[test]
    fn the_packaged_file_is_right_as_it_is() {
        assert!(parse(PACKAGED).unwrap().process.tls.is_some());
    }

    #[test]
    fn the_packaged_file_is_right_with_every_example_in_force() {
        // An example has no space after its `#`, and a comment has one.
        let lines: Vec<&str> = PACKAGED
            .lines()
            .map(|line| match line.strip_prefix('#') {
                Some(example) if !example.starts_with(' ') => example,
                _ => line,
            })
            .collect();
        let config = parse(&lines.join("\n")).unwrap();
        assert_eq!(config.settings.mounts.len(), 1);
    }

    #[test]
    fn every_kind_of_mistake_is_named_with_its_line() {
        let mistakes = [
            ("uplod_limit_mb = 1", "uplod_limit_mb"),
            ("lisen = ''", "`listen`"),
            ("worker.data = '~/skep'", "whole path"),
            ("data = 'caf\u{fffd}'", "UTF-8"),
            ("upload_limit_mb = 0", "nonzero"),
            ("listen = 8080", "socket address"),
            ("public_url = 'ftp://head'", "https://"),
            ("trusted_proxies = ['proxy']", "IP address"),
            ("tls = { key = 'key.pem' }", "both"),
            ("notebook_url = 'https://*.example.org/skep'", "no path"),
            ("notebook_url = 'https://example.org'", "notebook_ports"),
            ("notebook_ports = '9099-9000'", "first and the last"),
            ("log.format = 'xml'", "json"),
            ("worker.cores = 0", "from 1"),
            ("worker.join = 'secret'", "join"),
            ("slurm.pol_s = 1", "pol_s"),
            ("ldap.bind_pasword = 'hunter2'", "bind_pasword"),
            ("oidc.client_secret = ['hunter2']", "in quotes"),
            ("oidc.issuer = 'http://login.example.org'", "https://"),
            ("mounts = [{ path = 'scratch' }]", "whole"),
            ("data = \u{201c}skep\u{201d}", "quote"),
        ];
        for (mistake, expected) in mistakes {
            let text = format!("\u{feff}# Ours\r\narray_limit = 5\r\n{mistake}\r\n");
            let message = format!("{:#}", parse(&text).err().unwrap());
            assert!(message.contains("line 3"), "{mistake}: {message}");
            assert!(message.contains(expected), "{mistake}: {message}");
            assert!(!message.contains("hunter2"), "{mistake}: {message}");
        }
    }
}
