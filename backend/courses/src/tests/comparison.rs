//! Comparing output.

use proptest::collection::vec;
use proptest::prelude::*;
use skep_model::{Cause, Outcome};

use super::{check, output, seeded, succeeded};
use crate::judging::{NoOutput, judge};
use crate::{Check, Difference, Failure};

fn compare(check: &Check, printed: &[&str], expected: &[&str]) -> Option<Failure> {
    judge(
        check,
        &check.runs(1)[0],
        &succeeded(printed),
        Some(&output(expected)),
    )
}

fn passes(check: &Check, printed: &str, expected: &str) -> bool {
    compare(check, &[printed], &[expected]).is_none()
}

#[test]
fn only_white_space_at_the_ends_is_ignored() {
    let exact = check("");
    assert!(passes(&exact, "a \t\r\n\r\nb\r\n\n \n", "a\n\nb"));
    assert!(compare(&exact, &["a", "", "b"], &["a\nb\n"]).is_none());
    for wrong in [
        " a\nb", "\na\nb", "a\n\nb", "a\nb\nb", "a", "b\na", "A\nb", "",
    ] {
        assert!(!passes(&exact, wrong, "a\nb"), "{wrong:?}");
    }
}

#[test]
fn numbers_are_compared_within_the_tolerance() {
    let tolerant = check("tolerance = 1e-6");
    let cases = [
        ("sum=1.5000001, n=3", "sum=1.5, n=3", true),
        ("0.123457", "0.123456", true),
        ("0.123458", "0.123456", false),
        ("1000000900", "1e9", true),
        ("1000001100", "1e9", false),
        ("   x =   0.15000000D+01", "x = 1.5", true),
        ("[-0.0000001,  +.5]", "[ 0.0000000, 0.5]", true),
        ("-1.5", "1.5", false),
        ("x-1.5", "x+1.5", false),
        ("1e-3", "1e3", false),
        ("1 2", "12", false),
        ("-nan", "NaN", true),
        ("nan", "1.5", false),
        ("1.5", "nan", false),
        ("+Infinity", "inf", true),
        ("-inf", "inf", false),
        ("1e308", "inf", false),
        ("inf", "1e308", false),
        ("Information", "information", false),
        ("hash a100000001", "hash a100000000", false),
        ("Sum=1.5", "sum=1.5", false),
        ("π ≈ 3.1415927.", "π ≈ 3.1415926.", true),
    ];
    for (printed, expected, is_right) in cases {
        assert_eq!(passes(&tolerant, printed, expected), is_right, "{printed}");
    }
}

#[test]
fn a_failure_says_where_the_output_differs() {
    let cases: [(&str, &[&str], &str); 10] = [
        ("", &["a 1", "c 2"], "line 2 of the output differs."),
        ("", &[], "the output is empty."),
        (
            "",
            &["a 1"],
            "the output ends before line 2, and more was expected.",
        ),
        (
            "",
            &["a 1", "b 2", "c"],
            "line 3 of the output is one too many.",
        ),
        (
            "",
            &["a  1"],
            "line 1 of the output differs. Only the spaces differ.",
        ),
        (
            "",
            &["b 2", "a 1"],
            "The right lines are there, but not in the expected places.",
        ),
        (
            "tolerance = 0.1",
            &["a 1.2"],
            "A number is off by more than 0.1.",
        ),
        (
            "order = 'any'",
            &["b 2"],
            "an expected line is missing from the output.",
        ),
        (
            "order = 'any'",
            &["b 2\n\nb 2\na 1"],
            "line 3 of the output is one too many.",
        ),
        (
            "order = 'rank'",
            &["a 1\nb 2"],
            "line 2 of rank 0's output is one too many.",
        ),
    ];
    for (keys, printed, cause) in cases {
        let failure = compare(
            &check(&format!("ranks = 2\n{keys}")),
            printed,
            &["a 1", "b 2"],
        )
        .unwrap();
        assert!(
            failure.message.starts_with("With 2 ranks, ") && failure.message.ends_with(cause),
            "{}",
            failure.message
        );
    }

    let failure = compare(&check("order = 'rank'"), &["a", "x\ny"], &["a", "x\nz"]).unwrap();
    let difference = Difference {
        rank: Some(1),
        line: Some(2),
        expected: Some("z".into()),
        actual: Some("y".into()),
    };
    assert_eq!(failure.difference, Some(difference));
}

