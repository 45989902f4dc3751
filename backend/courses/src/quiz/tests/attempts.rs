//! Dealing, answering, marking and revising.

use skep_model::Timestamp;

use super::questions;
use crate::Schedule;
use crate::quiz::numbers::read_number;
use crate::quiz::{Disclosure, Paper, Reveal, Sheet, revise, statistics};
use crate::rest::QuizAnswer;

fn paper(gift: &str, random: impl FnMut() -> u64) -> Paper {
    let questions = questions(gift);
    Paper {
        sheet: Sheet::deal(&questions, random),
        questions,
    }
}

/// Deals the questions and the choices in reverse.
fn reversed(gift: &str) -> Paper {
    let mut next = u64::MAX;
    paper(gift, || {
        next -= 1;
        next
    })
}

fn answer(question: u32, choices: &[u32], text: &str) -> QuizAnswer {
    QuizAnswer {
        question,
        choices: choices.to_vec(),
        text: text.to_owned(),
    }
}

fn points(key: &str, choices: &[u32], text: &str) -> f64 {
    let mut paper = paper(&format!("Q {{{key}}}"), || 0);
    paper.answer(&answer(1, choices, text)).unwrap();
    paper.sheet.points(&paper.questions)
}

#[test]
fn choices_earn_their_weights_and_never_less_than_nothing() {
    let key = "~%33.33%a ~%33.33%b ~%33.33%c ~%-50%d";
    let chosen: [&[u32]; 5] = [&[1, 2, 3], &[1, 1, 1], &[1, 2, 3, 4], &[4], &[]];

    assert_eq!(
        chosen.map(|choices| points(key, choices, "")),
        [1.0, 0.3333, 0.4999, 0.0, 0.0]
    );
    assert_eq!([1, 2].map(|choice| points("F", &[choice], "")), [0.0, 1.0]);
}

#[test]
fn typed_answers_are_taken_kindly() {
    for (key, typed, earned) in [
        ("=MPI_Send", "  mpi_send ", 1.0),
        ("=MPI_Send", "MPI_Sendrecv", 0.0),
        ("=rank zero", "Rank   Zero", 1.0),
        ("=a*b*a", "a-b-a", 1.0),
        ("=a*a", "a", 0.0),
        (r"=int \*", "int *", 1.0),
        (r"=int \*", "int x", 0.0),
        ("=a =%50%*", "", 0.0),
        ("#0.7:0.1", "0,8", 1.0),
        ("#0.7:0.1", "-0.7", 0.0),
        ("#=2 =%50%1..3", "3", 0.5),
        ("#1e-20", "0", 0.0),
    ] {
        assert_eq!(points(key, &[], typed), earned, "{key}: {typed}");
    }
}

#[test]
fn a_number_is_read_only_if_it_has_one_meaning() {
    for typed in [
        "1234.5",
        "1234,5",
        "1,234.5",
        "1.234,5",
        "1 234,5",
        "+1.2345E3",
        "2469/2",
    ] {
        assert_eq!(read_number(typed), Ok(1234.5), "{typed}");
    }
    assert_eq!(
        ["0,125", "1,000,000", "\u{2212}2"].map(read_number),
        [Ok(0.125), Ok(1e6), Ok(-2.0)]
    );
    for typed in ["1,024", "1 2", "1,2,3", "NaN", "inf", "1/0", "8 bytes", "."] {
        assert!(read_number(typed).is_err(), "{typed}");
    }
}

#[test]
fn an_unmarked_paper_is_the_same_whatever_the_key_is() {
    let one = reversed("::Hint::Q {=a#Yes ~b ####Because}\n\nR {T}\n\nS {#1}\n\nU {=x}");
    let other = reversed("Q {~%50%a =b}\n\nR {F}\n\nS {#=2:1 =3}\n\nU {=y =z}");

    assert_eq!(
        one.view(Disclosure::Questions),
        other.view(Disclosure::Questions)
    );
    assert_ne!(
        one.view(Disclosure::Marking),
        other.view(Disclosure::Marking)
    );
}

