//! Runs a build, and records every path that any of its processes uses.
//!
//! A seccomp filter stops a process at each call that takes a path, and at no other, so tracing costs
//! little. Unlike a preloaded library, this also sees static programs. If the build cannot be traced, it
//! runs all the same, and leaves no record.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::Context;
use nix::sys::ptrace::{self, Options};
use nix::unistd::{ForkResult, Pid, fork};
use skep_sandbox::{TEMPORARY_DIR, WORK_DIR};

use crate::build_record::{Reads, Recorder};

/// Init writes the node's folders that the sandbox shows to this file, as JSON.
pub(crate) const FOLDERS_FILE: &str = "/run/skep/shown-folders.json";
const READS_FILE: &str = "/run/skep/build-reads.json";
/// This has room for some 20,000 paths. A build that reads more is not reused.
const MAX_READS_BYTES: u64 = 3 << 20;

/// A system call whose first argument is a path, or whose first two are a folder and a path.
struct PathCall {
    number: libc::c_long,
    takes_folder: bool,
    opens: bool,
}

const fn call(number: libc::c_long, takes_folder: bool, opens: bool) -> PathCall {
    PathCall {
        number,
        takes_folder,
        opens,
    }
}

const PATH_CALLS: &[PathCall] = &[
    call(libc::SYS_openat, true, true),
    call(libc::SYS_openat2, true, true),
    call(libc::SYS_newfstatat, true, false),
    call(libc::SYS_statx, true, false),
    call(libc::SYS_faccessat, true, false),
    call(libc::SYS_faccessat2, true, false),
    call(libc::SYS_readlinkat, true, false),
    call(libc::SYS_execveat, true, false),
    call(libc::SYS_execve, false, false),
    call(libc::SYS_chdir, false, false),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_open, false, true),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_stat, false, false),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_lstat, false, false),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_access, false, false),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_readlink, false, false),
];

/// What the tracer has left, once the build has ended.
pub(crate) fn reads() -> Option<String> {
    io::read_to_string(File::open(READS_FILE).ok()?.take(MAX_READS_BYTES)).ok()
}

pub(crate) fn main() -> anyhow::Result<ExitCode> {
    let mut words = std::env::args_os().skip(1);
    let mut command = Command::new(words.next().context("there is no command")?);
    command.args(words);
    let folders = serde_json::from_slice(&fs::read(FOLDERS_FILE)?)?;

    let (mut go_ahead, mut starter) = io::pipe()?;
    #[allow(unsafe_code)]
    // SAFETY: this process has one thread, so the child holds no lock of another's.
    let ForkResult::Parent { child } = (unsafe { fork() })? else {
        drop(starter);
        // Without a tracer, the filtered calls would fail.
        if go_ahead.read(&mut [0])? == 1 {
            skep_sandbox::trace_system_calls(PATH_CALLS.iter().map(|call| call.number))?;
            // The leak checker traces its own process, which fails when another does already.
            command.env("ASAN_OPTIONS", "detect_leaks=0");
        }
        return Err(command.exec().into());
    };

    let options = Options::PTRACE_O_TRACESECCOMP
        | Options::PTRACE_O_TRACEFORK
        | Options::PTRACE_O_TRACEVFORK
        | Options::PTRACE_O_TRACECLONE
        | Options::PTRACE_O_TRACEEXEC
        | Options::PTRACE_O_EXITKILL;
    let is_traced = ptrace::seize(child, options).is_ok();
    if is_traced {
        starter.write_all(b"t")?;
    }
    drop(starter);

    let mut tracer = Tracer {
        recorder: Recorder {
            folders,
            reads: Reads::default(),
        },
        seen: HashSet::new(),
        is_complete: is_traced,
    };
    let status = tracer.follow(child)?;
    if libc::WIFSIGNALED(status) {
        signal_hook::low_level::emulate_default_handler(libc::WTERMSIG(status))?;
        return Ok(ExitCode::FAILURE);
    }
    if tracer.is_complete
        && let Ok(reads) = serde_json::to_vec(&tracer.recorder.reads)
    {
        // Without the record the build is only not reused.
        let _ = fs::write(READS_FILE, reads);
    }
    Ok(ExitCode::from(libc::WEXITSTATUS(status) as u8))
}

