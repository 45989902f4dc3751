//! Bounds the time and the memory that a program's debug information may cost.

use std::cell::Cell;
use std::time::Instant;

/// The sections of all modules together may be this large. They count as the job's memory.
const MAX_SECTION_BYTES: u64 = 64 << 20;
/// At most this many types, members and variables are kept.
const MAX_ITEMS: u64 = 200_000;

/// Each method returns `None` once its limit is reached, so that `?` ends the work.
pub(crate) struct Budget {
    pub deadline: Instant,
    section_bytes: Cell<u64>,
    items: Cell<u64>,
}

impl Budget {
    pub fn new() -> Self {
        Self {
            deadline: Instant::now(),
            section_bytes: Cell::new(MAX_SECTION_BYTES),
            items: Cell::new(MAX_ITEMS),
        }
    }

    pub fn check_time(&self) -> Option<()> {
        (Instant::now() < self.deadline).then_some(())
    }

    pub fn has_room_for(&self, section_bytes: u64) -> Option<()> {
        (section_bytes <= self.section_bytes.get()).then_some(())
    }

    pub fn take_section_bytes(&self, bytes: u64) -> Option<()> {
        self.section_bytes
            .set(self.section_bytes.get().checked_sub(bytes)?);
        self.check_time()
    }

    pub fn take_item(&self) -> Option<()> {
        self.items.set(self.items.get().checked_sub(1)?);
        self.check_time()
    }
}
