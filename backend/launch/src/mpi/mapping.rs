//! Works out how many ranks an `mpirun` line puts on each node, and says so in each MPI's words.

use skep_model::Host;

use super::Kind;

/// What the options say of how many ranks go where.
#[derive(Default)]
pub(super) struct Mapping {
    /// The line gives the number of ranks.
    pub has_count: bool,
    pub ranks_per_node: Option<u32>,
    pub ranks_per_core: Option<u32>,
    pub cores_per_rank: Option<u32>,
    /// Ranks are dealt out to the nodes in turn.
    pub is_by_node: bool,
}

impl Mapping {
    /// Reads a policy such as `ppr:2:socket:PE=4`.
    pub fn read_policy(&mut self, policy: &str) {
        let policy = policy.to_lowercase();
        let parts: Vec<&str> = policy.split([':', ',']).collect();
        match parts[..] {
            ["ppr", ranks, "core" | "hwthread", ..] => self.ranks_per_core = ranks.parse().ok(),
            // The job's share of a node is taken for one socket, one NUMA domain and one cache.
            ["ppr", ranks, ..] => self.ranks_per_node = ranks.parse().ok(),
            ["node", ..] => self.is_by_node = true,
            _ => {}
        }

        let cores = parts
            .iter()
            .find_map(|part| part.strip_prefix("pe=")?.parse().ok());
        self.cores_per_rank = cores.or(self.cores_per_rank);
    }

    /// Returns the launcher's options for the number and the places of the ranks.
    pub fn options(&self, kind: Kind, hosts: &[Host]) -> Vec<String> {
        let per_node = self.implied_ranks_per_node(hosts);
        if kind == Kind::Mpich {
            return self.hydra_options(per_node, hosts);
        }

        let policy = match per_node {
            Some(ranks) => format!("ppr:{ranks}:node"),
            None if self.is_by_node => "node".into(),
            None => return Vec::new(),
        };
        let mut options = vec!["--map-by".into(), policy];
        if kind == Kind::OpenMpi5 {
            options.push("--oversubscribe".into());
        }
        options
    }

    fn implied_ranks_per_node(&self, hosts: &[Host]) -> Option<u32> {
        if let Some(ranks) = self.ranks_per_node {
            return Some(ranks);
        }

        let cores = hosts.iter().map(|host| host.cores).min().unwrap_or(1);
        if let Some(ranks) = self.ranks_per_core {
            return Some(ranks.saturating_mul(cores));
        }
        match self.cores_per_rank {
            Some(each) if each > 0 && !self.has_count => Some((cores / each).max(1)),
            _ => None,
        }
    }

    fn hydra_options(&self, per_node: Option<u32>, hosts: &[Host]) -> Vec<String> {
        let total = match per_node {
            Some(ranks) => ranks.saturating_mul(hosts.len() as u32),
            None if self.is_by_node => hosts.iter().map(|host| host.ranks).sum(),
            None => return Vec::new(),
        };

        let ranks_in_turn = per_node.unwrap_or(1);
        let mut options = vec!["-ppn".to_owned(), ranks_in_turn.to_string()];
        if !self.has_count {
            // Hydra would start as many ranks as its host file has room for.
            options.extend(["-n".into(), total.to_string()]);
        }
        options
    }
}
