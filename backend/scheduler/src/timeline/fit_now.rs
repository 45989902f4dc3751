//! Finds where a job could start now. A pass may ask that for thousands of jobs, so in a large
//! cluster only some of the nodes are examined.

use skep_model::{NodeShare, Shape};

use super::Timeline;
use super::demand::{Capacity, Demand};
use crate::placement::{Allocation, Vacancy, packed_share};

/// Up to this many nodes, examining them all is quicker than using the index.
const FEW_NODES: usize = 64;

/// The result of a search that has failed.
#[derive(Debug)]
pub(crate) struct NoFit {
    /// There was room for this many of the job's ranks, or for this many of its shares.
    pub room: u32,
    pub nodes_examined: usize,
}

impl Timeline<'_> {
    /// Returns where the job could start now without touching any booking.
    pub fn fit_now(&self, demand: &Demand) -> Result<Vec<Allocation>, NoFit> {
        let class = demand.class;
        let span = self.span(self.now, demand.request.time_limit_s);
        let mut nodes_examined = 0;
        let mut examine = |node: usize| {
            nodes_examined += 1;
            let (vacancy, _) = self.vacancy_during(class, node, &span);
            vacancy
        };
        let vacancies = if class.nodes.len() <= FEW_NODES {
            class.nodes.iter().map(|&node| examine(node)).collect()
        } else {
            self.promising_vacancies(demand, examine)
        };

        let room: u64 = vacancies
            .iter()
            .map(|vacancy| demand.capacity_of(vacancy).pieces)
            .sum();
        if room >= demand.needed_capacity().pieces
            && let Some(allocations) = demand.place(vacancies)
        {
            return Ok(allocations);
        }
        Err(NoFit {
            room: room.try_into().unwrap_or(u32::MAX),
            nodes_examined,
        })
    }

    /// Returns enough of the emptiest nodes, and a few that would be a tighter fit. If it cannot be
    /// told what is enough, this returns all the nodes that are of any use.
    fn promising_vacancies(
        &self,
        demand: &Demand,
        mut examine: impl FnMut(usize) -> Vacancy,
    ) -> Vec<Vacancy> {
        let Demand {
            request,
            shape,
            class,
        } = *demand;
        let needed = demand.needed_capacity();
        let may_stop_early = demand.is_capacity_exact();
        let mut min_cores = demand.smallest_piece().cores;
        if request.exclusive {
            min_cores = min_cores.max(class.smallest_node_cores);
        }

        let mut vacancies = Vec::new();
        let mut found = Capacity::default();
        for node in self.emptiest_nodes(min_cores) {
            if !class.has_node[node] {
                continue;
            }
            let vacancy = examine(node);
            let capacity = demand.capacity_of(&vacancy);
            let pieces_before = found.pieces;
            // Nodes with cards are a last resort, so finding some does not end the search.
            if !class.can_spare_cards || vacancy.total.cards.is_empty() {
                found += capacity;
            }
            if capacity.pieces > 0 {
                vacancies.push(vacancy);
            }

            if may_stop_early && found.covers(needed) {
                self.last_taken.set(node);
                let last_share = match shape {
                    Shape::Packed => packed_share(request, (needed.pieces - pieces_before) as u32),
                    Shape::Shares(_) => demand.smallest_piece(),
                };
                self.add_tighter_fits(
                    &mut vacancies,
                    demand,
                    last_share,
                    vacancy.total.cores,
                    examine,
                );
                break;
            }
        }

        vacancies.sort_unstable_by_key(|vacancy| vacancy.node);
        vacancies.dedup_by_key(|vacancy| vacancy.node);
        vacancies
    }

    /// Adds up to as many nodes again that have room for `share`, and at most `max_cores` free. The
    /// fullest come first.
    fn add_tighter_fits(
        &self,
        vacancies: &mut Vec<Vacancy>,
        demand: &Demand,
        share: NodeShare,
        max_cores: u32,
        examine: impl FnMut(usize) -> Vacancy,
    ) {
        let wanted = vacancies.len();
        let free_cores = (share.cores, 0)..(max_cores.max(share.cores) + 1, 0);
        let fitting = self
            .by_free_cores
            .range(free_cores)
            .take(FEW_NODES + wanted)
            .map(|&(_, node)| node)
            .filter(|&node| demand.class.has_node[node])
            .map(examine)
            .filter(|vacancy| vacancy.allocate(demand.request, share).is_some());
        vacancies.extend(fitting.take(wanted));
    }

    /// Returns the nodes with at least `min_cores` free now, those with the most first. Among equals
    /// it goes on from the last node that was taken, so that nodes which suit nobody are not
    /// examined first every time.
    fn emptiest_nodes(&self, min_cores: u32) -> impl Iterator<Item = usize> {
        let index = &self.by_free_cores;
        let resume_at = self.last_taken.get();
        let next_level_below = |cores: u32| {
            let (level, _) = index.range(..(cores, 0)).next_back()?;
            Some(*level)
        };

        std::iter::successors(next_level_below(u32::MAX), move |&cores| {
            next_level_below(cores)
        })
        .take_while(move |&cores| cores >= min_cores)
        .flat_map(move |cores| {
            let later_nodes = index.range((cores, resume_at)..(cores + 1, 0));
            let earlier_nodes = index.range((cores, 0)..(cores, resume_at));
            later_nodes.chain(earlier_nodes)
        })
        .map(|&(_, node)| node)
    }
}
