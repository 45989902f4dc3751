//! Lets a sandbox size its shared memory with `fallocate`, and nothing else.
//!
//! NCCL, through which programs use several cards, does that and has no fallback. But on a disk, the
//! call takes any amount of room before a watch can stop it, and a filter cannot tell which file it
//! is for. So the kernel hands each call to process 1, which answers it and never lets it run.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::{FileExt, MetadataExt};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, StatxFlags};
use rustix::io::Errno;

const SHARED_MEMORY: &str = "/dev/shm";

/// The calls of `fallocate` that wait for an answer. It can be read while there is one.
pub struct FallocateCalls {
    listener: OwnedFd,
    shared_memory_device: u64,
}

impl AsFd for FallocateCalls {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}

impl FallocateCalls {
    /// Catches the calls of this thread and of all that it starts. This fails in a container whose
    /// manager catches calls too, since a process can have only one such listener.
    pub(crate) fn catch() -> io::Result<Self> {
        let shared_memory_device = fs::metadata(SHARED_MEMORY)?.dev();
        rustix::thread::set_no_new_privs(true)?;
        Ok(Self {
            listener: install_listener()?,
            shared_memory_device,
        })
    }

    /// Answers the next call. A caller that has been interrupted meanwhile needs no answer.
    #[allow(unsafe_code)]
    pub fn answer_next(&self) {
        let listener = self.listener.as_raw_fd();
        // SAFETY: the structure holds only integers.
        let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: the request writes one such structure, to `call`.
        if unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) } != 0 {
            return;
        }

        let error = match self.lengthen(&call) {
            Ok(()) => 0,
            Err(error) => error.raw_os_error().unwrap_or(libc::EIO),
        };
        let mut answer = libc::seccomp_notif_resp {
            id: call.id,
            val: 0,
            error: -error,
            flags: 0,
        };
        // SAFETY: the request reads one such structure, from `answer`.
        unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut answer) };
    }

    /// Makes the file as long as the call asks. Its memory is taken when the job first uses it.
    fn lengthen(&self, call: &libc::seccomp_notif) -> io::Result<()> {
        let [descriptor, _mode, offset, length, ..] = call.data.args;
        let file = self
            .open_shared_memory(call.pid, descriptor as u32)
            .ok_or(Errno::OPNOTSUPP)?;
        if (offset as i64) < 0 || (length as i64) <= 0 {
            return Err(Errno::INVAL.into());
        }

        // Setting the length could shorten a file that the job is writing to.
        let end = offset + length;
        if file.metadata()?.len() < end {
            file.write_all_at(&[0], end - 1)?;
        }
        Ok(())
    }

    /// Opens the file that a thread has open, if that is in the sandbox's shared memory.
    fn open_shared_memory(&self, thread: u32, descriptor: u32) -> Option<File> {
        // The job may swap its descriptor, so the file is held before it is looked at. It may be on
        // a mount that keeps its callers waiting, so only the kernel's cache is asked.
        let link = format!("/proc/{thread}/fd/{descriptor}");
        let held = rustix::fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
        let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
        let status = rustix::fs::statx(&held, "", flags, StatxFlags::TYPE).ok()?;

        let device = rustix::fs::makedev(status.stx_dev_major, status.stx_dev_minor);
        let kind = FileType::from_raw_mode(status.stx_mode.into());
        if device != self.shared_memory_device || kind != FileType::RegularFile {
            return None;
        }
        // Opening would otherwise wait for a job that holds a lease on the file.
        let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let link = format!("/proc/self/fd/{}", held.as_raw_fd());
        rustix::fs::open(link, flags, Mode::empty())
            .ok()
            .map(File::from)
    }
}

/// The crate `seccompiler` cannot make a listener. This filter does not check the architecture,
/// since the sandbox's other filters do, and their refusals win.
#[allow(unsafe_code)]
fn install_listener() -> io::Result<OwnedFd> {
    let instruction = |code: u32, skip_unless_equal, operand| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf: skip_unless_equal,
        k: operand,
    };
    let number_offset = std::mem::offset_of!(libc::seccomp_data, nr) as u32;
    let mut instructions = [
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, number_offset),
        instruction(
            libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K,
            1,
            libc::SYS_fallocate as u32,
        ),
        instruction(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_USER_NOTIF),
        instruction(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog {
        len: instructions.len() as u16,
        filter: instructions.as_mut_ptr(),
    };

    // SAFETY: the call reads `program` and its instructions, which outlive it.
    let listener = unsafe {
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            libc::SECCOMP_FILTER_FLAG_NEW_LISTENER,
            &raw const program,
        )
    };
    if listener < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and the kernel closes it when another program is run.
    Ok(unsafe { OwnedFd::from_raw_fd(listener as RawFd) })
}
