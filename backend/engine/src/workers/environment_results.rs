//! Reads what the build of an environment has left. A package's own code may have written those
//! files, so nothing in them is trusted.

use skep_model::records::PackedEnvironment;
use skep_model::{
    Cause, ENVIRONMENT_ARCHIVE_FILE, ENVIRONMENT_ERROR_FILE, ENVIRONMENT_MANIFEST_FILE,
    EnvironmentManifest, JobFile, Outcome, TaskEnd,
};
use skep_queue::TaskOutcome;
use skep_store::Blobs;
use tokio::io::AsyncReadExt;

use crate::Result;

const MAX_MANIFEST_BYTES: u64 = 1 << 20;
/// An outcome quotes this much of the solver's reason. The log has all of it.
const MAX_REASON_BYTES: u64 = 2000;
const MAX_WORD_BYTES: usize = 200;
const MAX_UNPACKED_BYTES: u64 = 1 << 42;

/// Replaces the files that the build made by the environment, or by the reason why there is none.
pub(super) async fn judge_environment(blobs: &Blobs, ended: &mut TaskOutcome) -> Result<()> {
    let files = std::mem::take(&mut ended.built);
    let named = |name: &str| files.iter().find(|file| file.path.as_str() == name);

    if let Some(failure) = &mut ended.build_failure {
        // A limit that was reached says more than what the solver made of that.
        let result = &ended.result;
        let has_given_up = matches!(result.ending, TaskEnd::Exited(_))
            && !result.out_of_memory
            && result.excess.is_none();
        if has_given_up && let Some(file) = named(ENVIRONMENT_ERROR_FILE) {
            let reason = printable(&read_start(blobs, file, MAX_REASON_BYTES).await?);
            if !reason.is_empty() {
                failure.message = reason;
            }
        }
        return Ok(());
    }

    if let Some((archive, manifest)) =
        named(ENVIRONMENT_ARCHIVE_FILE).zip(named(ENVIRONMENT_MANIFEST_FILE))
    {
        let json = read_start(blobs, manifest, MAX_MANIFEST_BYTES).await?;
        let manifest = serde_json::from_slice(&json).ok().filter(is_sound);
        ended.environment = manifest.map(|manifest| PackedEnvironment {
            archive: archive.content(),
            manifest,
        });
    }
    // If the files stayed on the node, the queue says why.
    if ended.environment.is_none() && ended.collected.left_behind.is_none() {
        let message = "The build left no archive, or no list of packages that can be read.";
        ended.build_failure = Some(Outcome::new(Cause::BuildFailed, message));
    }
    Ok(())
}

async fn read_start(blobs: &Blobs, file: &JobFile, max_bytes: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match tokio::fs::File::open(blobs.path(&file.digest)).await {
        Ok(content) => _ = content.take(max_bytes).read_to_end(&mut bytes).await?,
        // An error would only have the worker repeat its report for ever.
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
        Err(error) => return Err(error.into()),
    }
    Ok(bytes)
}

/// An outcome is printed in terminals, so it must have no escape sequences.
fn printable(bytes: &[u8]) -> String {
    let mut text = String::from_utf8_lossy(bytes).into_owned();
    text.retain(|character| character == '\n' || !character.is_control());
    text.trim().to_owned()
}

/// The names and the versions go into the recipes of notebooks, and from there to programs that have
/// a network. So none may pass for an option, a file or an address.
fn is_sound(manifest: &EnvironmentManifest) -> bool {
    let is_word = |word: &str| {
        let is_allowed =
            |character: char| character.is_ascii_alphanumeric() || "._-+!".contains(character);
        (1..=MAX_WORD_BYTES).contains(&word.len())
            && !word.starts_with(['-', '.'])
            && word.chars().all(is_allowed)
    };
    let packages = manifest.packages.iter().flat_map(|package| {
        [&package.name, &package.version]
            .into_iter()
            .chain(&package.build)
    });
    let mpi_parts = manifest.mpi.iter().flat_map(|mpi| mpi.splitn(2, '/'));
    let mut words = packages
        .chain(&manifest.python)
        .map(String::as_str)
        .chain(mpi_parts);
    words.all(is_word) && manifest.unpacked_bytes <= MAX_UNPACKED_BYTES
}
