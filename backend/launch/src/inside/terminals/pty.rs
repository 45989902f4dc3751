//! Pseudo-terminals.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

pub(in crate::inside) struct Pty {
    /// The end at which Skep reads the output and writes the input.
    pub outer: OwnedFd,
    /// The end that programs take for their terminal.
    pub inner: OwnedFd,
}

impl Pty {
    pub fn open() -> io::Result<Self> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let outer = openpt(flags)?;
        unlockpt(&outer)?;
        let inner = ioctl_tiocgptpeer(&outer, flags)?;
        Ok(Self { outer, inner })
    }

    pub fn inner_path(&self) -> io::Result<String> {
        Ok(ptsname(&self.outer, Vec::new())?
            .to_string_lossy()
            .into_owned())
    }
}

pub(super) fn resize(terminal: impl AsFd, columns: u16, rows: u16) -> io::Result<()> {
    let size = Winsize {
        ws_col: columns,
        ws_row: rows,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    Ok(tcsetwinsize(terminal, size)?)
}

/// Opens a job's standard input. If that is a terminal, it does not become the caller's own.
pub(in crate::inside) fn open_input(path: &str) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}
