//! Reads an assignment from its stored folder, and saves it.

use std::fs::File;
use std::io::{self, Read};

use jiff::tz::TimeZone;
use skep_courses::assignment::{
    CHECKER_FOLDER, DATA_FOLDER, DEFINITION_FILE, Folder, SOLUTION_FOLDER, read_folder,
    with_schedule,
};
use skep_courses::rest::AssignmentView;
use skep_courses::{Assignment, Schedule, Slug};
use skep_model::{Action, FilePath, JobFile, User, overlay};
use skep_store::{AssignmentRecord, Blobs, Lease};

use super::Assignments;
use crate::courses::lookup::CourseAccess;
use crate::support::secrets::new_secret;
use crate::support::{blocking, now};
use crate::{Error, Result};

const MAX_ASSIGNMENTS: usize = 500;

struct StoredFolder {
    blobs: Blobs,
    files: Vec<JobFile>,
}

impl Folder for StoredFolder {
    fn paths(&self) -> Vec<FilePath> {
        self.files
            .iter()
            .map(|file| file.path.clone())
            .filter(|path| !path.is_folder_mark())
            .collect()
    }

    fn read(&self, path: &FilePath, max_bytes: u64) -> io::Result<Vec<u8>> {
        let file = self
            .files
            .iter()
            .find(|file| file.path == *path)
            .ok_or(io::ErrorKind::NotFound)?;
        let mut bytes = Vec::new();
        File::open(self.blobs.path(&file.digest))?
            .take(max_bytes)
            .read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

/// Returns a hash of all that decides a hand-in's results. The task, the starter and the schedule
/// are not part of it, so changing those runs nothing again.
pub(super) fn fingerprint(assignment: &Assignment, files: &[JobFile]) -> Result<String> {
    let matters = |file: &&JobFile| {
        [SOLUTION_FOLDER, DATA_FOLDER, CHECKER_FOLDER]
            .iter()
            .any(|folder| file.path.beneath(folder).is_some())
    };
    let mut contents: Vec<_> = files
        .iter()
        .filter(matters)
        .map(|file| (&file.path, &file.digest))
        .collect();
    contents.sort();
    let json = serde_json::to_vec(&(&assignment.setup, &assignment.checks, contents))
        .map_err(Error::internal)?;
    Ok(blake3::hash(&json).to_string())
}

impl Assignments {
    pub(super) async fn stored_file(
        &self,
        lease: &Lease,
        path: FilePath,
        bytes: Vec<u8>,
    ) -> Result<JobFile> {
        let executable = bytes.starts_with(b"#!");
        let content = self.grader.services.keep_content(lease, bytes).await?;
        Ok(JobFile {
            path,
            digest: content.digest,
            size: content.size,
            executable,
            modified_at: None,
        })
    }

    /// Returns the assignment that these files make, which has no id yet, and notes for its teacher.
    pub(super) async fn read(
        &self,
        access: &CourseAccess,
        name: Slug,
        files: &[JobFile],
    ) -> Result<(AssignmentRecord, Vec<String>)> {
        let folder = StoredFolder {
            blobs: self.store.blobs.clone(),
            files: files.to_vec(),
        };
        let read = blocking(move || Ok(read_folder(&folder, &TimeZone::system())?)).await?;
        let record = AssignmentRecord {
            id: 0,
            course_id: access.course.id,
            name,
            fingerprint: fingerprint(&read.assignment, files)?,
            definition: read.assignment,
            seed_secret: new_secret("seed"),
            pushed_at: now(),
        };
        Ok((record, read.notes))
    }

    /// Refuses a name under which the course cannot get a new assignment.
    pub(super) async fn check_new_name(&self, access: &CourseAccess, name: &Slug) -> Result<()> {
        if self.store.has_quiz(access.course.id, name.as_str()).await? {
            return Err(Error::NameTaken(format!(
                "The course has a quiz \"{name}\". Give the assignment another name."
            )));
        }
        if self.store.assignments(access.course.id).await?.len() >= MAX_ASSIGNMENTS {
            return Err(Error::OverQuota(format!(
                "A course may have {MAX_ASSIGNMENTS} assignments. Delete one first."
            )));
        }
        Ok(())
    }

    /// Adds an assignment that ships with Skep, unless the course has something of that name. Skep's
    /// own tests have run its solution.
    pub(crate) async fn install(
        &self,
        actor: &User,
        access: &CourseAccess,
        name: &str,
        contents: Vec<(FilePath, Vec<u8>)>,
    ) -> Result<()> {
        let course = access.course.id;
        if self.store.assignment_named(course, name).await?.is_some()
            || self.store.has_quiz(course, name).await?
        {
            return Ok(());
        }

        let lease = self.store.blobs.lease();
        let mut files = Vec::new();
        for (path, bytes) in contents {
            files.push(self.stored_file(&lease, path, bytes).await?);
        }
        let (record, _) = self.read(access, name.parse()?, &files).await?;
        self.store.save_assignment(&record, &files, actor).await?;
        Ok(())
    }

    pub(crate) async fn copy_all(
        &self,
        actor: &User,
        from: &CourseAccess,
        to: &CourseAccess,
        shift_days: u32,
    ) -> Result<()> {
        for original in self.store.assignments(from.course.id).await? {
            let schedule = original
                .definition
                .schedule
                .shifted(shift_days, &TimeZone::system());
            self.save_with_schedule(actor, to, original, schedule)
                .await?;
        }
        Ok(())
    }

    /// Changes the assignment's times and attempts, in its `assignment.toml` too. Grades follow at once.
    pub async fn reschedule(
        &self,
        actor: &User,
        course: &str,
        name: &str,
        schedule: Schedule,
    ) -> Result<AssignmentView> {
        let (access, assignment) = self.find(actor, Action::Change, course, name).await?;
        self.save_with_schedule(actor, &access, assignment, schedule)
            .await?;
        self.grader.changes.send_replace(());
        self.get(actor, course, name, false).await
    }

    async fn save_with_schedule(
        &self,
        actor: &User,
        target: &CourseAccess,
        original: AssignmentRecord,
        schedule: Schedule,
    ) -> Result<()> {
        let lease = self.store.blobs.lease();
        let files = self
            .contents
            .hold_verified(&lease, self.store.assignment_files(original.id).await?)
            .await?;
        let definition = files
            .iter()
            .find(|file| file.path.as_str() == DEFINITION_FILE);
        let definition = definition
            .ok_or_else(|| Error::NotFound(format!("assignment \"{}\" any more", original.name)))?;
        let text = with_schedule(
            &tokio::fs::read(self.store.blobs.path(&definition.digest)).await?,
            &schedule,
            &TimeZone::system(),
        )?;
        let rewritten = self
            .stored_file(&lease, definition.path.clone(), text.into_bytes())
            .await?;
        let files = overlay(files, &[rewritten]);

        // Reading the folder again refuses a schedule that makes no sense. The checks stay exactly
        // as they were accepted, even if this release would read them differently.
        let (read, _) = self.read(target, original.name, &files).await?;
        let record = AssignmentRecord {
            definition: Assignment {
                schedule: read.definition.schedule,
                ..original.definition
            },
            fingerprint: original.fingerprint,
            ..read
        };
        self.store.save_assignment(&record, &files, actor).await?;
        Ok(())
    }
}
