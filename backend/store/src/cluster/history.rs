//! Nodes' health over time, in a file of fixed size for each.
//!
//! A file is five rings of slots, one after another, from fine and short to coarse and long. A slot is
//! its number since 1970, how many readings it has, and the mean of each series, all as 4 bytes with
//! the lowest first. A slot with another number is from an earlier turn of its ring, and is empty.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use skep_model::Timestamp;

use crate::{Result, blocking};

pub const SERIES: usize = 12;
/// One value for each series. A value that was not measured is NaN.
pub type Readings = [f32; SERIES];

/// Each pair is one ring's seconds per slot and its number of slots. The rings cover an hour,
/// a day, a week, a month and a year.
const RINGS: [(u32, u32); 5] = [
    (10, 360),
    (120, 720),
    (900, 672),
    (3600, 744),
    (43_200, 732),
];
const SLOT_BYTES: usize = 4 * (2 + SERIES);

/// One of the rings, by its index.
#[derive(Clone, Copy)]
pub struct Tier(pub usize);

impl Tier {
    pub fn step_s(self) -> u32 {
        RINGS[self.0].0
    }

    pub fn length_s(self) -> u32 {
        RINGS[self.0].0 * RINGS[self.0].1
    }

    fn number_at(self, time: Timestamp) -> u32 {
        (time.millis() / 1000 / i64::from(self.step_s())) as u32
    }

    fn offset_of(self, number: u32) -> u64 {
        let before: u32 = RINGS[..self.0].iter().map(|(_, slots)| slots).sum();
        u64::from(before + number % RINGS[self.0].1) * SLOT_BYTES as u64
    }
}

/// Returns how many readings the slot has, and their means, if it is the slot with this number.
fn decode(slot: &[u8], number: u32) -> Option<(u32, Readings)> {
    let words = slot.as_chunks::<4>().0;
    let found = u32::from_le_bytes(words[0]);
    let count = u32::from_le_bytes(words[1]);
    (found == number && count > 0).then(|| {
        (
            count,
            std::array::from_fn(|at| f32::from_le_bytes(words[2 + at])),
        )
    })
}

fn add(path: &Path, time: Timestamp, readings: &Readings) -> io::Result<()> {
    let file = File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)?;
    for tier in (0..RINGS.len()).map(Tier) {
        let number = tier.number_at(time);
        let mut slot = [0; SLOT_BYTES];
        // Past the end of a new file there is nothing to read.
        file.read_at(&mut slot, tier.offset_of(number))?;
        let (count, means) = decode(&slot, number).unwrap_or((0, *readings));
        let mean = |(old, &new): (f32, &f32)| {
            if old.is_nan() || new.is_nan() {
                old.max(new)
            } else {
                old + (new - old) / (count + 1) as f32
            }
        };
        let words = [number, count + 1]
            .into_iter()
            .chain(means.into_iter().zip(readings).map(mean).map(f32::to_bits));
        file.write_all_at(
            &words.flat_map(u32::to_le_bytes).collect::<Vec<_>>(),
            tier.offset_of(number),
        )?;
    }
    Ok(())
}

fn read(path: &Path, tier: Tier, now: Timestamp) -> io::Result<Vec<(Timestamp, Readings)>> {
    let slots = RINGS[tier.0].1;
    let mut ring = vec![0; slots as usize * SLOT_BYTES];
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        file => drop(file?.read_at(&mut ring, tier.offset_of(0))?),
    }
    let point = |number: u32| {
        let (_, means) = decode(
            &ring[(number % slots) as usize * SLOT_BYTES..][..SLOT_BYTES],
            number,
        )?;
        Some((
            Timestamp::from_millis(i64::from(number) * i64::from(tier.step_s()) * 1000),
            means,
        ))
    };
    let last = tier.number_at(now);
    Ok(((last + 1).saturating_sub(slots)..=last)
        .filter_map(point)
        .collect())
}

/// The folder of histories. Each is named for a node, or has another name that a file can have.
#[derive(Clone)]
pub struct History(PathBuf);

impl History {
    pub(crate) fn open(data: &Path) -> io::Result<Self> {
        fs::create_dir_all(data.join("history")).map(|()| Self(data.join("history")))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.v1"))
    }

    /// Adds readings. They are not synced, so a power cut may cost the last half minute.
    pub async fn add(&self, time: Timestamp, all: Vec<(String, Readings)>) -> Result<()> {
        let history = self.clone();
        // One bad file must not cost the others their readings.
        let add_all = move || {
            let results: Vec<_> = all
                .iter()
                .map(|(name, readings)| add(&history.path(name), time, readings))
                .collect();
            results.into_iter().collect()
        };
        blocking(add_all).await
    }

    /// Returns each slot that has readings, with the time at which it starts.
    pub async fn read(
        &self,
        name: &str,
        tier: Tier,
        now: Timestamp,
    ) -> Result<Vec<(Timestamp, Readings)>> {
        let path = self.path(name);
        blocking(move || read(&path, tier, now)).await
    }

    /// Removes this history, and those whose names go on from its name after a dot.
    pub fn remove(&self, name: &str) {
        let start = format!("{name}.");
        for entry in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            if entry
                .file_name()
                .as_encoded_bytes()
                .starts_with(start.as_bytes())
            {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_years_take_no_more_room_than_one_and_coarse_slots_are_means() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("bee");
        let hour = |hour: u32| Timestamp::from_millis(0).plus_seconds(hour * 3600);
        let last = 2 * 366 * 24 - 1;
        (0..=last).for_each(|at| add(&path, hour(at), &[(at % 12) as f32; SERIES]).unwrap());
        assert_eq!(path.metadata().unwrap().len(), 3228 * 56);
        let [day, month, year] = [1, 3, 4].map(|tier| read(&path, Tier(tier), hour(last)).unwrap());
        assert_eq!([day.len(), month.len(), year.len()], [24, 744, 732]);
        assert_eq!(
            (day[23].0, day[23].1[0], year[0].0, year[0].1[0]),
            (hour(last), 11.0, hour(366 * 24), 5.5)
        );
        assert!(read(&path, Tier(1), hour(last + 24)).unwrap().is_empty());
    }
}
