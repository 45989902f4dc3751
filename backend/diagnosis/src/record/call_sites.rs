//! The sites and communicators that several ranks' views refer to, each kept once.

use std::collections::{BTreeMap, HashMap};

use skep_model::CommunicatorId;

const MAX_SITES: usize = 4096;
const MAX_RUNS: usize = 1 << 16;

/// A call, before its line has been looked up.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct RawSite {
    pub call: String,
    pub module: String,
    pub address: u64,
    /// With this, `module` is a Python source file.
    pub line: Option<u32>,
}

#[derive(Default)]
pub struct CallSiteTable {
    sites: Vec<RawSite>,
    numbers: HashMap<RawSite, u32>,
    members: BTreeMap<CommunicatorId, Vec<(u32, u32)>>,
    runs: usize,
}

impl CallSiteTable {
    /// Past the limit it gives a number that names no site.
    pub(super) fn site(&mut self, site: RawSite) -> u32 {
        let next = self.sites.len();
        if next < MAX_SITES && !self.numbers.contains_key(&site) {
            self.numbers.insert(site.clone(), next as u32);
            self.sites.push(site.clone());
        }
        self.numbers.get(&site).copied().unwrap_or(u32::MAX)
    }

    pub(super) fn communicator(&mut self, id: CommunicatorId, members: &[i32]) {
        if self.runs < MAX_RUNS && !self.members.contains_key(&id) {
            let mut ranks: Vec<u32> = members
                .iter()
                .filter_map(|&rank| rank.try_into().ok())
                .collect();
            ranks.sort_unstable();
            let runs: Vec<_> = ranks
                .chunk_by(|a, b| a + 1 == *b)
                .map(|run| (run[0], run[run.len() - 1]))
                .collect();
            self.runs += runs.len() + 1;
            self.members.insert(id, runs);
        }
    }

    pub fn sites(&self) -> &[RawSite] {
        &self.sites
    }

    pub fn members(&self) -> Vec<(CommunicatorId, Vec<(u32, u32)>)> {
        self.members.clone().into_iter().collect()
    }
}
