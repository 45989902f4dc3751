//! Finds the errors in a script's output that the script itself may well ignore: a command that
//! does not exist, and a build that fails.

use std::process::ExitCode;

use crate::environment::ENVIRONMENT_BIN;
use crate::helpers::MISSING_COMMAND;
use crate::image::BIN;
use crate::inside::arguments;
use crate::inside::calls::{Call, call_init};

/// A compiler's error can only be understood with the lines before it.
const CONTEXT_BYTES: usize = 8 << 10;
/// A program may print the word "error" without end, so the search is bounded.
const MAX_SEARCHED_BYTES: usize = 4 << 20;

/// Returns the function that Bash calls for a command that it cannot find. Through it we also hear
/// of a command whose messages the script has redirected. Scripts from other clusters begin with
/// `conda activate`, which has nothing left to do in a job with an environment.
pub(crate) fn bash_function() -> String {
    format!(
        r#"command_not_found_handle() {{
    if [ -e "{other_sites}/$1" ]; then "{other_sites}/$1" "${{@:2}}"; return; fi
    if [[ -d {ENVIRONMENT_BIN} && "$1 ${{2-}}" =~ ^(conda|mamba|micromamba)\ (de)?activate$ ]]; then
        echo "skep: \"$*\" is skipped, since the job's environment is active already." >&2
        return 0
    fi
    local file="${{BASH_SOURCE[1]:-bash}}"
    {BIN}/{MISSING_COMMAND} "$file: line ${{BASH_LINENO[0]}}: $1: command not found"
}}
"#,
        other_sites = crate::mpi::shims::OTHER_SITES_COMPILERS,
    )
}

/// Prints the message that Bash would print, and passes it to init.
pub(crate) fn missing_command() -> anyhow::Result<ExitCode> {
    let message = arguments().join(" ");
    eprintln!("{message}");
    call_init(&Call::ShellError(message))?;
    Ok(ExitCode::from(127))
}

/// Reads `job.sh: line 3: solve: command not found`, and the forms that this message has for a path
/// or in `sh`.
fn note_on_line(line: &str) -> Option<String> {
    let (rest, problem) = line.trim_end().rsplit_once(": ")?;
    let (file, rest) = rest.split_once(": ")?;
    let (number, name) = rest.split_once(": ")?;
    let number: u32 = number.trim_start_matches("line ").parse().ok()?;

    let place = match file.trim_start_matches("/job/").trim_start_matches("./") {
        "bash" | "sh" => format!("Line {number} of the command"),
        file => format!("Line {number} of {file}"),
    };
    match problem {
        "command not found" | "not found" if ["conda", "mamba", "micromamba"].contains(&name) => {
            Some(format!(
                "{place} calls \"{name}\", which jobs do not have. List the packages in an \
             environment.yml beside the script, and Skep installs and activates them."
            ))
        }
        "command not found" | "not found" => Some(format!(
            "{place} calls \"{name}\", and that command was not found."
        )),
        "No such file or directory" => {
            let path = name.rsplit(": ").next()?;
            Some(format!(
                "{place} names \"{path}\", and that file or folder was not found."
            ))
        }
        _ => None,
    }
}

pub(crate) fn notes_on_output(output: &str) -> Vec<String> {
    if !output.contains("not found") && !output.contains("No such file") {
        return Vec::new();
    }
    output.lines().filter_map(note_on_line).collect()
}

/// Looks for the first error of a compiler, a linker or `make`.
#[derive(Default)]
pub(crate) struct BuildErrors {
    recent: String,
    searched_bytes: usize,
    is_finished: bool,
}

impl BuildErrors {
    /// Returns the error once, when `output` completes it.
    pub fn read(&mut self, output: &str) -> Option<String> {
        if self.is_finished {
            return None;
        }

        let excess = self.recent.len().saturating_sub(CONTEXT_BYTES);
        self.recent.drain(..self.recent.floor_char_boundary(excess));
        self.recent += output;
        // This cheap test lets both "error" and "Error" through.
        if !output.contains("rror") && !output.contains("***") {
            return None;
        }

        self.searched_bytes += self.recent.len();
        let error = skep_diagnosis::find_build_error(&self.recent);
        self.is_finished = error.is_some() || self.searched_bytes > MAX_SEARCHED_BYTES;
        error
    }
}
