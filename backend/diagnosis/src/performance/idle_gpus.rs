//! The remark on a job that has booked cards and does not use them.

use std::time::Duration;

use super::resource_advice::MIN_ELAPSED;

/// A card that computes for less than this part of the time is idle.
const IDLE_LOAD: f64 = 0.05;

/// How busy one of a job's cards has been.
#[derive(Debug, Clone, Copy)]
pub struct GpuLoad {
    /// The mean of the card's readings, from 0 to 1.
    pub mean: f64,
    /// The time that those readings cover.
    pub observed: Duration,
}

/// `loads` has those of the job's `booked` cards that give readings. A card is judged only if it has
/// been read for most of the run.
pub fn idle_gpu_advice(booked: usize, loads: &[GpuLoad], elapsed: Duration) -> Option<String> {
    let is_idle = |load: &&GpuLoad| load.observed > elapsed / 2 && load.mean < IDLE_LOAD;
    let idle = loads.iter().filter(is_idle).count();
    if idle == 0 || elapsed < MIN_ELAPSED {
        return None;
    }

    let limit = format!("{:.0}% of the time", IDLE_LOAD * 100.0);
    Some(if booked == 1 {
        format!(
            "It left its GPU idle: the card was busy for less than {limit}. Check that the \
             program uses it. Without one, the job might start sooner."
        )
    } else if idle >= booked {
        format!(
            "It left its {booked} GPUs idle: each was busy for less than {limit}. Check that the \
             program uses them. Without any, the job might start sooner."
        )
    } else {
        format!(
            "It left {idle} of its {booked} GPUs idle, or busy for less than {limit}. Have each \
             rank choose its own card, by SKEP_LOCAL_RANK, or ask for fewer."
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_cards_that_were_read_for_most_of_a_long_enough_run_are_called_idle() {
        let advice = |booked, means: &[f64], observed_s, elapsed_s| {
            let observed = Duration::from_secs(observed_s);
            let loads: Vec<GpuLoad> = means
                .iter()
                .map(|&mean| GpuLoad { mean, observed })
                .collect();
            idle_gpu_advice(booked, &loads, Duration::from_secs(elapsed_s))
        };
        assert!(
            advice(1, &[0.01], 58, 60)
                .unwrap()
                .starts_with("It left its GPU idle")
        );
        assert!(
            advice(2, &[0.0, 0.0], 58, 60)
                .unwrap()
                .starts_with("It left its 2 GPUs idle")
        );
        assert!(
            advice(2, &[0.9, 0.0], 58, 60)
                .unwrap()
                .starts_with("It left 1 of its 2 GPUs idle")
        );
        assert_eq!(advice(1, &[0.2], 58, 60), None);
        assert_eq!(advice(1, &[], 58, 60), None);
        assert_eq!(advice(1, &[0.0], 10, 60), None);
        assert_eq!(advice(1, &[0.0], 8, 8), None);
    }
}
