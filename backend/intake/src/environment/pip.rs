//! Reads pip's requirements files.

use skep_model::normalised_package_name;

use super::reader::{Line, Reader, read_text};
use super::requirement::{ONLY_NAMES, Requirement};
use crate::Input;
use crate::error::{Result, refuse};

/// `pip freeze` lists these on Windows, macOS or Debian, and no index has them for Linux.
const FOREIGN_PACKAGES: [&str; 7] = [
    "appnope",
    "pkg-resources",
    "pypiwin32",
    "pywin32",
    "pywinpty",
    "windows-curses",
    "wincertstore",
];

/// This is the first release of mpi4py that has wheels for Linux.
const FIRST_MPI4PY_WITH_WHEELS: [u32; 2] = [4, 1];

/// What the lines of a file mean.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Requirement,
    Constraint,
}

/// Returns each line that says something, with its number. Comments are gone, and a line that ends
/// in a backslash is joined to the next.
pub(super) fn logical_lines(text: &str) -> Vec<(usize, String)> {
    let mut lines: Vec<(usize, String)> = Vec::new();
    let mut is_continued = false;
    for (index, line) in text.lines().enumerate() {
        let line = without_comment(line).trim_end();
        let content = line.strip_suffix('\\').unwrap_or(line);
        match lines.last_mut() {
            Some((_, earlier)) if is_continued => earlier.push_str(content),
            _ => lines.push((index + 1, content.to_owned())),
        }
        is_continued = line.ends_with('\\');
    }
    lines.retain(|(_, line)| !line.trim().is_empty());
    lines
}

/// A `#` within a word is part of a URL.
fn without_comment(line: &str) -> &str {
    let starts_word =
        |position: &usize| *position == 0 || line[..*position].ends_with(char::is_whitespace);
    let start = line
        .match_indices('#')
        .map(|(position, _)| position)
        .find(starts_word);
    &line[..start.unwrap_or(line.len())]
}

/// Whether the line is an option that asks only for what happens anyway. Pipenv begins every file with
/// the default index, for which the cluster's own stands in.
fn changes_nothing(text: &str) -> bool {
    let words: Vec<&str> = text
        .split([' ', '\t', '='])
        .filter(|word| !word.is_empty())
        .collect();
    matches!(
        words[..],
        ["--prefer-binary"]
            | ["--only-binary", ":all:"]
            | [
                "-i" | "--index-url",
                "https://pypi.org/simple" | "https://pypi.org/simple/"
            ]
    )
}

/// Returns the file that a line such as `-r base.txt` includes, and in which role.
pub(super) fn included_file(text: &str) -> Option<(&str, Role)> {
    let options = [
        ("--requirement", Role::Requirement),
        ("--constraint", Role::Constraint),
        ("-r", Role::Requirement),
        ("-c", Role::Constraint),
    ];
    options.into_iter().find_map(|(option, role)| {
        let name = text.strip_prefix(option)?.trim_start_matches('=').trim();
        Some((name, role))
    })
}

