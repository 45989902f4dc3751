//! Reads what a job has written, and sends it to the server while the job runs and when it ends.

pub(crate) mod browse;
mod changes;
pub(crate) mod collect;
mod job_folders;
pub(crate) mod live_images;
mod upload;
