//! Stops a sandbox's processes at each system call, and fails the writes that would pass a quota.
//!
//! The tracer is a thread of the supervisor. So the job cannot signal it, and it may attach where
//! Linux lets a process trace only its descendants. When the thread ends, the kernel lets all of
//! the processes go. That is also how it makes way for a debugger, since a process can have one
//! tracer.

use std::collections::HashSet;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;

use super::calls::Call;
use super::folder::BoundFolder;
use super::processes::{Processes, file_in};

/// A debugger has this long to attach. The next tracer then passes its processes by.
const PAUSE_FOR_DEBUGGER: Duration = Duration::from_millis(200);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);
/// Bubblewrap has this long to start the sandbox's first process.
const START_TIMEOUT: Duration = Duration::from_secs(2);
/// Processes that are not traced yet may start others, so the sandbox is gone through repeatedly.
const MAX_ATTACH_ROUNDS: usize = 10;
/// With `PTRACE_O_TRACESYSGOOD`, a stop at a system call has this in place of a signal.
const AT_SYSTEM_CALL: libc::c_int = libc::SIGTRAP | 0x80;

pub(super) struct Tracer {
    /// The thread returns how long to wait before tracing again.
    thread: JoinHandle<Duration>,
    is_needed: Arc<AtomicBool>,
}

impl Tracer {
    /// Returns once the processes can make no further call unseen.
    pub fn start(processes: Processes, folders: Arc<[BoundFolder]>) -> io::Result<Self> {
        let is_needed = Arc::new(AtomicBool::new(true));
        let thread_is_needed = is_needed.clone();
        let (attaching, attached) = mpsc::channel::<()>();
        let thread = std::thread::Builder::new().spawn(move || {
            attach(processes);
            for folder in &*folders {
                folder.on_tracing_begun();
            }
            drop(attaching);
            trace(&folders, &thread_is_needed)
        })?;
        let _ = attached.recv();
        Ok(Self { thread, is_needed })
    }

    /// A tracer that is not needed ends at the next system call.
    pub fn set_needed(&self, is_needed: bool) {
        self.is_needed.store(is_needed, Ordering::Relaxed);
    }

    pub fn has_ended(&self) -> bool {
        self.thread.is_finished()
    }

    /// Returns how long to wait before starting another tracer.
    pub fn into_pause(self) -> Duration {
        self.thread.join().unwrap_or(PAUSE_AFTER_FAILURE)
    }
}

fn attach(processes: Processes) {
    let deadline = Instant::now() + START_TIMEOUT;
    while processes.threads().is_empty() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(1));
    }

    let options = Options::PTRACE_O_TRACESYSGOOD
        | Options::PTRACE_O_TRACEFORK
        | Options::PTRACE_O_TRACEVFORK
        | Options::PTRACE_O_TRACECLONE;
    let mut tried = HashSet::new();
    for _ in 0..MAX_ATTACH_ROUNDS {
        let mut threads = processes.threads();
        threads.retain(|&thread| tried.insert(thread));
        if threads.is_empty() {
            return;
        }
        for thread in threads {
            // This fails for a thread that has ended, or that is being traced already.
            let _ = ptrace::seize(thread, options).and_then(|()| ptrace::interrupt(thread));
        }
    }
}

