//! Adds up the ranks' samples by line and by function.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use skep_model::{CallSite, Computing, HotSpot};

use crate::world::Rank;

const MAX_LINES: usize = 100;
const MAX_FUNCTIONS: usize = 50;

/// Returns where these ranks computed. They may be all of a launch, or only some.
pub(crate) fn computing<'a>(ranks: impl IntoIterator<Item = Rank<'a>>) -> Computing {
    let mut computing = Computing::default();
    let mut lines: BTreeMap<_, Total> = BTreeMap::new();
    let mut functions: BTreeMap<_, Total> = BTreeMap::new();

    for rank in ranks {
        let samples = &rank.snapshot.samples;
        add(&mut computing.busy_ns, samples.busy_ns());
        add(&mut computing.file_io_ns, samples.file_io_ns);
        for thread in &samples.threads {
            add(&mut computing.spinning_ns, thread.spinning_ns);
        }

        for sample in &samples.sites {
            let site = rank.site(sample.site);
            if let Some(line) = line_of(site) {
                lines.entry(line).or_default().count(rank, site, sample.ns);
            }
            if let Some(function) = function_of(site) {
                functions
                    .entry(function)
                    .or_default()
                    .count(rank, site, sample.ns);
            }
        }
    }

    computing.lines = hottest(lines.into_values(), MAX_LINES);
    computing.functions = hottest(functions.into_values(), MAX_FUNCTIONS);
    computing
}

fn add(sum: &mut u64, ns: u64) {
    *sum = sum.saturating_add(ns);
}

fn line_of(site: &CallSite) -> Option<(&str, u32)> {
    let frame = site.frame.as_ref()?;
    Some((frame.file.as_deref()?, frame.line?))
}

/// Returns a function's name, with the file or the library that holds it.
fn function_of(site: &CallSite) -> Option<(&str, Option<&str>)> {
    match &site.frame {
        Some(frame) => Some((frame.function.as_deref()?, frame.file.as_deref())),
        None => Some((&site.call, Some(site.library.as_deref()?))),
    }
}

/// The samples of one line or function.
#[derive(Default)]
struct Total<'a> {
    ns: u64,
    ns_by_rank: BTreeMap<u32, u64>,
    ns_by_site: BTreeMap<&'a CallSite, u64>,
}

impl<'a> Total<'a> {
    fn count(&mut self, rank: Rank, site: &'a CallSite, ns: u64) {
        add(&mut self.ns, ns);
        add(self.ns_by_rank.entry(rank.number()).or_default(), ns);
        add(self.ns_by_site.entry(site).or_default(), ns);
    }

    fn into_hot_spot(self) -> Option<HotSpot> {
        let (site, &site_ns) = self.ns_by_site.iter().max_by_key(|(_, ns)| **ns)?;
        let is_mostly_in_call = !site.call.is_empty() && site_ns > self.ns / 2;
        Some(HotSpot {
            frame: site.frame.clone(),
            call: is_mostly_in_call.then(|| site.call.clone()),
            library: site.library.clone(),
            ranks: self.ns_by_rank.len() as u32,
            total_ns: self.ns,
            most_ns: self.ns_by_rank.into_values().max()?,
        })
    }
}

fn hottest<'a>(totals: impl Iterator<Item = Total<'a>>, limit: usize) -> Vec<HotSpot> {
    let mut spots: Vec<HotSpot> = totals.filter_map(Total::into_hot_spot).collect();
    spots.sort_by_key(|spot| Reverse(spot.total_ns));
    spots.truncate(limit);
    spots
}
