//! Notices when the machine's clock is set, by comparing it with one that only counts.

use std::time::Instant;

use skep_model::Timestamp;

use crate::support::now;

/// A smaller difference may be only the time between reading the two clocks on a busy machine.
const SMALLEST_JUMP_MS: i64 = 5000;

pub(crate) struct ClockWatch {
    wall: Timestamp,
    steady: Instant,
}

impl ClockWatch {
    pub fn new() -> Self {
        Self {
            wall: now(),
            steady: Instant::now(),
        }
    }

    /// Returns how far the clock has been set forward since the last call, if it has been set at
    /// all.
    pub fn jump_ms(&mut self) -> Option<i64> {
        let earlier = std::mem::replace(self, Self::new());
        let by_wall = self.wall.millis() - earlier.wall.millis();
        let jump_ms = by_wall - (self.steady - earlier.steady).as_millis() as i64;
        (jump_ms.abs() >= SMALLEST_JUMP_MS).then_some(jump_ms)
    }
}
