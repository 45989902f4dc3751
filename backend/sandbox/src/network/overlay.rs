//! A private network between sandboxes on several machines: a network namespace on each, joined by VXLAN.
//!
//! Each end knows the others' addresses from the start, so nothing is flooded and nothing is learnt.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::os::fd::{AsFd, AsRawFd};
use std::process::{Command, Stdio};

use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space, unshare_unsafe};

pub(crate) const INTERFACE: &str = "job0";
/// Nothing else is in the namespace, so this can clash with no address of the site's.
const SUBNET: Ipv4Addr = Ipv4Addr::new(10, 128, 0, 0);
/// The outer IP and UDP headers, VXLAN's, and the inner Ethernet header.
const HEADER_BYTES: u32 = 50;
/// Stands for an end on this machine. To one of its own addresses the kernel takes a short cut, on which a packet
/// keeps its route from the sender's namespace and is dropped.
const THIS_MACHINE: Ipv4Addr = Ipv4Addr::new(127, 255, 255, 255);

pub struct Overlay<'a> {
    /// Its low 24 bits tell it from the others that use the same ends.
    pub id: u64,
    /// Where each machine takes it in.
    pub ends: &'a [SocketAddrV4],
    /// Which of those is this machine.
    pub own: usize,
}

impl Overlay<'_> {
    /// Of that end, within the network.
    pub fn address(end: usize) -> Ipv4Addr {
        Ipv4Addr::from_bits(SUBNET.to_bits() + end as u32 + 1)
    }

    fn hardware_address(end: usize) -> String {
        Self::address(end)
            .octets()
            .iter()
            .fold("02:00".to_owned(), |start, octet| {
                format!("{start}:{octet:02x}")
            })
    }

    /// Why this machine cannot make one, if it cannot.
    pub fn try_out() -> io::Result<()> {
        let trial = || {
            leave_network()?;
            run("ip", "link add trial type vxlan id 1 dstport 4789\n")
                .and_then(|()| run("bridge", ""))
        };
        std::thread::spawn(trial)
            .join()
            .expect("the trial does not panic")
    }

    /// Moves the calling thread, and whatever it starts, into the network. It takes root.
    pub fn enter(&self) -> io::Result<()> {
        let peers = || {
            self.ends
                .iter()
                .enumerate()
                .filter(|(end, _)| *end != self.own)
        };
        let paths: Vec<_> = peers()
            .map(|(_, &peer)| path_to(peer))
            .collect::<io::Result<_>>()?;
        let mtu = paths
            .iter()
            .map(|(_, mtu)| *mtu)
            .fold(u16::MAX.into(), u32::min)
            - HEADER_BYTES;
        let namespace = || File::open("/proc/thread-self/ns/net");
        let switch =
            |to: &File| move_into_link_name_space(to.as_fd(), Some(LinkNameSpaceType::Network));
        let outer = namespace()?;
        leave_network()?;
        let inner = namespace()?;

        // The device's socket stays in the namespace from which it was made.
        switch(&outer)?;
        let path = format!("/proc/{}/fd/{}", std::process::id(), inner.as_raw_fd());
        let id = self.id % (1 << 24);
        let own = Self::hardware_address(self.own);
        let port = self.ends[self.own].port();
        run(
            "ip",
            &format!(
                "link add {INTERFACE} netns {path} address {own} mtu {mtu} type vxlan id {id} dstport {port} nolearning\n"
            ),
        )?;
        switch(&inner)?;

        let mut links = String::new();
        let mut routes = String::new();
        let _ = writeln!(
            links,
            "link set lo up\nlink set {INTERFACE} addrgenmode none\nlink set {INTERFACE} up"
        );
        let _ = writeln!(
            links,
            "address add {}/16 dev {INTERFACE}",
            Self::address(self.own)
        );
        for ((end, peer), (to, _)) in peers().zip(paths) {
            let address = Self::address(end);
            let hardware = Self::hardware_address(end);
            let _ = writeln!(
                links,
                "neighbour add {address} lladdr {hardware} dev {INTERFACE} nud permanent"
            );
            let _ = writeln!(
                routes,
                "fdb add {hardware} dev {INTERFACE} dst {to} port {}",
                peer.port()
            );
        }
        run("ip", &links).and_then(|()| run("bridge", &routes))
    }
}

fn leave_network() -> io::Result<()> {
    #[allow(unsafe_code)]
    // SAFETY: only unsharing the descriptor table is unsound, and this leaves it alone.
    unsafe {
        Ok(unshare_unsafe(UnshareFlags::NEWNET)?)
    }
}

/// Where to send, and the MTU. Connecting sends nothing; it only picks a route.
fn path_to(peer: SocketAddrV4) -> io::Result<(Ipv4Addr, u32)> {
    let probe = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    probe
        .connect(peer)
        .map_err(|error| io::Error::other(format!("no route to {}: {error}", peer.ip())))?;
    let is_here = peer.ip().is_loopback() || probe.local_addr()?.ip() == *peer.ip();
    Ok((
        if is_here { THIS_MACHINE } else { *peer.ip() },
        rustix::net::sockopt::ip_mtu(&probe)?,
    ))
}

/// One of iproute2's tools, with a command on each line.
pub(crate) fn run(tool: &str, lines: &str) -> io::Result<()> {
    let mut command = Command::new(tool);
    command
        .args(["-batch", "-"])
        .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped());
    if !rustix::process::geteuid().is_root() {
        #[allow(unsafe_code)]
        // SAFETY: the function makes only system calls, so it takes no lock in the forked child.
        unsafe {
            std::os::unix::process::CommandExt::pre_exec(&mut command, keep_network_rights);
        }
    }
    let mut child = command
        .spawn()
        .map_err(|error| io::Error::other(format!("iproute2's {tool}: {error}")))?;
    // If it has stopped reading, it says why.
    let _ = child
        .stdin
        .take()
        .expect("it was piped")
        .write_all(lines.as_bytes());
    let output = child.wait_with_output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    let refusal = || {
        io::Error::other(format!(
            "{tool}: {}",
            said.lines().next().unwrap_or("it failed")
        ))
    };
    output.status.success().then_some(()).ok_or_else(refusal)
}

/// A program that an ordinary user starts would lose the rights that come with a new user namespace.
fn keep_network_rights() -> io::Result<()> {
    use rustix::thread::{
        CapabilitySet, capabilities, configure_capability_in_ambient_set, set_capabilities,
    };
    let mut sets = capabilities(None)?;
    sets.inheritable |= CapabilitySet::NET_ADMIN;
    set_capabilities(None, sets)?;
    Ok(configure_capability_in_ambient_set(
        CapabilitySet::NET_ADMIN,
        true,
    )?)
}
