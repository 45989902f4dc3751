//! Asks pip for its settings, which it has from several files and from variables.

use std::collections::BTreeMap;

use anyhow::Context;

use super::local_paths::LocalPaths;
use super::settings_command;
use crate::environment::NODE_PYTHON;
use crate::mpi::stdout_of;

/// The value of each of these is one word, or a list of words with spaces between them.
const LISTS: [&str; 4] = [
    "extra-index-url",
    "find-links",
    "trusted-host",
    "constraint",
];
const SINGLE_VALUES: [&str; 9] = [
    "index-url",
    "pypi-url",
    "no-index",
    "cert",
    "client-cert",
    "proxy",
    "timeout",
    "default-timeout",
    "retries",
];

/// A later section wins over an earlier one.
const SECTIONS: [&str; 4] = ["global", "install", "download", ":env:"];

/// Returns the variables that give pip the same indexes in a sandbox. A node without pip has none.
pub(super) fn variables(paths: &mut LocalPaths) -> anyhow::Result<BTreeMap<String, String>> {
    let mut variables = BTreeMap::new();
    if !super::find_environment_tools().builds_with_pip {
        return Ok(variables);
    }

    // With PIP_QUIET, pip would list nothing, and the sandbox would use PyPI.
    let mut command = settings_command(NODE_PYTHON);
    command
        .args(["-I", "-m", "pip", "config", "list"])
        .env("PIP_QUIET", "0");
    let listing = stdout_of(&mut command).context("\"pip config list\" failed")?;

    for (key, value) in read_listing(&listing) {
        let translated = if LISTS.contains(&key) {
            let words = value.split_whitespace().map(|word| paths.translate(word));
            words.collect::<anyhow::Result<Vec<_>>>()?.join(" ")
        } else if SINGLE_VALUES.contains(&key) {
            paths.translate(value.trim())?
        } else {
            continue;
        };
        variables.insert(
            format!("PIP_{}", key.to_uppercase().replace('-', "_")),
            translated,
        );
    }
    Ok(variables)
}

/// Reads lines such as `global.index-url='https://example.org/simple'`.
fn read_listing(listing: &str) -> BTreeMap<&str, String> {
    let mut settings = BTreeMap::new();
    for section in SECTIONS {
        for line in listing.lines() {
            let setting = line
                .strip_prefix(section)
                .and_then(|rest| rest.strip_prefix('.')?.split_once('='));
            if let Some((key, literal)) = setting {
                settings.insert(key, read_python_string(literal));
            }
        }
    }
    settings
}

fn read_python_string(literal: &str) -> String {
    let mut characters = literal.chars();
    let quote = characters.next();
    let mut text = String::new();
    while let Some(character) = characters.next()
        && Some(character) != quote
    {
        match character {
            '\\' => text.extend(characters.next().map(|escaped| {
                if "nrt".contains(escaped) {
                    ' '
                } else {
                    escaped
                }
            })),
            plain => text.push(plain),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_wins_over_a_file_and_a_list_may_have_several_lines() {
        let listing = r#":env:.index-url='https://variable/?a=b'
global.index-url='https://file/'
install.find-links="\n/one\n/it's"
freeze.timeout='1'"#;
        let expected = [
            ("find-links", " /one /it's".to_owned()),
            ("index-url", "https://variable/?a=b".to_owned()),
        ];
        assert_eq!(read_listing(listing), BTreeMap::from(expected));
    }
}
