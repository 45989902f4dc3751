//! Works out speed-up and the serial fraction from a study's runs.

use skep_model::words::count;
use skep_model::{Job, JobState, ProfileTotals, Scaling, ScalingPoint, ScalingRun, Spread};

/// Below this, starting and stopping are much of what is measured.
const SHORT_S: f64 = 0.1;
/// Between the slowest and the fastest run of a size, as a part of its median.
const NOISY: f64 = 0.2;

pub struct Run {
    pub job: Job,
    pub totals: Option<ProfileTotals>,
    pub is_oversubscribed: bool,
}

fn spread(values: impl Iterator<Item = f64>) -> Option<Spread> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    let (&min, &max) = values.first().zip(values.last())?;
    Some(Spread {
        median: values[values.len() / 2].midpoint(values[(values.len() - 1) / 2]),
        min,
        max,
    })
}

/// Fits time = serial + parallel / ranks by least squares. Errors are relative, or the smallest size would decide.
fn serial_fraction(times: &[(u32, f64)]) -> Option<f64> {
    let sum = |term: fn(f64, f64) -> f64| -> f64 {
        times
            .iter()
            .map(|&(ranks, time)| term(1.0 / time, 1.0 / (time * f64::from(ranks))))
            .sum()
    };
    let xx = sum(|x, _| x * x);
    let xy = sum(|x, y| x * y);
    let yy = sum(|_, y| y * y);
    let x = sum(|x, _| x);
    let y = sum(|_, y| y);
    let serial = x * yy - y * xy;
    let parallel = y * xx - x * xy;
    (times.len() > 1).then(|| {
        if parallel <= 0.0 {
            1.0
        } else {
            (serial / (serial + parallel)).clamp(0.0, 1.0)
        }
    })
}

fn add_speedups(points: &mut [ScalingPoint]) {
    let Some(base) = points
        .iter()
        .find_map(|point| Some((point.ranks, point.time_s?.median)))
    else {
        return;
    };
    for point in points {
        let Some(time) = point.time_s else { continue };
        let against = |work: f64| Spread {
            median: work / time.median,
            min: work / time.max,
            max: work / time.min,
        };
        let work = f64::from(base.0) * base.1;
        point.speedup = Some(against(work));
        point.efficiency = Some(against(work / f64::from(point.ranks)));
        point.serial_fraction =
            serial_fraction(&[base, (point.ranks, time.median)]).filter(|_| point.ranks > base.0);
    }
}

fn remarks(points: &[ScalingPoint], runs: &[Run], is_from_profiles: bool) -> Vec<String> {
    let timed = || {
        points
            .iter()
            .filter_map(|point| Some((point, point.time_s?)))
    };
    let failure = runs
        .iter()
        .find(|run| run.job.state == JobState::Failed)
        .and_then(|Run { job, .. }| {
            Some(format!(
                "Job {} failed with {}, and does not count. {}",
                job.id,
                count(job.plan.ranks, "rank"),
                job.outcome.as_ref()?.message
            ))
        });
    let fixed_size = runs.iter().find_map(|run| {
        let started = count(
            run.totals
                .filter(|totals| totals.ranks != run.job.plan.ranks)?
                .ranks,
            "rank",
        );
        Some(format!(
            "Job {} started {started}, not {}. Leave the number out of its mpirun line.",
            run.job.id, run.job.plan.ranks
        ))
    });
    let mistaken = runs.iter().find(|run| {
        run.job
            .outcome
            .as_ref()
            .is_some_and(|outcome| outcome.message.contains(crate::outcome::explain::FOUND))
    });
    let base = timed().next();
    let noisy = timed().find(|(point, time)| {
        !point.oversubscribed && time.median >= SHORT_S && time.max - time.min > NOISY * time.median
    });
    let remarks = [
        failure,
        mistaken.map(|Run { job, .. }| {
            format!(
                "Job {} made a mistake with {}. Its page says which.",
                job.id,
                count(job.plan.ranks, "rank")
            )
        }),
        fixed_size,
        (!is_from_profiles).then(|| {
            "Some runs have no profile, so times are those of whole jobs, with MPI's start.".into()
        }),
        base.filter(|(point, _)| point.ranks > 1)
            .map(|(point, _)| format!("Speed-up is taken to be {0} at {0} ranks.", point.ranks)),
        base.filter(|(_, time)| time.median < SHORT_S)
            .map(|_| "Its runs are too short to time well. Give it more work.".into()),
        noisy.map(|(point, _)| {
            format!(
                "Its times vary by more than a fifth with {}. More repeats would help.",
                count(point.ranks, "rank")
            )
        }),
    ];
    remarks.into_iter().flatten().collect()
}