struct Tracer {
    recorder: Recorder,
    /// The paths that have been recorded, as they were spelt, and whether they were opened.
    seen: HashSet<(PathBuf, bool)>,
    is_complete: bool,
}

/// Waits for any process or thread to stop or end. The wrappers in nix know no real-time signals, with
/// which the C library cancels threads, so this and [`resume`] call the C library itself.
fn wait_for_any() -> io::Result<(Pid, libc::c_int)> {
    let mut status = 0;
    #[allow(unsafe_code)]
    // SAFETY: the call writes one integer, to `status`.
    let pid = unsafe { libc::waitpid(-1, &raw mut status, libc::__WALL) };
    Ok((Pid::from_raw(nix::errno::Errno::result(pid)?), status))
}

/// It does nothing if the process has been killed meanwhile.
fn resume(pid: Pid, signal: libc::c_int) {
    #[allow(unsafe_code)]
    // SAFETY: this request takes a signal's number, and no pointer.
    unsafe {
        libc::ptrace(libc::PTRACE_CONT, pid.as_raw(), 0usize, signal as usize);
    }
}

impl Tracer {
    /// Returns the command's wait status.
    fn follow(&mut self, command: Pid) -> io::Result<libc::c_int> {
        loop {
            let (pid, status) = wait_for_any()?;
            if !libc::WIFSTOPPED(status) {
                if pid == command {
                    return Ok(status);
                }
                continue;
            }

            let event = status >> 16;
            let noted = match event {
                libc::PTRACE_EVENT_SECCOMP => self.on_call(pid),
                // The kernel opens a script's interpreter itself.
                libc::PTRACE_EVENT_EXEC => fs::read_link(format!("/proc/{pid}/exe"))
                    .and_then(|path| self.note(path, false)),
                _ => Ok(()),
            };
            self.is_complete &= noted.is_ok();
            resume(
                pid,
                if event == 0 {
                    libc::WSTOPSIG(status)
                } else {
                    0
                },
            );
        }
    }

    fn on_call(&mut self, pid: Pid) -> io::Result<()> {
        let information = ptrace::syscall_info(pid)?;
        #[allow(unsafe_code)]
        // SAFETY: the union holds only integers, and the kernel fills in this member at a seccomp stop.
        let made = unsafe { information.u.seccomp };
        let Some(call) = PATH_CALLS.iter().find(|call| call.number as u64 == made.nr) else {
            return Ok(());
        };
        let address = made.args[usize::from(call.takes_folder)];
        if address == 0 {
            return Ok(());
        }

        let mut buffer = [0; libc::PATH_MAX as usize];
        File::open(format!("/proc/{pid}/mem"))?.read_at(&mut buffer, address)?;
        let name = buffer.split(|&byte| byte == 0).next().unwrap_or_default();
        let path = Path::new(OsStr::from_bytes(name));
        if name.is_empty() {
            return Ok(());
        } else if path.is_absolute() {
            return self.note(path.to_owned(), call.opens);
        }

        let start = match made.args[0] as libc::c_int {
            descriptor if call.takes_folder && descriptor != libc::AT_FDCWD => {
                format!("/proc/{pid}/fd/{descriptor}")
            }
            _ => format!("/proc/{pid}/cwd"),
        };
        self.note(fs::read_link(start)?.join(path), call.opens)
    }

    fn note(&mut self, path: PathBuf, is_opened: bool) -> io::Result<()> {
        // In its own folders the build may put a link where a moment ago there was none.
        let is_own = path.starts_with(WORK_DIR) || path.starts_with(TEMPORARY_DIR);
        if is_own || self.seen.insert((path.clone(), is_opened)) {
            self.recorder.note(&path, is_opened)?;
        }
        Ok(())
    }
}