/// Returns how long to wait before tracing again.
fn trace(folders: &[BoundFolder], is_needed: &AtomicBool) -> Duration {
    loop {
        let (thread, status) = match wait_for_tracee() {
            Ok(event) => event,
            Err(Errno::EINTR) => continue,
            Err(_) => return PAUSE_AFTER_FAILURE,
        };
        if !libc::WIFSTOPPED(status) {
            continue;
        }

        match (status >> 16, libc::WSTOPSIG(status)) {
            (0, AT_SYSTEM_CALL) => {
                if !is_needed.load(Ordering::Relaxed) {
                    return Duration::ZERO;
                }
                if let Some(call) = call_being_entered(thread) {
                    if call.starts_tracing() {
                        return PAUSE_FOR_DEBUGGER;
                    }
                    check(&call, folders);
                }
                resume(libc::PTRACE_SYSCALL, thread, 0);
            }
            (0, signal) => resume(libc::PTRACE_SYSCALL, thread, signal),
            // A suspended process must stay so until it gets SIGCONT.
            (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => {
                resume(libc::PTRACE_LISTEN, thread, 0);
            }
            _ => resume(libc::PTRACE_SYSCALL, thread, 0),
        }
    }
}

fn check(call: &Call, folders: &[BoundFolder]) {
    let link = call.written_file();
    for folder in folders {
        let file = link
            .as_ref()
            .and_then(|link| file_in(&folder.in_sandbox, link));
        if let Some(file) = file
            && file.is_file()
            && let Some(growth @ 1..) = call.growth(file.len())
            && !folder.try_grow(growth)
        {
            // This fails only if the thread has been killed meanwhile.
            let _ = fail_call(call.thread, Errno::EDQUOT);
        }
        if call.may_make_room() {
            folder.on_possible_deletion();
        }
    }
}

/// Returns nothing if the thread is on its way out of a call.
fn call_being_entered(thread: Pid) -> Option<Call> {
    let info = ptrace::syscall_info(thread).ok()?;
    if info.op != libc::PTRACE_SYSCALL_INFO_ENTRY {
        return None;
    }
    #[allow(unsafe_code)]
    // SAFETY: the union holds only integers, and the kernel has filled in this member.
    let entry = unsafe { info.u.entry };
    Some(Call {
        thread,
        number: entry.nr as libc::c_long,
        args: entry.args,
    })
}

/// Has the kernel skip the call that a thread is entering, and return `error` from it.
#[cfg(target_arch = "x86_64")]
fn fail_call(thread: Pid, error: Errno) -> nix::Result<()> {
    let mut registers = ptrace::getregs(thread)?;
    registers.orig_rax = u64::MAX;
    registers.rax = -(error as i64) as u64;
    ptrace::setregs(thread, registers)
}

/// Has the kernel skip the call that a thread is entering, and return `error` from it.
#[cfg(target_arch = "aarch64")]
fn fail_call(thread: Pid, error: Errno) -> nix::Result<()> {
    const NT_ARM_SYSTEM_CALL: usize = 0x404;
    let mut registers = ptrace::getregs(thread)?;
    registers.regs[0] = -(error as i64) as u64;
    ptrace::setregs(thread, registers)?;

    let mut no_call: libc::c_int = -1;
    let buffer = libc::iovec {
        iov_base: (&raw mut no_call).cast(),
        iov_len: size_of::<libc::c_int>(),
    };
    #[allow(unsafe_code)]
    // SAFETY: the call reads one integer, from `no_call`.
    let result = unsafe {
        libc::ptrace(
            libc::PTRACE_SETREGSET,
            thread.as_raw(),
            NT_ARM_SYSTEM_CALL,
            &raw const buffer,
        )
    };
    Errno::result(result).map(drop)
}

/// Waits only for what this thread traces, and leaves the supervisor's children alone. The wrappers
/// in nix know no real-time signals, so this and [`resume`] call the C library itself.
fn wait_for_tracee() -> nix::Result<(Pid, libc::c_int)> {
    let mut status = 0;
    #[allow(unsafe_code)]
    // SAFETY: the call writes one integer, to `status`.
    let thread = unsafe { libc::waitpid(-1, &raw mut status, libc::__WALL | libc::__WNOTHREAD) };
    Ok((Pid::from_raw(Errno::result(thread)?), status))
}

/// This does nothing if the thread has been killed meanwhile.
fn resume(request: libc::c_uint, thread: Pid, signal: libc::c_int) {
    #[allow(unsafe_code)]
    // SAFETY: the requests that resume a thread take a signal's number, and no pointer.
    unsafe {
        libc::ptrace(request, thread.as_raw(), 0usize, signal as usize);
    }
}
