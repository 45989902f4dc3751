//! The table that says what a running job's ranks are doing now.

use std::collections::BTreeMap;

use askama::Template;
use skep_model::{RankActivity, RankState, words};

/// In a job with more ranks than this, the ranks that do the same thing share a row.
const MAX_RANKS_WITH_OWN_ROWS: usize = 16;
const MAX_ROWS: usize = 32;

#[derive(Template)]
#[template(path = "jobs/ranks.html")]
pub(crate) struct RankTable {
    rows: Vec<Row>,
}

impl RankTable {
    pub fn of(ranks: &[RankActivity]) -> Option<Self> {
        if ranks.is_empty() {
            return None;
        }

        let has_own_rows = ranks.len() <= MAX_RANKS_WITH_OWN_ROWS;
        let mut groups: BTreeMap<_, Vec<&RankActivity>> = BTreeMap::new();
        for rank in ranks {
            let own_row = has_own_rows.then_some(rank.rank);
            let key = (own_row, rank.doing, &rank.file, rank.line, &rank.call);
            groups.entry(key).or_default().push(rank);
        }

        let rows = groups
            .values()
            .take(MAX_ROWS)
            .map(|group| Row::of(group))
            .collect();
        Some(Self { rows })
    }
}

struct Row {
    ranks: String,
    doing: RankState,
    message: String,
    unchanged_s: u32,
    mpi_share: f64,
}

impl Row {
    fn of(group: &[&RankActivity]) -> Self {
        let first = group[0];
        let message = if group.len() == 1 {
            first.message.clone()
        } else if group.iter().all(|rank| rank.message == first.message) {
            format!("each {}", first.message)
        } else {
            format!("such as {}, which {}", first.rank, first.message)
        };

        let unchanged_ms = group
            .iter()
            .map(|rank| rank.unchanged_ms)
            .min()
            .unwrap_or(0);
        let total_share: f64 = group.iter().map(|rank| rank.mpi_share).sum();
        Self {
            ranks: words::ranks(group.iter().map(|rank| rank.rank)),
            doing: first.doing,
            message,
            unchanged_s: (unchanged_ms / 1000) as u32,
            mpi_share: total_share / group.len() as f64,
        }
    }
}
