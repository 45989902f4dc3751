//! Adds up the ranks' samples by line and by function.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use skep_model::{CallSite, Computing, Frame, HotSpot};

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
            frame: site.frame.clone().map(|frame| Frame {
                function: frame.function.as_deref().map(short_name),
                ..frame
            }),
            call: is_mostly_in_call.then(|| short_name(&site.call)),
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

/// Returns the name of a C++ function without its result, template arguments and parameters, which
/// may fill several lines. The brackets in the name of an operator do not pair, so that stays whole.
fn short_name(name: &str) -> String {
    if name.contains("operator") || name.starts_with('<') {
        return name.to_owned();
    }
    let mut depth = 0_u32;
    let mut outside = String::new();
    for character in name.chars() {
        match character {
            '<' | '(' => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            _ if depth == 0 => outside.push(character),
            _ => {}
        }
    }
    let qualified = outside.split(' ').rfind(|word| word.contains("::"));
    qualified
        .unwrap_or(&outside)
        .trim_start_matches("::")
        .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_their_results_templates_and_parameters() {
        for (name, expected) in [
            (
                "void std::__introsort_loop<std::vector<double>, long>(__gnu_",
                "std::__introsort_loop",
            ),
            (
                "std::ostream& std::ostream::_M_insert<double>",
                "std::ostream::_M_insert",
            ),
            ("(anonymous namespace)::Grid::step(int) const", "Grid::step"),
            ("operator<<", "operator<<"),
            ("<module>", "<module>"),
            ("main._omp_fn.0", "main._omp_fn.0"),
        ] {
            assert_eq!(short_name(name), expected);
        }
    }
}
