//! Stops a rank in the middle of its computing, to get its registers.

use std::time::Instant;

use skep_model::Registers;

/// The rank stays stopped until the calling thread ends. That may make one of its system calls
/// fail, so this is only for a launch that has failed already.
#[cfg(target_arch = "x86_64")]
pub(super) fn interrupt(pid: i32, deadline: Instant) -> Option<Registers> {
    use std::time::Duration;

    use nix::sys::ptrace;

    const MAX_WAIT: Duration = Duration::from_millis(300);
    let deadline = deadline.min(Instant::now() + MAX_WAIT);
    let pid = nix::unistd::Pid::from_raw(pid);
    ptrace::seize(pid, ptrace::Options::empty()).ok()?;
    ptrace::interrupt(pid).ok()?;

    // Waiting for the stop would have no time limit, and could take a signal from the rank.
    while Instant::now() < deadline {
        if let Ok(saved) = ptrace::getregs(pid) {
            let in_dwarf_order = [
                saved.rax, saved.rdx, saved.rcx, saved.rbx, saved.rsi, saved.rdi, saved.rbp,
                saved.rsp, saved.r8, saved.r9, saved.r10, saved.r11, saved.r12, saved.r13,
                saved.r14, saved.r15,
            ];
            return Some(Registers {
                pc: saved.rip,
                values: (0..).zip(in_dwarf_order).collect(),
            });
        }
        std::thread::sleep(Duration::from_micros(200));
    }
    None
}

/// Variables are read only on x86-64.
#[cfg(not(target_arch = "x86_64"))]
pub(super) fn interrupt(_pid: i32, _deadline: Instant) -> Option<Registers> {
    None
}
