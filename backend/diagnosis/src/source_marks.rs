//! Turns compilers' messages, Python's tracebacks and findings into marks on lines of the source.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};
use skep_model::{Finding, Frame, Severity, SourceMark};

use crate::build_checks::BuildWarning;
use crate::findings::capitalized;

const MAX_MARKS: usize = 200;
const MAX_MATCHES_PER_PATTERN: usize = 10 * MAX_MARKS;
const MAX_MESSAGE_CHARS: usize = 500;
const MAX_FOLDER_CHANGES: usize = 1000;

/// Each pattern captures a file, a line, a column, a severity and a message. The column and the
/// severity may be empty.
static PATTERNS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    [
        // This matches GCC and make.
        r"(?m)^([^\s:][^:\n]*):(\d+)(?::(\d+))?: (?:fatal )?(error:|warning:|\*\*\*) (.+)$",
        // This matches gfortran.
        r"(?m)^([^\s:][^:\n]*):(\d+):(\d+)(?:-\d+)?:\n(?:[ \d]*(?:\|.*)?\n|\.+\n){0,12}(?:Fatal )?(Error|Warning): (.+)$",
        // This matches the linker.
        r"(?m)(/job/[^:\n]+):(\d+)()(): ((?:undefined reference|multiple definition) [^;\n]+)",
        // This matches CMake.
        r"(?m)^CMake Error at (\S+):(\d+)()() .*\n\s*(.+)$",
        // This matches Python's tracebacks.
        r#"(?m)^ +File "((?:/job/|\./)[^"\n]+)", line (\d+)()().*\n(?:    .*\n|  File "(?:[^/.]|/[^j]).*\n)*([A-Za-z].+)$"#,
    ]
    .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
});

