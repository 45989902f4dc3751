//! Shuts off the parts of the kernel that computing has no use for, and that most escapes have gone through.
//!
//! Debuggers, sanitizers and MPI's shared memory need `ptrace` and `process_vm_readv`, so those stay.

use std::collections::BTreeMap;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

const REFUSED: &[libc::c_long] = &[
    libc::SYS_acct,
    libc::SYS_add_key,
    libc::SYS_bpf,
    libc::SYS_chroot,
    libc::SYS_delete_module,
    // It takes a whole disk at once, before any watch can stop it. `posix_fallocate` then writes instead.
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
/// Asking for another may load its module.
const SOCKET_FAMILIES: [libc::c_int; 5] = [
    libc::AF_UNIX,
    libc::AF_INET,
    libc::AF_INET6,
    libc::AF_NETLINK,
    libc::AF_IB,
];
/// On x86-64 the same calls can be made with this bit set. Those of other 32-bit interfaces end the process.
const X32: i64 = 0x4000_0000;

/// For the calling thread and all that it starts. A refused call fails with "Operation not supported".
pub fn filter_system_calls() -> Result<(), seccompiler::Error> {
    let is_not =
        |family| SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, family as u64);
    let other_family = SeccompRule::new(
        SOCKET_FAMILIES
            .into_iter()
            .map(is_not)
            .collect::<Result<_, _>>()?,
    )?;
    let mut rules: BTreeMap<i64, _> = REFUSED.iter().map(|&call| (call, Vec::new())).collect();
    rules.extend(
        [libc::SYS_socket, libc::SYS_socketpair].map(|call| (call, vec![other_family.clone()])),
    );
    let new_user = libc::CLONE_NEWUSER as u64;
    let has_flag = SeccompCondition::new(
        0,
        SeccompCmpArgLen::Dword,
        SeccompCmpOp::MaskedEq(new_user),
        new_user,
    )?;
    rules.insert(libc::SYS_clone, vec![SeccompRule::new(vec![has_flag])?]);
    refuse(rules, libc::EOPNOTSUPP)?;

    // A filter cannot read the flags of clone3. With this error, the C library uses clone instead.
    refuse(
        BTreeMap::from([(libc::SYS_clone3, Vec::new())]),
        libc::ENOSYS,
    )
}

/// Makes each of these calls stop for the tracer first, in the calling thread and all that it starts.
pub fn trace_system_calls(
    calls: impl Iterator<Item = libc::c_long>,
) -> Result<(), seccompiler::Error> {
    let rules = calls.map(|call| (call, Vec::new())).collect();
    let filter = SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        SeccompAction::Trace(0),
        std::env::consts::ARCH.try_into()?,
    )?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}

fn refuse(
    mut rules: BTreeMap<i64, Vec<SeccompRule>>,
    error: i32,
) -> Result<(), seccompiler::Error> {
    if cfg!(target_arch = "x86_64") {
        rules.extend(
            rules
                .clone()
                .into_keys()
                .map(|call| (call | X32, Vec::new())),
        );
    }
    let refusal = SeccompAction::Errno(error as u32);
    let filter = SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        refusal,
        std::env::consts::ARCH.try_into()?,
    )?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}
