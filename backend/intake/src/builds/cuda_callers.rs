//! Finds out whether a program in another language calls into the `.cu` files beside it.
//!
//! Many projects carry a GPU version that is optional, and those must build where there is no nvcc.
//! As in `project::source`, these are patterns and not a parser.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex_lite::Regex;

use crate::error::Result;
use crate::project::Project;
use crate::project::source::{Language, Source, pattern, without_comments_and_strings};

/// This captures what precedes a function's name in its definition, and the name.
static DEFINITION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^([\w\s*&:<>,]*\w[\w\s*&:<>,]*?)\b(\w+)\s*\([^{]*\{$"));
/// This captures a macro such as `USE_CUDA` in the line that tests for it.
static GPU_SWITCH: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^if(?:def\s|\s+defined\b|\s)[\s(]*(\w*(?:cuda|gpu|nvcc)\w*)"));
static MACRO: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)[ \t]*(0\b)?"));

/// A function that has one of these words before its name cannot be called from another language.
const HIDING_WORDS: [&str; 5] = ["static", "inline", "template", "__global__", "__device__"];

/// Returns whether the other `sources` name a function that only the CUDA ones among them define.
pub(super) fn calls_cuda(project: &Project, sources: &[&Source]) -> Result<bool> {
    let macros = defined_macros(project)?;
    let mut offered = HashSet::new();
    let mut defined = HashSet::new();
    let mut named = HashSet::new();
    for source in sources {
        let text = text_of(project, source)?;
        if source.language == Some(Language::Fortran) {
            // Strings stay, since `bind(c)` may name the function in one.
            let statements = text.lines().filter_map(|line| line.split('!').next());
            named.extend(statements.flat_map(words).map(linked_name));
            continue;
        }

        let code = without_comments_and_strings(&text);
        if source.is_cuda() {
            offered.extend(exported_functions(&without_directives(&code, |_| true)));
        } else {
            let code = without_directives(&code, |switch| macros.contains(switch));
            defined.extend(exported_functions(&code));
            named.extend(words(&code).map(linked_name));
        }
    }
    Ok(offered
        .difference(&defined)
        .any(|name| named.contains(name)))
}

fn text_of(project: &Project, source: &Source) -> Result<String> {
    let input = project
        .get(source.path.as_str())
        .expect("a source is one of the inputs");
    Ok(input.text()?)
}

/// Returns the macros that the project turns on outside its `.cu` files.
fn defined_macros(project: &Project) -> Result<HashSet<String>> {
    let mut macros = HashSet::new();
    for source in project.sources()?.iter().filter(|source| !source.is_cuda()) {
        for found in MACRO.captures_iter(&text_of(project, source)?) {
            let is_zero = found.get(2).is_some();
            if !is_zero {
                macros.insert(found[1].to_owned());
            }
        }
    }
    Ok(macros)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_ascii_alphanumeric() && character != '_')
}

/// Fortran ignores case, and its compilers add an underscore to a name.
fn linked_name(word: &str) -> String {
    word.trim_end_matches('_').to_ascii_lowercase()
}

/// Drops the preprocessor's lines, and the code behind a switch for GPUs that is not on.
fn without_directives(code: &str, is_on: impl Fn(&str) -> bool) -> String {
    let mut kept = String::new();
    // This says for each open `#if` whether its present branch is switched off.
    let mut branches: Vec<bool> = Vec::new();
    for line in code.lines() {
        let Some(directive) = line.trim_start().strip_prefix('#').map(str::trim_start) else {
            if !branches.contains(&true) {
                kept.extend([line, "\n"]);
            }
            continue;
        };

        if directive.starts_with("if") {
            let switch = GPU_SWITCH.captures(directive);
            branches.push(switch.is_some_and(|switch| !is_on(&switch[1])));
        } else if directive.starts_with("endif") {
            branches.pop();
        } else if directive.starts_with("el")
            && let Some(is_off) = branches.last_mut()
        {
            *is_off = false;
        }
    }
    kept
}

/// Returns the functions that the code defines for other files to call.
fn exported_functions(code: &str) -> impl Iterator<Item = String> {
    code.split_inclusive([';', '{', '}'])
        .filter_map(|statement| {
            let found = DEFINITION.captures(statement)?;
            let is_hidden = words(&found[1]).any(|word| HIDING_WORDS.contains(&word));
            let is_keyword = ["if", "for", "while", "switch", "constexpr"].contains(&&found[2]);
            (!is_hidden && !is_keyword).then(|| linked_name(&found[2]))
        })
}
