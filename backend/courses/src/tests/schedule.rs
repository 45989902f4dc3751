//! Reading, rewriting and shifting an assignment's times.

use proptest::option;
use proptest::prelude::*;
use skep_model::Timestamp;

use super::{read, seeded, time, zone};
use crate::Schedule;
use crate::assignment::{Counting, with_schedule};

const DEFINITION: &str = "\
# Week 3
title = 'Ring'
opens = 2027-01-25   # Monday
due = '2027-02-01'   # a week later
attempts = 3

[[check]] # the only one
name = 'due'
";

fn schedule_of(definition: &str) -> Schedule {
    read(definition, &[]).unwrap().assignment.schedule
}

#[test]
fn a_push_names_the_settings_that_it_replaces() {
    let pushed = schedule_of(DEFINITION);
    let earlier = Schedule {
        late_penalty: Some(10.0),
        attempts: Some(5),
        ..pushed.clone()
    };
    let note = pushed.note_on_replacing(&earlier, &zone()).unwrap();
    assert!(
        note.ends_with("has `late_penalty = 10`, `attempts = 5`."),
        "{note}"
    );

    assert_eq!(pushed.note_on_replacing(&pushed, &zone()), None);
    assert_eq!(
        pushed.note_on_replacing(&Schedule::default(), &zone()),
        None
    );
}

#[test]
fn a_time_without_an_offset_is_in_the_servers_zone() {
    let times = [
        ("2027-07-01T12:00:00Z", "2027-07-01T12:00:00Z"),
        ("'2027-07-01T12:00:00-04:00'", "2027-07-01T16:00:00Z"),
        ("2027-07-01T12:00:00", "2027-07-01T10:00:00Z"),
        ("2027-02-01 12:00", "2027-02-01T11:00:00Z"),
        ("'2027-02-01 12:00'", "2027-02-01T11:00:00Z"),
        ("2027-02-01", "2027-02-01T22:59:59.999Z"),
    ];
    for (written, meant) in times {
        let schedule = schedule_of(&format!("title = 'T'\ndue = {written}\n[[check]]"));
        assert_eq!(schedule.due, Some(time(meant)), "{written}");
    }
    assert_eq!(
        schedule_of(DEFINITION).opens,
        Some(time("2027-01-24T23:00:00Z"))
    );
}

#[test]
fn a_new_schedule_changes_only_its_own_lines() {
    let schedule = Schedule {
        due: Some(time("2027-02-08T11:00:00Z")),
        late_penalty: Some(12.5),
        attempts: None,
        ..schedule_of(DEFINITION)
    };
    let saved = format!("\u{feff}{}", DEFINITION.replace('\n', "\r\n"));
    assert_eq!(
        with_schedule(saved.as_bytes(), &schedule, &zone()).unwrap(),
        DEFINITION
            .replace("'2027-02-01'", "2027-02-08T12:00:00+01:00")
            .replace("attempts = 3", "late_penalty = 12.5")
    );

    let backwards = Schedule {
        closes: Some(time("2027-02-02T00:00:00Z")),
        ..schedule
    };
    let refusal = with_schedule(DEFINITION.as_bytes(), &backwards, &zone()).unwrap_err();
    assert_eq!(refusal.0, "The assignment closes before it is due.");
}

#[test]
fn a_shifted_time_keeps_its_hour_in_summer() {
    let shifted = schedule_of(DEFINITION).shifted(182, &zone());
    assert_eq!(shifted.due, Some(time("2027-08-02T21:59:59.999Z")));
    assert_eq!((shifted.closes, shifted.attempts), (None, Some(3)));
    assert!(shifted.shifted(u32::MAX, &zone()).due > shifted.due);
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn any_schedule_is_read_back_as_it_was_written(
        opens in option::of(1_700_000_000_000..1_800_000_000_000_i64),
        due in option::of(1_800_000_000_000..1_900_000_000_000_i64),
        closes in option::of(1_900_000_000_000..2_000_000_000_000_i64),
        late_penalty in option::of(0.0..100.0),
        attempts in option::of(1..50_u32),
        counts in prop_oneof![Just(Counting::Best), Just(Counting::Last)],
        definition in prop_oneof![Just(DEFINITION), Just("check = [{}]\ntitle = 'T'")],
    ) {
        let [opens, due, closes] = [opens, due, closes].map(|ms| ms.map(Timestamp::from_millis));
        let schedule = Schedule { opens, due, late_penalty, closes, attempts, counts };
        let written = with_schedule(definition.as_bytes(), &schedule, &zone()).unwrap();
        prop_assert_eq!(schedule_of(&written), schedule);
    }
}