#[test]
fn expect_and_a_checker_replace_the_solutions_output() {
    assert!(passes(&check("expect = 42"), "42\n", "41"));
    assert!(!passes(&check("expect = 42"), "41\n", "41"));
    assert!(passes(&check("checker = 'judge.py'"), "anything", "41"));
}

#[test]
fn the_run_must_succeed_and_leave_its_output() {
    let check = check("output_file = 'sum.txt'");
    let message = |observed| {
        judge(&check, &check.runs(1)[0], observed, None)
            .unwrap()
            .message
    };

    let mut crashed = succeeded(&["42"]);
    crashed.outcome = Outcome::new(Cause::Signal, "Rank 0 crashed.");
    assert_eq!(
        message(&crashed),
        "With 1 rank, the run failed. Rank 0 crashed."
    );
    let mut silent = succeeded(&[]);
    silent.output = Err(NoOutput::FileMissing);
    assert_eq!(
        message(&silent),
        "With 1 rank, the program did not write the file sum.txt."
    );
}

#[test]
fn excerpts_are_short_and_show_the_place_that_differs() {
    let long = "é".repeat(50_000);
    let check = check("");
    let mut observed = succeeded(&[&format!("{long}wrong{long}")]);
    observed.errors = format!("{long}last words");
    let expected = output(&[&format!("{long}right{long}")]);
    let failure = judge(&check, &check.runs(1)[0], &observed, Some(&expected)).unwrap();

    assert!(format!("{failure:?}").len() < 10_000);
    assert!(failure.errors.ends_with("last words"));
    let difference = failure.difference.unwrap();
    assert!(difference.actual.unwrap().contains("wrong"));
    assert!(difference.expected.unwrap().contains("right"));
}

/// Comparing each line with each other would take many minutes here.
#[test]
fn a_large_noisy_table_is_paired_in_any_order() {
    let line = |index: u32, noise: f64| {
        format!(
            "{:.9} {} {:.9}\n",
            1.0 + noise,
            index % 7,
            f64::from(index) - noise
        )
    };
    let expected: String = (0..50_000).map(|index| line(index, 0.0)).collect();
    let printed: String = (0..50_000)
        .rev()
        .map(|index| line(index, f64::from(index % 5) * 1e-7))
        .collect();
    let check = check("order = 'any'\ntolerance = 1e-6");
    assert!(passes(&check, &printed, &expected));

    let failure = compare(&check, &[&printed.replacen(" 0 ", " 1 ", 1)], &[&expected]).unwrap();
    assert_eq!(
        failure.difference.unwrap().expected.unwrap(),
        line(49_994, 0.0).trim_end()
    );
}

/// Tries every way to pair the rows. Their numbers are tenths, and may be one tenth apart.
fn can_be_paired(printed: &[[u8; 2]], expected: &[[u8; 2]]) -> bool {
    let Some((first, rest)) = printed.split_first() else {
        return expected.is_empty();
    };
    (0..expected.len()).any(|index| {
        let mut others = expected.to_vec();
        let partner = others.remove(index);
        (0..2).all(|column| first[column].abs_diff(partner[column]) <= 1)
            && can_be_paired(rest, &others)
    })
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn any_order_passes_exactly_if_the_lines_can_be_paired(
        rows in vec(([0..4_u8, 0..4_u8], [0..4_u8, 0..4_u8]), 1..7),
    ) {
        let (printed, expected): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        let text = |rows: &[[u8; 2]]| -> String {
            rows.iter().map(|[x, y]| format!("at 0.{x}, 0.{y}\n")).collect()
        };
        let check = check("order = 'any'\ntolerance = 0.1");
        let has_passed = passes(&check, &text(&printed), &text(&expected));
        prop_assert_eq!(has_passed, can_be_paired(&printed, &expected));
    }

    #[test]
    fn any_text_matches_itself_with_other_spacing(text in "[-+.0-9eDnaif é,\n]{0,30}") {
        let spaced = format!("\t{}", text.replace(' ', "  "));
        prop_assert!(passes(&check("tolerance = 0"), &spaced, &text));
    }
}
