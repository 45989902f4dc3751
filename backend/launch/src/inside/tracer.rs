//! Runs a build, and records every path that any of its processes uses.
//!
//! A seccomp filter stops a process at each call that takes a path, and at no other, so tracing
//! costs little. Unlike a preloaded library, this also sees static programs. If the build cannot be
//! traced, it runs all the same, and leaves no record.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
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

impl PathCall {
    const fn with_path(number: libc::c_long) -> Self {
        Self {
            number,
            takes_folder: false,
            opens: false,
        }
    }

    const fn with_folder(number: libc::c_long) -> Self {
        Self {
            number,
            takes_folder: true,
            opens: false,
        }
    }

    const fn opening(self) -> Self {
        Self {
            opens: true,
            ..self
        }
    }
}

const PATH_CALLS: &[PathCall] = &[
    PathCall::with_folder(libc::SYS_openat).opening(),
    PathCall::with_folder(libc::SYS_openat2).opening(),
    PathCall::with_folder(libc::SYS_newfstatat),
    PathCall::with_folder(libc::SYS_statx),
    PathCall::with_folder(libc::SYS_faccessat),
    PathCall::with_folder(libc::SYS_faccessat2),
    PathCall::with_folder(libc::SYS_readlinkat),
    PathCall::with_folder(libc::SYS_execveat),
    PathCall::with_path(libc::SYS_execve),
    PathCall::with_path(libc::SYS_chdir),
    #[cfg(target_arch = "x86_64")]
    PathCall::with_path(libc::SYS_open).opening(),
    #[cfg(target_arch = "x86_64")]
    PathCall::with_path(libc::SYS_stat),
    #[cfg(target_arch = "x86_64")]
    PathCall::with_path(libc::SYS_lstat),
    #[cfg(target_arch = "x86_64")]
    PathCall::with_path(libc::SYS_access),
    #[cfg(target_arch = "x86_64")]
    PathCall::with_path(libc::SYS_readlink),
];

/// Returns the paths that the tracer has saved, once the build has ended.
pub(super) fn saved_reads() -> Option<String> {
    let file = File::open(READS_FILE).ok()?;
    io::read_to_string(file.take(MAX_READS_BYTES)).ok()
}

