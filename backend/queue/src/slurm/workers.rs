//! The nodes of Slurm's allocations. Each is there for one job, and is no member of the cluster.

use std::sync::Arc;

use skep_model::words::{join, seconds};
use skep_model::{
    AllocatedNode, Cause, Event, FolderSharing, Job, JobId, Machine, Mpi, NodeAssignment, NodeName,
    NodeRequirements, Outcome, Resources, TaskId, Timestamp,
};

use super::Queue;
use crate::slurm::Ticket;

pub(super) struct Visit {
    job: JobId,
    pub machine: Arc<Machine>,
    pub away_since: Option<Timestamp>,
}

/// Gives each node a rank in turn, for as long as it has cores for one. If none has, they go on without.
fn spread(ranks: u32, threads: u32, cores: &[u32]) -> Vec<u32> {
    let mut shares = vec![0; cores.len()];
    let mut left = ranks;
    while left > 0 {
        let has_room = |at: &usize| (shares[*at] + 1) * threads <= cores[*at];
        let roomy: Vec<usize> = (0..cores.len()).filter(has_room).collect();
        let takers = if roomy.is_empty() {
            (0..cores.len()).collect()
        } else {
            roomy
        };
        for at in takers.into_iter().take(left as usize) {
            shares[at] += 1;
            left -= 1;
        }
    }
    shares
}

impl Queue {
    /// After a restart. Each has a fresh grace period.
    pub(super) fn expect_guests(&mut self, job: &Job) {
        for AllocatedNode {
            assignment: part,
            address,
            sharing,
        } in job
            .allocation()
            .iter()
            .flat_map(|allocation| &allocation.nodes)
        {
            let machine = Machine {
                address: *address,
                sharing: *sharing,
                ..Machine::default()
            }
            .into();
            self.guests.insert(
                part.node.clone(),
                Visit {
                    job: job.id,
                    machine,
                    away_since: Some(self.now),
                },
            );
        }
    }

    pub(super) fn dismiss_guests(&mut self, id: JobId) {
        let leaving = self.guests.extract_if(.., |_, visit| visit.job == id);
        self.effects.dismissed.extend(leaving.map(|(name, _)| name));
    }

    /// `kept` are the tasks that the worker has. False if it is not wanted.
    pub fn on_guest_connected(
        &mut self,
        node: &NodeName,
        ticket: Ticket,
        machine: Machine,
        kept: &[TaskId],
    ) -> bool {
        let (id, Some((allocation, slot))) =
            (ticket.job, self.allocation(ticket).zip(machine.slot))
        else {
            return false;
        };
        let is_granted = !allocation.nodes.is_empty();
        if allocation
            .slurm_id
            .is_some_and(|known| known != slot.slurm_id)
            || (is_granted && !self.guests.contains_key(node))
        {
            return false;
        }
        self.note_slurm_id(id, slot.slurm_id);
        if let Some(fault) = machine.fault.as_ref().filter(|_| !is_granted) {
            self.lose_allocation(
                id,
                Outcome::new(
                    Cause::LaunchFailed,
                    format!("Slurm's node {node} cannot run jobs. {fault}"),
                ),
            );
            return false;
        }
        self.guests.insert(
            node.clone(),
            Visit {
                job: id,
                machine: machine.into(),
                away_since: None,
            },
        );
        self.forget_unneeded(node, kept);
        if self.jobs[&id].busy_nodes().any(|busy| busy == node) {
            self.resume(id, node, kept);
        } else if !is_granted
            && self.guests.values().filter(|visit| visit.job == id).count() >= slot.nodes as usize
        {
            self.grant(id);
        }
        self.guests.contains_key(node)
    }

