//! A command at a real terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use super::wait_for;

pub struct Pty {
    controller: File,
    child: Child,
    shown: Vec<u8>,
}

impl Pty {
    /// Starts the command in the foreground of a new terminal.
    pub fn start(command: &Command) -> Self {
        let controller =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        unlockpt(&controller).unwrap();
        rustix::io::ioctl_fionbio(&controller, true).unwrap();
        let path = ptsname(&controller, Vec::new()).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let device = rustix::fs::open(path, flags, Mode::empty()).unwrap();

        let child = Command::new("setsid")
            .arg("--ctty")
            .arg(command.get_program())
            .args(command.get_args())
            .envs(
                command
                    .get_envs()
                    .filter_map(|(name, value)| Some((name, value?))),
            )
            .stdin(device.try_clone().unwrap())
            .stdout(device.try_clone().unwrap())
            .stderr(device)
            .spawn()
            .unwrap();
        Self {
            controller: controller.into(),
            child,
            shown: Vec::new(),
        }
    }

    pub fn press(&mut self, keys: &str) {
        self.controller.write_all(keys.as_bytes()).unwrap();
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        let size = Winsize {
            ws_col: columns,
            ws_row: rows,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        tcsetwinsize(&self.controller, size).unwrap();
    }

    pub fn is_raw(&self) -> bool {
        let modes = tcgetattr(&self.controller).unwrap().local_modes;
        !modes.contains(LocalModes::ICANON)
    }

    /// Returns all that the terminal has shown so far.
    pub fn screen(&mut self) -> String {
        // This reads what there is, and then fails since there is no more.
        let _ = self.controller.read_to_end(&mut self.shown);
        String::from_utf8_lossy(&self.shown).into_owned()
    }

    #[track_caller]
    pub fn wait_for_text(&mut self, text: &str) {
        wait_for(&format!("the terminal to show {text:?}"), || {
            let has_ended = self.child.try_wait().unwrap().is_some();
            let screen = self.screen();
            assert!(
                screen.contains(text) || !has_ended,
                "it ended without {text:?}:\n{screen}"
            );
            screen.contains(text).then_some(())
        });
    }

    #[track_caller]
    pub fn wait_for_exit_code(&mut self) -> Option<i32> {
        let status = wait_for("the command to end", || {
            // A command cannot end while its output fills the terminal's buffer.
            self.screen();
            self.child.try_wait().unwrap()
        });
        status.code()
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The terminal shows:\n{}", self.screen());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
