//! Asks for names and passwords, at a terminal or through standard input.

use std::io::{self, IsTerminal};

use anyhow::{Context, ensure};

pub(super) fn read_name() -> anyhow::Result<String> {
    eprint!("Name: ");
    read_line()
}

pub(super) fn read_password(prompt: &str) -> anyhow::Result<String> {
    if io::stdin().is_terminal() {
        Ok(rpassword::prompt_password(prompt)?)
    } else {
        read_line()
    }
}

/// Asks for a new password. At a terminal, it must be typed twice.
pub fn new_password() -> anyhow::Result<String> {
    let password = read_password("New password: ")?;
    if io::stdin().is_terminal() {
        let repeated = read_password("The same again: ")?;
        ensure!(repeated == password, "The two passwords differ.");
    }
    Ok(password)
}

fn read_line() -> anyhow::Result<String> {
    let line = io::stdin()
        .lines()
        .next()
        .context("Standard input ended before a name or a password.")?;
    Ok(line?)
}
