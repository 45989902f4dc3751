//! Makes and compares the secrets in tokens and links.

/// Returns 192 random bits, behind a prefix that says what they open.
pub fn new_secret(kind: &str) -> String {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).expect("Linux always has random numbers");
    format!("skep_{kind}_{}", hex::encode(bytes))
}

/// Compares in constant time.
pub fn is_same_secret(one: &str, other: &str) -> bool {
    blake3::hash(one.as_bytes()) == blake3::hash(other.as_bytes())
}
