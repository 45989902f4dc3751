//! The images that running jobs have written so far.

use std::collections::HashMap;
use std::sync::Mutex;

use skep_model::{JobFile, JobId};
use skep_store::Lease;

use crate::support::lock;

/// Only this many of a job's newest images are kept.
const MAX_IMAGES: usize = 100;

/// No row refers to these images yet, so each has a lease on its content.
#[derive(Default)]
pub(crate) struct LiveImages(Mutex<HashMap<JobId, Vec<(JobFile, Lease)>>>);

impl LiveImages {
    pub fn add(&self, job: JobId, files: Vec<JobFile>, lease: &Lease) {
        let mut all = lock(&self.0);
        let images = all.entry(job).or_default();
        for image in files
            .into_iter()
            .filter(|file| file.path.image_type().is_some())
            .take(MAX_IMAGES)
        {
            images.retain(|(earlier, _)| earlier.path != image.path);
            images.push((image, lease.clone()));
        }
        images.drain(..images.len().saturating_sub(MAX_IMAGES));
    }

    pub fn forget(&self, job: JobId) {
        lock(&self.0).remove(&job);
    }

    /// Returns the job's images, with the newest last.
    pub fn of(&self, job: JobId) -> Vec<JobFile> {
        let all = lock(&self.0);
        all.get(&job)
            .into_iter()
            .flatten()
            .map(|(image, _)| image.clone())
            .collect()
    }
}
