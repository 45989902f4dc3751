//! Buffers in use, overlaps, the states of requests, and signatures.

use super::verdicts::check_twins;

#[test]
fn misused_requests_and_buffers_are_found() {
    check_twins("requests.c", 20);
}
