//! Shuts off the parts of the kernel that computing has no use for, and that most escapes have gone
//! through.
//!
//! Debuggers, sanitizers and MPI's shared memory need `ptrace` and `process_vm_readv`, so those
//! stay.

use std::collections::BTreeMap;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::FallocateCalls;

/// The rules for each system call. A call matches if any of its rules does, or if it has none.
type Rules = BTreeMap<i64, Vec<SeccompRule>>;

const REFUSED: &[libc::c_long] = &[
    libc::SYS_acct,
    libc::SYS_add_key,
    libc::SYS_bpf,
    libc::SYS_chroot,
    libc::SYS_delete_module,
    // It takes a whole disk at once, before any watch can stop it. `posix_fallocate` then writes
    // instead.
    libc::SYS_fallocate,
    libc::SYS_fanotify_init,
    libc::SYS_finit_module,
    libc::SYS_fsconfig,
    libc::SYS_fsmount,
    libc::SYS_fsopen,
    libc::SYS_fspick,
    libc::SYS_init_module,
    libc::SYS_io_uring_setup,
    libc::SYS_kexec_load,
    libc::SYS_keyctl,
    libc::SYS_mount,
    libc::SYS_move_mount,
    libc::SYS_open_by_handle_at,
    libc::SYS_open_tree,
    libc::SYS_perf_event_open,
    libc::SYS_pivot_root,
    libc::SYS_quotactl,
    libc::SYS_request_key,
    libc::SYS_setns,
    libc::SYS_syslog,
    libc::SYS_unshare,
    libc::SYS_userfaultfd,
];
/// The families of sockets that are allowed. Asking for another may load its kernel module.
const SOCKET_FAMILIES: [libc::c_int; 5] = [
    libc::AF_UNIX,
    libc::AF_INET,
    libc::AF_INET6,
    libc::AF_NETLINK,
    libc::AF_IB,
];
/// On x86-64 the same calls can be made with this bit set. Those of other 32-bit interfaces end the
/// process.
const X32_BIT: i64 = 0x4000_0000;

/// Installs the filter for the calling thread and all that it starts. A refused call fails with
/// "Operation not supported".
pub fn filter_system_calls() -> Result<(), seccompiler::Error> {
    filter(unconditional(REFUSED.iter().copied()))
}

/// Does what [`filter_system_calls`] does, but leaves `fallocate` for the caller to answer. Returns
/// `None` if that cannot be done here, and the call is then refused.
pub fn filter_system_calls_for_gpus() -> Result<Option<FallocateCalls>, seccompiler::Error> {
    let calls = FallocateCalls::catch().ok();
    let mut rules = unconditional(REFUSED.iter().copied());
    if calls.is_some() {
        // Only the mode that makes a file longer reaches the listener.
        let has_mode = SeccompCondition::new(1, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, 0)?;
        rules.insert(libc::SYS_fallocate, vec![SeccompRule::new(vec![has_mode])?]);
    }
    filter(rules)?;
    Ok(calls)
}

/// Refuses the calls that match `rules`, with rare sockets and new user namespaces.
fn filter(mut rules: Rules) -> Result<(), seccompiler::Error> {
    let other_family = other_socket_family()?;
    rules.insert(libc::SYS_socket, vec![other_family.clone()]);
    rules.insert(libc::SYS_socketpair, vec![other_family]);
    rules.insert(libc::SYS_clone, vec![new_user_namespace()?]);
    refuse(rules, libc::EOPNOTSUPP)?;

    // A filter cannot read the flags of clone3. With this error, the C library uses clone instead.
    refuse(unconditional([libc::SYS_clone3]), libc::ENOSYS)
}

/// Makes each of these calls stop for the tracer first, in the calling thread and all that it
/// starts.
pub fn trace_system_calls(
    calls: impl Iterator<Item = libc::c_long>,
) -> Result<(), seccompiler::Error> {
    apply(unconditional(calls), SeccompAction::Trace(0))
}

fn unconditional(calls: impl IntoIterator<Item = libc::c_long>) -> Rules {
    calls.into_iter().map(|call| (call, Vec::new())).collect()
}

/// Returns a rule that matches a socket of any family but [`SOCKET_FAMILIES`].
fn other_socket_family() -> Result<SeccompRule, seccompiler::Error> {
    let mut conditions = Vec::new();
    for family in SOCKET_FAMILIES {
        conditions.push(first_argument(SeccompCmpOp::Ne, family as u64)?);
    }
    Ok(SeccompRule::new(conditions)?)
}

/// Returns a rule that matches a `clone` that makes a user namespace.
fn new_user_namespace() -> Result<SeccompRule, seccompiler::Error> {
    let flag = libc::CLONE_NEWUSER as u64;
    let has_flag = first_argument(SeccompCmpOp::MaskedEq(flag), flag)?;
    Ok(SeccompRule::new(vec![has_flag])?)
}

fn first_argument(
    comparison: SeccompCmpOp,
    value: u64,
) -> Result<SeccompCondition, seccompiler::Error> {
    Ok(SeccompCondition::new(
        0,
        SeccompCmpArgLen::Dword,
        comparison,
        value,
    )?)
}

fn refuse(mut rules: Rules, error: i32) -> Result<(), seccompiler::Error> {
    if cfg!(target_arch = "x86_64") {
        let x32_rules = unconditional(rules.keys().map(|call| call | X32_BIT));
        rules.extend(x32_rules);
    }
    apply(rules, SeccompAction::Errno(error as u32))
}

/// Installs a filter that takes `action` on the calls that match, and allows all others.
fn apply(rules: Rules, action: SeccompAction) -> Result<(), seccompiler::Error> {
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, action, architecture)?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}
