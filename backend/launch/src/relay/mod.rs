//! Carries a job's private network between its nodes, where a worker cannot ask the kernel to.
//!
//! A helper process on each node takes the frames that leave the sandbox's network, and sends them
//! over TCP to the helper on the node that they are addressed to. It runs outside that network, so
//! the job reaches nothing but its own other ends. See [`switch`] for how the helpers find each
//! other.

mod switch;

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Child, ExitCode};

use anyhow::anyhow;
use serde::{Deserialize, Serialize};
use skep_model::{Endpoint, Host};

use crate::helpers::{self, RELAY, RELAY_TRIAL};
use crate::ipc::{MessageSocket, secret};
use crate::mpi::DISCARD_PORT;

/// The messages from the supervisor to its helper, which come in this order.
#[derive(Serialize, Deserialize)]
enum ToRelay {
    /// This comes with the packet socket and the listening socket.
    Start {
        /// The position of this node among the job's nodes.
        end: usize,
        /// The number of the job's nodes.
        ends: usize,
        address: SocketAddr,
        host_uid: Option<u32>,
    },
    /// This is where the first node's helper listens.
    Join(Endpoint),
}

/// The supervisor's handle on its helper. The helper ends when this is dropped.
pub(crate) struct Relay {
    helper: Child,
    socket: MessageSocket,
    /// The helper's address, on the first node only. That node passes it to the others with each
    /// remote start.
    pub endpoint: Option<Endpoint>,
}

impl Relay {
    /// Moves the caller, which must have only one thread, into the job's network.
    pub fn enter(hosts: &[Host], index: usize, host_uid: Option<u32>) -> io::Result<Self> {
        // The listener and the helper are made first, so that they stay in the node's own network.
        let listener = listen(hosts, index)?;
        let address = listener.local_addr()?;
        let (socket, theirs) = MessageSocket::pair()?;
        let helper = helpers::command(RELAY).stdin(theirs).spawn()?;
        let mut relay = Self {
            helper,
            socket,
            endpoint: None,
        };

        let packets = skep_sandbox::enter_relayed_network(index)?;
        let start = ToRelay::Start {
            end: index,
            ends: hosts.len(),
            address,
            host_uid,
        };
        relay
            .socket
            .send(&start, &[packets.as_fd(), listener.as_fd()])?;

        if index == 0 {
            let secret = secret::generate::<24>()?;
            let endpoint = Endpoint { address, secret };
            relay.join(&endpoint)?;
            relay.endpoint = Some(endpoint);
        }
        Ok(relay)
    }

    /// Tells the helper where the first node's helper is. No frame leaves this node before the
    /// first call, and later calls change nothing.
    pub fn join(&self, first: &Endpoint) -> io::Result<()> {
        self.socket.send(&ToRelay::Join(first.clone()), &[])
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let _ = self.helper.kill();
        let _ = self.helper.wait();
    }
}

/// Listens on the address by which the job's other nodes reach this one.
fn listen(hosts: &[Host], index: usize) -> io::Result<TcpListener> {
    let mut address: IpAddr = hosts[index].address;
    let remote_host = hosts.iter().find(|host| !host.address.is_loopback());
    if let Some(peer) = remote_host
        && address.is_loopback()
    {
        // The server's own worker knows only loopback. Connecting sends nothing; it picks a route.
        let probe = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
        probe.connect((peer.address, DISCARD_PORT))?;
        address = probe.local_addr()?.ip();
    }
    TcpListener::bind((address, 0))
}

/// Runs the helper. It ends when the supervisor does.
pub(crate) fn main() -> anyhow::Result<ExitCode> {
    rustix::thread::set_name(c"skep-relay")?;
    let supervisor = MessageSocket::from_stdin()?;
    let Ok((message, sockets)) = supervisor.receive() else {
        return Ok(ExitCode::SUCCESS);
    };
    let ToRelay::Start {
        end,
        ends,
        address,
        host_uid,
    } = message
    else {
        return Ok(ExitCode::SUCCESS);
    };
    let [packets, listener] =
        <[OwnedFd; 2]>::try_from(sockets).map_err(|_| anyhow!("a socket is missing"))?;

    if let Some(uid) = host_uid {
        skep_sandbox::become_user(uid)?;
    }
    skep_sandbox::filter_system_calls()?;

    if let Ok((ToRelay::Join(first), _)) = supervisor.receive() {
        let own = switch::Peer {
            index: end,
            address,
        };
        switch::start(own, ends, first, packets, listener.into())?;
    }
    // The switch's threads do the work. This one only waits for the supervisor to go.
    while supervisor.receive::<ToRelay>().is_ok() {}
    Ok(ExitCode::SUCCESS)
}

/// Finds out whether this machine lets the caller make such a network.
pub fn try_relaying() -> Result<(), String> {
    helpers::run_trial(RELAY_TRIAL, &[])
}

/// Runs the helper that [`try_relaying`] starts.
pub(crate) fn trial() -> anyhow::Result<ExitCode> {
    skep_sandbox::enter_relayed_network(0)?;
    Ok(ExitCode::SUCCESS)
}