pub fn scaling(study: &Job, runs: &[Run]) -> Scaling {
    let has_succeeded = |run: &&Run| run.job.state == JobState::Succeeded;
    let is_from_profiles = runs
        .iter()
        .filter(has_succeeded)
        .all(|run| run.totals.is_some());
    let time_s = |run: &Run| {
        let whole = || {
            Some(
                run.job
                    .finished_at?
                    .since(run.job.started_at?)
                    .as_secs_f64(),
            )
        };
        let inner = run
            .totals
            .filter(|_| is_from_profiles)
            .map(|totals| totals.elapsed_ns as f64 / 1e9);
        Some(
            inner
                .or_else(whole)
                .filter(|_| has_succeeded(&run))?
                .max(1e-9),
        )
    };
    let point = |&ranks: &u32| {
        let own = || runs.iter().filter(move |run| run.job.plan.ranks == ranks);
        let shares = own()
            .filter(has_succeeded)
            .filter_map(|run| Some(run.totals?.mpi_share));
        ScalingPoint {
            ranks,
            runs: own()
                .map(|run| ScalingRun {
                    job: run.job.id,
                    state: run.job.state,
                    time_s: time_s(run),
                })
                .collect(),
            oversubscribed: own().any(|run| run.is_oversubscribed),
            time_s: spread(own().filter_map(time_s)),
            mpi_share: spread(shares).map(|shares| shares.median),
            ..ScalingPoint::default()
        }
    };
    let mut points: Vec<_> = study.plan.sizes().iter().map(point).collect();
    add_speedups(&mut points);
    let fair = points.iter().filter(|point| !point.oversubscribed);
    let fair: Vec<_> = fair
        .filter_map(|point| Some((point.ranks, point.time_s?.median)))
        .collect();
    Scaling {
        job: study.id,
        name: study.plan.name.clone(),
        state: study.state,
        serial_fraction: serial_fraction(&fair),
        remarks: remarks(&points, runs, is_from_profiles),
        points,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn amdahl(serial: f64, sizes: &[u32]) -> Vec<(u32, f64)> {
        sizes
            .iter()
            .map(|&ranks| (ranks, 8.0 * (serial + (1.0 - serial) / f64::from(ranks))))
            .collect()
    }

    #[test]
    fn the_serial_fraction_of_an_exact_law_is_found_whatever_the_sizes() {
        for (serial, sizes) in [
            (0.1, &[1, 2, 4, 8][..]),
            (0.25, &[2, 6]),
            (0.0, &[1, 64]),
            (1.0, &[1, 2, 3]),
        ] {
            assert!(
                (serial_fraction(&amdahl(serial, sizes)).unwrap() - serial).abs() < 1e-9,
                "{serial} at {sizes:?}"
            );
        }
        assert_eq!(
            [[(1, 8.0), (2, 3.0)], [(1, 1.0), (2, 9.0)]].map(|times| serial_fraction(&times)),
            [Some(0.0), Some(1.0)]
        );
        assert_eq!(serial_fraction(&[(1, 8.0)]), None);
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
        assert_eq!(
            points
                .each_ref()
                .map(|point| point.efficiency.map(|it| it.median)),
            [None, Some(1.0), Some(0.625)]
        );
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
