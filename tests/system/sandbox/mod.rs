//! What a job cannot reach or use up.

mod gpus;
mod isolation;
mod mounts;
mod networks;
mod reuse;
mod runaways;
