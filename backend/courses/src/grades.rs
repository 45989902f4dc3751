//! Makes a student's grade from their hand-ins, their deadline and the teacher's adjustments.

use serde::{Deserialize, Serialize};
use skep_model::Timestamp;
use utoipa::ToSchema;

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
