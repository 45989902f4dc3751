//! Works out what a system call that is about to be made would do to the size of a file.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use nix::unistd::Pid;
use rustix::fs::{AtFlags, CWD, FileType, StatxFlags};

/// The kernel refuses a longer list of buffers.
const MAX_BUFFERS: u64 = libc::UIO_MAXIOV as u64;
/// No pipe or socket hands over more than this in one call.
const MAX_PIPE_BYTES: u64 = 1 << 20;
/// `pwritev2` takes this offset for the file's own position.
const OWN_POSITION: u64 = u64::MAX;

/// A system call at which a thread is stopped.
pub(super) struct Call {
    pub thread: Pid,
    pub number: libc::c_long,
    pub args: [u64; 6],
}

/// The position and the flags of an open file.
struct Descriptor {
    position: u64,
    flags: i32,
}

impl Call {
    /// Returns whether this is a debugger, or a leak checker, that is about to trace a process.
    pub fn starts_tracing(&self) -> bool {
        let requests = [
            libc::PTRACE_TRACEME,
            libc::PTRACE_ATTACH,
            libc::PTRACE_SEIZE,
        ];
        match self.number {
            libc::SYS_ptrace => requests.map(u64::from).contains(&self.args[0]),
            // A leak checker attaches from a thread whose calls no tracer sees.
            libc::SYS_clone => self.args[0] & libc::CLONE_UNTRACED as u64 != 0,
            _ => false,
        }
    }

    pub fn may_make_room(&self) -> bool {
        let truncates = |flags: u64| flags & libc::O_TRUNC as u64 != 0;
        match self.number {
            libc::SYS_openat => truncates(self.args[2]),
            // A deleted file keeps its room until it is closed.
            libc::SYS_unlinkat
            | libc::SYS_renameat
            | libc::SYS_renameat2
            | libc::SYS_truncate
            | libc::SYS_ftruncate
            | libc::SYS_close
            | libc::SYS_exit_group => true,
            #[cfg(target_arch = "x86_64")]
            libc::SYS_open => truncates(self.args[1]),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_unlink | libc::SYS_rename | libc::SYS_creat => true,
            _ => false,
        }
    }

    /// If the call can make a file grow, returns the link to that file in `/proc`.
    pub fn written_file(&self) -> Option<PathBuf> {
        Some(self.link(self.written_fd()?))
    }

    fn written_fd(&self) -> Option<u64> {
        match self.number {
            libc::SYS_write
            | libc::SYS_writev
            | libc::SYS_pwrite64
            | libc::SYS_pwritev
            | libc::SYS_pwritev2
            | libc::SYS_ftruncate
            | libc::SYS_sendfile => Some(self.args[0]),
            libc::SYS_copy_file_range | libc::SYS_splice => Some(self.args[2]),
            _ => None,
        }
    }

    /// Returns by how much the written file would grow, which has this `size` now. Returns nothing
    /// for a call that is going to fail anyway.
    pub fn growth(&self, size: u64) -> Option<u64> {
        let args = self.args;
        let file = self.descriptor(self.written_fd()?)?;
        if file.flags & libc::O_ACCMODE == libc::O_RDONLY {
            return None;
        }
        let length = match self.number {
            libc::SYS_ftruncate => return args[1].checked_sub(size),
            libc::SYS_write | libc::SYS_pwrite64 => args[2],
            libc::SYS_sendfile => args[3].min(self.bytes_left(args[1], args[2])?),
            libc::SYS_copy_file_range | libc::SYS_splice => {
                args[4].min(self.bytes_left(args[0], args[1])?)
            }
            _ => self.length_of_buffers(args[1], args[2])?,
        };
        let offset = match self.number {
            _ if length == 0 => return None,
            _ if file.flags & libc::O_APPEND != 0 => size,
            libc::SYS_pwritev2 if args[5] & libc::RWF_APPEND as u64 != 0 => size,
            libc::SYS_pwrite64 | libc::SYS_pwritev | libc::SYS_pwritev2
                if args[3] != OWN_POSITION =>
            {
                args[3]
            }
            libc::SYS_copy_file_range | libc::SYS_splice if args[3] != 0 => {
                self.read_words(args[3], 1)?[0]
            }
            _ => file.position,
        };
        offset.saturating_add(length).checked_sub(size)
    }

    fn link(&self, fd: u64) -> PathBuf {
        format!("/proc/{}/fd/{}", self.thread, fd as u32).into()
    }

    fn descriptor(&self, fd: u64) -> Option<Descriptor> {
        let text =
            fs::read_to_string(format!("/proc/{}/fdinfo/{}", self.thread, fd as u32)).ok()?;
        let field = |name: &str| {
            Some(
                text.lines()
                    .find_map(|line| line.strip_prefix(name))?
                    .trim(),
            )
        };
        Some(Descriptor {
            position: field("pos:")?.parse().ok()?,
            flags: i32::from_str_radix(field("flags:")?, 8).ok()?,
        })
    }

    /// Returns the most that one call can copy from `fd`. Programs ask for far more than that.
    /// `offset_address` points to the offset to read from, or is null.
    fn bytes_left(&self, fd: u64, offset_address: u64) -> Option<u64> {
        // The source may be on a mount that keeps its callers waiting, so only the cache is asked.
        let wanted = StatxFlags::TYPE | StatxFlags::SIZE;
        let source =
            rustix::fs::statx(CWD, self.link(fd), AtFlags::STATX_DONT_SYNC, wanted).ok()?;
        if FileType::from_raw_mode(source.stx_mode.into()) != FileType::RegularFile {
            return Some(MAX_PIPE_BYTES);
        }
        let offset = match offset_address {
            0 => self.descriptor(fd)?.position,
            address => self.read_words(address, 1)?[0],
        };
        Some(source.stx_size.saturating_sub(offset))
    }

    /// Adds up a list of `struct iovec`, each of which is an address and a length.
    fn length_of_buffers(&self, address: u64, count: u64) -> Option<u64> {
        let words = self.read_words(address, 2 * count.min(MAX_BUFFERS) as usize)?;
        words
            .chunks(2)
            .try_fold(0u64, |sum, buffer| sum.checked_add(buffer[1]))
    }

    fn read_words(&self, address: u64, count: usize) -> Option<Vec<u64>> {
        let mut bytes = vec![0; count * size_of::<u64>()];
        let memory = File::open(format!("/proc/{}/mem", self.thread)).ok()?;
        memory.read_exact_at(&mut bytes, address).ok()?;
        Some(
            bytes
                .as_chunks()
                .0
                .iter()
                .copied()
                .map(u64::from_ne_bytes)
                .collect(),
        )
    }
}
