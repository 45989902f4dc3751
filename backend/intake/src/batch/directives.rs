//! Finds a script's directives and splits them into words.

use skep_model::FilePath;

use super::Directive;
use crate::{Refusal, Result};

/// Undoes what a word processor or a PDF does to a command line. No directive can mean these.
fn as_typed(line: &str) -> String {
    let mut typed = String::new();
    for c in line.chars() {
        match c {
            '‐' | '‑' | '‒' | '–' | '—' | '―' | '−' => typed.push('-'),
            '“' | '”' | '„' | '″' => typed.push('"'),
            '‘' | '’' | '‚' | '′' => typed.push('\''),
            '\u{200b}' | '\u{feff}' | '\u{ad}' => {}
            // A dash in an older encoding, where an option must begin.
            '\u{fffd}' if typed.ends_with([' ', '-']) => typed.push('-'),
            _ if c.is_whitespace() && !c.is_ascii() => typed.push(' '),
            _ => typed.push(c),
        }
    }
    typed
}

/// As in both systems, directives count only before the first command.
pub(super) fn read(
    path: &FilePath,
    text: &str,
    prefix: &str,
    notes: &mut Vec<String>,
) -> Result<Vec<Directive>> {
    let mut directives = Vec::new();
    let mut has_begun = false;
    let mut lines = text.lines().zip(1..);
    while let Some((line, number)) = lines.next() {
        let place = format!("Line {number} of {path}");
        // Slurm takes an indented directive for a comment, and PBS obeys it.
        let candidate = if prefix == "#SBATCH" {
            line.trim_end()
        } else {
            line.trim()
        };
        let Some(rest) = candidate.strip_prefix(prefix) else {
            has_begun |= !(line.trim().is_empty() || line.trim().starts_with(['#', ':']));
            continue;
        };
        if has_begun {
            notes.push(format!(
                "{place} comes after the first command, so it and later directives do not count."
            ));
            break;
        }
        let mut whole = rest.to_owned();
        while whole.ends_with('\\') {
            whole.pop();
            whole += lines
                .next()
                .map_or("", |(line, _)| line.trim().trim_start_matches(prefix));
        }
        let typed = as_typed(&whole);
        if typed != whole {
            notes.push(format!(
                "{place} has a typographic dash, quote or space, which was read as the plain one."
            ));
        }
        let words = shlex::split(&typed)
            .ok_or_else(|| Refusal::Invalid(format!("{place}: a quote is never closed.")))?;
        if words
            .iter()
            .any(|word| ["hetjob", "packjob", ":"].contains(&word.to_lowercase().as_str()))
            && prefix == "#SBATCH"
        {
            return Err(Refusal::Invalid(format!(
                "{place}: \"hetjob\" asks for a job of several parts, which Skep does not have. Ask for all the ranks at once, and start the parts with \"srun --multi-prog\"."
            )));
        }
        // "#PBS directives follow" is a comment.
        if words.first().is_some_and(|word| word.starts_with('-')) {
            directives.push(Directive {
                place,
                line: Some(number),
                words,
            });
        } else if !words.is_empty() {
            notes.push(format!(
                "{place} does not start with an option, and was taken for a comment."
            ));
        }
    }
    Ok(directives)
}
