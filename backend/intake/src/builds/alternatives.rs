//! Guesses at the commands that would build a project for MPI, for when the plain one does not.
//!
//! Many projects are serial unless a switch is set, or must be told a target or a kind of machine. Nothing
//! here is used without the user's choice, so a wrong guess costs little.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::project::Project;
use crate::{Input, Result, quote};

const MAX_CHOICES: usize = 8;

/// The ways of writing "off", each with its "on".
const SWITCH_VALUES: [(&str, &str); 5] = [
    ("0", "1"),
    ("no", "yes"),
    ("off", "on"),
    ("false", "true"),
    ("n", "y"),
];
/// Targets that never build the program.
const CHORES: [&str; 12] = [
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

/// A setting, which may be commented out.
static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?m)^(#?)[ \t]*(?:export +)?(\w+)[ \t]*[:?]?=[ \t]*(\w*)[ \t]*(?:#.*)?$")
});
static COMPARISON: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"\bif(n?)eq *[("' ]+(?:\$\(strip )?\$[({](\w+)[)}]+["' ,]+(\w*)"#));
static IS_DEFINED: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bifn?def +(\w+)"));
static DISABLED_MACRO: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^[ \t]*#.*(-D\w*MPI\w*(?:=1)?)(?:\s|$)"));
/// A file whose name ends in a variable or in the target, such as `Make.$(arch)`.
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

/// `command` is how Skep builds from `file`. The likeliest other command comes first.
pub(crate) fn likely(file: &Input, command: &str, project: &Project) -> Result<Vec<String>> {
    let text = file.text()?;
    let commands: Vec<String> = match file.path.file_name() {
        "CMakeLists.txt" => {
            let switches = CMAKE_SWITCH
                .captures_iter(&text)
                .filter_map(|found| found.get(1).or(found.get(2)));
            let for_mpi = switches
                .map(|name| name.as_str())
                .filter(|name| is_about_mpi(name));
            for_mpi
                .map(|name| {
                    command.replacen("cmake -B build", &format!("cmake -B build -D{name}=ON"), 1)
                })
                .collect()
        }
        "configure" => {
            let switches = CONFIGURE_SWITCH.find_iter(&text);
            switches
                .map(|switch| {
                    command.replacen(
                        "./configure",
                        &format!("./configure {}", switch.as_str()),
                        1,
                    )
                })
                .collect()
        }
        _ => {
            let words = [
                switches(&text),
                macros(&text),
                targets(&text),
                machines(&text, project),
            ]
            .concat();
            words
                .iter()
                .map(|words| format!("{command} {words}"))
                .collect()
        }
    };

    let mut distinct = Vec::new();
    for command in commands {
        if distinct.len() < MAX_CHOICES && !distinct.contains(&command) {
            distinct.push(command);
        }
    }
    Ok(distinct)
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

/// Settings such as `USE_MPI=1` that the makefile looks at and does not make itself.
fn switches(text: &str) -> Vec<String> {
    let settings: Vec<[&str; 3]> = SETTING
        .captures_iter(text)
        .map(|found| found.extract().1)
        .collect();
    let mut found: Vec<(&str, String)> = Vec::new();

    // A comparison shows how the makefile spells the value.
    for [_, name, value] in COMPARISON
        .captures_iter(text)
        .map(|found| found.extract().1)
    {
        if is_about_mpi(value) || (is_about_mpi(name) && is_on(value)) {
            found.push((name, value.to_owned()));
        } else if is_about_mpi(name) {
            found.extend(turned_on(value).map(|on| (name, on)));
        }
    }
    let mut guesses = Vec::new();
    for &[comment, name, value] in settings.iter().filter(|[_, name, _]| is_about_mpi(name)) {
        let on = if !comment.is_empty() && is_on(value) {
            Some(value.to_owned())
        } else {
            turned_on(value)
        };
        guesses.extend(on.map(|on| (name, on)));
    }
    let is_tool = |name: &str| {
        [
            "CC", "CXX", "FC", "F90", "DIR", "HOME", "ROOT", "INC", "LIB", "RUN",
        ]
        .iter()
        .any(|end| name.ends_with(end))
    };
    let tested = IS_DEFINED
        .captures_iter(text)
        .map(|found| found.extract::<1>().1[0]);
    guesses.extend(
        tested
            .filter(|name| is_about_mpi(name) && !is_tool(name))
            .map(|name| (name, "1".to_owned())),
    );
    for (name, value) in guesses {
        if found.iter().all(|(known, _)| *known != name) {
            found.push((name, value));
        }
    }

    let is_in_force = |name: &str, value: &str| {
        settings
            .iter()
            .find(|[comment, set, _]| comment.is_empty() && *set == name)
            .is_some_and(|[.., set]| *set == value)
    };
    found
        .into_iter()
        .filter(|(name, value)| !is_in_force(name, value))
        .map(|(name, value)| format!("{name}={value}"))
        .collect()
}

/// A line such as `# CFLAGS += -DUSE_MPI` is turned on through the compilers, so that the other flags stay.
fn macros(text: &str) -> Vec<String> {
    let flags = DISABLED_MACRO
        .captures_iter(text)
        .map(|found| found.extract::<1>().1[0]);
    flags
        .map(|flag| format!("CC='mpicc {flag}' CXX='mpicxx {flag}' FC='mpifort {flag}'"))
        .collect()
}

/// The targets for MPI. If the first target only prints a message, the others follow.
fn targets(text: &str) -> Vec<String> {
    let rules: Vec<_> = RULE.captures_iter(text).collect();
    let only_prints = rules.first().is_some_and(|rule| {
        let needs = rule.get(2).map_or("", |needs| needs.as_str()).trim();
        let is_message = |line: &str| {
            ["echo", "printf", "exit", "false", "$(error", "$(info"]
                .iter()
                .any(|word| line.trim_start_matches(['\t', '@', ' ']).starts_with(word))
        };
        (needs.is_empty() || CHORES.contains(&needs)) && rule[3].lines().all(is_message)
    });

    let names = rules
        .iter()
        .skip(1)
        .flat_map(|rule| rule.get(1))
        .flat_map(|names| names.as_str().split_whitespace());
    let builds = names.filter(|name| {
        !name.ends_with(".o") && !name.split(['-', '_']).any(|part| CHORES.contains(&part))
    });
    let (mut chosen, others): (Vec<&str>, Vec<&str>) = builds.partition(|name| is_about_mpi(name));
    if only_prints {
        chosen.extend(others);
    }
    chosen.into_iter().map(quote).collect()
}

/// Settings and targets that pick one of the project's files for a kind of machine.
fn machines(text: &str, project: &Project) -> Vec<String> {
    let mut references: Vec<(&str, Option<&str>)> = Vec::new();
    for found in FILE_BY_NAME.captures_iter(text).take(100) {
        references.extend(found.get(1).map(|start| {
            (
                start.as_str(),
                found.get(2).map(|variable| variable.as_str()),
            )
        }));
    }
    references.retain(|(start, _)| {
        start.to_lowercase().starts_with("make") || start.starts_with("config")
    });
    references.dedup();

    let mut choices = Vec::new();
    for (start, variable) in references {
        for machine in project
            .inputs
            .iter()
            .filter_map(|input| input.path.file_name().strip_prefix(start))
        {
            choices.push(variable.map_or(quote(machine), |variable| {
                format!("{variable}={}", quote(machine))
            }));
        }
    }
    // A short name, such as "mpi" or "Linux_MPI", is the least likely to be for one site's machine.
    choices.sort_by_key(|choice| (!is_about_mpi(choice), choice.len()));
    choices
}