impl Reader<'_> {
    pub(super) fn read_requirements(&mut self, file: &Input, role: Role) -> Result<()> {
        if !self.begin_file(file, role)? {
            return Ok(());
        }
        for (number, text) in logical_lines(&read_text(file)?) {
            self.read_pip_line(
                &Line {
                    text: text.trim(),
                    file: Some(&file.path),
                    number,
                },
                role,
            )?;
        }
        Ok(())
    }

    pub(super) fn read_pip_line(&mut self, line: &Line, role: Role) -> Result<()> {
        self.count_line(line)?;
        if let Some((name, included_role)) = included_file(line.text) {
            return match self.find(line, name) {
                Some(file) => self.read_requirements(file, role.max(included_role)),
                None if name.contains("://") => {
                    Err(line.refusal(format!("is a URL. {ONLY_NAMES}")))
                }
                None => {
                    Err(line.refusal("includes a file that was not sent. Send it with this one."))
                }
            };
        }
        if changes_nothing(line.text) {
            return Ok(());
        }
        if line.text.starts_with('-') {
            return Err(line.refusal(option_fault(line.text)));
        }

        let (text, options) = split_options(line.text);
        if text.ends_with(".whl")
            && role == Role::Requirement
            && let Some(wheel) = self.find(line, text)
        {
            let requirement = wheel_requirement(wheel)?;
            self.recipe.wheels.push(wheel.path.clone());
            return self.add_requirement(line, requirement, options, role);
        }
        let requirement = Requirement::parse(text).map_err(|fault| line.refusal(fault))?;
        self.add_requirement(line, requirement, options, role)
    }

    fn add_requirement(
        &mut self,
        line: &Line,
        requirement: Requirement,
        options: &str,
        role: Role,
    ) -> Result<()> {
        let name = normalised_package_name(&requirement.name);
        if FOREIGN_PACKAGES.contains(&name.as_str()) && !requirement.has_marker {
            self.left_out.push(requirement.name);
            return Ok(());
        }

        if line.file.is_some()
            && pins_mpi4py_without_wheel(&requirement)
            && !self.has_wheel_of(&name)
        {
            self.notes.push(format!(
                "{} has no wheel for Linux, so the job gets the cluster's choice of mpi4py.",
                requirement.text
            ));
            return Ok(());
        }

        let hashes = read_hashes(options).map_err(|fault| line.refusal(fault))?;
        if !hashes.is_empty() {
            self.recipe.hashes.entry(name).or_default().extend(hashes);
        }
        match role {
            Role::Requirement => self.recipe.pip.push(requirement.text),
            Role::Constraint if requirement.has_extras => {
                return Err(line.refusal("has extras, which a constraint cannot have."));
            }
            Role::Constraint => self.recipe.constraints.push(requirement.text),
        }
        Ok(())
    }

    /// Asks for the very version that an uploaded wheel holds.
    pub(super) fn add_wheel(&mut self, wheel: &Input) -> Result<()> {
        self.recipe.pip.push(wheel_requirement(wheel)?.text);
        self.recipe.wheels.push(wheel.path.clone());
        Ok(())
    }
}

/// Lists that were frozen on other clusters often pin such a release, which was compiled there.
fn pins_mpi4py_without_wheel(requirement: &Requirement) -> bool {
    let text = requirement.text.to_ascii_lowercase();
    let Some(version) = text.strip_prefix("mpi4py==") else {
        return false;
    };
    let release: Vec<u32> = version
        .split('.')
        .take(2)
        .map_while(|part| part.parse().ok())
        .collect();
    release.len() == 2 && release[..] < FIRST_MPI4PY_WITH_WHEELS[..]
}

fn wheel_requirement(wheel: &Input) -> Result<Requirement> {
    let parts: Vec<&str> = wheel.path.stem_and_extension().0.split('-').collect();
    if let [name, version, _, _, _] | [name, version, _, _, _, _] = parts[..]
        && !wheel.path.file_name().contains([' ', ';'])
        && let Ok(requirement) = Requirement::parse(&format!("{name}=={version}"))
    {
        return Ok(requirement);
    }
    refuse(format!(
        "\"{}\" is not named as pip names a wheel, such as tqdm-4.67.1-py3-none-any.whl. Give it \
         its first name back.",
        wheel.path
    ))
}

/// Splits a line before the first word that is an option.
fn split_options(text: &str) -> (&str, &str) {
    let follows_space = |position: &usize| text[..*position].ends_with(char::is_whitespace);
    let start = text
        .match_indices('-')
        .map(|(position, _)| position)
        .find(follows_space);
    let (requirement, options) = text.split_at(start.unwrap_or(text.len()));
    (requirement.trim_end(), options)
}

/// Reads `--hash=sha256:…`, which is the only option that may follow a requirement.
fn read_hashes(options: &str) -> Result<Vec<String>, String> {
    let mut words = options
        .split([' ', '\t', '='])
        .filter(|word| !word.is_empty());
    let mut hashes = Vec::new();
    while let Some(option) = words.next() {
        if option != "--hash" {
            return Err(option_fault(option));
        }
        let hash = words.next().and_then(|value| value.strip_prefix("sha256:"));
        match hash {
            Some(hash) if hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                hashes.push(hash.to_ascii_lowercase());
            }
            _ => return Err("has a hash that is not sha256: and 64 hex digits.".into()),
        }
    }
    Ok(hashes)
}

fn option_fault(text: &str) -> String {
    let option = text.split([' ', '\t', '=']).next().unwrap_or(text);
    match option {
        "-i" | "--index-url" | "--extra-index-url" | "--trusted-host" => {
            format!("names an index. {ONLY_NAMES}")
        }
        "-e" | "--editable" => format!("installs from a folder or a URL. {ONLY_NAMES}"),
        "-f" | "--find-links" | "--no-index" => {
            "says where to look for packages. Remove that: Skep uses this cluster's own index, and \
             any wheels among your files."
                .into()
        }
        _ => "has an option, and Skep passes none to pip. Name only packages and their versions."
            .into(),
    }
}
