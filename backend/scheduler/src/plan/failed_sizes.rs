//! Remembers what did not fit, so that nothing as large is looked for again. Within a pass room only shrinks.

use crate::Request;

/// A request, in terms that can be compared.
#[derive(Clone, Copy)]
struct Size {
    /// For a job that may be packed, `nodes` is 0.
    ranks: u32,
    nodes: u32,
    ranks_on_each: u32,
    threads: u32,
    /// `None` for the cores' share.
    rank_memory_mb: Option<f32>,
    node_memory_mb: Option<u64>,
    time_limit_s: u32,
    exclusive: bool,
}

impl From<&Request> for Size {
    fn from(request: &Request) -> Self {
        let &Request {
            ranks,
            nodes,
            threads,
            memory_mb,
            time_limit_s,
            node_memory_mb,
            exclusive,
        } = request;
        let rank_memory_mb = memory_mb.map(|total| total as f32 / ranks as f32);
        Self {
            ranks,
            nodes: nodes.unwrap_or(0),
            ranks_on_each: nodes.map_or(0, |nodes| ranks / nodes),
            threads,
            node_memory_mb,
            rank_memory_mb,
            time_limit_s,
            exclusive,
        }
    }
}

impl Size {
    fn is_at_least(&self, other: &Self) -> bool {
        self.ranks >= other.ranks
            && self.time_limit_s >= other.time_limit_s
            && self.nodes >= other.nodes
            && self.ranks_on_each >= other.ranks_on_each
            && self.threads == other.threads
            && self.exclusive >= other.exclusive
            && self.rank_memory_mb.is_some() == other.rank_memory_mb.is_some()
            && self.rank_memory_mb >= other.rank_memory_mb
            && self.node_memory_mb == other.node_memory_mb
    }
}

#[derive(Default, Clone)]
pub(crate) struct Failures(Vec<Size>);

impl Failures {
    pub fn cover(&mut self, request: &Request) -> bool {
        let size = Size::from(request);
        let found = self.0.iter().position(|failed| size.is_at_least(failed));
        // Those that cover most drift to the front.
        found.map(|at| self.0.swap(at, at / 2)).is_some()
    }

    /// `room` is for how many ranks there was room, or on how many nodes if the request counts those.
    pub fn add(&mut self, request: &Request, room: Option<u32>) {
        let mut size = Size::from(request);
        match room.map(|room| room + 1) {
            Some(ranks) if size.nodes == 0 => size.ranks = size.ranks.min(ranks),
            Some(nodes) if nodes <= size.nodes => (size.nodes, size.ranks) = (nodes, 0),
            _ => {}
        }
        self.0.retain(|other| !other.is_at_least(&size));
        self.0.push(size);
    }
}
