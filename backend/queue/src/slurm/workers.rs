//! The workers that Slurm starts for one job. Once all of them have connected, the job is laid over their nodes.

use std::sync::Arc;

use skep_model::words::{count, join};
use skep_model::{
    AllocatedNode, AllocationId, AllocationRequest, Cause, Event, FolderSharing, Gpu, JobId,
    JobSpec, Machine, NodeAssignment, NodeName, NodeRequirements, Outcome, TaskId, Toolchain,
};

use crate::Queue;
use crate::jobs::environments::unsuited_node;
use crate::jobs::losses::node_lost;

/// Gives each node a rank in turn, for as long as it has cores for one. When no node has, the remaining
/// ranks go round all of them. Returns the ranks of each node.
fn spread_ranks(ranks: u32, threads: u32, cores: &[u32]) -> Vec<u32> {
    let mut ranks_by_node = vec![0; cores.len()];
    let mut left = ranks;
    while left > 0 {
        let mut takers: Vec<usize> = (0..cores.len())
            .filter(|&node| (ranks_by_node[node] + 1) * threads <= cores[node])
            .collect();
        if takers.is_empty() {
            takers.extend(0..cores.len());
        }
        for node in takers.into_iter().take(left as usize) {
            ranks_by_node[node] += 1;
            left -= 1;
        }
    }
    ranks_by_node
}

/// A worker that Slurm has started lists only the cards of its allocation. Slurm has chosen their
/// model, by names of its own. With whole nodes, it gives more cards than were asked for.
fn given_cards<'a>(request: &AllocationRequest, machine: &'a Machine) -> &'a [Gpu] {
    let wanted = request
        .total_gpus
        .or(request.gpus.as_ref().map(|gpus| gpus.count))
        .unwrap_or(0);
    &machine.cards[..machine.cards.len().min(wanted as usize)]
}

/// Returns a reason to fail if the job would have fewer cards than Slurm was asked for.
fn lack_of_cards(request: &AllocationRequest, nodes: &[AllocatedNode]) -> Option<String> {
    let per_node = request.gpus.as_ref()?.count;
    let wanted = request
        .total_gpus
        .unwrap_or(per_node.saturating_mul(nodes.len() as u32));
    let found: usize = nodes.iter().map(|node| node.assignment.gpus.len()).sum();
    (found < wanted as usize).then(|| {
        format!(
            "Slurm was asked for {}, and Skep found {found} on its nodes. Tell the admin: \
             \"skep doctor\" on such a node says what is missing.",
            count(wanted, "GPU")
        )
    })
}

/// If each rank is to have cards of its own, a node takes no more ranks than it has cards for.
fn usable_cores(request: &AllocationRequest, machine: &Machine) -> u32 {
    let cores = machine.resources.cores;
    match request.gpus_per_task {
        Some(each) => cores.min(machine.cards.len() as u32 / each * request.threads),
        None => cores,
    }
}

/// Lays a job over the machines that Slurm has given it. A machine that gets no rank is left out.
fn assign_nodes(
    request: &AllocationRequest,
    machines: Vec<(NodeName, Arc<Machine>)>,
) -> Vec<AllocatedNode> {
    let cores: Vec<u32> = machines
        .iter()
        .map(|(_, machine)| usable_cores(request, machine))
        .collect();
    let ranks_by_node = spread_ranks(request.ranks, request.threads, &cores);

    let mut nodes = Vec::new();
    for ((node, machine), ranks) in machines.into_iter().zip(ranks_by_node) {
        let mut resources = machine.resources;
        if !request.exclusive {
            resources.cores = resources.cores.min(ranks * request.threads);
        }
        if let Some(total_mb) = request.memory_mb {
            resources.memory_mb = (total_mb * u64::from(ranks)).div_ceil(request.ranks.into());
        }
        if ranks > 0 {
            nodes.push(AllocatedNode {
                assignment: NodeAssignment {
                    node,
                    ranks,
                    resources,
                    gpus: given_cards(request, &machine).to_vec(),
                },
                address: machine.address,
                sharing: machine.sharing,
            });
        }
    }
    nodes
}

/// Chooses an architecture and an MPI that all of the machines have. The error says what they lack.
fn choose_software(
    spec: &JobSpec,
    needs: &NodeRequirements,
    toolchains: &[&Toolchain],
) -> std::result::Result<Event, String> {
    let first = toolchains[0];
    let arch = needs.arch.as_ref().unwrap_or(&first.arch);
    if let Some(other) = toolchains.iter().find(|toolchain| toolchain.arch != *arch) {
        return Err(format!(
            "It needs {arch}, and Slurm gave it a node with {}.",
            other.arch
        ));
    }

    let mut common = first.mpis.clone();
    common.retain(|mpi| {
        toolchains
            .iter()
            .all(|toolchain| toolchain.mpis.iter().any(|own| own.name == mpi.name))
    });
    let mut chosen = skep_intake::nearest_mpi(spec, needs, &common);
    // Until a program has been linked, a script's module is only a preference.
    if chosen.is_none() && needs.arch.is_none() {
        let any_mpi = NodeRequirements {
            mpi: String::new(),
            ..needs.clone()
        };
        chosen = skep_intake::nearest_mpi(spec, &any_mpi, &common);
    }
    if let Some(mpi) = chosen {
        return Ok(Event::SoftwareChosen {
            mpi,
            arch: Some(arch.clone()),
        });
    }

    let wanted = if needs.mpi.is_empty() {
        "an MPI"
    } else {
        &needs.mpi
    };
    let python = if needs.mpi4py { " with mpi4py" } else { "" };
    let available = if common.is_empty() {
        "none in common".into()
    } else {
        join(common.iter().map(|mpi| &mpi.name))
    };
    Err(format!(
        "It needs {wanted}{python}, and Slurm's nodes have {available}."
    ))
}

