//! Notices cards that have gone, while the worker runs or when the machine restarts.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use skep_model::GpuReading;
use skep_model::words::count;

use super::Card;

/// A card has gone once it has been missed this many times in a row. A busy driver may fail one call.
const MAX_MISSES: u32 = 2;
/// This file in the worker's data folder holds a [`Census`].
const CENSUS_FILE: &str = "gpus.json";
const REMEDY: &str = "Restart the worker, which then goes on with the cards that it finds.";

/// The number of cards that a worker found when it last started.
#[derive(Serialize, Deserialize)]
struct Census {
    boot_id: String,
    /// The admin's choice of cards. With another, the numbers cannot be compared.
    choice: String,
    cards: usize,
}

pub(super) struct Presence {
    /// This counts, for each card, how often in a row it has been missed.
    misses: Vec<u32>,
    loss_at_boot: Option<String>,
}

/// Records the number of cards, and says so if a restart of the machine has lost any. A restart of
/// the worker alone is the admin's doing, and so is what it changes.
fn take_census(data: &Path, now: &Census) -> Option<String> {
    let file = data.join(CENSUS_FILE);
    let before = fs::read(&file)
        .ok()
        .and_then(|json| serde_json::from_slice::<Census>(&json).ok());
    if before.is_some() || now.cards > 0 {
        let _ = fs::write(&file, serde_json::to_vec(now).expect("it is plain data"));
    }
    let before = before?;
    let is_same_choice = before.choice == now.choice;
    (before.boot_id != now.boot_id && is_same_choice && before.cards > now.cards).then(|| {
        format!(
            "It had {} before it was restarted, and has {} now. {REMEDY}",
            count(before.cards as u64, "GPU"),
            now.cards
        )
    })
}

impl Presence {
    pub fn new(cards: &[Card], choice: String, data: &Path) -> Self {
        let census = Census {
            boot_id: procfs::sys::kernel::random::boot_id().unwrap_or_default(),
            choice,
            cards: cards.len(),
        };
        Self {
            misses: vec![0; cards.len()],
            loss_at_boot: take_census(data, &census),
        }
    }

    /// Takes in what was read of each card. Returns a sentence on those that have gone.
    pub fn update(&mut self, cards: &[Card], sightings: &[Option<GpuReading>]) -> Option<String> {
        let mut gone = Vec::new();
        for ((card, sighting), misses) in cards.iter().zip(sightings).zip(&mut self.misses) {
            *misses = if sighting.is_some() {
                0
            } else {
                misses.saturating_add(1)
            };
            if *misses >= MAX_MISSES {
                gone.push(format!("{} ({})", card.gpu.id, card.gpu.model));
            }
        }
        match &gone[..] {
            [] => self.loss_at_boot.clone(),
            [only] => Some(format!("Its GPU {only} has vanished.")),
            several => Some(format!("Its GPUs {} have vanished.", several.join(", "))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_that_a_reboot_has_lost_is_a_fault_until_the_worker_restarts() {
        let data = tempfile::tempdir().unwrap();
        let start_with = |choice: &str, boot_id: &str, cards| {
            let census = Census {
                boot_id: boot_id.into(),
                choice: choice.into(),
                cards,
            };
            take_census(data.path(), &census)
        };
        let start = |boot_id, cards| start_with("--gpu", boot_id, cards);
        assert_eq!(
            [start("first", 4), start("first", 3), start("second", 3)],
            [None, None, None]
        );
        assert!(
            start("third", 2)
                .unwrap()
                .starts_with("It had 3 GPUs before it was restarted, and has 2")
        );
        assert_eq!(start("third", 2), None);
        assert_eq!(start_with("", "fourth", 0), None);
    }
}
