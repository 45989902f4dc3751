//! Guesses at the commands that would build a project for MPI, for when the plain one does not.
//!
//! Many projects are serial unless a switch is set, or must be told a target or a kind of machine.
//! Nothing here is used without the user's choice, so a wrong guess costs little.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::build_files::{CMAKE_LISTS, CONFIGURE};
use crate::Input;
use crate::error::Result;
use crate::project::Project;
use crate::shell::quote;

const MAX_CHOICES: usize = 8;

/// The ways of writing "off", each with its "on".
const SWITCH_VALUES: [(&str, &str); 5] = [
    ("0", "1"),
    ("no", "yes"),
    ("off", "on"),
    ("false", "true"),
    ("n", "y"),
];
/// These targets never build the program.
const HOUSEKEEPING_TARGETS: [&str; 12] = [
    "clean",
    "distclean",
    "realclean",
    "veryclean",
    "install",
    "uninstall",
    "help",
    "usage",
    "run",
    "test",
    "check",
    "doc",
];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// Matches a setting, which may be commented out.
static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?m)^(#?)[ \t]*(?:export +)?(\w+)[ \t]*[:?]?=[ \t]*(\w*)[ \t]*(?:#.*)?$")
});
static COMPARISON: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"\bif(n?)eq *[("' ]+(?:\$\(strip )?\$[({](\w+)[)}]+["' ,]+(\w*)"#));
static IS_DEFINED: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bifn?def +(\w+)"));
static DISABLED_MACRO: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^[ \t]*#.*(-D\w*MPI\w*(?:=1)?)(?:\s|$)"));
/// Matches a file whose name ends in a variable or in the target, such as `Make.$(arch)`.
static FILE_BY_NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\w+\.)\$(?:@|[({](\w+)[)}])"));
static RULE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^(\w[\w .-]*?) *:([^=\n].*)?\n((?:\t.*\n?)*)"));
static CMAKE_SWITCH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?i)\b(?:option *\( *(\w+)\s+"[^"]*"\s*(?:OFF|FALSE|0)?\s*\)|set *\( *(\w+)\s+(?:OFF|FALSE|0)\s+CACHE)"#,
    )
});
static CONFIGURE_SWITCH: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"--(?:enable|with)-(?:mpi|parallel)\b"));

fn is_about_mpi(name: &str) -> bool {
    let name = name.to_lowercase().replace("compil", "");
    name.contains("mpi") || name.contains("parallel")
}

/// Returns other commands that may build from `file`, the likeliest first. `command` is how Skep
/// builds from it.
pub(crate) fn suggest(file: &Input, command: &str, project: &Project) -> Result<Vec<String>> {
    let text = file.text()?;
    let commands: Vec<String> = match file.path.file_name() {
        CMAKE_LISTS => cmake_switches(&text)
            .map(|name| {
                command.replacen("cmake -B build", &format!("cmake -B build -D{name}=ON"), 1)
            })
            .collect(),
        CONFIGURE => CONFIGURE_SWITCH
            .find_iter(&text)
            .map(|switch| {
                let with_switch = format!("./configure {}", switch.as_str());
                command.replacen("./configure", &with_switch, 1)
            })
            .collect(),
        _ => [
            switches(&text),
            macros(&text),
            targets(&text),
            machines(&text, project),
        ]
        .into_iter()
        .flatten()
        .map(|arguments| format!("{command} {arguments}"))
        .collect(),
    };

    let mut distinct = Vec::new();
    for command in commands {
        if distinct.len() < MAX_CHOICES && !distinct.contains(&command) {
            distinct.push(command);
        }
    }
    Ok(distinct)
}

/// Returns the names of CMake's options for MPI that are off by default.
fn cmake_switches(text: &str) -> impl Iterator<Item = &str> {
    CMAKE_SWITCH
        .captures_iter(text)
        .filter_map(|found| found.get(1).or(found.get(2)))
        .map(|name| name.as_str())
        .filter(|name| is_about_mpi(name))
}

/// Returns the "on" that goes with an "off", in the same letter case.
fn turned_on(off: &str) -> Option<String> {
    let (_, on) = SWITCH_VALUES
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(off))?;
    Some(if off.chars().all(char::is_uppercase) {
        on.to_uppercase()
    } else {
        (*on).to_owned()
    })
}

fn is_on(value: &str) -> bool {
    SWITCH_VALUES
        .iter()
        .any(|(_, on)| on.eq_ignore_ascii_case(value))
}

/// A line of a makefile that gives a variable one word.
struct Setting<'a> {
    name: &'a str,
    value: &'a str,
    is_commented_out: bool,
}

/// Returns whether a variable such as `MPI_HOME` names a tool or a folder, and so is not a switch.
fn names_tool_or_folder(variable: &str) -> bool {
    let endings = [
        "CC", "CXX", "FC", "F90", "DIR", "HOME", "ROOT", "INC", "LIB", "RUN",
    ];
    endings.iter().any(|end| variable.ends_with(end))
}

