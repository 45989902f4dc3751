//! Decides which version of each file a job starts with. The newer one wins.

use std::collections::{BTreeMap, HashMap};

use skep_model::words::{count, join};
use skep_model::{FilePath, JobFile, JobId, Timestamp, overlay};

/// The job that is about to start.
pub(super) struct Heir {
    pub uploads: Vec<JobFile>,
    pub built: Vec<JobFile>,
    pub submitted_at: Timestamp,
}

/// What a job that has ended leaves to those that depend on it.
pub(super) struct Legacy {
    pub job: JobId,
    /// What it wrote, and what it had inherited itself.
    pub files: Vec<JobFile>,
    /// What was uploaded with it.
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

/// Returns the files that the heir gets from the others, and notes on that for its owner.
pub(super) fn merge(heir: &Heir, legacies: &[Legacy]) -> (Vec<JobFile>, Vec<String>) {
    let (mut newest, mut notes) = newest_versions(legacies);
    let built = by_path(&heir.built);
    newest.retain(|path, _| !built.contains_key(path));

    let earlier_uploads: HashMap<JobId, _> = legacies
        .iter()
        .map(|legacy| (legacy.job, by_path(&legacy.uploads)))
        .collect();
    let mut older = Vec::new();
    let mut newer = Vec::new();
    for upload in &heir.uploads {
        let Some(&(job, written)) = newest
            .get(&upload.path)
            .filter(|(_, it)| it.digest != upload.digest)
        else {
            continue;
        };
        // What that job started from is older than what it made of it, whenever it was uploaded again.
        let was_its_start = earlier_uploads[&job]
            .get(&upload.path)
            .is_some_and(|earlier| earlier.digest == upload.digest);
        let uploaded_at = upload
            .modified_at
            .unwrap_or(heir.submitted_at)
            .min(heir.submitted_at);
        if was_its_start || Some(uploaded_at) <= written.modified_at {
            older.push(&upload.path);
        } else {
            newer.push(&upload.path);
            newest.remove(&upload.path);
        }
    }
    if !older.is_empty() {
        notes.push(format!(
            "It starts with an earlier job's version of {}, which is newer than the uploaded one.",
            some_of(&older)
        ));
    }
    if !newer.is_empty() {
        notes.push(format!("It starts with the uploaded version of {}, which is newer than the one that an earlier job wrote.", some_of(&newer)));
    }

    // Two jobs may have used one name for a file and for a folder.
    let mut files = Vec::new();
    let mut givers = Vec::new();
    for legacy in legacies {
        let own = newest.values().filter(|(job, _)| *job == legacy.job);
        let own: Vec<JobFile> = own.map(|(_, file)| (*file).clone()).collect();
        givers.extend((!own.is_empty()).then_some(legacy.job));
        files = overlay(files, &own);
    }

    let is_edited = |upload: &JobFile| {
        let mut earlier = earlier_uploads
            .values()
            .filter_map(|uploads| uploads.get(&upload.path));
        earlier.any(|earlier| earlier.digest != upload.digest)
    };
    if heir.uploads.iter().any(is_edited) {
        backdate_programs(&mut files, heir);
    }
    let real_files = files
        .iter()
        .filter(|file| !file.path.is_folder_mark())
        .count();
    if real_files > 0 {
        let jobs = if givers.len() == 1 { "job" } else { "jobs" };
        givers.truncate(10);
        notes.insert(
            0,
            format!(
                "It starts with {} from {jobs} {}.",
                count(real_files as u64, "file"),
                join(&givers)
            ),
        );
    }
    (files, notes)
}

type Versions<'a> = BTreeMap<&'a FilePath, (JobId, &'a JobFile)>;

fn newest_versions(legacies: &[Legacy]) -> (Versions<'_>, Vec<String>) {
    let mut newest = Versions::new();
    let mut contested = BTreeMap::new();
    for legacy in legacies {
        for file in &legacy.files {
            let best = newest.entry(&file.path).or_insert((legacy.job, file));
            let is_contested = best.1.digest != file.digest;
            if file.modified_at >= best.1.modified_at {
                *best = (legacy.job, file);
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
fn backdate_programs(files: &mut [JobFile], heir: &Heir) {
    const MARGIN_MS: i64 = 3_600_000;
    let times = heir.uploads.iter().filter_map(|upload| upload.modified_at);
    let oldest = times.fold(heir.submitted_at, Timestamp::min);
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

    fn heir(uploads: Vec<JobFile>) -> Heir {
        Heir {
            uploads,
            built: vec![file("program", 9, 0)],
            submitted_at: Timestamp::from_millis(100),
        }
    }

    fn legacy(job: i64, files: Vec<JobFile>, uploads: Vec<JobFile>) -> Legacy {
        Legacy {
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
            &heir(uploads),
            &[legacy(1, results, vec![file("sent again", 1, 10)])],
        );

        assert_eq!(files, [file("sent again", 2, 50), file("stale", 2, 50)]);
        assert!(
            notes[2].contains("the uploaded version of \"edited\""),
            "{notes:?}"
        );
    }

    #[test]
    fn the_newer_of_two_jobs_results_wins() {
        let first = legacy(
            1,
            vec![file("both", 1, 20), file("name", 1, 20)],
            Vec::new(),
        );
        let second = legacy(
            2,
            vec![file("both", 2, 10), file("name/inner", 2, 30)],
            Vec::new(),
        );
        let (files, notes) = merge(&heir(Vec::new()), &[first, second]);

        assert_eq!(files, [file("both", 1, 20), file("name/inner", 2, 30)]);
        assert!(notes[1].contains("is from job 1"), "{notes:?}");
    }

    #[test]
    fn compiled_files_are_older_than_sources_that_were_edited() {
        let earlier = legacy(1, vec![file("main.o", 1, 90)], vec![file("main.c", 1, 10)]);
        let (files, _) = merge(&heir(vec![file("main.c", 2, 20)]), &[earlier]);
        assert!(files[0].modified_at < Some(Timestamp::from_millis(20)));
    }
}
