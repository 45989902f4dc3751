//! The laws that explain a study's times by a serial part of the work.

/// The time of one size.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    pub ranks: u32,
    pub time_s: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Law {
    /// All sizes solve the same problem.
    Amdahl,
    /// The problem grows in proportion to the ranks.
    Gustafson,
}

impl Law {
    /// Returns the time that one rank would need for the problem of a size, if the smallest size
    /// `base` has lost nothing.
    pub fn serial_time_s(self, base: Timing, ranks: u32) -> f64 {
        match self {
            Self::Amdahl => f64::from(base.ranks) * base.time_s,
            Self::Gustafson => f64::from(ranks) * base.time_s,
        }
    }

    /// The timings must be in the order of their sizes. It takes two to give a fraction.
    pub fn serial_fraction(self, timings: &[Timing]) -> Option<f64> {
        match self {
            Self::Amdahl => fit_amdahl(timings),
            Self::Gustafson => fit_gustafson(timings),
        }
    }
}

/// Fits Amdahl's law, `time = serial + parallel / ranks`, by least squares. The errors are relative
/// to the times, or else the smallest size would decide.
fn fit_amdahl(timings: &[Timing]) -> Option<f64> {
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

/// Fits Gustafson's law, `speedup = size - serial * (size - 1)`, by least squares on the efficiencies.
/// Sizes are multiples of the smallest.
fn fit_gustafson(timings: &[Timing]) -> Option<f64> {
    let (base, larger) = timings.split_first()?;
    let mut products = 0.0;
    let mut squares = 0.0;
    for timing in larger {
        // Divided by the size, the law reads `loss = serial * growth`.
        let loss = 1.0 - base.time_s / timing.time_s;
        let growth = 1.0 - f64::from(base.ranks) / f64::from(timing.ranks);
        products += loss * growth;
        squares += growth * growth;
    }
    (squares > 0.0).then(|| (products / squares).clamp(0.0, 1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fit(timings: &[(u32, f64)]) -> Option<f64> {
        let timings: Vec<Timing> = timings
            .iter()
            .map(|&(ranks, time_s)| Timing { ranks, time_s })
            .collect();
        Law::Amdahl.serial_fraction(&timings)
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
    fn gustafsons_law_finds_the_serial_part_of_a_weak_study() {
        // With a tenth serial, 2 and 4 ranks have the scaled speed-ups 1.9 and 3.7.
        let timings = [(1, 5.0), (2, 10.0 / 1.9), (4, 20.0 / 3.7)]
            .map(|(ranks, time_s)| Timing { ranks, time_s });
        assert!((Law::Gustafson.serial_fraction(&timings).unwrap() - 0.1).abs() < 1e-9);
        assert_eq!(Law::Gustafson.serial_fraction(&timings[..1]), None);
    }
}
