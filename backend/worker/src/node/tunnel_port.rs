//! Chooses the UDP port on which jobs' private networks reach this node.
//!
//! Two workers with the same port on one machine could not share a job. The kernel opens the port
//! only while a job runs, so a worker claims it by binding an abstract socket that is named after
//! it. Such a name belongs to a network namespace, as a port does, and ends with its process.

use std::io;
use std::ops::Range;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::OnceLock;

use super::machine;
use crate::Options;

const DEFAULT_PORTS: Range<u16> = 20_000..30_000;

struct Claim {
    port: u16,
    _socket: UnixDatagram,
}

/// Returns `None` if the kernel cannot carry the networks. Unless another worker has it, the
/// default port follows from `path_hash`, so that a firewall's rule holds after a restart.
pub(super) fn choose(options: &Options, path_hash: &blake3::Hash) -> Option<u16> {
    // A worker that joins again opens a second node, which must get the same port.
    static CLAIM: OnceLock<Option<Claim>> = OnceLock::new();

    if !machine::is_root() || skep_sandbox::Overlay::try_out().is_err() {
        return None;
    }
    if let Some(given) = options.tunnel_port {
        CLAIM.get_or_init(|| claim(given.get()).ok());
        return Some(given.get());
    }

    let [low, high, ..] = *path_hash.as_bytes();
    let offset = u16::from_le_bytes([low, high]) % DEFAULT_PORTS.len() as u16;
    let preferred = DEFAULT_PORTS.start + offset;
    let claimed = CLAIM.get_or_init(|| claim_first_free(preferred));
    Some(claimed.as_ref().map_or(preferred, |claim| claim.port))
}

fn claim_first_free(preferred: u16) -> Option<Claim> {
    (preferred..DEFAULT_PORTS.end)
        .chain(DEFAULT_PORTS.start..preferred)
        .find_map(|port| claim(port).ok())
}

fn claim(port: u16) -> io::Result<Claim> {
    let name = SocketAddr::from_abstract_name(format!("skep-tunnel-port-{port}"))?;
    Ok(Claim {
        port,
        _socket: UnixDatagram::bind_addr(&name)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workers_that_prefer_the_same_port_get_different_ones() {
        let last = DEFAULT_PORTS.end - 1;
        let first = claim_first_free(last).unwrap();
        let second = claim_first_free(last).unwrap();

        assert_ne!(first.port, second.port);
        assert!(DEFAULT_PORTS.contains(&second.port));
    }
}
