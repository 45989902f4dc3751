//! Decides which version of each file a job starts with. The newer one wins.

use std::collections::{BTreeMap, HashMap};

use skep_model::words::{count, join};
use skep_model::{FilePath, JobFile, JobId, Timestamp, overlay};

/// The job that is about to start.
pub(crate) struct StartingJob {
    pub uploads: Vec<JobFile>,
    pub built: Vec<JobFile>,
    pub submitted_at: Timestamp,
}

/// What a job that has ended leaves to those that depend on it.
pub(crate) struct ParentFiles {
    pub job: JobId,
    /// The files that the job wrote, and those that it had inherited itself.
    pub files: Vec<JobFile>,
    /// The files that were uploaded with the job.
    pub uploads: Vec<JobFile>,
}

fn by_path(files: &[JobFile]) -> HashMap<&FilePath, &JobFile> {
    files.iter().map(|file| (&file.path, file)).collect()
}

fn some_of(paths: &[&FilePath]) -> String {
    match paths {
        [only] => format!("\"{only}\""),
        _ => format!(
            "\"{}\" and {}",
            paths[0],
            count(paths.len() as u64 - 1, "other file")
        ),
    }
}

/// Returns the files that the starting job gets from the others, and notes on that for its owner.
pub(crate) fn merge(
    starting: &StartingJob,
    parents_files: &[ParentFiles],
) -> (Vec<JobFile>, Vec<String>) {
    let (mut newest, mut notes) = newest_versions(parents_files);
    let built = by_path(&starting.built);
    newest.retain(|path, _| !built.contains_key(path));
    let earlier_uploads: UploadsByJob = parents_files
        .iter()
        .map(|parent_files| (parent_files.job, by_path(&parent_files.uploads)))
        .collect();
    notes.extend(yield_to_newer_uploads(
        &mut newest,
        starting,
        &earlier_uploads,
    ));

    // Two jobs may have used one name for a file and for a folder, so their files are laid over each other.
    let mut files = Vec::new();
    let mut givers = Vec::new();
    for parent_files in parents_files {
        let own = newest.values().filter(|(job, _)| *job == parent_files.job);
        let own: Vec<JobFile> = own.map(|(_, file)| (*file).clone()).collect();
        if !own.is_empty() {
            givers.push(parent_files.job);
        }
        files = overlay(files, &own);
    }

    let is_edited = |upload: &JobFile| {
        let mut earlier = earlier_uploads
            .values()
            .filter_map(|uploads| uploads.get(&upload.path));
        earlier.any(|earlier| earlier.digest != upload.digest)
    };
    if starting.uploads.iter().any(is_edited) {
        backdate_programs(&mut files, starting);
    }

    let file_count = files
        .iter()
        .filter(|file| !file.path.is_folder_mark())
        .count();
    if file_count > 0 {
        let jobs = if givers.len() == 1 { "job" } else { "jobs" };
        givers.truncate(10);
        notes.insert(
            0,
            format!(
                "It starts with {} from {jobs} {}.",
                count(file_count as u64, "file"),
                join(&givers)
            ),
        );
    }
    (files, notes)
}

type UploadsByJob<'a> = HashMap<JobId, HashMap<&'a FilePath, &'a JobFile>>;

/// Drops the versions that are older than the job's own uploads, and returns notes on which won.
fn yield_to_newer_uploads(
    newest: &mut Versions,
    starting: &StartingJob,
    earlier_uploads: &UploadsByJob,
) -> Vec<String> {
    let mut older = Vec::new();
    let mut newer = Vec::new();
    for upload in &starting.uploads {
        let Some(&(job, written)) = newest
            .get(&upload.path)
            .filter(|(_, written)| written.digest != upload.digest)
        else {
            continue;
        };
        // What that job started from is older than what it made of it, whenever it was uploaded again.
        let was_its_start = earlier_uploads[&job]
            .get(&upload.path)
            .is_some_and(|earlier| earlier.digest == upload.digest);
        let uploaded_at = upload
            .modified_at
            .unwrap_or(starting.submitted_at)
            .min(starting.submitted_at);
        if was_its_start || Some(uploaded_at) <= written.modified_at {
            older.push(&upload.path);
        } else {
            newer.push(&upload.path);
            newest.remove(&upload.path);
        }
    }

    let mut notes = Vec::new();
    if !older.is_empty() {
        notes.push(format!(
            "It starts with an earlier job's version of {}, which is newer than the uploaded one.",
            some_of(&older)
        ));
    }
    if !newer.is_empty() {
        notes.push(format!("It starts with the uploaded version of {}, which is newer than the one that an earlier job wrote.", some_of(&newer)));
    }
    notes
}