impl Queue {
    /// `kept` are the tasks that the worker has. Returns false if the worker is not wanted.
    pub fn on_slurm_worker_connected(
        &mut self,
        node: &NodeName,
        allocation_id: AllocationId,
        machine: Machine,
        kept: &[TaskId],
    ) -> bool {
        let id = allocation_id.job;
        let Some((allocation, slot)) = self.allocation(allocation_id).zip(machine.slot) else {
            return false;
        };
        let has_nodes = !allocation.nodes.is_empty();
        let is_of_another_slurm_job = allocation
            .slurm_id
            .is_some_and(|known| known != slot.slurm_id);
        if is_of_another_slurm_job || (has_nodes && self.slurm.get(node).is_none()) {
            return false;
        }

        self.note_slurm_id(id, slot.slurm_id);
        if !has_nodes && let Some(fault) = &machine.fault {
            self.fail_to_launch(id, format!("Slurm's node {node} cannot run jobs. {fault}"));
            return false;
        }

        self.slurm.connect(node.clone(), id, machine);
        self.forget_unneeded_tasks(node, kept);
        if self.jobs[id].is_busy_on(node) {
            self.repeat_orders(id, node, kept);
        } else if !has_nodes {
            self.allocate_if_complete(id, slot.nodes);
        }
        self.slurm.get(node).is_some()
    }

    fn allocate_if_complete(&mut self, id: JobId, node_count: u32) {
        let machines = self.slurm.nodes_of(id);
        if machines.len() < node_count as usize {
            return;
        }

        let job = self.jobs[id].job().clone();
        let works_in_place = job.plan.needs.homes;
        if works_in_place
            && let Some((node, _)) = machines.iter().find(|(_, machine)| !machine.reaches_homes)
        {
            let message = format!(
                "It works in place, and Slurm's node {node} does not reach the home folders. Run it \
                 on a copy, or tell the admin: the nodes need FUSE, or the homes on a shared file \
                 system that homes_folder names."
            );
            return self.fail_to_launch(id, message);
        }

        if let Some(outcome) = machines
            .iter()
            .find_map(|(node, machine)| unsuited_node(&job, node, machine))
        {
            return self.lose_allocation(id, outcome);
        }

        let spec = &self.jobs[job.submitted_id()].job().spec;
        let toolchains: Vec<&Toolchain> = machines
            .iter()
            .map(|(_, machine)| &machine.toolchain)
            .collect();
        match choose_software(spec, &job.plan.needs, &toolchains) {
            Ok(chosen) => self.record(id, chosen),
            Err(message) => return self.fail_to_launch(id, message),
        }

        let allocation = job.allocation().expect("its workers have connected");
        let nodes = assign_nodes(&allocation.ask, machines);
        if let Some(message) = lack_of_cards(&allocation.ask, &nodes) {
            return self.fail_to_launch(id, message);
        }
        if nodes.len() > 1
            && !works_in_place
            && !FolderSharing::common(nodes.iter().map(|node| node.sharing)).is_possible()
        {
            let message = "Slurm gave it several nodes that cannot share its folder. Ask for one node, or tell \
                           the admin: the nodes need FUSE, or shared_storage must be set under [slurm].";
            return self.fail_to_launch(id, message.into());
        }
        self.record(id, Event::Allocated { nodes });
    }

    fn fail_to_launch(&mut self, id: JobId, message: String) {
        self.lose_allocation(id, Outcome::new(Cause::LaunchFailed, message));
    }

    /// Gives up Slurm's nodes whose grace periods have passed. `how` follows a node's name in a sentence.
    pub(crate) fn expire_slurm_nodes(&mut self, how: &str) {
        // Losing one node may release the job's others, so each is looked for afresh.
        while let Some(name) = self.overdue_slurm_node() {
            let node = self.slurm.get_mut(&name).expect("it was just found");
            node.absent_since = None;
            let id = node.job;

            if self.jobs[id].job().started_at.is_none() {
                self.lose_allocation(id, node_lost(&name, how));
            } else if self.jobs[id].is_busy_on(&name) {
                self.lose_node_of(id, &name, node_lost(&name, how));
            }
        }
    }

    fn overdue_slurm_node(&self) -> Option<NodeName> {
        let (name, _) = self
            .slurm
            .absences()
            .find(|(_, since)| self.has_grace_passed(*since))?;
        Some(name.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::spread_ranks;

    #[test]
    fn ranks_are_spread_as_evenly_as_the_cores_allow() {
        assert_eq!(spread_ranks(5, 1, &[8, 8]), [3, 2]);
        assert_eq!(spread_ranks(5, 2, &[2, 8]), [1, 4]);
        assert_eq!(spread_ranks(5, 1, &[1, 1]), [3, 2]);
    }
}
