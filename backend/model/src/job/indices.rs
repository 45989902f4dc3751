//! The indices of a job group, and the text in which people write those of an array.

use std::iter::StepBy;
use std::num::NonZeroU32;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Reading stops just past this many indices, which is enough for the array to be refused.
const MAX_READ: usize = 100_000;
/// A run of fewer indices is stored as a plain list, which is no longer.
const SHORTEST_RUN: usize = 9;

/// One or more indices in rising order. They are kept as runs with a constant step, so that
/// `1-10000` takes no more room than `1-10`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Indices(Vec<IndexRun>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
enum IndexRun {
    One(u32),
    Many {
        first: u32,
        last: u32,
        step: NonZeroU32,
    },
}

impl IndexRun {
    /// Returns the longest run that begins with `first` and goes on with `rest`.
    fn starting_at(first: u32, rest: &[u32]) -> Self {
        let step = rest.first().map_or(0, |next| next.saturating_sub(first));
        let mut last = first;
        let mut length = 1;
        for &index in rest {
            if last.checked_add(step) != Some(index) {
                break;
            }
            last = index;
            length += 1;
        }

        match NonZeroU32::new(step) {
            Some(step) if length >= SHORTEST_RUN => Self::Many { first, last, step },
            _ => Self::One(first),
        }
    }

    /// The indices are widened, so that a run may end at `u32::MAX`.
    fn indices(self) -> StepBy<Range<u64>> {
        let (first, last, step) = match self {
            Self::One(index) => (index, index, 1),
            Self::Many { first, last, step } => (first, last, step.get()),
        };
        (u64::from(first)..u64::from(last) + 1).step_by(step as usize)
    }

    fn count(self) -> u32 {
        self.indices().size_hint().0 as u32
    }
}

impl Indices {
    pub fn from_sorted(mut indices: &[u32]) -> Self {
        let mut runs = Vec::new();
        while let Some((&first, rest)) = indices.split_first() {
            let run = IndexRun::starting_at(first, rest);
            indices = &indices[run.count() as usize..];
            runs.push(run);
        }
        Self(runs)
    }

    /// Reads `1-100`, `0,6,16-32` or `0-15:4`. Returns `None` if the text is malformed.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let number = |text: &str| text.trim().parse::<u32>().ok();
        let mut indices = Vec::new();
        for item in text.split(',') {
            let (range, step) = item.split_once(':').unwrap_or((item, "1"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let range = number(first)?..=number(last)?;
            let step = number(step)?;
            if range.is_empty() || step == 0 {
                return None;
            }
            let room = MAX_READ + 1 - indices.len();
            indices.extend(range.step_by(step as usize).take(room));
        }

        // A list that was cut short must stay too long, so its repeats are left in.
        if indices.len() <= MAX_READ {
            indices.sort_unstable();
            indices.dedup();
        }
        Some(Self::from_sorted(&indices))
    }

    pub fn count(&self) -> u32 {
        self.0.iter().map(|run| run.count()).sum()
    }

    /// Returns the index at this place, where places count from 0.
    pub fn at(&self, mut place: u32) -> Option<u32> {
        for run in &self.0 {
            match place.checked_sub(run.count()) {
                Some(rest) => place = rest,
                None => return run.indices().nth(place as usize).map(|index| index as u32),
            }
        }
        None
    }

    /// Returns the place of this index. It is the inverse of [`Self::at`].
    pub fn place_of(&self, index: u32) -> Option<u32> {
        let mut all = self.0.iter().flat_map(|run| run.indices());
        let place = all.position(|other| other == u64::from(index))?;
        Some(place as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_indices_are_stored_in_a_few_runs() {
        let indices = Indices::parse("3,7,10-5000:2,5001-9000,4294967295").unwrap();
        let stored = serde_json::to_string(&indices).unwrap();
        assert!(stored.len() < 150, "{stored}");
        assert_eq!(serde_json::from_str::<Indices>(&stored).unwrap(), indices);
    }

    #[test]
    fn places_and_indices_lead_to_each_other() {
        let indices = Indices::parse("3,7,10-50:2,4294967280-4294967295").unwrap();
        let mut expected = vec![3, 7];
        expected.extend((10..=50).step_by(2));
        expected.extend(4_294_967_280..=u32::MAX);

        assert_eq!(indices.count() as usize, expected.len());
        for (place, index) in (0..).zip(expected) {
            assert_eq!(indices.at(place), Some(index));
            assert_eq!(indices.place_of(index), Some(place));
        }
        assert_eq!(indices.place_of(11), None);
    }
}
