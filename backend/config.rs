//! Reads the configuration file, which the server and the workers share.

use std::fmt::Display;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use serde::Deserialize;
use serde::de::IntoDeserializer;
use skep_engine::Settings;
use skep_ops::tls::Tls;
use toml::Spanned;
use toml::de::DeTable;

use crate::logging::Log;

/// The keys of [`Process`]. All others are the engine's.
const PROCESS_KEYS: [&str; 6] = ["data", "listen", "own_worker", "tls", "log", "worker"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Process {
    pub data: Option<PathBuf>,
    pub listen: Option<std::net::SocketAddr>,
    pub own_worker: Option<bool>,
    pub tls: Option<Tls>,
    pub log: Log,
    pub worker: skep_worker::Options,
}

#[derive(Default)]
pub struct Config {
    pub process: Process,
    pub settings: Settings,
}

/// The file holds passwords, so of its line only the key is shown.
fn at(text: &str, place: Option<Range<usize>>, fault: impl Display) -> anyhow::Error {
    let number = text[..place.unwrap_or_default().start]
        .matches('\n')
        .count();
    let key = text
        .lines()
        .nth(number)
        .and_then(|line| line.split_once('='));
    anyhow!(
        "line {}{}: {fault}",
        number + 1,
        key.map(|(key, _)| format!(", {}", key.trim()))
            .unwrap_or_default()
    )
}

fn parse(text: &str) -> anyhow::Result<Config> {
    if let Some(place) = text.find(char::REPLACEMENT_CHARACTER) {
        return Err(at(
            text,
            Some(place..place),
            "this is not UTF-8. Save the file as that",
        ));
    }
    let all_keys = format!("one of `{}`, `public_url`", PROCESS_KEYS.join("`, `"));
    let placed = |error: toml::de::Error| {
        at(
            text,
            error.span(),
            error.message().replace("one of `public_url`", &all_keys),
        )
    };
    let whole = DeTable::parse(text).map_err(placed)?;
    // This keeps each value's place, which serde's `flatten` would lose.
    let only = |is_process: bool| {
        let entries = whole.get_ref().clone().into_iter();
        let entries =
            entries.filter(|(key, _)| PROCESS_KEYS.contains(&&**key.get_ref()) == is_process);
        Spanned::new(whole.span(), DeTable::from_iter(entries)).into_deserializer()
    };
    let process = Process::deserialize(only(true)).map_err(placed)?;
    let mut settings = Settings::deserialize(only(false)).map_err(placed)?;
    let own = [
        Some(whole.get_ref()),
        whole
            .get_ref()
            .get("worker")
            .and_then(|table| table.get_ref().as_table()),
    ];
    let mut folders = own
        .into_iter()
        .flatten()
        .filter_map(|table| table.get("data"));
    if let Some(folder) = folders.find(|folder| {
        folder
            .get_ref()
            .as_str()
            .is_some_and(|path| path.starts_with('~'))
    }) {
        return Err(at(
            text,
            Some(folder.span()),
            "only a shell knows what ~ means. Write the whole path",
        ));
    }
    let places = whole
        .get_ref()
        .get("mounts")
        .and_then(|mounts| mounts.get_ref().as_array())
        .into_iter()
        .flatten();
    for mount in &mut settings.mounts {
        mount.writable |= mount.private;
    }
    for (mount, place) in settings.mounts.iter().zip(places) {
        check_mount(&mount.path, &settings.mounts)
            .map_err(|fault| at(text, place.get_ref().get("path").map(Spanned::span), fault))?;
    }
    Ok(Config { process, settings })
}

fn check_mount(path: &Path, all: &[skep_model::Mount]) -> anyhow::Result<()> {
    let is_plain =
        path.is_absolute() && !path.components().any(|part| part == Component::ParentDir);
    ensure!(
        is_plain,
        "the path of a mount must be whole, like /scratch, and {} is not",
        path.display()
    );
    ensure!(
        skep_launch::can_be_mounted(path),
        "a mount cannot be at {}, which jobs have their own of",
        path.display()
    );
    let overlaps =
        |other: &&skep_model::Mount| other.path.starts_with(path) || path.starts_with(&other.path);
    let overlapping: Vec<_> = all.iter().filter(overlaps).collect();
    ensure!(
        overlapping.len() == 1 || !overlapping.iter().any(|mount| mount.private),
        "a private mount may be neither inside another mount nor around one, which would show its folders to all"
    );
    Ok(())
}

impl Config {
    pub fn read(file: Option<&Path>) -> anyhow::Result<Self> {
        let Some(file) = file else {
            return Ok(Self::default());
        };
        let read = || parse(&encoding_rs::UTF_8.decode(&std::fs::read(file)?).0);
        read().with_context(|| format!("Cannot use {}", file.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    const PACKAGED: &str = include_str!("../packaging/skep.toml");

    #[test]
    fn the_packaged_file_is_right_as_it_is_and_with_every_example_in_force() {
        assert!(parse(PACKAGED).unwrap().process.tls.is_some());
        let examples = PACKAGED.lines().map(|line| {
            line.strip_prefix('#')
                .filter(|rest| !rest.starts_with(' '))
                .unwrap_or(line)
        });
        assert_eq!(
            parse(&examples.collect::<Vec<_>>().join("\n"))
                .unwrap()
                .settings
                .mounts
                .len(),
            1
        );
    }

    #[test]
    fn every_kind_of_mistake_is_named_with_its_line() {
        for (mistake, word) in [
            ("uplod_limit_mb = 1", "uplod_limit_mb"),
            ("lisen = ''", "`listen`"),
            ("worker.data = '~/skep'", "whole path"),
            ("data = 'caf\u{fffd}'", "UTF-8"),
            ("upload_limit_mb = 0", "nonzero"),
            ("listen = 8080", "socket address"),
            ("public_url = 'ftp://head'", "https://"),
            ("trusted_proxies = ['proxy']", "IP address"),
            ("tls = { key = 'key.pem' }", "both"),
            ("log.format = 'xml'", "json"),
            ("worker.cores = 0", "from 1"),
            ("worker.join = 'secret'", "join"),
            ("slurm.pol_s = 1", "pol_s"),
            ("ldap.bind_pasword = 'hunter2'", "bind_pasword"),
            ("mounts = [{ path = 'scratch' }]", "whole"),
            ("data = \u{201c}skep\u{201d}", "quote"),
        ] {
            let said = format!(
                "{:#}",
                parse(&format!(
                    "\u{feff}# Ours\r\narray_limit = 5\r\n{mistake}\r\n"
                ))
                .err()
                .unwrap()
            );
            assert!(
                said.contains("line 3") && said.contains(word) && !said.contains("hunter2"),
                "{mistake}: {said}"
            );
        }
    }
}
