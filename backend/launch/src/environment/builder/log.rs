//! Runs the programs of a build, and passes on what they print without the node's credentials.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader};
use std::process::{Command, ExitStatus};

use anyhow::{Context, bail};

use crate::environment::tools::secrets::Secrets;

const MAX_KEPT_LINES: usize = 200;
const MAX_REASON_LINES: usize = 25;
const MAX_REASON_LINE_CHARS: usize = 400;

pub(super) struct Log<'a> {
    pub secrets: &'a Secrets,
}

/// How a program has ended.
pub(super) struct Finished {
    pub status: ExitStatus,
    last_lines: VecDeque<String>,
}

impl Log<'_> {
    pub fn print(&self, line: &str) {
        println!("{}", self.secrets.hide(line));
    }

    pub fn run(&self, command: Command) -> anyhow::Result<Finished> {
        follow(command, |line| self.print(line))
    }
}

/// Runs a program that is only tried, so that its complaints would mislead.
pub(super) fn run_quietly(command: Command) -> anyhow::Result<Finished> {
    follow(command, |_| {})
}

fn follow(mut command: Command, mut on_line: impl FnMut(&str)) -> anyhow::Result<Finished> {
    let (reader, writer) = io::pipe()?;
    command.stdout(writer.try_clone()?).stderr(writer);
    let mut child = command
        .spawn()
        .with_context(|| format!("Cannot start {}", command.get_program().display()))?;
    // The command holds the pipe open.
    drop(command);

    let mut last_lines = VecDeque::new();
    for line in BufReader::new(reader).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        on_line(&line);
        if last_lines.len() == MAX_KEPT_LINES {
            last_lines.pop_front();
        }
        last_lines.push_back(line);
    }
    Ok(Finished {
        status: child.wait()?,
        last_lines,
    })
}

impl Finished {
    /// Fails with the `summary` and the program's own reason, unless the program has succeeded.
    pub fn or_fail(mut self, summary: &str) -> anyhow::Result<()> {
        if self.status.success() {
            return Ok(());
        }

        // The lines before the first error only tell of progress.
        let lines = self.last_lines.make_contiguous();
        let first_error = lines
            .iter()
            .position(|line| line.to_lowercase().starts_with("error"));
        let start = first_error.unwrap_or(lines.len().saturating_sub(MAX_REASON_LINES));
        bail!("{summary}\n{}", shorten(&lines[start..].join("\n")))
    }
}

/// Cuts a program's reason down to what fits in a job's outcome. Lines are cut between words, so
/// that no half of a secret is left.
pub(super) fn shorten(reason: &str) -> String {
    let cut = |line: &str| match line.char_indices().nth(MAX_REASON_LINE_CHARS) {
        Some((end, _)) => format!(
            "{} …",
            line[..end].rsplit_once(' ').map_or("", |(start, _)| start)
        ),
        None => line.to_owned(),
    };
    let lines = reason.lines().filter(|line| !line.trim().is_empty());
    lines
        .take(MAX_REASON_LINES)
        .map(cut)
        .collect::<Vec<_>>()
        .join("\n")
}