#[test]
fn questions_are_shuffled_between_descriptions_and_answered_by_their_place() {
    let mut paper = reversed("A {T}\n\nB {=right ~wrong}\n\nText\n\nC {#1}\n\nD {T}");
    paper.answer(&answer(1, &[2], "")).unwrap();
    paper.answer(&answer(4, &[], "1,000")).unwrap();

    let view = paper.view(Disclosure::Marking);
    let order: Vec<&str> = view.iter().map(|question| question.text.as_str()).collect();
    assert_eq!(order, ["B", "A", "Text", "D", "C"]);
    assert_eq!(view[0].marking.as_ref().unwrap().right_choices, [2]);
    assert_eq!(paper.sheet.share(&paper.questions), 0.25);
    assert!(
        paper
            .check_numbers()
            .unwrap_err()
            .0
            .starts_with("Question 4: \"1,000\"")
    );
    for wrong in [
        answer(0, &[], ""),
        answer(5, &[], ""),
        answer(1, &[0], ""),
        answer(1, &[1, 2], ""),
        answer(1, &[], "right"),
        answer(4, &[1], ""),
    ] {
        assert!(paper.answer(&wrong).is_err(), "{wrong:?}");
    }
}

#[test]
fn a_new_key_reaches_only_questions_that_are_asked_as_before() {
    let mut paper = paper(
        "Key {=a ~b}\n\nWords {=a ~b}\n\nChoices {=a ~b}\n\nTyped {=a}",
        || 0,
    );
    for given in [
        answer(1, &[2], ""),
        answer(2, &[2], ""),
        answer(3, &[2], ""),
        answer(4, &[], "B"),
    ] {
        paper.answer(&given).unwrap();
    }
    let before = paper.view(Disclosure::Questions);
    let present =
        questions("Typed {=a =b}\n\nKey {=b ~a}\n\nOther words {~a =b}\n\nChoices {~a =b ~c}");

    revise(&mut paper.questions, &present);

    assert_eq!(paper.view(Disclosure::Questions), before);
    let earned = paper
        .view(Disclosure::Marking)
        .into_iter()
        .map(|question| question.marking.unwrap().points);
    assert_eq!(earned.collect::<Vec<_>>(), [1.0, 0.0, 0.0, 1.0]);
}

#[test]
fn the_question_that_most_got_wrong_comes_first() {
    let papers = ["b", " B", "a"].map(|typed| {
        let mut paper = paper("Easy {T}\n\nHard {=a}", || 0);
        paper.answer(&answer(1, &[1], "")).unwrap();
        paper.answer(&answer(2, &[], typed)).unwrap();
        paper
    });

    let results = statistics(
        &papers[0].questions,
        papers
            .iter()
            .map(|paper| (&paper.questions[..], &paper.sheet)),
    );

    let hardest = &results[0];
    assert_eq!((hardest.number, hardest.students, hardest.right), (2, 3, 1));
    assert_eq!(
        (
            hardest.wrong_answers[0].text.as_str(),
            hardest.wrong_answers[0].students
        ),
        ("b", 2)
    );
}

#[test]
fn by_default_answers_are_shown_only_when_they_can_earn_nothing() {
    let at = Timestamp::from_millis;
    let shows = |schedule: &Schedule, may_go_on, now| {
        Reveal::default()
            .refusal(schedule, may_go_on, at(now))
            .is_none()
    };
    let limited = Schedule {
        attempts: Some(2),
        ..Schedule::default()
    };
    let due = Schedule {
        due: Some(at(10)),
        ..limited.clone()
    };
    let late = Schedule {
        late_penalty: Some(10.0),
        closes: Some(at(20)),
        ..due.clone()
    };

    assert!(!shows(&Schedule::default(), true, 99));
    assert_eq!(
        [true, false].map(|may_go_on| shows(&limited, may_go_on, 0)),
        [false, true]
    );
    assert_eq!([10, 11].map(|now| shows(&due, false, now)), [false, true]);
    assert_eq!([20, 21].map(|now| shows(&late, false, now)), [false, true]);
}
