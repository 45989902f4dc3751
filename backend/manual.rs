//! Makes man pages and shell completions from the commands' own help.

use std::io::{self, Write};
use std::path::Path;

use clap_complete::Shell;

pub fn write_pages(command: clap::Command, folder: &Path) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    clap_mangen::generate_to(command, folder)
}

pub fn print_completions(mut command: clap::Command, shell: Shell) -> io::Result<()> {
    // The generator would panic at a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "skep", &mut script);
    io::stdout().write_all(&script)
}
