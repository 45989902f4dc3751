//! Decides how the nodes of one job reach each other, and how they share its folder.

use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};

use skep_model::{FolderSharing, Job, NodeName, Tunnel};

use crate::Queue;

impl Queue {
    pub(crate) fn address_of(&self, node: &NodeName) -> IpAddr {
        let address = self.machine(node).and_then(|machine| machine.address);
        address.unwrap_or(Ipv4Addr::LOCALHOST.into())
    }

    /// Storage that the admin has provided is preferred to serving the folder from the first node.
    pub(crate) fn is_on_shared_storage(&self, job: &Job) -> bool {
        job.placement.len() > 1 && self.common_sharing(job).storage.is_some()
    }

    /// A job that works in place can do without a common folder of its own.
    pub(crate) fn has_own_folders(&self, job: &Job) -> bool {
        job.plan.in_place.is_some()
            && job.placement.len() > 1
            && !self.common_sharing(job).is_possible()
    }

    fn common_sharing(&self, job: &Job) -> FolderSharing {
        let machines = job
            .placement
            .iter()
            .map(|assignment| self.machine(&assignment.node));
        let sharing =
            machines.map(|machine| machine.map(|machine| machine.sharing).unwrap_or_default());
        FolderSharing::common(sharing)
    }

    pub(crate) fn has_private_network(&self, job: &Job) -> bool {
        let queue = self
            .cluster
            .setup
            .queues
            .iter()
            .find(|queue| queue.name == job.plan.needs.queue);
        // Over the nodes' own network, a hand-in could send its hidden inputs to its author.
        let has_host_network =
            queue.is_some_and(|queue| queue.host_network) && job.plan.grading.is_none();
        job.placement.len() > 1 && !has_host_network
    }

    /// Returns the address at which each of the job's nodes takes in its private network, if all of their
    /// kernels can carry that.
    pub(crate) fn tunnels(&self, job: &Job) -> Option<Vec<SocketAddrV4>> {
        if !self.has_private_network(job) {
            return None;
        }
        let mut ends = Vec::new();
        for assignment in &job.placement {
            let IpAddr::V4(address) = self.address_of(&assignment.node) else {
                return None;
            };
            ends.push((address, self.machine(&assignment.node)?.tunnel.as_ref()?));
        }

        // A worker on the server's machine is known only by loopback. The other nodes reach it at that
        // address of its own which is most like theirs.
        let remote_peer = ends
            .iter()
            .map(|(address, _)| *address)
            .find(|address| !address.is_loopback());
        let reachable = |(address, tunnel): (Ipv4Addr, &Tunnel)| {
            let nearest = remote_peer.and_then(|peer| {
                tunnel
                    .addresses
                    .iter()
                    .min_by_key(|own| own.to_bits() ^ peer.to_bits())
            });
            SocketAddrV4::new(*nearest.unwrap_or(&address), tunnel.port)
        };
        Some(ends.into_iter().map(reachable).collect())
    }
}
