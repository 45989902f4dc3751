//! Keeps what a node holds and sends within bounds. What is left out only makes verdicts more cautious.

use skep_model::{LaunchRecords, RankSnapshot};

/// For all of a launch's ranks together.
const TALLIES: usize = 32768;
const STEPS: usize = 32768;

/// Cuts a view down to its share of a launch with `size` ranks.
pub fn trim_rank(view: &mut RankSnapshot, size: u32) {
    let Some(books) = &mut view.records else {
        return;
    };
    // Rank 0 often talks with all others, while each of those talks with few.
    let share = |total: usize| {
        if view.rank == 0 {
            total
        } else {
            (total / size as usize).max(16)
        }
    };
    books
        .tallies
        .take_if(|tallies| tallies.len() > share(TALLIES));
    let mut room = share(STEPS).max(32);
    for log in &mut books.collectives {
        log.steps.truncate(room);
        room -= log.steps.len();
    }
}

/// Leaves out the least useful until `size_of` gives no more than `limit`.
pub fn trim_to_fit(
    launches: &mut Vec<LaunchRecords>,
    limit: usize,
    size_of: impl Fn(&[LaunchRecords]) -> usize,
) {
    let cuts: [fn(&mut RankSnapshot); 4] = [
        |view| {
            view.records
                .iter_mut()
                .for_each(|books| books.tallies = None)
        },
        |view| view.spans.clear(),
        |view| (view.records, view.operations) = (None, Vec::new()),
        |view| view.links.clear(),
    ];
    for cut in cuts {
        if size_of(launches) <= limit {
            return;
        }
        launches
            .iter_mut()
            .flat_map(|launch| &mut launch.ranks)
            .for_each(cut);
    }
    while size_of(launches) > limit && !launches.is_empty() {
        launches.remove(0);
    }
}
