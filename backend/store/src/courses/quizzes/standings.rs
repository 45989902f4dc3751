//! Where each student stands in a quiz: their attempts, their extension and their grade.
//!
//! Every transaction that may change a quiz's grade ends with [`refresh_grades`].

use std::collections::HashMap;

use skep_courses::grades::{Attempt, Extension, Grade, grade, rounded};
use skep_courses::rest::QuizAttemptSummary;
use skep_courses::{Schedule, Slug};
use skep_model::{Timestamp, UserId, UserName};
use sqlx::SqliteConnection;

use super::{QuizRecord, stored_quiz};
use crate::courses::grades::{GradeCause, id_range};
use crate::{Result, Store};

/// One user's place in one quiz.
#[derive(Debug, Clone, Default)]
pub struct QuizStanding {
    pub extension: Extension,
    /// The oldest comes first.
    pub attempts: Vec<QuizAttemptSummary>,
    pub preview: Option<QuizAttemptSummary>,
    pub grade: Grade,
}

/// A quiz's column in the grades of a course.
pub struct QuizGrades {
    pub name: Slug,
    pub title: String,
    pub schedule: Schedule,
    pub max_points: f64,
    pub students: HashMap<UserId, QuizStanding>,
}

impl QuizStanding {
    pub fn attempts_submitted(&self) -> u32 {
        self.attempts
            .iter()
            .filter(|attempt| attempt.submitted_at.is_some())
            .count() as u32
    }

    pub fn has_open_attempt(&self) -> bool {
        self.attempts
            .iter()
            .any(|attempt| attempt.submitted_at.is_none())
    }

    /// Works the grade out, and takes the late penalties off the attempts' points.
    fn work_out(&mut self, schedule: &Schedule) {
        let schedule = schedule.extended(self.extension);
        let submitted = self.attempts.iter().filter_map(|attempt| {
            Some(Attempt {
                hand_in: attempt.id,
                at: attempt.submitted_at?,
                points: attempt.points,
            })
        });
        self.grade = grade(&schedule, &Vec::from_iter(submitted), 0.0);

        for attempt in &mut self.attempts {
            if let Some((at, points)) = attempt.submitted_at.zip(attempt.points) {
                attempt.late_penalty = schedule.penalty(at, points);
                attempt.points = Some(rounded(points - attempt.late_penalty));
                attempt.counts = self.grade.hand_in == Some(attempt.id);
            }
        }
    }
}

pub(super) async fn standings(
    db: &mut SqliteConnection,
    quiz: &QuizRecord,
    user: Option<UserId>,
) -> Result<HashMap<UserId, QuizStanding>> {
    let (first, last) = id_range(user);
    let mut standings: HashMap<UserId, QuizStanding> = HashMap::new();

    let extensions = sqlx::query!(
        "SELECT user_id, due, extra_attempts FROM quiz_extensions
         WHERE quiz_id = ? AND user_id BETWEEN ? AND ?",
        quiz.id,
        first,
        last
    );
    for row in extensions.fetch_all(&mut *db).await? {
        standings.entry(UserId(row.user_id)).or_default().extension = Extension {
            due: row.due.map(Timestamp::from_millis),
            extra_attempts: row.extra_attempts as u32,
        };
    }

    let attempts = sqlx::query!(
        r#"SELECT id AS "id!", user_id, number, started_at, submitted_at, share FROM quiz_attempts
           WHERE quiz_id = ? AND user_id BETWEEN ? AND ? ORDER BY user_id, number"#,
        quiz.id,
        first,
        last
    );
    for row in attempts.fetch_all(db).await? {
        let attempt = QuizAttemptSummary {
            id: row.id,
            number: row.number.map(|number| number as u32),
            started_at: Timestamp::from_millis(row.started_at),
            submitted_at: row.submitted_at.map(Timestamp::from_millis),
            points: row.share.map(|share| rounded(share * quiz.max_points)),
            late_penalty: 0.0,
            counts: false,
        };
        let standing = standings.entry(UserId(row.user_id)).or_default();
        match attempt.number {
            Some(_) => standing.attempts.push(attempt),
            None => standing.preview = Some(attempt),
        }
    }

    for standing in standings.values_mut() {
        standing.work_out(&quiz.settings.schedule);
    }
    Ok(standings)
}

