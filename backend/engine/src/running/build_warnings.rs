//! Reads the warnings that the compilers' checks printed while a job was built.

use skep_diagnosis::build_checks::BuildWarning;
use skep_model::{JobId, Phase};
use skep_store::Store;

use crate::Result;

/// This much of the start of a log is searched.
const SEARCHED_BYTES: u64 = 1 << 20;

/// The build may be that of the job's group, or of an earlier job.
pub(crate) async fn build_warnings(store: &Store, id: JobId) -> Result<Vec<BuildWarning>> {
    let Some(job) = store.job(id).await?.filter(|job| job.plan.build.is_some()) else {
        return Ok(Vec::new());
    };
    let group = job.member.map(|member| member.array);
    let builder = job.build_reused_from.or(group).unwrap_or(id);

    let entries = store.logs.read(builder, 0, SEARCHED_BYTES).await?;
    let of_build = entries
        .into_iter()
        .filter(|(_, entry)| entry.phase == Phase::Build);
    let output: String = of_build.map(|(_, entry)| entry.chunk.text).collect();
    Ok(output.lines().filter_map(BuildWarning::parse).collect())
}