pub(crate) fn main() -> anyhow::Result<ExitCode> {
    let mut words = std::env::args_os().skip(1);
    let mut command = Command::new(words.next().context("there is no command")?);
    command.args(words);
    let folders = serde_json::from_slice(&fs::read(FOLDERS_FILE)?)?;

    // The child waits on this pipe. It gets a byte if it is being traced, and otherwise only the
    // pipe's end.
    let (mut start_reader, mut start_writer) = io::pipe()?;
    #[allow(unsafe_code)]
    // SAFETY: this process has one thread, so the child holds no lock of another's.
    let ForkResult::Parent { child } = (unsafe { fork() })? else {
        drop(start_writer);
        // Without a tracer, the filtered calls would fail.
        if start_reader.read(&mut [0])? == 1 {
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
        start_writer.write_all(b"t")?;
    }
    drop(start_writer);

    let mut tracer = Tracer {
        recorder: Recorder {
            folders,
            reads: Reads::default(),
        },
        seen: HashSet::new(),
        is_complete: is_traced,
    };
    let status = tracer.trace(child)?;
    if libc::WIFSIGNALED(status) {
        signal_hook::low_level::emulate_default_handler(libc::WTERMSIG(status))?;
        return Ok(ExitCode::FAILURE);
    }

    if tracer.is_complete
        && let Ok(reads) = serde_json::to_vec(&tracer.recorder.reads)
    {
        // Without the record, the only loss is that the build is not reused.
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

/// Waits for any process or thread to stop or end. The wrappers in nix know no real-time signals,
/// with which the C library cancels threads, so this and [`resume`] call the C library itself.
fn wait_for_any() -> io::Result<(Pid, libc::c_int)> {
    let mut status = 0;
    #[allow(unsafe_code)]
    // SAFETY: the call writes one integer, to `status`.
    let pid = unsafe { libc::waitpid(-1, &raw mut status, libc::__WALL) };
    Ok((Pid::from_raw(nix::errno::Errno::result(pid)?), status))
}

/// Lets a stopped process go on. This does nothing if the process has been killed meanwhile.
fn resume(pid: Pid, signal: libc::c_int) {
    #[allow(unsafe_code)]
    // SAFETY: this request takes a signal's number, and no pointer.
    unsafe {
        libc::ptrace(libc::PTRACE_CONT, pid.as_raw(), 0usize, signal as usize);
    }
}

impl Tracer {
    /// Records paths until the command ends, and returns its wait status.
    fn trace(&mut self, command: Pid) -> io::Result<libc::c_int> {
        loop {
            let (pid, status) = wait_for_any()?;
            if !libc::WIFSTOPPED(status) {
                if pid == command {
                    return Ok(status);
                }
                continue;
            }

            let event = status >> 16;
            let recorded = match event {
                libc::PTRACE_EVENT_SECCOMP => self.on_call(pid),
                libc::PTRACE_EVENT_EXEC => self.on_exec(pid),
                _ => Ok(()),
            };
            if recorded.is_err() {
                self.is_complete = false;
            }

            // A stop that is no event of ours is for a signal, which the process must still get.
            let signal = if event == 0 {
                libc::WSTOPSIG(status)
            } else {
                0
            };
            resume(pid, signal);
        }
    }

    /// Records the program that is now running, because the kernel opens a script's interpreter
    /// itself.
    fn on_exec(&mut self, pid: Pid) -> io::Result<()> {
        let program = fs::read_link(format!("/proc/{pid}/exe"))?;
        self.record(program, false)
    }

    fn on_call(&mut self, pid: Pid) -> io::Result<()> {
        let syscall = ptrace::syscall_info(pid)?;
        #[allow(unsafe_code)]
        // SAFETY: the union holds only integers, and the kernel fills in this member at a seccomp
        // stop.
        let seccomp = unsafe { syscall.u.seccomp };
        let Some(call) = PATH_CALLS
            .iter()
            .find(|call| call.number as u64 == seccomp.nr)
        else {
            return Ok(());
        };

        let address = seccomp.args[usize::from(call.takes_folder)];
        let Some(path) = read_path(pid, address)? else {
            return Ok(());
        };
        if path.is_absolute() {
            return self.record(path, call.opens);
        }

        let folder_fd = seccomp.args[0] as libc::c_int;
        let folder_link = if call.takes_folder && folder_fd != libc::AT_FDCWD {
            format!("/proc/{pid}/fd/{folder_fd}")
        } else {
            format!("/proc/{pid}/cwd")
        };
        self.record(fs::read_link(folder_link)?.join(path), call.opens)
    }

    fn record(&mut self, path: PathBuf, is_opened: bool) -> io::Result<()> {
        // In its own folders the build may put a link where a moment ago there was none.
        let is_own = path.starts_with(WORK_DIR) || path.starts_with(TEMPORARY_DIR);
        if is_own || self.seen.insert((path.clone(), is_opened)) {
            self.recorder.record(&path, is_opened)?;
        }
        Ok(())
    }
}

/// Reads a path from a traced process's memory. Returns `None` for a null pointer or an empty path.
fn read_path(pid: Pid, address: u64) -> io::Result<Option<PathBuf>> {
    if address == 0 {
        return Ok(None);
    }

    let mut buffer = [0; libc::PATH_MAX as usize];
    File::open(format!("/proc/{pid}/mem"))?.read_at(&mut buffer, address)?;
    let path = buffer.split(|&byte| byte == 0).next().unwrap_or_default();
    Ok((!path.is_empty()).then(|| OsStr::from_bytes(path).into()))
}
