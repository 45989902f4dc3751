//! Carries a job's private network between its nodes, where a worker cannot ask the kernel to.
//!
//! A helper process on each node takes the frames that leave the sandbox's network, and sends them
//! over TCP to the helper on the node that they are addressed to. It runs outside that network, so
//! the job reaches nothing but its own other ends. See [`switch`] for how the helpers find each other.

mod switch;

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode};

use anyhow::anyhow;
use serde::{Deserialize, Serialize};
use skep_model::{Endpoint, Host};

use crate::ipc::socket::MessageSocket;
use crate::{RELAY, RELAY_TRIAL};

/// What the supervisor tells its helper, in this order.
#[derive(Serialize, Deserialize)]
enum ToRelay {
    /// This comes with the packet socket and the listening socket.
    Start {
        end: usize,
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
    line: MessageSocket,
    /// The first node has this, and passes it to the others with each remote start.
    pub endpoint: Option<Endpoint>,
}

impl Relay {
    /// Moves the caller, which must have only one thread, into the job's network.
    pub fn enter(hosts: &[Host], index: usize, host_uid: Option<u32>) -> io::Result<Self> {
        let listener = listen(hosts, index)?;
        let address = listener.local_addr()?;
        let (line, theirs) = MessageSocket::pair()?;
        let helper = Command::new("/proc/self/exe")
            .arg0(RELAY)
            .stdin(theirs.0)
            .spawn()?;
        let mut relay = Self {
            helper,
            line,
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
            .line
            .send(&start, &[packets.as_fd(), listener.as_fd()])?;
        if index == 0 {
            let mut secret = [0; 24];
            getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
            let endpoint = Endpoint {
                address,
                secret: hex::encode(secret),
            };
            relay.join(&endpoint)?;
            relay.endpoint = Some(endpoint);
        }
        Ok(relay)
    }

    /// No frame leaves this node before the first call. Later calls change nothing.
    pub fn join(&self, first: &Endpoint) -> io::Result<()> {
        self.line.send(&ToRelay::Join(first.clone()), &[])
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
    let elsewhere = hosts.iter().find(|host| !host.address.is_loopback());
    if let Some(peer) = elsewhere
        && address.is_loopback()
    {
        // The server's own worker knows only loopback. Connecting sends nothing; it picks a route.
        let probe = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
        probe.connect((peer.address, 9))?;
        address = probe.local_addr()?.ip();
    }
    TcpListener::bind((address, 0))
}

/// The helper process.
pub(crate) fn main() -> anyhow::Result<ExitCode> {
    rustix::thread::set_name(c"skep-relay")?;
    let supervisor = MessageSocket(io::stdin().as_fd().try_clone_to_owned()?);
    let Ok((
        ToRelay::Start {
            end,
            ends,
            address,
            host_uid,
        },
        sockets,
    )) = supervisor.receive()
    else {
        return Ok(ExitCode::SUCCESS);
    };
    let [packets, listener] =
        <[OwnedFd; 2]>::try_from(sockets).map_err(|_| anyhow!("a socket is missing"))?;
    host_uid.map(skep_sandbox::become_user).transpose()?;
    skep_sandbox::filter_system_calls()?;

    if let Ok((ToRelay::Join(first), _)) = supervisor.receive() {
        let own = switch::Peer { end, address };
        switch::start(own, ends, first, packets, listener.into())?;
    }
    while supervisor.receive::<ToRelay>().is_ok() {}
    Ok(ExitCode::SUCCESS)
}

/// Finds out whether this machine lets the caller make such a network.
pub fn try_relaying() -> Result<(), String> {
    crate::run_trial(RELAY_TRIAL, &[])
}

pub(crate) fn trial() -> anyhow::Result<ExitCode> {
    skep_sandbox::enter_relayed_network(0)?;
    Ok(ExitCode::SUCCESS)
}
