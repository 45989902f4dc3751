//! Finds the program of a shell line that needs no shell, as `make` does. Starting Bash is half of
//! a short task's cost.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Bash's built-in commands of these names differ from the programs. Its other built-in commands
/// are no programs, and so are not found.
const BUILT_IN: [&str; 6] = ["echo", "kill", "printf", "pwd", "test", "time"];
/// The characters other than letters and digits that a line without shell syntax may have.
const PLAIN_PUNCTUATION: &str = " %+,-./:=@_";

#[derive(Debug, PartialEq)]
pub(super) struct PlainCommand<'a> {
    pub program: PathBuf,
    /// The words with which Bash would start the program, beginning with its name.
    pub words: Vec<&'a str>,
}

impl<'a> PlainCommand<'a> {
    pub fn parse(line: &'a str, env: &BTreeMap<String, String>) -> Option<Self> {
        let is_plain = line.chars().all(|character| {
            character.is_ascii_alphanumeric() || PLAIN_PUNCTUATION.contains(character)
        });
        let words: Vec<&str> = line.split_whitespace().collect();
        let name = *words.first()?;
        let is_assignment = name.contains('=');
        if !is_plain || is_assignment || BUILT_IN.contains(&name) {
            return None;
        }

        let program = if name.contains('/') {
            name.into()
        } else {
            env.get("PATH")?
                .split(':')
                .map(|folder| Path::new(".").join(folder).join(name))
                .find(|path| path.is_file())?
        };
        Some(Self { program, words })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_that_means_the_same_without_a_shell_goes_without() {
        let env = BTreeMap::from([("PATH".into(), "/nowhere:/usr/bin".into())]);
        assert_eq!(
            PlainCommand::parse(" date  +%s", &env),
            Some(PlainCommand {
                program: "/usr/bin/date".into(),
                words: vec!["date", "+%s"]
            })
        );
        assert_eq!(
            PlainCommand::parse("./solve --size=3", &env),
            Some(PlainCommand {
                program: "./solve".into(),
                words: vec!["./solve", "--size=3"]
            })
        );
        for line in [
            "", "ls *", "ls ~", "ls $1", "ls\nls", "ls > out", "ls #", "A=/b ls", "echo -e",
            "time ls", "exit 3",
        ] {
            assert_eq!(PlainCommand::parse(line, &env), None, "{line}");
        }
    }
}
