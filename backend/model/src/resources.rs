//! An amount of what nodes have and jobs book.

use std::iter::Sum;
use std::ops::Add;

use serde::{Deserialize, Serialize};

use crate::CardSet;

/// What a node has, what it has free, or what a job has booked there.
///
/// The scheduler only adds, subtracts and compares these values. So a new kind of resource is one
/// more field here, and the operations below do not compile until they handle it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resources {
    pub cores: u32,
    pub memory_mb: u64,
    /// Only the scheduler fills this in. Everywhere else, cards are known by their ids.
    #[serde(skip)]
    pub cards: CardSet,
}

impl Resources {
    /// Returns an amount without cards.
    pub fn new(cores: u32, memory_mb: u64) -> Self {
        Self {
            cores,
            memory_mb,
            cards: CardSet::default(),
        }
    }

    /// Whether `available` has at least this much of every resource.
    pub fn fits_in(self, available: Self) -> bool {
        self.least_of_each(available) == self
    }

    /// Subtracts `other`. No resource goes below zero.
    pub fn saturating_sub(self, other: Self) -> Self {
        Self {
            cores: self.cores.saturating_sub(other.cores),
            memory_mb: self.memory_mb.saturating_sub(other.memory_mb),
            cards: self.cards - other.cards,
        }
    }

    /// Takes the smaller amount of each resource.
    pub fn least_of_each(self, other: Self) -> Self {
        Self {
            cores: self.cores.min(other.cores),
            memory_mb: self.memory_mb.min(other.memory_mb),
            cards: self.cards & other.cards,
        }
    }
}

impl Add for Resources {
    type Output = Self;

    /// The sum saturates, because the amounts come from workers.
    fn add(self, other: Self) -> Self {
        Self {
            cores: self.cores.saturating_add(other.cores),
            memory_mb: self.memory_mb.saturating_add(other.memory_mb),
            cards: self.cards.union(other.cards),
        }
    }
}

impl Sum for Resources {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resources(cores: u32, memory_mb: u64) -> Resources {
        Resources::new(cores, memory_mb)
    }

    #[test]
    fn an_amount_fits_only_if_every_resource_does() {
        assert!(resources(2, 100).fits_in(resources(2, 100)));
        assert!(!resources(3, 1).fits_in(resources(2, 100)));
        assert!(!resources(1, 101).fits_in(resources(2, 100)));
    }

    #[test]
    fn subtraction_stops_at_zero() {
        let left = resources(2, 100).saturating_sub(resources(3, 40));
        assert_eq!(left, resources(0, 60));
    }
}
