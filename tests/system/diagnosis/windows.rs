//! Verdicts on one-sided communication.

use super::verdicts::check_twins;

#[test]
fn one_sided_mistakes_are_found_and_their_twins_are_not_accused() {
    check_twins("windows.c", 15);
}
