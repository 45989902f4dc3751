//! Hand-ins, their files and their results. A run of the visible checks is a hand-in with no attempt.

use skep_courses::Report;
use skep_model::{JobFile, Timestamp, User, UserId, UserName};
use sqlx::{SqliteConnection, SqliteExecutor};

use super::grades::{GradeCause, id_range, refresh_grades};
use crate::{Result, Store, file_rows, from_json, job_file, parse, to_json};

/// This many of a student's runs of the visible checks are kept for each assignment.
const CHECKS_KEPT: u32 = 10;

#[derive(Debug, Clone)]
pub struct HandInRecord {
    pub id: i64,
    pub assignment_id: i64,
    pub user: UserId,
    pub user_name: UserName,
    /// This is `None` for a run of the visible checks.
    pub attempt: Option<u32>,
    /// The file to start from. If it is empty, Skep looks for one.
    pub main: String,
    pub handed_in_at: Timestamp,
    /// The points before any late penalty. This is `None` until the hand-in is graded.
    pub points: Option<f64>,
    pub awaits_regrade: bool,
    /// The points that a regrade has found, until it is applied.
    pub new_points: Option<f64>,
}

pub struct NewHandIn<'a> {
    pub assignment: i64,
    pub user: UserId,
    pub attempt: Option<u32>,
    pub main: &'a str,
    pub files: &'a [JobFile],
    pub at: Timestamp,
    pub idempotency_key: Option<&'a str>,
}

struct Row {
    id: i64,
    assignment_id: i64,
    user_id: i64,
    name: String,
    attempt: Option<i64>,
    main: String,
    handed_in_at: i64,
    points: Option<f64>,
    awaits_regrade: i64,
    new_points: Option<f64>,
}

impl Row {
    fn into_record(self) -> Result<HandInRecord> {
        Ok(HandInRecord {
            id: self.id,
            assignment_id: self.assignment_id,
            user: UserId(self.user_id),
            user_name: parse(&self.name)?,
            attempt: self.attempt.map(|attempt| attempt as u32),
            main: self.main,
            handed_in_at: Timestamp::from_millis(self.handed_in_at),
            points: self.points,
            awaits_regrade: self.awaits_regrade != 0,
            new_points: self.new_points,
        })
    }
}

