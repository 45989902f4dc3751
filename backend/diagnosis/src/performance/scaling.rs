//! Works out the speed-up and the serial fraction from the runs of a scaling study.

use skep_model::words::{count, short_time};
use skep_model::{Job, JobState, ProfileTotals, Scaling, ScalingPoint, ScalingRun, Spread};

use super::scaling_laws::{Law, Timing};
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
    /// The time before `MPI_Init`. It need be known for only one run of each size.
    pub before_init_ns: Option<u64>,
}

/// Where the runs' times come from. All must be measured alike to be comparable.
#[derive(Clone, Copy, PartialEq)]
enum Clock {
    /// The time runs from `MPI_Init` to `MPI_Finalize`.
    Profile,
    WholeJob,
}

impl Timing {
    /// Returns the median time of the runs of one size.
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
    let law = if study.plan.is_weak_study() {
        Law::Gustafson
    } else {
        Law::Amdahl
    };
    add_speedups(&mut points, law);

    let fair_points: Vec<&ScalingPoint> = points
        .iter()
        .filter(|point| !point.oversubscribed)
        .collect();
    let fair_timings: Vec<Timing> = fair_points
        .iter()
        .filter_map(|point| Timing::of(point))
        .collect();
    let mut remarks = remarks_on_runs(runs);
    remarks.extend(remarks_on_times(&points, clock));
    if fair_timings.len() == 2 {
        remarks.push("The serial fraction rests on only two sizes, so it is a rough guess.".into());
    }
    remarks.extend(remark_on_start(&points));

    Scaling {
        job: study.id,
        name: study.plan.name.clone(),
        state: study.state,
        weak: law == Law::Gustafson,
        serial_fraction: law.serial_fraction(&fair_timings),
        serial_fraction_range: serial_fraction_range(&fair_points, law),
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
        before_init_s: runs().find_map(|run| Some(run.before_init_ns? as f64 / 1e9)),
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
fn add_speedups(points: &mut [ScalingPoint], law: Law) {
    let Some(base) = points.iter().find_map(Timing::of) else {
        return;
    };

    for point in points {
        let Some(time) = point.time_s else { continue };
        let serial_time_s = law.serial_time_s(base, point.ranks);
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
            point.serial_fraction = law.serial_fraction(&[base, timing]);
        }
    }
}

/// Returns the extremes of the serial fractions that single runs give, each against a run of the
/// smallest size.
fn serial_fraction_range(points: &[&ScalingPoint], law: Law) -> Option<Vec<f64>> {
    let mut timed = points
        .iter()
        .filter_map(|point| Some((point.ranks, point.time_s?)));
    let (base_ranks, base_time) = timed.next()?;
    let fractions = timed.flat_map(|(ranks, time)| {
        [(base_time.max, time.min), (base_time.min, time.max)].map(|(base_s, time_s)| {
            law.serial_fraction(&[
                Timing {
                    ranks: base_ranks,
                    time_s: base_s,
                },
                Timing { ranks, time_s },
            ])
        })
    });
    spread(fractions.flatten()).map(|fractions| vec![fractions.min, fractions.max])
}

/// Work before `MPI_Init` is serial, and yet makes no difference to the speed-up.
fn remark_on_start(points: &[ScalingPoint]) -> Option<String> {
    const LEAST_SHARE: f64 = 0.1;

    let is_slow_to_start = |point: &&ScalingPoint| match (point.before_init_s, point.time_s) {
        (Some(before_s), Some(time)) => {
            before_s > MIN_RELIABLE_TIME_S.max(LEAST_SHARE * time.median)
        }
        _ => false,
    };
    let point = points.iter().rfind(is_slow_to_start)?;
    Some(format!(
        "With {}, the program runs for {} before MPI_Init. The times leave that out, so whole runs gain less.",
        count(point.ranks, "rank"),
        short_time(point.before_init_s?)
    ))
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

    fn timed(ranks: u32, times: &[f64]) -> ScalingPoint {
        ScalingPoint {
            ranks,
            time_s: spread(times.iter().copied()),
            ..Default::default()
        }
    }

    #[test]
    fn a_weak_study_is_efficient_if_its_time_stays_the_same() {
        let mut points = [timed(1, &[4.0]), timed(2, &[4.0]), timed(8, &[5.0])];
        add_speedups(&mut points, Law::Gustafson);
        let figures = points.map(|point| {
            (
                point.speedup.unwrap().median,
                point.efficiency.unwrap().median,
            )
        });
        assert_eq!(figures, [(1.0, 1.0), (2.0, 1.0), (6.4, 0.8)]);
    }

    #[test]
    fn the_range_of_the_serial_fraction_covers_the_fastest_and_the_slowest_run() {
        let points = [&timed(1, &[8.0]), &timed(2, &[4.4, 4.6, 5.0])];
        let range = serial_fraction_range(&points, Law::Amdahl).unwrap();
        assert_eq!(format!("{range:.3?}"), "[0.100, 0.250]");
    }

    #[test]
    fn speed_up_is_against_the_smallest_size_that_has_a_time() {
        let mut points = [
            timed(1, &[]),
            timed(2, &[9.0, 11.0]),
            timed(8, &[5.0, 2.5, 4.0]),
        ];
        add_speedups(&mut points, Law::Amdahl);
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