static MAKE_CHANGES_FOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^make(?:\[\d+\])?: (Entering|Leaving) directory [`'‘]/job/?(.*)['’]")
        .expect("a valid pattern")
});

/// Returns the marks for a job's source files, with errors first.
///
/// Each of `outputs` is what one process printed. `root` is the folder in which the job's tools
/// ran. `files` are the paths of the job's files, and may be empty if those are gone.
pub fn marks<'a>(
    outputs: impl Iterator<Item = &'a str>,
    root: &str,
    files: &BTreeSet<String>,
    findings: &[Finding],
) -> Vec<SourceMark> {
    let from_findings: Vec<SourceMark> = findings.iter().flat_map(marks_of_finding).collect();
    // A finding quotes a Python exception, so its traceback adds nothing to that line.
    let is_quoted = |mark: &SourceMark| {
        let is_same_error = |known: &SourceMark| {
            known.severity == Severity::Error && known.file == mark.file && known.line == mark.line
        };
        mark.severity == Severity::Error && from_findings.iter().any(is_same_error)
    };

    let mut marks = from_findings.clone();
    for output in outputs {
        for pattern in PATTERNS.iter() {
            let matches = pattern.captures_iter(output).take(MAX_MATCHES_PER_PATTERN);
            for found in matches {
                let Some(mark) = mark_of_message(&found, output, root, files) else {
                    continue;
                };
                if !is_quoted(&mark) && !is_also_finding(&found[0], &mark, findings) {
                    marks.push(mark);
                }
            }
        }
    }

    marks.sort();
    marks.dedup();
    marks.sort_by_key(|mark| mark.severity);
    marks.truncate(MAX_MARKS);
    marks
}

/// Returns whether a message is a warning of the build's checks that a finding marks already.
fn is_also_finding(message: &str, mark: &SourceMark, findings: &[Finding]) -> bool {
    BuildWarning::parse(message).is_some_and(|warning| {
        let place = Some(format!("{}:{}", mark.file, mark.line));
        findings.iter().any(|finding| {
            finding.kind == warning.kind && finding.lines().any(|line| line == place)
        })
    })
}

fn marks_of_finding(finding: &Finding) -> Vec<SourceMark> {
    let severity = if finding.kind.ends_the_run() {
        Severity::Error
    } else {
        Severity::Warning
    };
    let mark_at = |frame: &Frame, message: String| {
        Some(SourceMark {
            file: frame.file.clone()?,
            line: frame.line?,
            column: None,
            severity,
            message,
        })
    };

    let mut marks = Vec::new();
    for part in &finding.parts {
        let Some(frame) = &part.frame else { continue };
        let message = match &finding.advice {
            Some(advice) => format!("{} {advice}", part.message),
            None => part.message.clone(),
        };
        marks.extend(mark_at(frame, message));
    }
    if let Some(innermost) = finding.stack().and_then(|stack| stack.frames.first()) {
        marks.extend(mark_at(innermost, finding.message.clone()));
    }
    marks
}

/// `found` is a match of one of the [`PATTERNS`] in `output`.
fn mark_of_message(
    found: &Captures,
    output: &str,
    root: &str,
    files: &BTreeSet<String>,
) -> Option<SourceMark> {
    let folders = if output.contains("Entering directory") {
        likely_folders(output, found.get(0)?.start(), root)
    } else {
        vec![root]
    };
    let severity = if found[4].starts_with(['w', 'W']) {
        Severity::Warning
    } else {
        Severity::Error
    };
    let message = match BuildWarning::parse(&found[0]) {
        Some(warning) => format!("{} {}", capitalized(warning.message), warning.advice),
        None => found[5].trim_end().trim_end_matches(" at (1)").to_owned(),
    };

    Some(SourceMark {
        file: resolve_file(&found[1], &folders, files)?,
        line: found[2].parse().ok()?,
        column: found.get(3).and_then(|column| column.as_str().parse().ok()),
        severity,
        message: message.chars().take(MAX_MESSAGE_CHARS).collect(),
    })
}

/// Returns the folders from which a tool may have named a file at `position` of the output, the
/// likeliest first. `make` says where it is on another stream than the compilers use, so the two
/// may be out of order.
fn likely_folders<'a>(output: &'a str, position: usize, root: &'a str) -> Vec<&'a str> {
    let mut open = Vec::new();
    // The folders that were entered before the position come first here, and the latest leads.
    let mut entered = Vec::new();
    for change in MAKE_CHANGES_FOLDER
        .captures_iter(output)
        .take(MAX_FOLDER_CHANGES)
    {
        let (_, [direction, folder]) = change.extract();
        let is_before = change.get(0).is_some_and(|line| line.start() < position);
        match direction {
            "Entering" if is_before => {
                open.push(folder);
                entered.insert(0, folder);
            }
            "Entering" => entered.push(folder),
            _ if is_before => {
                open.pop();
            }
            _ => {}
        }
    }

    let mut folders = Vec::new();
    let has_inner_make_failed = output[position..].contains("]: ***");
    if has_inner_make_failed && let Some(&latest) = entered.first() {
        folders.push(latest);
    }
    folders.push(open.pop().unwrap_or(root));
    folders.extend(entered);
    folders.push(root);
    folders
}

/// Finds the file of the job that a tool means by `name`.
fn resolve_file(name: &str, folders: &[&str], files: &BTreeSet<String>) -> Option<String> {
    let candidates: Vec<String> = folders
        .iter()
        .filter_map(|folder| path_in_job(name, folder))
        .collect();
    if let Some(existing) = candidates.iter().find(|path| files.contains(*path)) {
        return Some(existing.clone());
    }

    // A recipe may change its folder without a word.
    let suffix = format!("/{}", name.trim_start_matches("./"));
    let namesakes: Vec<&String> = files
        .iter()
        .filter(|path| path.ends_with(&suffix))
        .collect();
    match namesakes[..] {
        [only] if !name.starts_with('/') => Some(only.clone()),
        _ => candidates.into_iter().next(),
    }
}

/// Returns the path within the job of a file that was named from `folder`, or `None` if the file is
/// not the job's.
fn path_in_job(file: &str, folder: &str) -> Option<String> {
    let path = if file.starts_with('/') {
        file.strip_prefix("/job/")?.to_owned()
    } else {
        format!("{folder}/{file}")
    };

    let mut components = Vec::new();
    for component in path.split('/') {
        match component {
            "" | "." => {}
            ".." => {
                components.pop()?;
            }
            _ => components.push(component),
        }
    }
    Some(components.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(output: &str) -> Vec<String> {
        let show = |mark: SourceMark| {
            let SourceMark {
                file,
                line,
                column,
                severity,
                message,
            } = mark;
            format!("{file}:{line}:{} {severity} {message}", column.unwrap_or(0))
        };
        marks([output].into_iter(), "src", &BTreeSet::new(), &[])
            .into_iter()
            .map(show)
            .collect()
    }

    #[test]
    fn compilers_messages_are_placed_from_the_root_and_system_headers_left_out() {
        let output = "a b.c:3:1: warning: x\n../lib/b.h:11:5: error: 'n' undeclared\n\
            /usr/include/v.h:9:1: error: deep\n\
            m.f90:4:9:\n\n    4 |   call\n      |      1\nError: Syntax error at (1)\n\
            /usr/bin/ld: /job/src/./m.c:7: undefined reference to `f'\n../../out.c:1:1: error: beyond\n";
        assert_eq!(
            marked(output),
            [
                "lib/b.h:11:5 error 'n' undeclared",
                "src/m.c:7:0 error undefined reference to `f'",
                "src/m.f90:4:9 error Syntax error",
                "src/a b.c:3:1 warning x",
            ]
        );
    }

    #[test]
    fn a_traceback_marks_the_innermost_line_of_the_jobs_own() {
        let output = "Traceback (most recent call last):\n\
            \x20 File \"/usr/lib/runpy.py\", line 1, in x\n    y\n\
            \x20 File \"./a.py\", line 9, in <module>\n    f()\n\
            \x20 File \"./a.py\", line 4, in f\n    loads(1)\n\
            \x20 File \"/usr/lib/json.py\", line 339, in loads\n    raise\nTypeError: no text\n";
        assert_eq!(marked(output), ["src/a.py:4:0 error TypeError: no text"]);
    }
}
