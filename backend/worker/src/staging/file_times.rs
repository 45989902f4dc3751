//! Decides the times that a task's files start with.
//!
//! A file keeps the time at which it was last written, so that `ls -t` finds the newest checkpoint.
//! Compiled files are the exception, since `make` goes by their times.

use skep_model::{JobFile, Task, Timestamp};

/// A node's clock may be this far behind the server's, and `make` warns of files from the future.
const CLOCK_SKEW_MS: i64 = 30_000;

fn is_makefile(file: &JobFile) -> bool {
    matches!(
        file.path.file_name(),
        "Makefile" | "makefile" | "GNUmakefile" | "CMakeLists.txt"
    )
}

/// Gives each of the task's uploaded and built files a time.
///
/// What the build made is newer than all uploads, so a script's `make` does not do everything
/// again. What came compiled is older than all of them, so `make` leaves no program from another
/// machine in place.
pub(super) fn assign(task: &mut Task) {
    let submitted_ms = task.submitted_at.millis();
    let default_time = Timestamp::from_millis(submitted_ms - 2 * CLOCK_SKEW_MS);
    let own_time = |file: &JobFile| {
        file.modified_at
            .unwrap_or(default_time)
            .min(task.submitted_at)
    };

    let upload_times_ms = task
        .files
        .iter()
        .filter(|file| !task.built.contains(&file.path))
        .map(|file| own_time(file).millis());
    let oldest_ms = upload_times_ms.clone().min().unwrap_or(submitted_ms);
    let before_uploads = Timestamp::from_millis(oldest_ms - CLOCK_SKEW_MS);
    let earliest_build_ms = submitted_ms - CLOCK_SKEW_MS;
    let after_uploads = Timestamp::from_millis(match upload_times_ms.max() {
        Some(newest_ms) => earliest_build_ms.max(newest_ms + 1),
        None => earliest_build_ms,
    });

    let uses_make = task.files.iter().any(is_makefile);
    for file in &mut task.files {
        let time = if task.built.contains(&file.path) {
            after_uploads
        } else if file.may_be_compiled() && (uses_make || file.modified_at.is_none()) {
            before_uploads
        } else {
            own_time(file)
        };
        file.modified_at = Some(time);
    }
}
