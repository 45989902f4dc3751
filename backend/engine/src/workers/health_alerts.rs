//! The checks that the server makes on a node's samples.

use std::time::Duration;

use skep_model::words::{duration, mebibytes};
use skep_model::{Health, Timestamp};
use skep_protocol::worker::Sample;

use crate::settings::HealthSettings;

/// A sample can queue behind a job's output, so it may be late for this long after any output.
const OUTPUT_BACKLOG: Duration = Duration::from_secs(10);
/// A node must be clear of a limit by this factor to pass again. One that is just at the limit would
/// otherwise come and go.
const RECOVERY_MARGIN: f64 = 1.25;

/// Each alert keeps the words with which it began.
#[derive(Default)]
pub(crate) struct HealthAlerts {
    disk: Option<String>,
    clock: Option<String>,
    pub last_output_at: Option<Timestamp>,
}

fn margin(alert: &Option<String>) -> f64 {
    if alert.is_some() {
        RECOVERY_MARGIN
    } else {
        1.0
    }
}

impl HealthAlerts {
    /// Returns whether an alert has begun or ended.
    pub fn update(&mut self, sample: &Sample, limits: &HealthSettings, now: Timestamp) -> bool {
        let disk = self.check_disk(&sample.health, limits);
        let clock = self.check_clock(sample.at, limits, now);

        let mut has_changed = false;
        for (known, found) in [(&mut self.disk, disk), (&mut self.clock, clock)] {
            if known.is_some() != found.is_some() {
                *known = found;
                has_changed = true;
            }
        }
        has_changed
    }

    fn check_disk(&self, health: &Health, limits: &HealthSettings) -> Option<String> {
        let free_mb = health.disk_total_mb.saturating_sub(health.disk_used_mb);
        let needed_mb = limits.min_free_disk_mb as f64 * margin(&self.disk);
        let is_full = health.disk_total_mb > 0 && (free_mb as f64) < needed_mb;
        is_full.then(|| {
            format!(
                "Its disk is nearly full: {} is free, and it needs {}.",
                mebibytes(free_mb),
                mebibytes(limits.min_free_disk_mb)
            )
        })
    }

    fn check_clock(
        &self,
        sampled_at: Timestamp,
        limits: &HealthSettings,
        now: Timestamp,
    ) -> Option<String> {
        let may_have_queued = sampled_at < now
            && self
                .last_output_at
                .is_some_and(|output_at| now.since(output_at) < OUTPUT_BACKLOG);
        if limits.max_clock_skew_s == 0 || (may_have_queued && self.clock.is_none()) {
            return None;
        }
        let skew_s = sampled_at.millis().abs_diff(now.millis()) / 1000;
        let direction = if sampled_at > now {
            "ahead of"
        } else {
            "behind"
        };
        let is_skewed = skew_s as f64 * margin(&self.clock) > limits.max_clock_skew_s.into();
        is_skewed.then(|| {
            format!(
                "Its clock is {} {direction} the server's.",
                duration(Duration::from_secs(skew_s))
            )
        })
    }

    pub fn message(&self) -> Option<String> {
        self.disk
            .iter()
            .chain(&self.clock)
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
            health: Health::default(),
            tasks: Vec::new(),
            gpus: Vec::new(),
        };
        let mut alerts = HealthAlerts {
            last_output_at: Some(at(59)),
            ..HealthAlerts::default()
        };

        assert!(!alerts.update(&sample, &HealthSettings::default(), at(60)));
        assert!(alerts.update(&sample, &HealthSettings::default(), at(120)));
        assert_eq!(
            alerts.message().unwrap(),
            "Its clock is 2 min behind the server's."
        );
    }
}
