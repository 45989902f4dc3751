//! Finds the program of a shell line that needs no shell, as `make` does. Starting Bash is half of a short task's cost.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Bash's own differ from the programs of these names. Its other commands are no programs, and so are not found.
const BUILT_IN: [&str; 6] = ["echo", "kill", "printf", "pwd", "test", "time"];

/// The program, and the words with which Bash would start it. If it cannot be started, Bash says why.
pub(super) fn command<'a>(
    line: &'a str,
    env: &BTreeMap<String, String>,
) -> Option<(PathBuf, Vec<&'a str>)> {
    let is_plain = line
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || " %+,-./:=@_".contains(c));
    let words: Vec<&str> = line.split_whitespace().collect();
    let name = *words
        .first()
        .filter(|name| is_plain && !name.contains('=') && !BUILT_IN.contains(name))?;
    if name.contains('/') {
        return Some((name.into(), words));
    }
    let mut places = env
        .get("PATH")?
        .split(':')
        .map(|folder| Path::new(".").join(folder).join(name));
    Some((places.find(|place| place.is_file())?, words))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_that_means_the_same_without_a_shell_goes_without() {
        let env = BTreeMap::from([("PATH".into(), "/nowhere:/usr/bin".into())]);
        assert_eq!(
            command(" date  +%s", &env),
            Some(("/usr/bin/date".into(), vec!["date", "+%s"]))
        );
        assert_eq!(
            command("./solve --size=3", &env),
            Some(("./solve".into(), vec!["./solve", "--size=3"]))
        );
        for line in [
            "", "ls *", "ls ~", "ls $1", "ls\nls", "ls > out", "ls #", "A=/b ls", "echo -e",
            "time ls", "exit 3",
        ] {
            assert_eq!(command(line, &env), None, "{line}");
        }
    }
}
