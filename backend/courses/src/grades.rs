//! Makes a student's grade from their hand-ins, their deadline and the teacher's adjustments.

use serde::{Deserialize, Serialize};
use skep_model::Timestamp;
use skep_model::words::duration;
use utoipa::ToSchema;

use crate::Schedule;
use crate::assignment::Counting;

const DAY_MS: u128 = 24 * 60 * 60 * 1000;

/// More time or more attempts for one student.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = DeadlineExtension)]
pub struct Extension {
    /// The student's own due time.
    pub due: Option<Timestamp>,
    #[serde(default)]
    pub extra_attempts: u32,
}

/// What a grade needs to know about a hand-in.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Attempt {
    pub hand_in: i64,
    pub at: Timestamp,
    /// The points of its checks. This is `None` until it has been graded.
    pub points: Option<f64>,
}

/// One student's grade for one assignment.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Grade {
    /// This is `None` while there is neither a graded hand-in nor an adjustment.
    pub points: Option<f64>,
    /// The hand-in that counts.
    pub hand_in: Option<i64>,
    /// The points that this hand-in lost for being late.
    pub late_penalty: f64,
    pub adjustment: f64,
}

/// Rounds points to four decimals, so that 0.1 and 0.2 make 0.3 in every page and export.
pub fn rounded(points: f64) -> f64 {
    // Adding zero turns -0 into 0.
    (points * 1e4).round() / 1e4 + 0.0
}

impl Schedule {
    /// Returns the schedule of a student with this extension. An extension never takes time away,
    /// even if the whole class has since got a later due time.
    pub fn extended(&self, extension: Extension) -> Self {
        let extend = |time: Timestamp| extension.due.map_or(time, |own| own.max(time));
        Self {
            due: self.due.map(extend),
            closes: self.closes.map(extend),
            attempts: self
                .attempts
                .map(|limit| limit.saturating_add(extension.extra_attempts)),
            ..self.clone()
        }
    }

    pub fn has_opened(&self, now: Timestamp) -> bool {
        self.opens.is_none_or(|opens| opens <= now)
    }

    /// Says why a student cannot hand in now, if they cannot.
    pub fn refusal(&self, now: Timestamp, attempts_used: u32) -> Option<String> {
        const ADVICE: &str = "A teacher can give you an extension.";
        let since = |time: Option<Timestamp>| {
            let passed = time.filter(|time| *time < now)?;
            Some(duration(now.since(passed)))
        };

        if !self.has_opened(now) {
            return Some("The assignment has not opened yet.".into());
        }
        if self.late_penalty.is_none()
            && let Some(ago) = since(self.due)
        {
            return Some(format!(
                "The assignment was due {ago} ago, and takes no late hand-ins. {ADVICE}"
            ));
        }
        if let Some(ago) = since(self.closes) {
            return Some(format!("The assignment closed {ago} ago. {ADVICE}"));
        }
        match self.attempts.filter(|limit| attempts_used >= *limit)? {
            1 => Some("You have used your only attempt. A teacher can give you more.".into()),
            limit => Some(format!(
                "You have used all {limit} attempts. A teacher can give you more."
            )),
        }
    }

    /// Returns how many of its `points` a hand-in loses for being made at the time `at`.
    pub fn penalty(&self, at: Timestamp, points: f64) -> f64 {
        let Some((due, percent_each_day)) = self.due.zip(self.late_penalty) else {
            return 0.0;
        };
        let days_begun = at.since(due).as_millis().div_ceil(DAY_MS);
        let percent = (days_begun as f64 * percent_each_day).min(100.0);
        rounded(points * percent / 100.0)
    }
}

/// Makes a student's grade. The schedule must already include their extension.
///
/// If several hand-ins are equally good, the latest counts. An adjustment never takes a grade
/// below 0.
pub fn grade(schedule: &Schedule, attempts: &[Attempt], adjustment: f64) -> Grade {
    let penalty = |attempt: &Attempt| schedule.penalty(attempt.at, attempt.points.unwrap_or(0.0));
    let worth = |attempt: &Attempt| rounded(attempt.points.unwrap_or(0.0) - penalty(attempt));

    let graded = attempts.iter().filter(|attempt| attempt.points.is_some());
    let counting = graded.max_by(|one, other| {
        let by_age = one.hand_in.cmp(&other.hand_in);
        match schedule.counts {
            Counting::Best => worth(one).total_cmp(&worth(other)).then(by_age),
            Counting::Last => by_age,
        }
    });

    let points = rounded(counting.map_or(0.0, worth) + adjustment).max(0.0);
    Grade {
        points: (counting.is_some() || adjustment != 0.0).then_some(points),
        hand_in: counting.map(|attempt| attempt.hand_in),
        late_penalty: counting.map_or(0.0, penalty),
        adjustment,
    }
}
