//! What a running job's ranks are doing now.

use std::collections::BTreeMap;

use askama::Template;
use skep_model::{RankActivity, RankState, words};

/// With more ranks than this, those that do the same share a row.
const MAX_ROWS: usize = 16;

struct Row {
    ranks: String,
    doing: RankState,
    message: String,
    unchanged_s: u32,
    mpi_share: f64,
}

#[derive(Template)]
#[template(path = "jobs/ranks.html")]
pub(crate) struct Ranks(Vec<Row>);

impl Ranks {
    pub fn of(all: &[RankActivity]) -> Option<Self> {
        let mut groups: BTreeMap<_, Vec<&RankActivity>> = BTreeMap::new();
        for it in all {
            let own_row = (all.len() <= MAX_ROWS).then_some(it.rank);
            groups
                .entry((own_row, it.doing, &it.file, it.line, &it.call))
                .or_default()
                .push(it);
        }
        let row = |group: Vec<&RankActivity>| {
            let first = group[0];
            let is_alike = group.iter().all(|it| it.message == first.message);
            Row {
                ranks: words::ranks(group.iter().map(|it| it.rank)),
                doing: first.doing,
                message: format!(
                    "{}{}",
                    if group.len() == 1 {
                        String::new()
                    } else if is_alike {
                        "each ".into()
                    } else {
                        format!("such as {}, which ", first.rank)
                    },
                    first.message
                ),
                unchanged_s: group
                    .iter()
                    .map(|it| it.unchanged_ms / 1000)
                    .min()
                    .unwrap_or(0) as u32,
                mpi_share: group.iter().map(|it| it.mpi_share).sum::<f64>() / group.len() as f64,
            }
        };
        (!all.is_empty()).then(|| Self(groups.into_values().take(2 * MAX_ROWS).map(row).collect()))
    }
}