/// Works out one user's grade again, or everybody's, and records each change. Returns their number.
pub(super) async fn refresh_grades(
    db: &mut SqliteConnection,
    quiz: i64,
    user: Option<UserId>,
    cause: &GradeCause<'_>,
) -> Result<u32> {
    let Some(quiz) = stored_quiz(&mut *db, quiz).await? else {
        return Ok(0);
    };
    let mut standings = standings(db, &quiz, user).await?;

    let (first, last) = id_range(user);
    let rows = sqlx::query!(
        "SELECT user_id, points FROM quiz_grades WHERE quiz_id = ? AND user_id BETWEEN ? AND ?",
        quiz.id,
        first,
        last
    );
    let mut stored = HashMap::new();
    for row in rows.fetch_all(&mut *db).await? {
        stored.insert(UserId(row.user_id), row.points);
        standings.entry(UserId(row.user_id)).or_default();
    }

    let mut changed = 0;
    for (user, standing) in standings {
        let before = stored.get(&user).copied();
        let after = standing.grade.points;
        if before == after {
            continue;
        }
        changed += 1;
        if let Some(points) = after {
            sqlx::query!(
                "INSERT OR REPLACE INTO quiz_grades VALUES (?, ?, ?)",
                quiz.id,
                user.0,
                points
            )
            .execute(&mut *db)
            .await?;
        }
        sqlx::query!(
            "INSERT INTO grade_changes
                 (course_id, assignment, user_id, old_points, new_points, author, reason, at)
             SELECT course_id, name, ?, ?, ?, ?, ?, ? FROM quizzes WHERE id = ?",
            user.0,
            before,
            after,
            cause.by.map(UserName::as_str),
            cause.reason,
            cause.at.millis(),
            quiz.id
        )
        .execute(&mut *db)
        .await?;
    }
    Ok(changed)
}

impl Store {
    /// Returns one user's standing, or everybody's. Whoever has nothing in the quiz is left out.
    pub async fn quiz_standings(
        &self,
        quiz: &QuizRecord,
        user: Option<UserId>,
    ) -> Result<HashMap<UserId, QuizStanding>> {
        standings(&mut *self.readers.acquire().await?, quiz, user).await
    }

    /// Returns one user's grades, or everybody's, in each of a course's quizzes.
    pub async fn quiz_grades(
        &self,
        course: i64,
        user: Option<UserId>,
        now: Timestamp,
    ) -> Result<Vec<QuizGrades>> {
        let mut columns = Vec::new();
        for quiz in self.quizzes(course).await? {
            self.close_overdue_attempts(&quiz, now).await?;
            columns.push(QuizGrades {
                students: self.quiz_standings(&quiz, user).await?,
                name: quiz.name,
                title: quiz.settings.title,
                schedule: quiz.settings.schedule,
                max_points: quiz.max_points,
            });
        }
        Ok(columns)
    }

    /// Gives the users this extension, in place of any earlier one.
    pub async fn set_quiz_extensions(
        &self,
        quiz: i64,
        users: &[UserId],
        extension: Extension,
        cause: &GradeCause<'_>,
    ) -> Result<()> {
        let mut transaction = self.begin().await?;
        for user in users {
            sqlx::query!(
                "DELETE FROM quiz_extensions WHERE quiz_id = ? AND user_id = ?",
                quiz,
                user.0
            )
            .execute(&mut *transaction)
            .await?;
            if extension != Extension::default() {
                sqlx::query!(
                    "INSERT INTO quiz_extensions SELECT id, ?, ?, ? FROM quizzes WHERE id = ?",
                    user.0,
                    extension.due.map(Timestamp::millis),
                    extension.extra_attempts,
                    quiz
                )
                .execute(&mut *transaction)
                .await?;
            }
            refresh_grades(&mut transaction, quiz, Some(*user), cause).await?;
        }
        Ok(transaction.commit().await?)
    }
}
