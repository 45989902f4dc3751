//! The checks that the server makes on a node's samples. A node must be well clear of a limit to pass
//! again, or one that is just at it would come and go.

use std::time::Duration;

use skep_model::Timestamp;
use skep_model::words::{duration, mebibytes};
use skep_protocol::worker::Sample;

use crate::settings::HealthSettings;

/// For this long after output, a sample may be late because it has queued behind that.
const BACKLOG: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Ailments {
    /// Of the disk and of the clock. Each keeps the words with which it began.
    known: [Option<String>; 2],
    pub last_output: Option<Timestamp>,
}

impl Ailments {
    /// True if one has begun or ended.
    pub fn update(&mut self, sample: &Sample, limits: &HealthSettings, now: Timestamp) -> bool {
        let [disk_margin, clock_margin] = self
            .known
            .each_ref()
            .map(|ailment| if ailment.is_some() { 1.25 } else { 1.0 });
        let total = sample.health.disk_total_mb;
        let free = sample
            .health
            .disk_total_mb
            .saturating_sub(sample.health.disk_used_mb);
        let is_full = total > 0 && (free as f64) < limits.min_free_disk_mb as f64 * disk_margin;
        let skew_s = (sample.at.millis() - now.millis()).unsigned_abs() / 1000;
        let way = if sample.at > now {
            "ahead of"
        } else {
            "behind"
        };
        let may_be_late =
            sample.at < now && self.last_output.is_some_and(|at| now.since(at) < BACKLOG);
        let is_skewed = (!may_be_late || self.known[1].is_some())
            && limits.max_clock_skew_s > 0
            && skew_s as f64 * clock_margin > limits.max_clock_skew_s.into();
        let found = [
            is_full.then(|| {
                format!(
                    "Its disk is nearly full: {} is free, and it needs {}.",
                    mebibytes(free),
                    mebibytes(limits.min_free_disk_mb)
                )
            }),
            is_skewed.then(|| {
                format!(
                    "Its clock is {} {way} the server's.",
                    duration(Duration::from_secs(skew_s))
                )
            }),
        ];
        self.known
            .iter_mut()
            .zip(found)
            .filter(|(known, found)| known.is_some() != found.is_some())
            .map(|(known, found)| *known = found)
            .count()
            > 0
    }

    pub fn sentence(&self) -> Option<String> {
        self.known
            .iter()
            .flatten()
            .cloned()
            .reduce(|disk, clock| format!("{disk} {clock}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_that_queued_behind_output_is_not_taken_for_a_slow_clock() {
        let at = |seconds| Timestamp::from_millis(0).plus_seconds(seconds);
        let sample = Sample {
            at: at(0),
            health: Default::default(),
            tasks: Vec::new(),
        };
        let mut ailments = Ailments {
            last_output: Some(at(59)),
            ..Default::default()
        };
        assert!(!ailments.update(&sample, &HealthSettings::default(), at(60)));
        assert!(ailments.update(&sample, &HealthSettings::default(), at(120)));
        assert_eq!(
            ailments.sentence().unwrap(),
            "Its clock is 2 min behind the server's."
        );
    }
}
