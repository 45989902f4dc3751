//! Works out the speed-up and the serial fraction from the runs of a scaling study.

use skep_model::words::count;
use skep_model::{Job, JobState, ProfileTotals, Scaling, ScalingPoint, ScalingRun, Spread};

use crate::outcome::explain::mentions_mistakes;

/// In a run that is shorter than this, starting and stopping are much of what is measured.
const MIN_RELIABLE_TIME_S: f64 = 0.1;
/// The runs of one size are noisy if the slowest and the fastest differ by more than this fraction
/// of their median.
const MAX_RELIABLE_SPREAD: f64 = 0.2;

/// One run of a study.
pub struct Run {
    pub job: Job,
    /// The totals of the run's profile, if it has one.
    pub totals: Option<ProfileTotals>,
    pub is_oversubscribed: bool,
}

/// Where the runs' times come from. All must be measured alike to be comparable.
#[derive(Clone, Copy, PartialEq)]
enum Clock {
    /// The time runs from `MPI_Init` to `MPI_Finalize`.
    Profile,
    WholeJob,
}

/// The median time of the runs of one size.
#[derive(Clone, Copy)]
struct Timing {
    ranks: u32,
    time_s: f64,
}

impl Timing {
    fn of(point: &ScalingPoint) -> Option<Self> {
        Some(Self {
            ranks: point.ranks,
            time_s: point.time_s?.median,
        })
    }
}

impl Run {
    fn has_succeeded(&self) -> bool {
        self.job.state == JobState::Succeeded
    }

    /// Only a run that has succeeded has a time. That is never zero, so it can be a divisor.
    fn time_s(&self, clock: Clock) -> Option<f64> {
        if !self.has_succeeded() {
            return None;
        }
        let time_s = match clock {
            Clock::Profile => self.totals?.elapsed_ns as f64 / 1e9,
            Clock::WholeJob => self
                .job
                .finished_at?
                .since(self.job.started_at?)
                .as_secs_f64(),
        };
        Some(time_s.max(1e-9))
    }
}

pub fn scaling(study: &Job, runs: &[Run]) -> Scaling {
    let lacks_profile = |run: &Run| run.has_succeeded() && run.totals.is_none();
    let clock = if runs.iter().any(lacks_profile) {
        Clock::WholeJob
    } else {
        Clock::Profile
    };

    let mut points: Vec<ScalingPoint> = study
        .plan
        .sizes()
        .iter()
        .map(|&ranks| point_for_size(ranks, runs, clock))
        .collect();
    add_speedups(&mut points);

    let fair_timings: Vec<Timing> = points
        .iter()
        .filter(|point| !point.oversubscribed)
        .filter_map(Timing::of)
        .collect();
    let mut remarks = remarks_on_runs(runs);
    remarks.extend(remarks_on_times(&points, clock));

    Scaling {
        job: study.id,
        name: study.plan.name.clone(),
        state: study.state,
        serial_fraction: serial_fraction(&fair_timings),
        remarks,
        points,
    }
}

fn point_for_size(ranks: u32, all_runs: &[Run], clock: Clock) -> ScalingPoint {
    let runs = || all_runs.iter().filter(|run| run.job.plan.ranks == ranks);
    let mpi_shares = runs()
        .filter(|run| run.has_succeeded())
        .filter_map(|run| Some(run.totals?.mpi_share));

    ScalingPoint {
        ranks,
        runs: runs()
            .map(|run| ScalingRun {
                job: run.job.id,
                state: run.job.state,
                time_s: run.time_s(clock),
            })
            .collect(),
        oversubscribed: runs().any(|run| run.is_oversubscribed),
        time_s: spread(runs().filter_map(|run| run.time_s(clock))),
        mpi_share: spread(mpi_shares).map(|shares| shares.median),
        ..ScalingPoint::default()
    }
}

fn spread(values: impl Iterator<Item = f64>) -> Option<Spread> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    let min = *values.first()?;
    let max = *values.last()?;
    let median = values[values.len() / 2].midpoint(values[(values.len() - 1) / 2]);
    Some(Spread { median, min, max })
}

/// Compares each size with the smallest one that has a time.
fn add_speedups(points: &mut [ScalingPoint]) {
    let Some(base) = points.iter().find_map(Timing::of) else {
        return;
    };
    let serial_time_s = f64::from(base.ranks) * base.time_s;

    for point in points {
        let Some(time) = point.time_s else { continue };
        let ratio_to_time = |reference_s: f64| Spread {
            median: reference_s / time.median,
            min: reference_s / time.max,
            max: reference_s / time.min,
        };
        point.speedup = Some(ratio_to_time(serial_time_s));
        point.efficiency = Some(ratio_to_time(serial_time_s / f64::from(point.ranks)));

        if point.ranks > base.ranks {
            let timing = Timing {
                ranks: point.ranks,
                time_s: time.median,
            };
            point.serial_fraction = serial_fraction(&[base, timing]);
        }
    }
}

