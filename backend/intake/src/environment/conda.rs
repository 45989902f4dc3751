//! Reads conda's environment files, whether they were written by hand or by `conda env export`.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use regex_lite::Regex;
use serde::de::{self, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::Spanned;

use super::pip::Role;
use super::reader::{Line, Reader, read_text};
use crate::error::{Result, refuse};
use crate::{Input, Refusal};

/// A file may name these. Packages come from the node's own channels all the same.
const CHANNELS: [&str; 3] = ["conda-forge", "defaults", "nodefaults"];
const ONLY_OWN_CHANNELS: &str = "Skep takes conda's packages by name from this cluster's own \
    channels. For others, upload an environment that was packed with conda-pack.";
const MAX_SPEC_BYTES: usize = 300;
/// micromamba takes a package that ends like this for the name of a file.
const FILE_ENDINGS: [&str; 7] = [".conda", ".bz2", ".txt", ".yml", ".yaml", ".json", ".lock"];

/// An export has these only if it was made on Windows or macOS.
const FOREIGN_PACKAGES: [&str; 12] = [
    "appnope",
    "libcxx",
    "pywin32",
    "pywinpty",
    "ucrt",
    "vc",
    "vc14_runtime",
    "vcomp14",
    "vs2015_runtime",
    "win_inet_pton",
    "wincertstore",
    "winpty",
];

/// The groups are the name, the versions and the build.
static MATCH_SPEC: LazyLock<Regex> = LazyLock::new(|| {
    let version = r"[0-9*][\w.*+!]*";
    let comparison = "(?:==|~=|!=|<=|>=|<|>|=)";
    let more = format!(r"(?: *[,|] *{comparison}? *{version})*");
    let pattern = format!(
        r"^(\w[\w.+-]*)(?:((?: *{comparison} *| +){version}{more})(?:(?:=| +)([\w.*+]+))?)?$"
    );
    Regex::new(&pattern).expect("a valid pattern")
});

/// Other keys, such as an export's `name` and `prefix`, say nothing about what to install.
#[derive(Deserialize)]
#[serde(expecting = "a file with the key \"dependencies\"")]
struct EnvironmentFile {
    channels: Option<Vec<Spanned<String>>>,
    dependencies: Option<Vec<Spanned<Dependency>>>,
    variables: Option<BTreeMap<String, IgnoredAny>>,
}

enum Dependency {
    Package(String),
    Pip(Vec<Spanned<String>>),
}

/// This is written by hand because an untagged enum would lose the numbers of pip's lines.
impl<'de> Deserialize<'de> for Dependency {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(DependencyVisitor)
    }
}

struct DependencyVisitor;

impl<'de> Visitor<'de> for DependencyVisitor {
    type Value = Dependency;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a package, or \"pip:\" and a list")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Dependency, E> {
        Ok(Dependency::Package(text.to_owned()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Dependency, A::Error> {
        let mut lines = Vec::new();
        while let Some(key) = map.next_key::<String>()? {
            if key != "pip" {
                return Err(de::Error::custom(format!(
                    "only pip may have a colon after it, and not \"{key}\""
                )));
            }
            lines.extend(map.next_value::<Option<Vec<_>>>()?.unwrap_or_default());
        }
        Ok(Dependency::Pip(lines))
    }
}

/// One of conda's packages, as in `numpy=2.1.0=py312h58c1407_0`.
struct MatchSpec {
    name: String,
    /// This begins with its comparison, or with a space if it has none.
    versions: String,
    build: Option<String>,
}

impl MatchSpec {
    fn parse(line: &Line) -> Result<Self> {
        let text = match line.text.split_once("::") {
            Some((channel, rest)) if CHANNELS.contains(&channel) => rest,
            Some(_) => return Err(line.refusal(format!("names a channel. {ONLY_OWN_CHANNELS}"))),
            None => line.text,
        };
        if text.contains(['/', '\\', '@'])
            || FILE_ENDINGS.iter().any(|ending| text.ends_with(ending))
        {
            return Err(line.refusal(format!("is a URL or a path. {ONLY_OWN_CHANNELS}")));
        }
        let parts = MATCH_SPEC.captures(text).filter(|parts| parts[0].len() <= MAX_SPEC_BYTES).ok_or_else(|| {
            line.refusal("is not a package of conda's. Write one on each line, such as numpy, python=3.12 or scipy>=1.11.")
        })?;

        let mut versions = parts
            .get(2)
            .map_or("", |part| part.as_str())
            .replace(' ', "");
        if versions.starts_with(|first: char| first.is_ascii_digit() || first == '*') {
            versions.insert(0, ' ');
        }
        Ok(Self {
            name: parts[1].to_ascii_lowercase(),
            versions,
            build: parts.get(3).map(|part| part.as_str().to_owned()),
        })
    }

    fn is_foreign(&self) -> bool {
        FOREIGN_PACKAGES.contains(&self.name.as_str()) || self.name.starts_with("m2w64-")
    }

    /// Whether it names one build by its hash, as an export does.
    fn has_exact_build(&self) -> bool {
        self.build
            .as_ref()
            .is_some_and(|build| !build.contains('*'))
    }

    /// Gives up the exact build, and keeps only its choice of an MPI.
    fn allow_other_builds(&mut self) {
        if let Some(build) = self.build.take_if(|build| !build.contains('*')) {
            let variant = ["mpi_openmpi", "mpi_mpich", "nompi"]
                .into_iter()
                .find(|variant| build.starts_with(variant));
            self.build = variant.map(|variant| format!("{variant}*"));
        }
    }
}

impl fmt::Display for MatchSpec {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}{}", self.name, self.versions)?;
        match &self.build {
            Some(build) if self.versions.starts_with('=') => write!(formatter, "={build}"),
            Some(build) => write!(formatter, " {build}"),
            None => Ok(()),
        }
    }
}

