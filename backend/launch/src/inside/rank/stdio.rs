//! A rank's standard input, output and error.

use std::fs;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::process::Stdio;

use rustix::fs::{Mode, OFlags};

use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};

use super::RankWrapper;
use crate::inside::commands::launcher::{NO_INPUT, STDIN_VARIABLE};
use crate::inside::commands::srun::task::StepTask;
use crate::inside::hints::missing_input;
use crate::inside::terminals::pty::{Pty, open_input};
use crate::inside::trials;
use crate::setup::runtime::{PYTHON_UNBUFFERED, UNBUFFERED_BY_DEFAULT};

impl RankWrapper<'_> {
    /// Sends the rank's output straight to init, and gives it the job's input. This is for a launch
    /// of Skep's own.
    pub(super) fn capture_stdio(&mut self) -> io::Result<()> {
        match self.trial {
            Some(trial) => {
                trials::folder::divert_output(&mut self.command, trial, self.rank.world)?;
            }
            None => self.send_output_to_init()?,
        }

        let stdin = match &self.runtime.stdin {
            Some(path) if self.rank.world == 0 => open_input(path)?,
            Some(_) => missing_input::for_other_ranks()?,
            None => missing_input::for_job()?,
        };
        self.command.stdin(stdin);
        Ok(())
    }

    fn send_output_to_init(&mut self) -> io::Result<()> {
        let (stdout, rank_stdout) = terminal_or_pipe()?;
        let (stderr, rank_stderr) = io::pipe()?;
        self.init
            .capture(self.rank.world, stdout.as_fd(), stderr.as_fd())?;
        rustix::stdio::dup2_stderr(rank_stderr)?;
        self.command.stdout(rank_stdout);
        Ok(())
    }

    /// Unbuffered, Python writes each word of a `print` by itself, and a script's launcher mixes
    /// those of its ranks. On a terminal, which Open MPI gives, Python flushes each line anyway.
    pub(super) fn keep_python_lines_whole(&mut self) {
        let is_default =
            std::env::var_os(PYTHON_UNBUFFERED).is_some_and(|value| value == UNBUFFERED_BY_DEFAULT);
        let is_diverted = self
            .step_task
            .as_ref()
            .is_some_and(StepTask::diverts_output);
        if is_default && !is_diverted && io::stdout().is_terminal() {
            self.command.env_remove(PYTHON_UNBUFFERED);
        }
    }

    /// Chooses the standard input of a rank that a script's `mpirun` has started.
    pub(super) fn connect_stdin_in_shell_line(&mut self) -> io::Result<()> {
        let is_first_rank = self.rank.world == 0;
        let stdin = match std::env::var(STDIN_VARIABLE).ok().as_deref() {
            Some(NO_INPUT) => missing_input::for_job()?.into(),
            Some(path) if is_first_rank && self.runtime.index == 0 => {
                open_without_waiting(path.as_ref()).map_or_else(|_| Stdio::null(), Stdio::from)
            }
            Some(_) if is_first_rank => Stdio::null(),
            Some(_) => missing_input::for_other_ranks()?.into(),
            // Open MPI forwards the input itself, to the rank that its options name.
            None if !is_first_rank && is_stdin_null() => missing_input::for_other_ranks()?.into(),
            None => Stdio::inherit(),
        };
        self.command.env_remove(STDIN_VARIABLE).stdin(stdin);
        Ok(())
    }
}

fn is_stdin_null() -> bool {
    fs::read_link("/proc/self/fd/0").is_ok_and(|file| file == Path::new("/dev/null"))
}

/// Opens a file for reading. An ordinary open of a pipe whose writer has gone would wait for
/// another writer.
fn open_without_waiting(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let input = rustix::fs::open(path, flags, Mode::empty())?;
    rustix::io::ioctl_fionbio(&input, false)?;
    Ok(input)
}

/// Returns the reading and the writing end for a rank's stdout.
///
/// On a terminal C flushes every line, so the last one before a crash or a hang is not lost. The
/// kernel has only so many terminals; without one, a pipe will do.
fn terminal_or_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    open_terminal().or_else(|_| {
        let (reader, writer) = io::pipe()?;
        Ok((reader.into(), writer.into()))
    })
}

fn open_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let Pty {
        outer: ours,
        inner: theirs,
    } = Pty::open()?;
    let mut modes = tcgetattr(&theirs)?;
    modes.make_raw();
    tcsetattr(&theirs, OptionalActions::Now, &modes)?;
    Ok((ours, theirs))
}
