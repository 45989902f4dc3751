//! Links the debug binary at a fixed address.
//!
//! The binary is also each of a job's helpers, so the tests start it tens of thousands of times.
//! Unoptimised, it has some 300,000 addresses for the loader to adjust, which is most of the cost
//! of a start. A release keeps its random address.

fn main() {
    println!("cargo::rerun-if-changed=backend/build.rs");

    let has = |name, value: &str| std::env::var(name).is_ok_and(|found| found == value);
    if has("PROFILE", "debug") && has("CARGO_CFG_TARGET_ENV", "gnu") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
