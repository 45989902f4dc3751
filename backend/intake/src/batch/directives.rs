//! Finds a script's directives and splits them into words.

use skep_model::{Dialect, FilePath};

use super::Directive;
use crate::error::{Result, refuse};

/// Undoes what a word processor or a PDF does to a command line. No directive can mean these
/// characters.
fn as_typed(line: &str) -> String {
    let mut typed = String::new();
    for character in line.chars() {
        match character {
            '‐' | '‑' | '‒' | '–' | '—' | '―' | '−' => typed.push('-'),
            '“' | '”' | '„' | '″' => typed.push('"'),
            '‘' | '’' | '‚' | '′' => typed.push('\''),
            '\u{200b}' | '\u{feff}' | '\u{ad}' => {}
            // Where an option must begin, this was a dash in an older encoding.
            '\u{fffd}' if typed.ends_with([' ', '-']) => typed.push('-'),
            _ if character.is_whitespace() && !character.is_ascii() => typed.push(' '),
            _ => typed.push(character),
        }
    }
    typed
}

/// As in both systems, directives count only before the first command.
pub(super) fn read(
    path: &FilePath,
    text: &str,
    dialect: Dialect,
    notes: &mut Vec<String>,
) -> Result<Vec<Directive>> {
    let is_slurm = dialect == Dialect::Slurm;
    let prefix = if is_slurm { "#SBATCH" } else { "#PBS" };

    let mut directives = Vec::new();
    let mut has_begun = false;
    let mut lines = text.lines().zip(1..);
    while let Some((line, number)) = lines.next() {
        let place = format!("Line {number} of {path}");
        // Slurm takes an indented directive for a comment, and PBS obeys it.
        let candidate = if is_slurm {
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

        // A backslash continues the directive on the next line.
        let mut whole = rest.to_owned();
        while whole.ends_with('\\') {
            whole.pop();
            whole += lines
                .next()
                .map_or("", |(line, _)| line.trim().trim_start_matches(prefix));
        }
        let words = split_words(&whole, &place, notes)?;
        if is_slurm && words.iter().any(|word| starts_another_part(word)) {
            return refuse(format!(
                "{place}: \"hetjob\" asks for a job of several parts, which Skep does not have. \
                 Ask for all the ranks at once, and start the parts with \"srun --multi-prog\"."
            ));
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

fn split_words(directive: &str, place: &str, notes: &mut Vec<String>) -> Result<Vec<String>> {
    let typed = as_typed(directive);
    if typed != directive {
        notes.push(format!(
            "{place} has a typographic dash, quote or space, which was read as the plain one."
        ));
    }
    match shlex::split(&typed) {
        Some(words) => Ok(words),
        None => refuse(format!("{place}: a quote is never closed.")),
    }
}

/// Returns whether `word` separates the parts of one of Slurm's heterogeneous jobs.
fn starts_another_part(word: &str) -> bool {
    ["hetjob", "packjob", ":"].contains(&word.to_lowercase().as_str())
}
