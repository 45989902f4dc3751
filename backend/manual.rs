//! Manual pages and shell completions, made from the commands' own help.

use std::path::Path;

pub fn write_pages(command: clap::Command, folder: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    clap_mangen::generate_to(command, folder)
}

pub fn print_completions(
    mut command: clap::Command,
    shell: clap_complete::Shell,
) -> std::io::Result<()> {
    // It would panic at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "skep", &mut script);
    std::io::Write::write_all(&mut std::io::stdout(), &script)
}