/// Returns whether a package is written in a way that conda reads and pip does not.
pub(super) fn is_only_condas(text: &str) -> bool {
    let after_name = text.trim_start_matches(|character: char| {
        character.is_ascii_alphanumeric() || "._- ".contains(character)
    });
    let has_single_equals = after_name.starts_with('=') && !after_name.starts_with("==");
    !text.starts_with('-') && (has_single_equals || after_name.starts_with("::"))
}

fn line_of<'a, T>(file: &'a Input, entry: &Spanned<T>, text: &'a str) -> Line<'a> {
    Line {
        text: text.trim(),
        file: Some(&file.path),
        number: entry.referenced.line() as usize,
    }
}

fn parse(file: &Input) -> Result<EnvironmentFile> {
    let parsed: Option<EnvironmentFile> =
        serde_saphyr::from_str(&read_text(file)?).map_err(|error| {
            Refusal::Invalid(format!(
                "{} cannot be read: {}.",
                file.path,
                error.without_snippet()
            ))
        })?;
    match parsed {
        Some(parsed) if parsed.dependencies.is_some() => Ok(parsed),
        _ => refuse(format!(
            "{} lists no packages under \"dependencies:\", so it describes no environment.",
            file.path
        )),
    }
}

impl Reader<'_> {
    pub(super) fn add_conda_package(&mut self, line: &Line) -> Result<()> {
        self.count_line(line)?;
        self.recipe.conda.push(MatchSpec::parse(line)?.to_string());
        Ok(())
    }

    pub(super) fn read_conda_file(&mut self, file: &Input) -> Result<()> {
        let parsed = parse(file)?;
        let channels = parsed.channels.unwrap_or_default();
        if let Some(other) = channels
            .iter()
            .find(|channel| !CHANNELS.contains(&channel.value.trim()))
        {
            return Err(line_of(file, other, &other.value).refusal(format!(
                "is another channel than conda-forge. {ONLY_OWN_CHANNELS}"
            )));
        }
        if parsed
            .variables
            .is_some_and(|variables| !variables.is_empty())
        {
            self.notes.push(format!(
                "The variables of {} are not set. Give them to the job as \"env\".",
                file.path
            ));
        }

        let mut packages = Vec::new();
        let mut uses_pip = false;
        for entry in parsed.dependencies.iter().flatten() {
            match &entry.value {
                Dependency::Package(text) => {
                    let line = line_of(file, entry, text);
                    self.count_line(&line)?;
                    packages.push(MatchSpec::parse(&line)?);
                }
                Dependency::Pip(lines) => {
                    for line in lines {
                        self.read_pip_line(&line_of(file, line, &line.value), Role::Requirement)?;
                        uses_pip = true;
                    }
                }
            }
        }

        let names_defaults = channels
            .iter()
            .any(|channel| channel.value.trim() == "defaults");
        self.adapt_export(file, &mut packages, names_defaults);
        self.recipe
            .conda
            .extend(packages.iter().map(MatchSpec::to_string));
        // conda adds pip too, and Python with it.
        if uses_pip && packages.iter().all(|package| package.name != "pip") {
            self.recipe.conda.push("pip".into());
        }
        Ok(())
    }

    /// An export names builds that exist only for its own system and in its own channel. If those
    /// are not Linux and conda-forge, the versions are all that can be kept.
    fn adapt_export(&mut self, file: &Input, packages: &mut Vec<MatchSpec>, names_defaults: bool) {
        // conda-forge has libcxx for Linux too, where a list of a few packages may well mean it.
        let is_export = packages
            .iter()
            .any(|package| package.name == "ca-certificates" && !package.versions.is_empty());
        let is_from_elsewhere = names_defaults || packages.iter().any(MatchSpec::is_foreign);
        if !is_export || !is_from_elsewhere {
            return;
        }

        let unwanted = packages.extract_if(.., |package| {
            package.is_foreign() || package.name.starts_with('_')
        });
        self.left_out.extend(unwanted.map(|package| package.name));
        if packages.iter().any(MatchSpec::has_exact_build) {
            self.notes.push(format!(
                "{} names builds from another system or channel, so only its versions are kept. \
                 \"conda env export --from-history\" makes a file that suits any system.",
                file.path
            ));
        }
        for package in packages {
            package.allow_other_builds();
        }
    }
}
