//! Reads how a whole class stands on an assignment, without holding its reports in memory.

use std::collections::HashMap;

use futures_util::TryStreamExt;
use skep_courses::Report;
use skep_courses::grades::Grade;
use skep_model::{JobFile, Timestamp, UserId, UserName};

use crate::courses::grades::{id_range, stored_grades};
use crate::{Result, Store, from_json, job_file, parse, to_json};

/// One user's grade for an assignment, and what they have handed in.
#[derive(Debug, Clone, Copy, Default)]
pub struct Standing {
    pub grade: Grade,
    pub attempts: u32,
    /// The user's newest hand-in.
    pub latest: Option<i64>,
    pub latest_at: Option<Timestamp>,
    /// Whether a hand-in of theirs has yet to be graded.
    pub is_grading: bool,
}

/// One file of one attempt.
pub struct HandedInFile {
    pub user: UserName,
    pub attempt: u32,
    pub file: JobFile,
}

impl Store {
    /// Returns the standing of one user, or of all. It leaves out whoever has done nothing.
    pub async fn standings(
        &self,
        assignment: i64,
        user: Option<UserId>,
    ) -> Result<HashMap<UserId, Standing>> {
        let (first, last) = id_range(user);
        // Both queries must see the same hand-ins as graded.
        let mut db = self.readers.begin().await?;
        // The subquery repeats the condition of a small index, so that no report is read.
        let rows = sqlx::query!(
            r#"SELECT user_id AS "user_id!", count(*) AS "attempts!: u32", max(id) AS "latest!: i64",
                handed_in_at AS "latest_at!: i64",
                user_id IN (
                    SELECT user_id FROM hand_ins INDEXED BY hand_ins_to_grade
                    WHERE (points IS NULL OR awaits_regrade) AND points IS NULL
                        AND assignment_id = ?1 AND attempt IS NOT NULL
                ) AS "is_grading!: bool"
               FROM hand_ins
               WHERE assignment_id = ?1 AND user_id BETWEEN ?2 AND ?3 AND attempt IS NOT NULL
               GROUP BY user_id"#,
            assignment,
            first,
            last
        );

        let mut standings = HashMap::new();
        for row in rows.fetch_all(&mut *db).await? {
            let standing = Standing {
                grade: Grade::default(),
                attempts: row.attempts,
                latest: Some(row.latest),
                latest_at: Some(Timestamp::from_millis(row.latest_at)),
                is_grading: row.is_grading,
            };
            standings.insert(UserId(row.user_id), standing);
        }
        for (user, grade) in stored_grades(&mut *db, assignment, user).await? {
            standings.entry(user).or_default().grade = grade;
        }
        db.commit().await?;
        Ok(standings)
    }

    /// Calls `visit` with the report of each of these hand-ins, and with its user.
    pub async fn visit_reports(
        &self,
        hand_ins: &[i64],
        mut visit: impl FnMut(UserId, Report),
    ) -> Result<()> {
        let ids = to_json(&hand_ins);
        let mut rows = sqlx::query!(
            r#"SELECT user_id, report AS "report!" FROM hand_ins
               WHERE id IN (SELECT value FROM json_each(?)) AND report IS NOT NULL"#,
            ids
        )
        .fetch(&self.readers);
        while let Some(row) = rows.try_next().await? {
            visit(UserId(row.user_id), from_json(&row.report)?);
        }
        Ok(())
    }

    /// Lists the attempts of these users at an assignment.
    pub async fn attempt_ids(&self, assignment: i64, users: &[UserId]) -> Result<Vec<i64>> {
        let ids = sqlx::query_scalar!(
            r#"SELECT id AS "id!" FROM hand_ins
               WHERE assignment_id = ? AND user_id IN (SELECT value FROM json_each(?))
                AND attempt IS NOT NULL"#,
            assignment,
            to_json(&users)
        );
        Ok(ids.fetch_all(&self.readers).await?)
    }

    /// Lists the files of every attempt at an assignment, except those of the course's staff.
    pub async fn handed_in_files(&self, assignment: i64) -> Result<Vec<HandedInFile>> {
        let mut rows = sqlx::query!(
            r#"SELECT users.name AS "name!", attempt AS "attempt!: u32", path AS "path!",
                digest AS "digest!", size AS "size!", executable AS "executable!", modified_at
               FROM hand_ins JOIN users ON users.id = user_id
                JOIN hand_in_files ON hand_in_id = hand_ins.id
               WHERE assignment_id = ?1 AND attempt IS NOT NULL AND users.name NOT IN (
                SELECT user_name FROM course_members JOIN assignments USING (course_id)
                WHERE assignments.id = ?1 AND role != 'student')
               ORDER BY users.name, attempt, path"#,
            assignment
        )
        .fetch(&self.readers);
        let mut files = Vec::new();
        while let Some(row) = rows.try_next().await? {
            files.push(HandedInFile {
                user: parse(&row.name)?,
                attempt: row.attempt,
                file: job_file(
                    &row.path,
                    &row.digest,
                    row.size,
                    row.executable,
                    row.modified_at,
                )?,
            });
        }
        Ok(files)
    }
}