impl Store {
    pub async fn hand_in(&self, id: i64) -> Result<Option<HandInRecord>> {
        let row =
            sqlx::query_as!(Row,
            "SELECT hand_ins.id, assignment_id, user_id, name, attempt, main, handed_in_at, points,
                    awaits_regrade, new_points
             FROM hand_ins JOIN users ON users.id = user_id WHERE hand_ins.id = ?", id);
        row.fetch_optional(&self.readers)
            .await?
            .map(Row::into_record)
            .transpose()
    }

    /// Lists one user's hand-ins and checks, or everybody's. The oldest comes first.
    pub async fn hand_ins(
        &self,
        assignment: i64,
        user: Option<UserId>,
    ) -> Result<Vec<HandInRecord>> {
        let (first_user, last_user) = id_range(user);
        let rows = sqlx::query_as!(
            Row,
            r#"SELECT hand_ins.id AS "id!", assignment_id, user_id, name, attempt, main, handed_in_at, points,
                      awaits_regrade, new_points
               FROM hand_ins JOIN users ON users.id = user_id
               WHERE assignment_id = ? AND user_id BETWEEN ? AND ? ORDER BY hand_ins.id"#,
            assignment,
            first_user,
            last_user
        );
        rows.fetch_all(&self.readers)
            .await?
            .into_iter()
            .map(Row::into_record)
            .collect()
    }

    pub async fn hand_in_with_key(&self, user: UserId, key: &str) -> Result<Option<i64>> {
        let id = sqlx::query_scalar!(
            r#"SELECT id AS "id!" FROM hand_ins WHERE user_id = ? AND idempotency_key = ?"#,
            user.0,
            key
        );
        Ok(id.fetch_optional(&self.readers).await?)
    }

    pub async fn hand_in_report(&self, id: i64) -> Result<Option<Report>> {
        let report = sqlx::query_scalar!("SELECT report FROM hand_ins WHERE id = ?", id);
        report
            .fetch_optional(&self.readers)
            .await?
            .flatten()
            .as_deref()
            .map(from_json)
            .transpose()
    }

    /// Returns a hand-in's files, sorted by path.
    pub async fn hand_in_files(&self, id: i64) -> Result<Vec<JobFile>> {
        let rows = sqlx::query!(
            "SELECT path, digest, size, executable, modified_at FROM hand_in_files
             WHERE hand_in_id = ? ORDER BY path",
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

    /// Returns the size of all that a user has handed in or had checked. A content counts once.
    pub async fn hand_in_bytes(&self, user: UserId) -> Result<u64> {
        let bytes = sqlx::query_scalar!(
            r#"SELECT coalesce(sum(size), 0) AS "bytes!: i64" FROM
                   (SELECT DISTINCT digest, size FROM hand_ins JOIN hand_in_files ON hand_in_id = id
                    WHERE user_id = ?)"#,
            user.0
        );
        Ok(bytes.fetch_one(&self.readers).await? as u64)
    }

    /// Returns the new hand-in's id once it is on disk.
    pub async fn add_hand_in(&self, new: NewHandIn<'_>) -> Result<i64> {
        let mut transaction = self.begin().await?;
        let id = sqlx::query_scalar!(
            r#"INSERT INTO hand_ins (assignment_id, user_id, attempt, main, handed_in_at, idempotency_key)
               VALUES (?, ?, ?, ?, ?, ?) RETURNING id AS "id!""#,
            new.assignment,
            new.user.0,
            new.attempt,
            new.main,
            new.at.millis(),
            new.idempotency_key
        );
        let id = id.fetch_one(&mut *transaction).await?;
        sqlx::query!(
            "INSERT INTO hand_in_files
             SELECT ?, value ->> 'path', value ->> 'digest', value ->> 'size', value ->> 'executable',
                    value ->> 'modified_at' FROM json_each(?)", id, file_rows(new.files))
            .execute(&mut *transaction).await?;
        sqlx::query!(
            "DELETE FROM hand_ins WHERE id IN
                 (SELECT id FROM hand_ins WHERE assignment_id = ? AND user_id = ? AND attempt IS NULL
                  ORDER BY id DESC LIMIT -1 OFFSET ?)", new.assignment, new.user.0, CHECKS_KEPT)
            .execute(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(id)
    }

    /// Lists each assignment with each user who has a hand-in there that is to be graded or regraded.
    pub async fn awaiting_grading(&self) -> Result<Vec<(i64, UserId)>> {
        let rows = sqlx::query!(
            "SELECT DISTINCT assignment_id, user_id FROM hand_ins WHERE points IS NULL OR awaits_regrade"
        );
        Ok(rows
            .fetch_all(&self.readers)
            .await?
            .iter()
            .map(|row| (row.assignment_id, UserId(row.user_id)))
            .collect())
    }

    /// Saves the results of a hand-in's first grading, or holds back those of a regrade. It saves
    /// nothing if the assignment's checks are no longer those with this fingerprint.
    pub async fn save_report(
        &self,
        hand_in: &HandInRecord,
        report: &Report,
        fingerprint: &str,
        at: Timestamp,
    ) -> Result<()> {
        let mut transaction = self.begin().await?;
        let present = sqlx::query_scalar!(
            "SELECT fingerprint FROM assignments WHERE id = ?",
            hand_in.assignment_id
        );
        if present.fetch_optional(&mut *transaction).await?.as_deref() != Some(fingerprint) {
            return Ok(());
        }

        if hand_in.points.is_some() {
            sqlx::query!(
                "UPDATE hand_ins SET awaits_regrade = 0, new_report = ?, new_points = ?, new_fingerprint = ?
                 WHERE id = ? AND awaits_regrade", to_json(report), report.points(), fingerprint, hand_in.id)
                .execute(&mut *transaction).await?;
            return Ok(transaction.commit().await?);
        }

        sqlx::query!(
            "UPDATE hand_ins SET report = ?, points = ?, fingerprint = ? WHERE id = ?",
            to_json(report),
            report.points(),
            fingerprint,
            hand_in.id
        )
        .execute(&mut *transaction)
        .await?;
        if let Some(attempt) = hand_in.attempt {
            let cause = GradeCause {
                by: None,
                reason: &format!("Attempt {attempt} was graded."),
                at,
            };
            refresh_grades(
                &mut transaction,
                hand_in.assignment_id,
                Some(hand_in.user),
                &cause,
            )
            .await?;
        }
        Ok(transaction.commit().await?)
    }

    /// Has every graded hand-in of an assignment graded again.
    pub async fn start_regrade(&self, assignment: i64) -> Result<()> {
        reset_regrade(&self.writer, assignment, true).await
    }

    pub async fn discard_regrade(&self, assignment: i64) -> Result<()> {
        reset_regrade(&self.writer, assignment, false).await
    }

    /// Puts a regrade's results in place of the earlier ones. Returns false, and changes nothing,
    /// while some hand-ins still await theirs.
    pub async fn apply_regrade(&self, assignment: i64, by: &User, at: Timestamp) -> Result<bool> {
        let mut transaction = self.begin().await?;
        if is_regrading(&mut transaction, assignment).await? {
            return Ok(false);
        }

        sqlx::query!(
            "UPDATE hand_ins SET report = new_report, points = new_points, fingerprint = new_fingerprint
             WHERE assignment_id = ? AND new_points IS NOT NULL", assignment)
            .execute(&mut *transaction).await?;
        reset_regrade(&mut *transaction, assignment, false).await?;
        let cause = GradeCause {
            by: Some(&by.name),
            reason: "The class was regraded.",
            at,
        };
        refresh_grades(&mut transaction, assignment, None, &cause).await?;
        transaction.commit().await?;
        Ok(true)
    }
}

async fn is_regrading(db: &mut SqliteConnection, assignment: i64) -> Result<bool> {
    let waiting = sqlx::query_scalar!(
        "SELECT count(*) FROM hand_ins WHERE assignment_id = ? AND awaits_regrade",
        assignment
    );
    Ok(waiting.fetch_one(db).await? > 0)
}

async fn reset_regrade(
    db: impl SqliteExecutor<'_>,
    assignment: i64,
    awaits_regrade: bool,
) -> Result<()> {
    sqlx::query!(
        "UPDATE hand_ins SET awaits_regrade = ?, new_report = NULL, new_points = NULL, new_fingerprint = NULL
         WHERE assignment_id = ? AND attempt IS NOT NULL AND points IS NOT NULL", awaits_regrade, assignment)
        .execute(db).await?;
    Ok(())
}
