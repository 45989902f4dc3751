//! A set of one node's graphics cards, which is as cheap to work with as a number.

use std::ops::{BitAnd, Sub};

/// Some of a node's cards, known by their positions in its list. That list may change whenever the
/// node connects, so a set is never stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct CardSet(u32);

impl CardSet {
    /// Jobs can book at most this many cards of one node.
    pub const CAPACITY: usize = u32::BITS as usize;

    pub fn count(self) -> u32 {
        self.0.count_ones()
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn positions(self) -> impl Iterator<Item = usize> {
        (0..Self::CAPACITY).filter(move |position| self.0 >> position & 1 == 1)
    }

    /// Returns the first `count` cards, or all of them if there are fewer.
    pub fn first(self, count: u32) -> Self {
        let mut rest = self.0;
        for _ in 0..count {
            rest &= rest.wrapping_sub(1);
        }
        Self(self.0 ^ rest)
    }
}

impl FromIterator<usize> for CardSet {
    /// Positions beyond the capacity are left out.
    fn from_iter<I: IntoIterator<Item = usize>>(positions: I) -> Self {
        let possible = positions
            .into_iter()
            .filter(|&position| position < Self::CAPACITY);
        Self(possible.fold(0, |bits, position| bits | 1 << position))
    }
}

impl BitAnd for CardSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for CardSet {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}
