//! A private network between sandboxes on several machines: a network namespace on each, joined by
//! VXLAN.
//!
//! Each machine knows the others' addresses from the start, so nothing is flooded and nothing is
//! learnt.

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::os::fd::{AsFd, AsRawFd};

use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space, unshare_unsafe};

use super::{INTERFACE, iproute2};

/// Nothing else is in the namespace, so this can clash with no address of the site's.
const SUBNET: Ipv4Addr = Ipv4Addr::new(10, 128, 0, 0);
/// The size of the outer IP and UDP headers, VXLAN's header, and the inner Ethernet header.
const HEADER_BYTES: u32 = 50;
/// This address stands for a peer on this machine. To one of its own addresses the kernel takes a
/// short cut, on which a packet keeps its route from the sender's namespace and is dropped.
const THIS_MACHINE: Ipv4Addr = Ipv4Addr::new(127, 255, 255, 255);

pub struct Overlay<'a> {
    /// The low 24 bits of this number tell the network from others that use the same endpoints.
    pub id: u64,
    /// The address at which each machine receives the network's packets.
    pub endpoints: &'a [SocketAddrV4],
    /// The position of this machine in `endpoints`.
    pub own_index: usize,
}

/// How packets reach one of the other machines.
struct Route {
    index: usize,
    destination: SocketAddrV4,
    mtu: u32,
}

impl Overlay<'_> {
    /// Returns the address that the machine at `index` has within the network.
    pub fn address(index: usize) -> Ipv4Addr {
        Ipv4Addr::from_bits(SUBNET.to_bits() + index as u32 + 1)
    }

    fn hardware_address(index: usize) -> String {
        let octets = Self::address(index).octets();
        let octets = octets.map(|octet| format!("{octet:02x}"));
        format!("02:00:{}", octets.join(":"))
    }

    /// Fails, with the reason, if this machine cannot make such a network.
    pub fn try_out() -> io::Result<()> {
        let trial = std::thread::spawn(|| {
            enter_new_namespace()?;
            let command = "link add trial type vxlan id 1 dstport 4789";
            iproute2::run("ip", &[command.to_owned()])?;
            iproute2::run("bridge", &[])
        });
        trial.join().expect("the trial does not panic")
    }

    /// Moves the calling thread, and whatever it starts, into the network. This needs root.
    pub fn enter(&self) -> io::Result<()> {
        let mut routes = Vec::new();
        for (index, &endpoint) in self.endpoints.iter().enumerate() {
            if index != self.own_index {
                routes.push(route_to(index, endpoint)?);
            }
        }

        let outer = current_namespace()?;
        enter_new_namespace()?;
        let inner = current_namespace()?;

        // The device's socket stays in the namespace from which the device was made.
        switch_to(&outer)?;
        self.add_device(&inner, &routes)?;
        switch_to(&inner)?;
        self.configure_device(&routes)
    }

    fn add_device(&self, namespace: &File, routes: &[Route]) -> io::Result<()> {
        let path = format!("/proc/{}/fd/{}", std::process::id(), namespace.as_raw_fd());
        let hardware = Self::hardware_address(self.own_index);
        let outer_mtu = routes
            .iter()
            .map(|route| route.mtu)
            .fold(u16::MAX.into(), u32::min);
        let mtu = outer_mtu - HEADER_BYTES;
        let id = self.id % (1 << 24);
        let port = self.endpoints[self.own_index].port();

        let command = format!(
            "link add {INTERFACE} netns {path} address {hardware} mtu {mtu} type \
             vxlan id {id} dstport {port} nolearning"
        );
        iproute2::run("ip", &[command])
    }

    /// Brings the device up, and tells it where each peer is.
    fn configure_device(&self, routes: &[Route]) -> io::Result<()> {
        let own_address = Self::address(self.own_index);
        let mut ip_commands = vec![
            "link set lo up".to_owned(),
            format!("link set {INTERFACE} addrgenmode none"),
            format!("link set {INTERFACE} up"),
            format!("address add {own_address}/16 dev {INTERFACE}"),
        ];
        let mut bridge_commands = Vec::new();

        for route in routes {
            let address = Self::address(route.index);
            let hardware = Self::hardware_address(route.index);
            ip_commands.push(format!(
                "neighbour add {address} lladdr {hardware} dev {INTERFACE} nud permanent"
            ));
            bridge_commands.push(format!(
                "fdb add {hardware} dev {INTERFACE} dst {} port {}",
                route.destination.ip(),
                route.destination.port()
            ));
        }

        iproute2::run("ip", &ip_commands)?;
        iproute2::run("bridge", &bridge_commands)
    }
}

fn current_namespace() -> io::Result<File> {
    File::open("/proc/thread-self/ns/net")
}

fn switch_to(namespace: &File) -> io::Result<()> {
    move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))?;
    Ok(())
}

fn enter_new_namespace() -> io::Result<()> {
    #[allow(unsafe_code)]
    // SAFETY: only unsharing the descriptor table is unsound, and this leaves it alone.
    unsafe {
        Ok(unshare_unsafe(UnshareFlags::NEWNET)?)
    }
}

fn route_to(index: usize, peer: SocketAddrV4) -> io::Result<Route> {
    // Connecting sends nothing; it only picks a route.
    let probe = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    probe
        .connect(peer)
        .map_err(|error| io::Error::other(format!("no route to {}: {error}", peer.ip())))?;

    let is_here = peer.ip().is_loopback() || probe.local_addr()?.ip() == *peer.ip();
    let address = if is_here { THIS_MACHINE } else { *peer.ip() };
    Ok(Route {
        index,
        destination: SocketAddrV4::new(address, peer.port()),
        mtu: rustix::net::sockopt::ip_mtu(&probe)?,
    })
}
