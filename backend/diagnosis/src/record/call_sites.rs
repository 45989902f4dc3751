//! The call sites and communicators that several ranks' snapshots refer to. Each is kept once.

use std::collections::{BTreeMap, HashMap};

use skep_model::CommunicatorId;

const MAX_SITES: usize = 6144;
/// Samples may not fill the table beyond this, so that they leave room for the sites of calls.
const MAX_SITES_WITH_SAMPLES: usize = 2048;
/// The members of all communicators together take about this many runs of ranks at most.
const MAX_RUNS: usize = 1 << 16;

/// A call site whose line has not been looked up yet.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct RawSite {
    pub call: String,
    pub module: String,
    pub address: u64,
    /// If there is a line, `module` is a Python source file.
    pub line: Option<u32>,
    /// This is set if the site is not that of an MPI call, but a place where a rank has computed.
    pub sampled: Option<SampledCode>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum SampledCode {
    /// Only Python's functions come with their names. For others, `function` is empty.
    UsersOwn {
        function: String,
    },
    Installed,
}

#[derive(Default)]
pub struct CallSiteTable {
    sites: Vec<RawSite>,
    indices: HashMap<RawSite, u32>,
    /// The members of each communicator, as runs from a first rank to a last.
    members: BTreeMap<CommunicatorId, Vec<(u32, u32)>>,
    run_count: usize,
}

impl CallSiteTable {
    /// Returns the site's index. Once the table is full, a new site gets an index that names none.
    pub(super) fn add_site(&mut self, site: RawSite) -> u32 {
        if let Some(&index) = self.indices.get(&site) {
            return index;
        }
        if self.sites.len() >= MAX_SITES {
            return u32::MAX;
        }

        let index = self.sites.len() as u32;
        self.indices.insert(site.clone(), index);
        self.sites.push(site);
        index
    }

    pub(super) fn add_sampled_site(&mut self, site: RawSite) -> Option<u32> {
        let has_room =
            self.sites.len() < MAX_SITES_WITH_SAMPLES || self.indices.contains_key(&site);
        has_room.then(|| self.add_site(site))
    }

    pub(super) fn add_communicator(&mut self, id: CommunicatorId, members: &[i32]) {
        if self.run_count >= MAX_RUNS || self.members.contains_key(&id) {
            return;
        }

        let mut ranks: Vec<u32> = members
            .iter()
            .filter_map(|&rank| rank.try_into().ok())
            .collect();
        ranks.sort_unstable();
        let runs: Vec<_> = ranks
            .chunk_by(|rank, next| rank + 1 == *next)
            .map(|run| (run[0], run[run.len() - 1]))
            .collect();
        self.run_count += runs.len() + 1;
        self.members.insert(id, runs);
    }

    pub fn sites(&self) -> &[RawSite] {
        &self.sites
    }

    pub fn members(&self) -> Vec<(CommunicatorId, Vec<(u32, u32)>)> {
        self.members.clone().into_iter().collect()
    }
}