/// Returns settings such as `USE_MPI=1` that the makefile looks at and does not make itself.
fn switches(text: &str) -> Vec<String> {
    let settings: Vec<Setting> = SETTING
        .captures_iter(text)
        .map(|found| {
            let (_, [hash, name, value]) = found.extract();
            Setting {
                name,
                value,
                is_commented_out: !hash.is_empty(),
            }
        })
        .collect();

    // A comparison shows how the makefile spells the value.
    let mut switches: Vec<(&str, String)> = Vec::new();
    for found in COMPARISON.captures_iter(text) {
        let (_, [_, name, value]) = found.extract();
        if is_about_mpi(value) || (is_about_mpi(name) && is_on(value)) {
            switches.push((name, value.to_owned()));
        } else if is_about_mpi(name)
            && let Some(on) = turned_on(value)
        {
            switches.push((name, on));
        }
    }

    // The value of any other variable has to be guessed.
    let mut guesses = Vec::new();
    for setting in settings.iter().filter(|setting| is_about_mpi(setting.name)) {
        if setting.is_commented_out && is_on(setting.value) {
            guesses.push((setting.name, setting.value.to_owned()));
        } else if let Some(on) = turned_on(setting.value) {
            guesses.push((setting.name, on));
        }
    }
    for found in IS_DEFINED.captures_iter(text) {
        let (_, [name]) = found.extract();
        if is_about_mpi(name) && !names_tool_or_folder(name) {
            guesses.push((name, "1".to_owned()));
        }
    }
    for (name, value) in guesses {
        if switches.iter().all(|(known, _)| *known != name) {
            switches.push((name, value));
        }
    }

    let current_value = |name: &str| {
        settings
            .iter()
            .find(|setting| !setting.is_commented_out && setting.name == name)
            .map(|setting| setting.value)
    };
    switches
        .into_iter()
        .filter(|(name, value)| current_value(name) != Some(value))
        .map(|(name, value)| format!("{name}={value}"))
        .collect()
}

/// A line such as `# CFLAGS += -DUSE_MPI` is turned on through the compilers, so that the other
/// flags stay.
fn macros(text: &str) -> Vec<String> {
    DISABLED_MACRO
        .captures_iter(text)
        .map(|found| {
            let flag = &found[1];
            format!("CC='mpicc {flag}' CXX='mpicxx {flag}' FC='mpifort {flag}'")
        })
        .collect()
}

/// Returns the targets for MPI. If the first target only prints a message, the others follow.
fn targets(text: &str) -> Vec<String> {
    let rules: Vec<_> = RULE.captures_iter(text).collect();
    let only_prints = rules.first().is_some_and(|rule| {
        let needs = rule.get(2).map_or("", |needs| needs.as_str()).trim();
        let is_message = |line: &str| {
            ["echo", "printf", "exit", "false", "$(error", "$(info"]
                .iter()
                .any(|word| line.trim_start_matches(['\t', '@', ' ']).starts_with(word))
        };
        (needs.is_empty() || HOUSEKEEPING_TARGETS.contains(&needs))
            && rule[3].lines().all(is_message)
    });

    let names = rules
        .iter()
        .skip(1)
        .flat_map(|rule| rule.get(1))
        .flat_map(|names| names.as_str().split_whitespace());
    let builds = names.filter(|name| {
        !name.ends_with(".o")
            && !name
                .split(['-', '_'])
                .any(|part| HOUSEKEEPING_TARGETS.contains(&part))
    });
    let (mut chosen, others): (Vec<&str>, Vec<&str>) = builds.partition(|name| is_about_mpi(name));
    if only_prints {
        chosen.extend(others);
    }
    chosen.into_iter().map(quote).collect()
}

/// Returns the settings and targets that pick one of the project's files for a kind of machine.
fn machines(text: &str, project: &Project) -> Vec<String> {
    let mut references: Vec<(&str, Option<&str>)> = Vec::new();
    for found in FILE_BY_NAME.captures_iter(text).take(100) {
        let start = found.get(1).map_or("", |start| start.as_str());
        let variable = found.get(2).map(|variable| variable.as_str());
        if start.to_lowercase().starts_with("make") || start.starts_with("config") {
            references.push((start, variable));
        }
    }
    references.dedup();

    let mut choices = Vec::new();
    for (start, variable) in references {
        for input in project.inputs {
            let Some(machine) = input.path.file_name().strip_prefix(start) else {
                continue;
            };
            choices.push(match variable {
                Some(variable) => format!("{variable}={}", quote(machine)),
                None => quote(machine),
            });
        }
    }

    // A short name, such as "mpi" or "Linux_MPI", is the least likely to be for one site's machine.
    choices.sort_by_key(|choice| (!is_about_mpi(choice), choice.len()));
    choices
}
