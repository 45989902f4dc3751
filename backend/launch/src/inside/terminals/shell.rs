//! Starts the shell of a session, on a terminal or on pipes.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};

use skep_model::terminal::{
    DEFAULT_COMMAND, SCRIPT_PIPE_VARIABLE, STDERR, STDOUT, TerminalOptions,
};

use super::pty::{self, Pty};
use crate::image::TERMINAL_BASHRC;
use crate::setup::BASH;

const DEFAULT_COLUMNS: u16 = 80;
const DEFAULT_ROWS: u16 = 24;

pub(super) struct Shell {
    pub process: Child,
    pub input: File,
    pub outputs: Vec<Output>,
    /// The terminal's outer end. A piped shell has none.
    pub terminal: Option<OwnedFd>,
}

pub(super) struct Output {
    pub stream: u8,
    pub source: OwnedFd,
}

/// Runs `line` in `folder`. The default command gives a prompt, or reads a script from its pipe.
pub(super) fn start(line: &str, folder: &str, options: &TerminalOptions) -> io::Result<Shell> {
    let is_piped = options.piped == Some(true);
    let mut command = Command::new(BASH);
    command.arg0("bash");
    if line != DEFAULT_COMMAND {
        command.args(["-c", line]);
    } else if !is_piped {
        command.args(["--rcfile", TERMINAL_BASHRC]);
    }
    // A job's folder may have been deleted under it, and its owner can still look at its processes.
    if Path::new(folder).is_dir() {
        command.current_dir(folder).env("PWD", folder);
    }

    if is_piped {
        start_on_pipes(command, line == DEFAULT_COMMAND)
    } else {
        start_on_terminal(command, options)
    }
}

fn start_on_pipes(mut command: Command, reads_script: bool) -> io::Result<Shell> {
    let (shell_stdin, input) = io::pipe()?;
    if reads_script {
        let pipe = std::fs::read_link(format!("/proc/self/fd/{}", shell_stdin.as_raw_fd()))?;
        command.env(SCRIPT_PIPE_VARIABLE, pipe);
    }
    let (stdout, shell_stdout) = io::pipe()?;
    let (stderr, shell_stderr) = io::pipe()?;
    command
        .stdin(shell_stdin)
        .stdout(shell_stdout)
        .stderr(shell_stderr)
        .process_group(0);

    Ok(Shell {
        process: command.spawn()?,
        input: OwnedFd::from(input).into(),
        outputs: vec![
            Output {
                stream: STDOUT,
                source: stdout.into(),
            },
            Output {
                stream: STDERR,
                source: stderr.into(),
            },
        ],
        terminal: None,
    })
}

fn start_on_terminal(mut command: Command, options: &TerminalOptions) -> io::Result<Shell> {
    let Pty { outer, inner } = Pty::open()?;
    let columns = options.columns.unwrap_or(DEFAULT_COLUMNS);
    pty::resize(&outer, columns, options.rows.unwrap_or(DEFAULT_ROWS))?;

    // With this, erasing a character in a program's prompt erases all of its bytes.
    let mut modes = rustix::termios::tcgetattr(&inner)?;
    modes.input_modes |= rustix::termios::InputModes::IUTF8;
    rustix::termios::tcsetattr(&inner, rustix::termios::OptionalActions::Now, &modes)?;

    command.env("TERM", "xterm-256color");
    command
        .stdin(inner.try_clone()?)
        .stdout(inner.try_clone()?)
        .stderr(inner);
    #[allow(unsafe_code)]
    // SAFETY: the function makes only system calls, so it takes no lock in the forked child.
    unsafe {
        command.pre_exec(|| {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
        });
    }

    Ok(Shell {
        process: command.spawn()?,
        input: outer.try_clone()?.into(),
        outputs: vec![Output {
            stream: STDOUT,
            source: outer.try_clone()?,
        }],
        terminal: Some(outer),
    })
}
