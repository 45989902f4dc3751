//! Deadlines, grades and their exports.

use skep_model::Timestamp;

use super::check;
use crate::assignment::Counting;
use crate::exports::export;
use crate::grades::{Attempt, Extension, grade};
use crate::rest::{GradeFormat, GradeRow, WorkKind};
use crate::{CheckResult, CheckStatus, Schedule, Speed};

fn day(number: i64) -> Timestamp {
    Timestamp::from_millis(number * 86_400_000)
}

fn schedule() -> Schedule {
    Schedule {
        opens: Some(day(1)),
        due: Some(day(10)),
        late_penalty: Some(10.0),
        closes: Some(day(12)),
        attempts: Some(2),
        counts: Counting::Best,
    }
}

#[test]
fn a_hand_in_is_taken_up_to_the_last_millisecond() {
    let strict = Schedule {
        late_penalty: None,
        ..schedule()
    };
    let cases = [
        (schedule(), day(1).plus_millis(-1), 0, Some("not opened")),
        (schedule(), day(1), 1, None),
        (schedule(), day(1), 2, Some("all 2 attempts")),
        (schedule(), day(12), 0, None),
        (schedule(), day(13), 0, Some("closed 1 d ago")),
        (strict.clone(), day(10), 0, None),
        (
            strict,
            day(10).plus_millis(1),
            0,
            Some("takes no late hand-ins"),
        ),
    ];
    for (schedule, now, attempts_used, cause) in cases {
        let refusal = schedule.refusal(now, attempts_used);
        assert_eq!(refusal.is_some(), cause.is_some(), "{now}: {refusal:?}");
        assert!(
            refusal
                .unwrap_or_default()
                .contains(cause.unwrap_or_default())
        );
    }
}

#[test]
fn each_day_that_has_begun_costs_its_share() {
    let times = [
        day(9),
        day(10),
        day(10).plus_millis(1),
        day(11),
        day(11).plus_millis(1),
        day(40),
    ];
    assert_eq!(
        times.map(|at| schedule().penalty(at, 7.0)),
        [0.0, 0.0, 0.7, 0.7, 1.4, 7.0]
    );
}

#[test]
fn an_extension_only_ever_gives() {
    let until = |number| Extension {
        due: Some(day(number)),
        extra_attempts: 0,
    };
    let later = schedule().extended(Extension {
        extra_attempts: 1,
        ..until(20)
    });
    assert_eq!(
        (later.due, later.closes, later.attempts),
        (Some(day(20)), Some(day(20)), Some(3))
    );
    assert_eq!(schedule().extended(until(5)), schedule());
    assert_eq!(Schedule::default().extended(until(5)), Schedule::default());
}

#[test]
fn the_best_or_the_last_graded_hand_in_counts_after_its_penalty() {
    let attempts =
        [(1, 9, Some(9.5)), (2, 11, Some(10.0)), (3, 11, None)].map(|(hand_in, number, points)| {
            Attempt {
                hand_in,
                at: day(number),
                points,
            }
        });
    let best = grade(&schedule(), &attempts, 0.0);
    assert_eq!(
        (best.hand_in, best.points, best.late_penalty),
        (Some(1), Some(9.5), 0.0)
    );

    let last = grade(
        &Schedule {
            counts: Counting::Last,
            ..schedule()
        },
        &attempts,
        0.1,
    );
    assert_eq!(
        (last.hand_in, last.points, last.late_penalty),
        (Some(2), Some(9.1), 1.0)
    );

    assert_eq!(grade(&schedule(), &attempts, -20.0).points, Some(0.0));
    assert_eq!(grade(&schedule(), &attempts[2..], 0.0).points, None);
    assert_eq!(grade(&schedule(), &[], 2.0).points, Some(2.0));
}

#[test]
fn the_slowest_size_decides_the_band() {
    let check = check("speed = [{ at_least = 0.5, points = 4 }, { at_least = 0.25, points = 1 }]");
    let timed = |seconds| {
        let speeds = [(2, 1.0), (4, seconds)].map(|(ranks, seconds)| Speed {
            ranks,
            seconds,
            solution_seconds: 1.0,
        });
        CheckResult::timed(&check, speeds.into())
    };
    assert_eq!(
        [2.0, 2.1, 4.1]
            .map(timed)
            .map(|result| (result.status, result.points)),
        [
            (CheckStatus::Passed, 4.0),
            (CheckStatus::Partial, 1.0),
            (CheckStatus::Failed, 0.0)
        ]
    );
    assert!(
        timed(5.0)
            .failure
            .unwrap()
            .message
            .starts_with("With 4 ranks, the output is right")
    );
    assert_eq!(CheckResult::timed(&check, Vec::new()).points, 0.0);
}

fn exported(format: GradeFormat) -> String {
    let row = |user: &str, name: &str, title: &str, points: Option<f64>| GradeRow {
        user: user.parse().unwrap(),
        assignment: name.parse().unwrap(),
        kind: WorkKind::Assignment,
        title: title.into(),
        points: points.unwrap_or(0.0),
        max_points: 10.0,
        graded: points.is_some(),
        attempts: points.is_some().into(),
        hand_in: None,
        late_penalty: 0.0,
        adjustment: 0.0,
    };
    let rows = [
        row("s1", "ring", "=Ring, again", Some(0.1 + 0.2)),
        row("s1", "a", "Final Score", Some(0.0)),
        row("s2", "a", "Final Score", None),
        row("s2", "b", "Final Score", Some(10.0)),
    ];
    String::from_utf8(export(format, &rows)).unwrap()
}

#[test]
fn plain_csv_has_a_row_for_each_grade() {
    assert_eq!(
        exported(GradeFormat::Csv)
            .lines()
            .take(2)
            .collect::<Vec<_>>(),
        [
            "user,assignment,points,max_points,title,kind,graded,attempts,late_penalty,adjustment",
            "s1,ring,0.3,10,\"'=Ring, again\",assignment,true,1,0,0",
        ]
    );
}

#[test]
fn canvas_and_moodle_get_a_column_for_each_assignment() {
    assert_eq!(
        exported(GradeFormat::Canvas),
        "Student,ID,SIS User ID,SIS Login ID,Section,\
         \"'=Ring, again\",Final-Score [a],Final-Score [b]\n\
         Points Possible,,,,,10,10,10\n\
         s1,,,s1,,0.3,0,\n\
         s2,,,s2,,,,10\n"
    );
    assert_eq!(
        exported(GradeFormat::Moodle),
        "username,\"'=Ring, again\",Final Score [a],Final Score [b]\ns1,0.3,0,\ns2,,,10\n"
    );
}
