//! Turns compilers' messages, Python's tracebacks and findings into marks on lines.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;
use skep_model::{Finding, FindingKind, Mark, Severity};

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

fn in_output(output: &str, root: &str) -> impl Iterator<Item = Mark> {
    PATTERNS
        .iter()
        .flat_map(|pattern| pattern.captures_iter(output))
        .filter_map(move |found| {
            Some(Mark {
                file: path_in_job(&found[1], root)?,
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

fn of_finding(finding: &Finding) -> impl Iterator<Item = Mark> {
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
        Some(Mark {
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
    findings: &[Finding],
) -> Vec<Mark> {
    let all = findings
        .iter()
        .flat_map(of_finding)
        .chain(outputs.flat_map(|output| in_output(output, root)));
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
        let marks = super::marks([output].into_iter(), "src", &[]).into_iter();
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
