//! Assignments, their folders, and what their solutions print.

use skep_courses::{Assignment, Slug};
use skep_model::{Content, JobFile, Timestamp, User, UserId};
use sqlx::SqliteConnection;

use super::grades::{GradeCause, refresh_grades};
use crate::{Result, Store, file_rows, from_json, job_file, parse, to_json};

#[derive(Debug, Clone)]
pub struct AssignmentRecord {
    pub id: i64,
    pub course_id: i64,
    pub name: Slug,
    pub definition: Assignment,
    /// A hash of all that decides a hand-in's results.
    pub fingerprint: String,
    pub seed_secret: String,
    pub pushed_at: Timestamp,
}

/// Names one run of the solution.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct RunKey {
    pub check: String,
    pub ranks: u32,
    /// This is 0 for a check that has no seed.
    pub seed: u32,
}

struct Row {
    id: i64,
    course_id: i64,
    name: String,
    definition: String,
    fingerprint: String,
    seed_secret: String,
    pushed_at: i64,
}

impl Row {
    fn into_record(self) -> Result<AssignmentRecord> {
        Ok(AssignmentRecord {
            id: self.id,
            course_id: self.course_id,
            name: parse(&self.name)?,
            definition: from_json(&self.definition)?,
            fingerprint: self.fingerprint,
            seed_secret: self.seed_secret,
            pushed_at: Timestamp::from_millis(self.pushed_at),
        })
    }
}

impl Store {
    /// Lists a course's assignments in the order in which they were made.
    pub async fn assignments(&self, course: i64) -> Result<Vec<AssignmentRecord>> {
        let rows = sqlx::query_as!(
            Row,
            "SELECT id, course_id, name, definition, fingerprint, seed_secret, pushed_at
             FROM assignments WHERE course_id = ? ORDER BY id",
            course
        );
        rows.fetch_all(&self.readers)
            .await?
            .into_iter()
            .map(Row::into_record)
            .collect()
    }

    pub async fn assignment(&self, id: i64) -> Result<Option<AssignmentRecord>> {
        let row = sqlx::query_as!(
            Row,
            "SELECT id, course_id, name, definition, fingerprint, seed_secret, pushed_at
             FROM assignments WHERE id = ?",
            id
        );
        row.fetch_optional(&self.readers)
            .await?
            .map(Row::into_record)
            .transpose()
    }

    pub async fn assignment_named(
        &self,
        course: i64,
        name: &str,
    ) -> Result<Option<AssignmentRecord>> {
        let row = sqlx::query_as!(
            Row,
            "SELECT id, course_id, name, definition, fingerprint, seed_secret, pushed_at
             FROM assignments WHERE course_id = ? AND name = ?",
            course,
            name
        );
        row.fetch_optional(&self.readers)
            .await?
            .map(Row::into_record)
            .transpose()
    }

    /// Returns the files of an assignment's folder, sorted by path.
    pub async fn assignment_files(&self, id: i64) -> Result<Vec<JobFile>> {
        let rows = sqlx::query!(
            "SELECT path, digest, size, executable, modified_at FROM assignment_files
             WHERE assignment_id = ? ORDER BY path",
            id
        );
        let rows = rows.fetch_all(&self.readers).await?;
        rows.iter()
            .map(|row| {
                job_file(
                    &row.path,
                    &row.digest,
                    row.size,
                    row.executable,
                    row.modified_at,
                )
            })
            .collect()
    }

    /// Returns the size of the assignments that this user pushed last, apart from one of them.
    pub async fn assignment_bytes(&self, user: UserId, except: i64) -> Result<u64> {
        let bytes = sqlx::query_scalar!(
            r#"SELECT coalesce(sum(size), 0) AS "bytes!: i64" FROM
                   (SELECT DISTINCT digest, size FROM assignments JOIN assignment_files ON assignment_id = id
                    WHERE pushed_by = ? AND id != ?)"#,
            user.0,
            except
        );
        Ok(bytes.fetch_one(&self.readers).await? as u64)
    }

