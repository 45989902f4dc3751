//! How uploaded code is compiled, and when a build is reused.

mod legacy_code;
mod mpis;
mod projects;
mod reuse;
