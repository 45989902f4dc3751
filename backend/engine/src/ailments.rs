//! The checks that the server makes on a node's samples. A node must be well clear of a limit to pass
//! again, or one that is just at it would come and go.

use std::time::Duration;

use skep_model::Timestamp;
use skep_model::words::{duration, mebibytes};
use skep_protocol::worker::Sample;

use crate::settings::HealthSettings;

/// Of the disk and of the clock. Each keeps the words with which it began.
#[derive(Default)]
pub(crate) struct Ailments([Option<String>; 2]);

impl Ailments {
    /// True if one has begun or ended.
    pub fn update(&mut self, sample: &Sample, limits: &HealthSettings, now: Timestamp) -> bool {
        let [disk_margin, clock_margin] = self.0.each_ref().map(|ailment| if ailment.is_some() { 1.25 } else { 1.0 });
        let (total, free) =
            (sample.health.disk_total_mb, sample.health.disk_total_mb.saturating_sub(sample.health.disk_used_mb));
        let is_full = total > 0 && (free as f64) < limits.min_free_disk_mb as f64 * disk_margin;
        let (skew_s, way) = (
            (sample.at.millis() - now.millis()).unsigned_abs() / 1000,
            if sample.at > now { "ahead of" } else { "behind" },
        );
        let is_skewed = limits.max_clock_skew_s > 0 && skew_s as f64 * clock_margin > limits.max_clock_skew_s.into();
        let found = [
            is_full.then(|| format!("Its disk is nearly full: {} of {} is free.", mebibytes(free), mebibytes(total))),
            is_skewed.then(|| format!("Its clock is {} {way} the server's.", duration(Duration::from_secs(skew_s)))),
        ];
        self.0
            .iter_mut()
            .zip(found)
            .filter(|(known, found)| known.is_some() != found.is_some())
            .map(|(known, found)| *known = found)
            .count()
            > 0
    }

    pub fn sentence(&self) -> Option<String> {
        self.0.iter().flatten().cloned().reduce(|disk, clock| format!("{disk} {clock}"))
    }
}