    /// Makes an assignment, or replaces the course's one of that name, and returns its id. The given
    /// `id` is not looked at. New checks begin a regrade, and a new schedule changes grades at once.
    pub async fn save_assignment(
        &self,
        new: &AssignmentRecord,
        files: &[JobFile],
        by: &User,
    ) -> Result<i64> {
        let mut transaction = self.begin().await?;
        let earlier = sqlx::query_scalar!(
            "SELECT fingerprint FROM assignments WHERE course_id = ? AND name = ?",
            new.course_id,
            new.name.as_str()
        );
        let earlier = earlier.fetch_optional(&mut *transaction).await?;
        let id = sqlx::query_scalar!(
            r#"INSERT INTO assignments (course_id, name, definition, fingerprint, seed_secret, pushed_by, pushed_at)
               VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
               ON CONFLICT (course_id, name) DO UPDATE
               SET definition = ?3, fingerprint = ?4, pushed_by = ?6, pushed_at = ?7
               RETURNING id AS "id!""#,
            new.course_id,
            new.name.as_str(),
            to_json(&new.definition),
            new.fingerprint,
            new.seed_secret,
            by.id.0,
            new.pushed_at.millis()
        );
        let id = id.fetch_one(&mut *transaction).await?;

        sqlx::query!("DELETE FROM assignment_files WHERE assignment_id = ?", id)
            .execute(&mut *transaction)
            .await?;
        sqlx::query!(
            "INSERT INTO assignment_files
             SELECT ?, value ->> 'path', value ->> 'digest', value ->> 'size', value ->> 'executable',
                    value ->> 'modified_at' FROM json_each(?)", id, file_rows(files))
            .execute(&mut *transaction).await?;
        if earlier.is_some_and(|earlier| earlier != new.fingerprint) {
            outdate_results(&mut transaction, id, &new.fingerprint).await?;
        }

        let cause = GradeCause {
            by: Some(&by.name),
            reason: "The assignment's schedule was changed.",
            at: new.pushed_at,
        };
        refresh_grades(&mut transaction, id, None, &cause).await?;
        transaction.commit().await?;
        Ok(id)
    }

    /// Deletes an assignment with its hand-ins. The history keeps the grades that go with it.
    pub async fn delete_assignment(&self, id: i64, by: &User, at: Timestamp) -> Result<()> {
        let mut transaction = self.begin().await?;
        sqlx::query!(
            "INSERT INTO grade_changes (course_id, assignment, user_id, old_points, new_points, author, reason, at)
             SELECT course_id, name, user_id, points, NULL, ?, 'The assignment was deleted.', ?
             FROM grades JOIN assignments ON id = assignment_id WHERE id = ? AND points IS NOT NULL",
            by.name.as_str(), at.millis(), id)
            .execute(&mut *transaction).await?;
        sqlx::query!("DELETE FROM assignments WHERE id = ?", id)
            .execute(&mut *transaction)
            .await?;
        Ok(transaction.commit().await?)
    }

    pub async fn expected_output(
        &self,
        assignment: &AssignmentRecord,
        run: &RunKey,
    ) -> Result<Option<Content>> {
        let row = sqlx::query!(
            "SELECT digest, size FROM expected_outputs
             WHERE assignment_id = ? AND fingerprint = ? AND check_name = ? AND ranks = ? AND seed = ?",
            assignment.id, assignment.fingerprint, run.check, run.ranks, run.seed);
        let row = row.fetch_optional(&self.readers).await?;
        row.map(|row| {
            Ok(Content {
                digest: parse(&row.digest)?,
                size: row.size as u64,
            })
        })
        .transpose()
    }

    /// Saves nothing if the assignment has been changed or deleted meanwhile.
    pub async fn save_expected_outputs(
        &self,
        assignment: &AssignmentRecord,
        outputs: &[(RunKey, Content)],
    ) -> Result<()> {
        let mut transaction = self.begin().await?;
        for (run, output) in outputs {
            sqlx::query!(
                "INSERT OR REPLACE INTO expected_outputs
                 SELECT id, fingerprint, ?, ?, ?, ?, ? FROM assignments WHERE id = ? AND fingerprint = ?",
                run.check, run.ranks, run.seed, output.digest.as_str(), output.size as i64, assignment.id, assignment.fingerprint)
                .execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }
}

/// Drops what the earlier solution printed, and has each hand-in graded again that had other checks.
async fn outdate_results(
    db: &mut SqliteConnection,
    assignment: i64,
    fingerprint: &str,
) -> Result<()> {
    sqlx::query!(
        "DELETE FROM expected_outputs WHERE assignment_id = ?",
        assignment
    )
    .execute(&mut *db)
    .await?;
    sqlx::query!(
        "UPDATE hand_ins SET awaits_regrade = fingerprint != ?, new_report = NULL, new_points = NULL,
                             new_fingerprint = NULL
         WHERE assignment_id = ? AND attempt IS NOT NULL AND points IS NOT NULL", fingerprint, assignment)
        .execute(db).await?;
    Ok(())
}
