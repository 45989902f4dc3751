//! Remembers what did not fit, so that nothing as large is looked for again. That is sound because
//! the free resources only shrink within a pass.

use crate::Request;

/// A request, in terms that can be compared.
#[derive(Clone, Copy)]
struct Size {
    ranks: u32,
    /// This field and `ranks_per_node` are 0 for a job that may be packed.
    nodes: u32,
    ranks_per_node: u32,
    threads: u32,
    /// This is `None` for a job that gets memory in proportion to its cores.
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
            node_memory_mb,
            // The jobs of one class of nodes all ask for the same cards.
            gpus: _,
            time_limit_s,
            exclusive,
        } = request;
        Self {
            ranks,
            nodes: nodes.unwrap_or(0),
            ranks_per_node: nodes.map_or(0, |nodes| ranks / nodes),
            threads,
            rank_memory_mb: memory_mb.map(|job_mb| job_mb as f32 / ranks as f32),
            node_memory_mb,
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
            && self.ranks_per_node >= other.ranks_per_node
            && self.threads == other.threads
            && self.exclusive >= other.exclusive
            && self.rank_memory_mb.is_some() == other.rank_memory_mb.is_some()
            && self.rank_memory_mb >= other.rank_memory_mb
            && self.node_memory_mb == other.node_memory_mb
    }
}

#[derive(Default, Clone)]
pub(super) struct FailedSizes(Vec<Size>);

impl FailedSizes {
    /// Whether the request is at least as large as one that has failed.
    pub fn rules_out(&mut self, request: &Request) -> bool {
        let size = Size::from(request);
        let Some(index) = self.0.iter().position(|failed| size.is_at_least(failed)) else {
            return false;
        };
        // The sizes that rule out the most requests drift to the front.
        self.0.swap(index, index / 2);
        true
    }

    pub fn add(&mut self, request: &Request) {
        self.insert(Size::from(request));
    }

    /// Adds the smallest size like the request that exceeds `room`. That is the number of ranks that
    /// would have fitted, or the number of nodes if the request counts those.
    pub fn add_beyond(&mut self, request: &Request, room: u32) {
        let mut size = Size::from(request);
        if size.nodes == 0 {
            size.ranks = size.ranks.min(room.saturating_add(1));
        } else if room < size.nodes {
            size.nodes = room + 1;
            size.ranks = 0;
        }
        self.insert(size);
    }

    fn insert(&mut self, size: Size) {
        self.0.retain(|other| !other.is_at_least(&size));
        self.0.push(size);
    }
}
