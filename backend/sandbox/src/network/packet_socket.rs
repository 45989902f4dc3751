//! Takes every frame that arrives at a network interface, and sends frames out of it.
//!
//! Frames are received through a ring that the kernel shares with this process. An ordinary user's
//! socket buffer often holds only a few large frames, and would drop the rest of a burst.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::event::{PollFd, PollFlags};
use rustix::mm::{MapFlags, ProtFlags};
use rustix::net::{AddressFamily, SocketFlags, SocketType};

/// No frame is longer than this, with all of its headers.
pub const MAX_FRAME_BYTES: usize = 32 << 10;
/// Each frame begins with a `virtio_net_hdr`, which says that its checksum is still to be filled
/// in.
pub const OFFLOAD_HEADER_BYTES: usize = 10;
const SLOTS: usize = 512;
const RING_BYTES: usize = SLOTS * MAX_FRAME_BYTES;

fn check_status(status: libc::c_int) -> io::Result<()> {
    if status == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

fn set_option<T>(socket: &OwnedFd, option: libc::c_int, value: &T) -> io::Result<()> {
    let length = size_of::<T>() as libc::socklen_t;
    #[allow(unsafe_code)]
    // SAFETY: the pointer and the length describe `value`.
    check_status(unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::SOL_PACKET,
            option,
            std::ptr::from_ref(value).cast(),
            length,
        )
    })
}

/// Opens a socket on an interface of the caller's network namespace. Writing to it sends one frame.
pub(crate) fn open(interface: &str) -> io::Result<OwnedFd> {
    let socket = rustix::net::socket_with(
        AddressFamily::PACKET,
        SocketType::RAW,
        SocketFlags::CLOEXEC,
        None,
    )?;
    set_option(
        &socket,
        libc::PACKET_VERSION,
        &(libc::tpacket_versions::TPACKET_V2 as libc::c_int),
    )?;
    set_option(&socket, libc::PACKET_VNET_HDR, &1)?;

    let ring = libc::tpacket_req {
        tp_block_size: MAX_FRAME_BYTES as u32,
        tp_block_nr: SLOTS as u32,
        tp_frame_size: MAX_FRAME_BYTES as u32,
        tp_frame_nr: SLOTS as u32,
    };
    set_option(&socket, libc::PACKET_RX_RING, &ring)?;

    let address = libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as u16,
        sll_protocol: (libc::ETH_P_IP as u16).to_be(),
        sll_ifindex: rustix::net::netdevice::name_to_index(&socket, interface)? as i32,
        sll_hatype: 0,
        sll_pkttype: 0,
        sll_halen: 0,
        sll_addr: [0; 8],
    };
    let length = size_of_val(&address) as libc::socklen_t;
    #[allow(unsafe_code)]
    // SAFETY: the pointer and the length describe `address`.
    check_status(unsafe {
        libc::bind(
            socket.as_raw_fd(),
            std::ptr::from_ref(&address).cast(),
            length,
        )
    })?;
    Ok(socket)
}

/// The receiving side of such a socket. Its memory stays mapped until the process ends.
pub struct FrameRing {
    socket: OwnedFd,
    slots: NonNull<u8>,

    /// The slot that the kernel fills next.
    next: usize,
}

#[allow(unsafe_code)]
impl FrameRing {
    pub fn map(socket: OwnedFd) -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so the mapping replaces nothing.
        let start = unsafe {
            rustix::mm::mmap(
                std::ptr::null_mut(),
                RING_BYTES,
                access,
                MapFlags::SHARED,
                &socket,
                0,
            )?
        };
        let slots = NonNull::new(start.cast()).ok_or(io::ErrorKind::InvalidData)?;
        Ok(Self {
            socket,
            slots,
            next: 0,
        })
    }

    /// Waits for the next frame, and lends it to `consume`.
    pub fn receive(&mut self, consume: impl FnOnce(&[u8])) -> io::Result<()> {
        // SAFETY: `next` is below SLOTS.
        let slot = unsafe { self.slots.add(self.next * MAX_FRAME_BYTES) };
        // SAFETY: each slot begins with a header whose first field is its status.
        let status = unsafe { AtomicU32::from_ptr(slot.cast().as_ptr()) };
        while status.load(Ordering::Acquire) & libc::TP_STATUS_USER == 0 {
            let mut readable = [PollFd::new(&self.socket, PollFlags::IN)];
            rustix::io::retry_on_intr(|| rustix::event::poll(&mut readable, None))?;
        }

        // SAFETY: the kernel leaves the slot alone until its status is set back.
        let header = unsafe { slot.cast::<libc::tpacket2_hdr>().read() };
        // SAFETY: that holds for the whole slot, which has this length.
        let bytes = unsafe { std::slice::from_raw_parts(slot.as_ptr(), MAX_FRAME_BYTES) };
        let start = usize::from(header.tp_mac);
        let frame_range = start - OFFLOAD_HEADER_BYTES..start + header.tp_len as usize;
        // A frame that did notfit in its slot is dropped, as a switch would drop it.
        if let Some(frame) = bytes.get(frame_range) {
            consume(frame);
        }

        status.store(libc::TP_STATUS_KERNEL, Ordering::Release);
        self.next = (self.next + 1) % SLOTS;
        Ok(())
    }
}
