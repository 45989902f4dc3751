//! The secrets with which a job's processes recognise each other over TCP.

use std::io;

/// Returns `BYTES` random bytes in hexadecimal.
pub(crate) fn generate<const BYTES: usize>() -> io::Result<String> {
    let mut secret = [0; BYTES];
    getrandom::fill(&mut secret).map_err(io::Error::other)?;
    Ok(hex::encode(secret))
}

/// Compares two secrets by their hashes, because hashes are compared in constant time.
pub(crate) fn matches(given: &str, expected: &str) -> bool {
    blake3::hash(given.as_bytes()) == blake3::hash(expected.as_bytes())
}
