//! Writes words for a shell line.

/// Quotes `word` so that a shell reads it as one word.
pub(crate) fn quote(word: &str) -> String {
    shlex::try_quote(&word.replace('\0', ""))
        .expect("only NUL cannot be quoted")
        .into_owned()
}

/// Quotes `path` so that a command takes it for a file, even if it starts like an option.
pub(crate) fn operand(path: &str) -> String {
    if path.starts_with(['-', '@', '+']) {
        quote(&format!("./{path}"))
    } else {
        quote(path)
    }
}