    /// All nodes of its allocation have connected.
    fn grant(&mut self, id: JobId) {
        let job = self.jobs[&id].job.clone();
        let visits = self.guests.iter().filter(|(_, visit)| visit.job == id);
        let mut nodes: Vec<_> = visits
            .map(|(name, visit)| (name.clone(), visit.machine.clone()))
            .collect();
        nodes.sort_by_key(|(_, machine)| machine.slot.map(|slot| slot.index));
        match self.choose_among(&job, nodes.iter().map(|(_, machine)| &**machine).collect()) {
            Ok(chosen) => self.record(id, chosen),
            Err(message) => {
                return self.lose_allocation(id, Outcome::new(Cause::LaunchFailed, message));
            }
        }
        let ask = &job.allocation().expect("its nodes have connected").ask;
        let shares = spread(
            ask.ranks,
            ask.threads,
            &Vec::from_iter(nodes.iter().map(|(_, machine)| machine.resources.cores)),
        );
        let guest = |((node, machine), ranks): ((NodeName, Arc<Machine>), u32)| {
            let cores = if ask.exclusive {
                machine.resources.cores
            } else {
                machine.resources.cores.min(ranks * ask.threads)
            };
            let memory_mb = ask.memory_mb.map_or(machine.resources.memory_mb, |all| {
                (all * u64::from(ranks)).div_ceil(ask.ranks.into())
            });
            AllocatedNode {
                assignment: NodeAssignment {
                    node,
                    ranks,
                    resources: Resources { cores, memory_mb },
                },
                address: machine.address,
                sharing: machine.sharing,
            }
        };
        let guests: Vec<AllocatedNode> = nodes
            .into_iter()
            .zip(shares)
            .filter(|(_, ranks)| *ranks > 0)
            .map(guest)
            .collect();
        if guests.len() > 1
            && !FolderSharing::common(guests.iter().map(|guest| guest.sharing)).is_possible()
        {
            let message = "Slurm gave it several nodes that cannot share its folder. Ask for one node, or tell the admin: \
                 the nodes need FUSE, or shared_storage must be set under [slurm].";
            return self.lose_allocation(id, Outcome::new(Cause::LaunchFailed, message));
        }
        self.record(id, Event::Allocated { nodes: guests });
    }

    fn choose_among(&self, job: &Job, machines: Vec<&Machine>) -> Result<Event, String> {
        let needs = &job.plan.needs;
        let first = &machines[0].toolchain;
        let arch = needs.arch.as_ref().unwrap_or(&first.arch);
        if let Some(other) = machines
            .iter()
            .find(|machine| machine.toolchain.arch != *arch)
        {
            return Err(format!(
                "It needs {arch}, and Slurm gave it a node with {}.",
                other.toolchain.arch
            ));
        }
        let is_common = |mpi: &&Mpi| {
            machines.iter().all(|machine| {
                machine
                    .toolchain
                    .mpis
                    .iter()
                    .any(|own| own.serves(&mpi.name, false))
            })
        };
        let common: Vec<Mpi> = first.mpis.iter().filter(is_common).cloned().collect();
        let spec = &job
            .member
            .map_or(job, |member| &self.jobs[&member.array].job)
            .spec;
        // Until a program has been linked, a script's module is only a preference.
        let any = needs.arch.is_none().then(|| NodeRequirements {
            mpi: String::new(),
            ..needs.clone()
        });
        let mpi = [needs]
            .into_iter()
            .chain(&any)
            .find_map(|needs| skep_intake::nearest_mpi(spec, needs, &common));
        let lacking = || {
            let wanted = if needs.mpi.is_empty() {
                "an MPI"
            } else {
                &needs.mpi
            };
            let python = if needs.mpi4py { " with mpi4py" } else { "" };
            let have = join(common.iter().map(|mpi| &mpi.name));
            format!(
                "It needs {wanted}{python}, and Slurm's nodes have {}.",
                if have.is_empty() {
                    "none in common"
                } else {
                    &have
                }
            )
        };
        Ok(Event::SoftwareChosen {
            mpi: mpi.ok_or_else(lacking)?,
            arch: Some(arch.clone()),
        })
    }

    pub(super) fn on_guest_left(&mut self, node: &NodeName) {
        if let Some(visit) = self.guests.get_mut(node) {
            visit.away_since = Some(self.now);
            self.effects.wakes_slurm = true;
        }
    }

    pub(super) fn guests_grace_ends(&self) -> impl Iterator<Item = (Timestamp, &NodeName)> {
        let grace_s = self.settings.node_grace_s.get();
        self.guests
            .iter()
            .filter_map(move |(name, visit)| Some((visit.away_since?.plus_seconds(grace_s), name)))
    }

    pub(super) fn expire_guests(&mut self) {
        let how = format!(
            "was out of touch for more than {}",
            seconds(self.settings.node_grace_s.get())
        );
        let overdue = |queue: &Self| {
            queue
                .guests_grace_ends()
                .find(|(end, _)| *end <= queue.now)
                .map(|(_, name)| name.clone())
        };
        while let Some(node) = overdue(self) {
            let visit = self.guests.get_mut(&node).expect("it was just found");
            visit.away_since = None;
            let id = visit.job;
            if self.jobs[&id].job.started_at.is_none() {
                self.lose_allocation(id, super::losses::lost(&node, &how));
            } else if self.jobs[&id].busy_nodes().any(|busy| *busy == node) {
                self.lose_part(id, &node, &how);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::spread;

    #[test]
    fn ranks_are_spread_as_evenly_as_the_cores_allow() {
        assert_eq!(spread(5, 1, &[8, 8]), [3, 2]);
        assert_eq!(spread(5, 2, &[2, 8]), [1, 4]);
        assert_eq!(spread(5, 1, &[1, 1]), [3, 2]);
    }
}