/// Fits Amdahl's law, `time = serial + parallel / ranks`, by least squares. The errors are relative
/// to the times, or else the smallest size would decide.
fn serial_fraction(timings: &[Timing]) -> Option<f64> {
    if timings.len() < 2 {
        return None;
    }

    // Divided by the time, the law reads `1 = serial * x + parallel * y`.
    let sum = |term: fn(f64, f64) -> f64| -> f64 {
        timings
            .iter()
            .map(|timing| {
                let x = 1.0 / timing.time_s;
                let y = 1.0 / (timing.time_s * f64::from(timing.ranks));
                term(x, y)
            })
            .sum()
    };
    let sum_xx = sum(|x, _| x * x);
    let sum_xy = sum(|x, y| x * y);
    let sum_yy = sum(|_, y| y * y);
    let sum_x = sum(|x, _| x);
    let sum_y = sum(|_, y| y);

    // These solve the normal equations, but for a common divisor that cancels in the fraction.
    let serial = sum_x * sum_yy - sum_y * sum_xy;
    let parallel = sum_y * sum_xx - sum_x * sum_xy;
    if parallel <= 0.0 {
        return Some(1.0);
    }
    Some((serial / (serial + parallel)).clamp(0.0, 1.0))
}

/// Names the first run that failed, the first with a mistake, and the first of the wrong size.
fn remarks_on_runs(runs: &[Run]) -> Vec<String> {
    let mut remarks = Vec::new();
    let jobs = || runs.iter().map(|run| &run.job);

    if let Some(job) = jobs().find(|job| job.state == JobState::Failed)
        && let Some(outcome) = &job.outcome
    {
        remarks.push(format!(
            "Job {} failed with {}, and does not count. {}",
            job.id,
            count(job.plan.ranks, "rank"),
            outcome.message
        ));
    }

    if let Some(job) = jobs().find(|job| job.outcome.as_ref().is_some_and(mentions_mistakes)) {
        remarks.push(format!(
            "Job {} made a mistake with {}. Its page says which.",
            job.id,
            count(job.plan.ranks, "rank")
        ));
    }

    for Run { job, totals, .. } in runs {
        if let Some(totals) = totals
            && totals.ranks != job.plan.ranks
        {
            remarks.push(format!(
                "Job {} started {}, not {}. Leave the number out of its mpirun line.",
                job.id,
                count(totals.ranks, "rank"),
                job.plan.ranks
            ));
            break;
        }
    }
    remarks
}

/// Says how far the times can be trusted.
fn remarks_on_times(points: &[ScalingPoint], clock: Clock) -> Vec<String> {
    let mut remarks = Vec::new();
    if clock == Clock::WholeJob {
        remarks.push(
            "Some runs have no profile, so times are those of whole jobs, with MPI's start.".into(),
        );
    }

    if let Some(Timing { ranks, time_s }) = points.iter().find_map(Timing::of) {
        if ranks > 1 {
            remarks.push(format!("Speed-up is taken to be {ranks} at {ranks} ranks."));
        }
        if time_s < MIN_RELIABLE_TIME_S {
            remarks.push("Its runs are too short to time well. Give it more work.".into());
        }
    }

    if let Some(point) = points.iter().find(|point| is_noisy(point)) {
        remarks.push(format!(
            "Its times vary by more than a fifth with {}. More repeats would help.",
            count(point.ranks, "rank")
        ));
    }
    remarks
}

fn is_noisy(point: &ScalingPoint) -> bool {
    let Some(time) = point.time_s else {
        return false;
    };
    !point.oversubscribed
        && time.median >= MIN_RELIABLE_TIME_S
        && time.max - time.min > MAX_RELIABLE_SPREAD * time.median
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fit(timings: &[(u32, f64)]) -> Option<f64> {
        let timings: Vec<Timing> = timings
            .iter()
            .map(|&(ranks, time_s)| Timing { ranks, time_s })
            .collect();
        serial_fraction(&timings)
    }

    #[test]
    fn the_serial_fraction_of_an_exact_law_is_found_whatever_the_sizes() {
        for (serial, sizes) in [
            (0.1, &[1, 2, 4, 8][..]),
            (0.25, &[2, 6]),
            (0.0, &[1, 64]),
            (1.0, &[1, 2, 3]),
        ] {
            let amdahl = |&ranks: &u32| (ranks, 8.0 * (serial + (1.0 - serial) / f64::from(ranks)));
            let timings: Vec<_> = sizes.iter().map(amdahl).collect();
            assert!(
                (fit(&timings).unwrap() - serial).abs() < 1e-9,
                "{serial} at {sizes:?}"
            );
        }
    }

    #[test]
    fn the_serial_fraction_stays_between_zero_and_one() {
        assert_eq!(fit(&[(1, 8.0), (2, 3.0)]), Some(0.0));
        assert_eq!(fit(&[(1, 1.0), (2, 9.0)]), Some(1.0));
    }

    #[test]
    fn one_size_gives_no_serial_fraction() {
        assert_eq!(fit(&[(1, 8.0)]), None);
    }

    #[test]
    fn speed_up_is_against_the_smallest_size_that_has_a_time() {
        let point = |ranks, times: &[f64]| ScalingPoint {
            ranks,
            time_s: spread(times.iter().copied()),
            ..Default::default()
        };
        let mut points = [
            point(1, &[]),
            point(2, &[9.0, 11.0]),
            point(8, &[5.0, 2.5, 4.0]),
        ];
        add_speedups(&mut points);

        let efficiencies = points
            .each_ref()
            .map(|point| Some(point.efficiency?.median));
        assert_eq!(efficiencies, [None, Some(1.0), Some(0.625)]);
        assert_eq!(
            points[2].speedup,
            Some(Spread {
                median: 5.0,
                min: 4.0,
                max: 8.0
            })
        );
    }
}
