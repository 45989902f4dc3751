//! Turns compilers' messages, Python's tracebacks and findings into marks on lines.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;
use skep_model::{Finding, FindingKind, Severity, SourceMark};

const MAX_MARKS: usize = 200;

/// Each captures a file, a line, a column, a severity and a message: GCC and make, gfortran, the linker, CMake, Python.
static PATTERNS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    [
        r"(?m)^([^\s:][^:\n]*):(\d+)(?::(\d+))?: (?:fatal )?(error:|warning:|\*\*\*) (.+)$",
        r"(?m)^([^\s:][^:\n]*):(\d+):(\d+)(?:-\d+)?:\n(?:[ \d]*(?:\|.*)?\n|\.+\n){0,12}(?:Fatal )?(Error|Warning): (.+)$",
        r"(?m)(/job/[^:\n]+):(\d+)()(): ((?:undefined reference|multiple definition) [^;\n]+)",
        r"(?m)^CMake Error at (\S+):(\d+)()() .*\n\s*(.+)$",
        r#"(?m)^ +File "((?:/job/|\./)[^"\n]+)", line (\d+)()().*\n(?:    .*\n|  File "(?:[^/.]|/[^j]).*\n)*([A-Za-z].+)$"#,
    ]
    .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
});

/// `None` for a file that is not the job's. Tools name files from the folder `root`.
fn path_in_job(file: &str, root: &str) -> Option<String> {
    let whole = if file.starts_with('/') {
        file.strip_prefix("/job/")?.to_owned()
    } else {
        format!("{root}/{file}")
    };
    let mut parts = Vec::new();
    for part in whole.split('/').filter(|part| !matches!(*part, "" | ".")) {
        match part {
            ".." => _ = parts.pop()?,
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

static MAKE_MOVES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^make(?:\[\d+\])?: (Entering|Leaving) directory [`'‘]/job/?(.*)['’]")
        .expect("a valid pattern")
});

/// The folders from which a tool may have named a file at `position` of the output, the likeliest first.
/// `make` says where it is on another stream than the compilers use, so the two may be out of order.
fn likely_folders<'a>(output: &'a str, position: usize, root: &'a str) -> Vec<&'a str> {
    let mut open = vec![root];
    let mut visited = Vec::new();
    for found in MAKE_MOVES.captures_iter(output).take(1000) {
        let (line, [direction, folder]) = found.extract();
        let is_before = line.as_ptr() as usize - (output.as_ptr() as usize) < position;
        match direction {
            "Entering" if is_before => {
                open.push(folder);
                visited.insert(0, folder);
            }
            "Entering" => visited.push(folder),
            _ if is_before && open.len() > 1 => _ = open.pop(),
            _ => {}
        }
    }

    let has_inner_make_failed = output[position..].contains("]: ***");
    let latest = visited.first().copied().filter(|_| has_inner_make_failed);
    latest
        .into_iter()
        .chain(open.last().copied())
        .chain(visited)
        .chain([root])
        .collect()
}

/// Finds the job's file that a tool means. `files` are the job's, and may be empty if they are gone.
fn resolve(name: &str, folders: &[&str], files: &BTreeSet<String>) -> Option<String> {
    let candidates: Vec<String> = folders
        .iter()
        .filter_map(|folder| path_in_job(name, folder))
        .collect();
    if let Some(found) = candidates.iter().find(|path| files.contains(*path)) {
        return Some(found.clone());
    }
    // A recipe may change its folder without a word.
    let ending = format!("/{}", name.trim_start_matches("./"));
    match files
        .iter()
        .filter(|path| path.ends_with(&ending))
        .collect::<Vec<_>>()[..]
    {
        [only] if !name.starts_with('/') => Some(only.clone()),
        _ => candidates.into_iter().next(),
    }
}

fn in_output(
    output: &str,
    root: &str,
    files: &BTreeSet<String>,
) -> impl Iterator<Item = SourceMark> {
    PATTERNS
        .iter()
        .flat_map(|pattern| pattern.captures_iter(output).take(10 * MAX_MARKS))
        .filter_map(move |found| {
            let folders = if output.contains("Entering directory") {
                likely_folders(output, found.get(0)?.start(), root)
            } else {
                vec![root]
            };
            Some(SourceMark {
                file: resolve(&found[1], &folders, files)?,
                line: found[2].parse().ok()?,
                column: found.get(3).and_then(|column| column.as_str().parse().ok()),
                severity: if found[4].to_lowercase().starts_with('w') {
                    Severity::Warning
                } else {
                    Severity::Error
                },
                message: found[5]
                    .trim_end()
                    .trim_end_matches(" at (1)")
                    .chars()
                    .take(500)
                    .collect(),
            })
        })
}

fn of_finding(finding: &Finding) -> impl Iterator<Item = SourceMark> {
    use FindingKind::*;
    let is_survivable = matches!(
        finding.kind,
        NoProgress | UnreceivedMessage | UnfinishedRequest | CollectiveMismatch | TypeMismatch
    );
    let parts = finding.parts.iter().filter_map(|part| {
        Some((
            part.frame.as_ref()?,
            [Some(&part.message), finding.advice.as_ref()],
        ))
    });
    let top = finding
        .stack()
        .and_then(|stack| Some((stack.frames.first()?, [Some(&finding.message), None])));
    parts.chain(top).filter_map(move |(frame, sentences)| {
        Some(SourceMark {
            file: frame.file.clone()?,
            line: frame.line?,
            column: None,
            severity: if is_survivable {
                Severity::Warning
            } else {
                Severity::Error
            },
            message: sentences
                .into_iter()
                .flatten()
                .cloned()
                .collect::<Vec<_>>()
                .join(" "),
        })
    })
}

/// Errors come first. Each of `outputs` is what one process printed.
pub fn marks<'a>(
    outputs: impl Iterator<Item = &'a str>,
    root: &str,
    files: &BTreeSet<String>,
    findings: &[Finding],
) -> Vec<SourceMark> {
    let all = findings
        .iter()
        .flat_map(of_finding)
        .chain(outputs.flat_map(|output| in_output(output, root, files)));
    let by_severity: BTreeSet<_> = all.map(|mark| (mark.severity, mark)).collect();
    by_severity
        .into_iter()
        .map(|(_, mark)| mark)
        .take(MAX_MARKS)
        .collect()
}

#[cfg(test)]
mod tests {
    fn marked(output: &str) -> Vec<String> {
        let marks = super::marks([output].into_iter(), "src", &Default::default(), &[]).into_iter();
        marks
            .map(|it| {
                format!(
                    "{}:{}:{} {} {}",
                    it.file,
                    it.line,
                    it.column.unwrap_or(0),
                    it.severity,
                    it.message
                )
            })
            .collect()
    }

    #[test]
    fn compilers_messages_are_placed_from_the_root_and_system_headers_left_out() {
        let output = "a b.c:3:1: warning: x\n../lib/b.h:11:5: error: 'n' undeclared\n/usr/include/v.h:9:1: error: deep\n\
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
        let output = "Traceback (most recent call last):\n  File \"/usr/lib/runpy.py\", line 1, in x\n    y\n\
            \x20 File \"./a.py\", line 9, in <module>\n    f()\n  File \"./a.py\", line 4, in f\n    loads(1)\n\
            \x20 File \"/usr/lib/json.py\", line 339, in loads\n    raise\nTypeError: no text\n";
        assert_eq!(marked(output), ["src/a.py:4:0 error TypeError: no text"]);
    }
}
