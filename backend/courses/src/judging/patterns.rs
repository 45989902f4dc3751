//! Checks which ranks sent point-to-point messages to which. Collectives are not looked at.

use std::collections::BTreeSet;

use skep_model::Profile;

use super::traffic::between_ranks;
use crate::assignment::Pattern;

/// Says how a run's messages depart from the pattern. One rank alone fits every pattern.
pub(super) fn departure(pattern: Pattern, profile: &Profile) -> Option<String> {
    let size = profile.ranks.len() as u32;
    let sent = between_ranks(profile)
        .filter(|traffic| traffic.messages > 0 && traffic.from.max(traffic.to) < size);
    let graph = Graph {
        size,
        edges: sent.map(|traffic| (traffic.from, traffic.to)).collect(),
    };
    let fault = match pattern {
        _ if size < 2 => None,
        _ if graph.edges.is_empty() => {
            Some("no rank sent a point-to-point message to another".into())
        }
        Pattern::Ring => graph.ring_fault(),
        Pattern::Chain => graph.chain_fault(),
        Pattern::Star => graph.star_fault(),
        Pattern::Tree => graph.tree_fault(),
        Pattern::AllToAll => graph.all_to_all_fault(),
    }?;
    Some(format!(
        "the program breaks the check's pattern: {fault}. {}",
        pattern.demand()
    ))
}

struct Graph {
    size: u32,
    /// Each pair is a sender and a receiver.
    edges: BTreeSet<(u32, u32)>,
}

impl Graph {
    fn are_linked(&self, one: u32, other: u32) -> bool {
        self.edges.contains(&(one, other)) || self.edges.contains(&(other, one))
    }

    fn partners(&self, rank: u32) -> impl Iterator<Item = u32> {
        (0..self.size).filter(move |other| self.are_linked(rank, *other))
    }

    /// Returns the first of the ranks with the most partners.
    fn busiest(&self) -> u32 {
        (0..self.size)
            .rev()
            .max_by_key(|rank| self.partners(*rank).count())
            .unwrap_or(0)
    }

    fn stray_message(&self, is_allowed: impl Fn(u32, u32) -> bool) -> Option<String> {
        let (from, to) = self
            .edges
            .iter()
            .find(|(from, to)| !is_allowed(*from, *to))?;
        Some(format!("rank {from} sent to rank {to}"))
    }

    fn missing_message(&self, mut wanted: impl Iterator<Item = (u32, u32)>) -> Option<String> {
        let (from, to) = wanted.find(|edge| !self.edges.contains(edge))?;
        Some(format!("rank {from} sent nothing to rank {to}"))
    }

    fn missing_link(&self, mut wanted: impl Iterator<Item = (u32, u32)>) -> Option<String> {
        let (one, other) = wanted.find(|(one, other)| !self.are_linked(*one, *other))?;
        Some(format!("no message went between ranks {one} and {other}"))
    }

    /// The ring may go either way round, or both ways.
    fn ring_fault(&self) -> Option<String> {
        let next = |rank: u32| (rank + 1) % self.size;
        let upwards = (0..self.size).map(|rank| (rank, next(rank)));
        let downwards = upwards.clone().map(|(from, to)| (to, from));
        let upward_edges = self
            .edges
            .iter()
            .filter(|(from, to)| next(*from) == *to)
            .count();

        self.stray_message(|from, to| next(from) == to || next(to) == from)
            .or_else(|| {
                let (up, down) = self
                    .missing_message(upwards)
                    .zip(self.missing_message(downwards))?;
                Some(if 2 * upward_edges >= self.edges.len() {
                    up
                } else {
                    down
                })
            })
    }

    fn chain_fault(&self) -> Option<String> {
        self.stray_message(|from, to| from.abs_diff(to) == 1)
            .or_else(|| self.missing_link((1..self.size).map(|rank| (rank - 1, rank))))
    }

    fn star_fault(&self) -> Option<String> {
        let centre = self.busiest();
        let others = (0..self.size).filter(|rank| *rank != centre);
        self.stray_message(|from, to| from == centre || to == centre)
            .or_else(|| self.missing_link(others.map(|rank| (centre, rank))))
    }

    fn all_to_all_fault(&self) -> Option<String> {
        let pairs = (0..self.size).flat_map(|from| (0..self.size).map(move |to| (from, to)));
        self.missing_message(pairs.filter(|(from, to)| from != to))
    }

    /// A star and a chain are trees too, but not what an exercise means by one. So no rank may have
    /// more partners, and the tree no more levels, than in a binary or a binomial tree.
    fn tree_fault(&self) -> Option<String> {
        let partners: Vec<Vec<u32>> = (0..self.size)
            .map(|rank| self.partners(rank).collect())
            .collect();
        if let Some(apart) = distances(&partners, 0).iter().position(Option::is_none) {
            return Some(format!("no messages link rank {apart} with rank 0"));
        }
        let links = partners.iter().map(Vec::len).sum::<usize>() / 2;
        if links >= partners.len() {
            return Some(format!(
                "{links} pairs of ranks exchanged messages, and a tree has {}",
                self.size - 1
            ));
        }

        let binomial_partners = self.size.next_power_of_two().ilog2();
        let max_partners = if self.size > 4 { binomial_partners } else { 2 };
        let busiest = self.busiest();
        let its_partners = partners[busiest as usize].len();
        if its_partners > max_partners as usize {
            return Some(format!(
                "rank {busiest} exchanged messages with {its_partners} ranks, and {max_partners} would do"
            ));
        }

        let depth_from = |root| distances(&partners, root).into_iter().flatten().max();
        let depth = (0..self.size).filter_map(depth_from).min()?;
        let max_depth = self.size.ilog2();
        (depth > max_depth).then(|| {
            format!(
                "a message needs {depth} steps to reach the furthest rank, and {max_depth} would do"
            )
        })
    }
}

/// Returns each rank's number of steps from the root, if it can be reached.
fn distances(partners: &[Vec<u32>], root: u32) -> Vec<Option<u32>> {
    let mut distances = vec![None; partners.len()];
    let mut queue = std::collections::VecDeque::from([(root, 0)]);
    while let Some((rank, distance)) = queue.pop_front() {
        if distances[rank as usize].is_none() {
            distances[rank as usize] = Some(distance);
            queue.extend(
                partners[rank as usize]
                    .iter()
                    .map(|next| (*next, distance + 1)),
            );
        }
    }
    distances
}
