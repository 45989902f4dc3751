//! One end of a private network that needs no privileges and no device file.
//!
//! The caller gets a network namespace with a pair of virtual interfaces. Programs use one of them.
//! What they send comes out of the other, where a relay picks it up and carries it to another end.

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::OwnedFd;

use rustix::thread::UnshareFlags;

use super::overlay::Overlay;
use super::packet_socket::{self, MAX_FRAME_BYTES, OFFLOAD_HEADER_BYTES};
use super::{INTERFACE, iproute2};
use crate::namespaces::enter_namespaces;

const RELAY_INTERFACE: &str = "relay0";
/// All ends have this address and do without ARP, so a frame can be delivered as it was sent.
const HARDWARE_ADDRESS: &str = "02:00:00:00:00:01";
/// This leaves room for the headers of the frame and of its slot in the ring.
const MTU: usize = MAX_FRAME_BYTES - 768;

/// Moves the caller, which must have only one thread, into this end of the network. Returns the
/// socket for the relay.
pub fn enter_relayed_network(end: usize) -> io::Result<OwnedFd> {
    enter_namespaces(UnshareFlags::NEWNET)?;

    let address = Overlay::address(end);
    let commands = [
        "link set lo up".to_owned(),
        format!(
            "link add {INTERFACE} address {HARDWARE_ADDRESS} mtu {MTU} gso_max_size \
             {MTU} type veth peer name {RELAY_INTERFACE} mtu {MTU}"
        ),
        format!("link set {INTERFACE} addrgenmode none arp off"),
        format!("link set {RELAY_INTERFACE} addrgenmode none arp off"),
        format!("link set {INTERFACE} up"),
        format!("link set {RELAY_INTERFACE} up"),
        format!("address add {address}/16 dev {INTERFACE}"),
    ];
    iproute2::run("ip", &commands)?;
    packet_socket::open(RELAY_INTERFACE)
}

/// Returns the end that a frame is addressed to, if it is addressed to one.
pub fn destination_of(frame: &[u8]) -> Option<usize> {
    const ETHERNET_HEADER_BYTES: usize = 14;
    const IP_DESTINATION_OFFSET: usize = 16;

    let rest = frame.get(OFFLOAD_HEADER_BYTES + ETHERNET_HEADER_BYTES + IP_DESTINATION_OFFSET..)?;
    let address = Ipv4Addr::from(*rest.first_chunk::<4>()?);
    let end = address
        .to_bits()
        .checked_sub(Overlay::address(0).to_bits())?;
    Some(end as usize)
}