/// This maps each path to its newest version and the job that left that version.
type Versions<'a> = BTreeMap<&'a FilePath, (JobId, &'a JobFile)>;

fn newest_versions(parents_files: &[ParentFiles]) -> (Versions<'_>, Vec<String>) {
    let mut newest = Versions::new();
    let mut contested = BTreeMap::new();
    for parent_files in parents_files {
        for file in &parent_files.files {
            let best = newest.entry(&file.path).or_insert((parent_files.job, file));
            let is_contested = best.1.digest != file.digest;
            if file.modified_at >= best.1.modified_at {
                *best = (parent_files.job, file);
            }
            if is_contested {
                contested.insert(&file.path, best.0);
            }
        }
    }
    let note = contested.first_key_value().map(|(first, job)| {
let paths = Vec::from_iter(contested.keys().copied());
format!("The jobs that it depends on left different versions of {}. It starts with the newest, which for \"{first}\" is from job {job}.", some_of(&paths))
});
    (newest, Vec::from_iter(note))
}

/// A program that an earlier job compiled is newer than any source, and `make` would keep it even though
/// the sources have been edited since.
fn backdate_programs(files: &mut [JobFile], starting: &StartingJob) {
    const MARGIN_MS: i64 = 3_600_000;
    let times = starting
        .uploads
        .iter()
        .filter_map(|upload| upload.modified_at);
    let oldest = times.fold(starting.submitted_at, Timestamp::min);
    for file in files.iter_mut().filter(|file| file.may_be_compiled()) {
        file.modified_at = Some(Timestamp::from_millis(oldest.millis() - MARGIN_MS));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(path: &str, version: u8, modified_ms: i64) -> JobFile {
        JobFile {
            path: path.parse().unwrap(),
            digest: [version; 32].into(),
            size: 1,
            executable: false,
            modified_at: Some(Timestamp::from_millis(modified_ms)),
        }
    }

    fn starting(uploads: Vec<JobFile>) -> StartingJob {
        StartingJob {
            uploads,
            built: vec![file("program", 9, 0)],
            submitted_at: Timestamp::from_millis(100),
        }
    }

    fn parent_files(job: i64, files: Vec<JobFile>, uploads: Vec<JobFile>) -> ParentFiles {
        ParentFiles {
            job: JobId(job),
            files,
            uploads,
        }
    }

    #[test]
    fn the_newer_of_an_upload_and_a_result_wins() {
        let uploads = vec![
            file("edited", 1, 60),
            file("stale", 1, 40),
            file("sent again", 1, 60),
        ];
        let results = vec![
            file("edited", 2, 50),
            file("program", 2, 50),
            file("sent again", 2, 50),
            file("stale", 2, 50),
        ];
        let (files, notes) = merge(
            &starting(uploads),
            &[parent_files(1, results, vec![file("sent again", 1, 10)])],
        );

        assert_eq!(files, [file("sent again", 2, 50), file("stale", 2, 50)]);
        assert!(
            notes[2].contains("the uploaded version of \"edited\""),
            "{notes:?}"
        );
    }

    #[test]
    fn the_newer_of_two_jobs_results_wins() {
        let first = parent_files(
            1,
            vec![file("both", 1, 20), file("name", 1, 20)],
            Vec::new(),
        );
        let second = parent_files(
            2,
            vec![file("both", 2, 10), file("name/inner", 2, 30)],
            Vec::new(),
        );
        let (files, notes) = merge(&starting(Vec::new()), &[first, second]);

        assert_eq!(files, [file("both", 1, 20), file("name/inner", 2, 30)]);
        assert!(notes[1].contains("is from job 1"), "{notes:?}");
    }

    #[test]
    fn compiled_files_are_older_than_sources_that_were_edited() {
        let earlier = parent_files(1, vec![file("main.o", 1, 90)], vec![file("main.c", 1, 10)]);
        let (files, _) = merge(&starting(vec![file("main.c", 2, 20)]), &[earlier]);
        assert!(files[0].modified_at < Some(Timestamp::from_millis(20)));
    }
}
