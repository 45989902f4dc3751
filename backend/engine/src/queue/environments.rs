//! Catches up with what has happened to a job's environment between its planning and its submission.

use skep_model::{JobId, Plan};
use skep_queue::{EnvironmentEnd, Queue};
use skep_store::Store;

use crate::{Error, Result};

/// Returns the job that was building the plan's environment and its result, if that job has ended
/// since. It refuses a plan whose environment is gone.
pub(super) async fn missed_environment_end(
    store: &Store,
    queue: &Queue,
    plan: &Plan,
) -> Result<Option<(JobId, EnvironmentEnd)>> {
    let given = match (&plan.given_environment, &plan.environment) {
        (Some(given), _) => given,
        (None, None) => return Ok(None),
        // The submission was taken for a repeat, and the job that it repeats has been deleted since.
        (None, Some(_)) => return Err(Error::environment_gone()),
    };
    let record = store.environment(given.id).await?;
    let Some(record) =
        record.filter(|record| record.manifest.is_none() || record.archive.is_some())
    else {
        return Err(Error::environment_gone());
    };

    let Some(builder) = plan.awaited_environment() else {
        return Ok(None);
    };
    let stored_end = record.built().map(Ok).or(record.failure.map(Err));
    let end = stored_end.or_else(|| queue.uncommitted_environment(builder));
    Ok(end.map(|end| (builder, end)))
}
