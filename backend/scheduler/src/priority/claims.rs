//! Works out once for each claim what all the jobs with that claim share.

use foldhash::HashMap;
use skep_model::{Name, NodeRequirements, Timestamp, UserName};

use crate::timeline::{NodeClass, reservations_excluding};
use crate::{Claim, ClusterView, Node};

/// The indices that a pass needs for the jobs of one claim.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ClaimInfo {
    pub class: usize,
    pub queue: usize,
    /// The line of the user's jobs in this queue.
    pub line: usize,
    /// The jobs are for a reservation that has not begun.
    pub awaits_reservation: bool,
}

/// The claims of all waiting jobs, with their classes of nodes and their lines.
#[derive(Default)]
pub(crate) struct ClaimTable<'a> {
    pub claims: Vec<&'a Claim>,
    /// There is one of these for each of `claims`.
    pub infos: Vec<ClaimInfo>,
    pub classes: Vec<NodeClass>,
    /// Claims are looked up by address, which is much quicker than by value.
    claim_indices: HashMap<*const Claim, usize>,
    class_indices: HashMap<(&'a NodeRequirements, Vec<bool>), usize>,
    line_indices: HashMap<(&'a UserName, &'a Name), usize>,
}

impl<'a> ClaimTable<'a> {
    /// Returns the claim's index, and adds the claim if it is new.
    pub fn intern(&mut self, cluster: &ClusterView, claim: &'a Claim, now: Timestamp) -> usize {
        let address = std::ptr::from_ref(claim);
        if let Some(&index) = self.claim_indices.get(&address) {
            return index;
        }

        let awaits_reservation = cluster
            .reservation_for(&claim.needs)
            .is_some_and(|reservation| {
                let window = reservation.window_from(now);
                window.is_none_or(|window| window.start > now)
            });
        let info = ClaimInfo {
            class: self.intern_class(cluster, claim),
            queue: cluster.queue_index(&claim.needs.queue),
            line: self.intern_line(claim),
            awaits_reservation,
        };

        let index = self.claims.len();
        self.claims.push(claim);
        self.infos.push(info);
        self.claim_indices.insert(address, index);
        index
    }

    fn intern_class(&mut self, cluster: &ClusterView, claim: &'a Claim) -> usize {
        let key = (&claim.needs, reservations_excluding(cluster, &claim.user));
        *self
            .class_indices
            .entry(key)
            .or_insert_with_key(|(needs, excluded_by)| {
                let class = NodeClass::new(cluster, needs, excluded_by.clone(), Node::is_bookable);
                self.classes.push(class);
                self.classes.len() - 1
            })
    }

    fn intern_line(&mut self, claim: &'a Claim) -> usize {
        let next = self.line_count();
        let key = (&claim.user, &claim.needs.queue);
        *self.line_indices.entry(key).or_insert(next)
    }

    pub fn line_count(&self) -> usize {
        self.line_indices.len()
    }

    /// Returns `None` if the claim's user has no job waiting in its queue.
    pub fn line_of(&self, claim: &'a Claim) -> Option<usize> {
        self.line_indices
            .get(&(&claim.user, &claim.needs.queue))
            .copied()
    }
}
