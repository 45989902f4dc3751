//! Attempts at quizzes, from their start to their submission.

use std::collections::HashMap;

use skep_courses::quiz::{Paper, Question, Sheet, closing_time};
use skep_courses::rest::QuizAnswer;
use skep_model::{Invalid, Timestamp, UserId, UserName};
use sqlx::{SqliteConnection, SqliteExecutor};

use super::standings::{refresh_grades, standings};
use super::{QuizRecord, stored_quiz};
use crate::courses::grades::GradeCause;
use crate::{Result, Store, from_json, parse, to_json};

pub struct QuizAttemptRecord {
    pub id: i64,
    pub user: UserId,
    pub user_name: UserName,
    /// A preview has none.
    pub number: Option<u32>,
    pub saved_at: Timestamp,
    pub is_submitted: bool,
    pub paper: Paper,
}

pub struct NewQuizAttempt {
    pub user: UserId,
    /// Which of the student's attempts it is. A preview has none, and replaces the earlier preview.
    pub number: Option<u32>,
    pub at: Timestamp,
    /// This gives the numbers by which the questions and the choices are sorted.
    pub random: fn() -> u64,
}

/// Why an attempt was left as it was.
#[derive(Debug)]
pub enum AttemptRefusal {
    Deleted,
    Submitted,
    Blank,
    Invalid(Invalid),
}

/// The submitted first attempts at a quiz.
pub struct FirstAttempts {
    /// The questions by the id of their version.
    pub versions: HashMap<i64, Vec<Question>>,
    /// Each user's sheet, with the id of its version.
    pub sheets: HashMap<UserId, (i64, Sheet)>,
}

async fn stored_attempt(
    db: impl SqliteExecutor<'_>,
    quiz: i64,
    id: i64,
) -> Result<Option<QuizAttemptRecord>> {
    let row = sqlx::query!(
        "SELECT user_id, users.name, number, saved_at, submitted_at, sheet, questions
         FROM quiz_attempts AS attempts
         JOIN quiz_versions ON quiz_versions.id = version_id JOIN users ON users.id = user_id
         WHERE attempts.id = ? AND attempts.quiz_id = ?",
        id,
        quiz
    );
    let Some(row) = row.fetch_optional(db).await? else {
        return Ok(None);
    };
    Ok(Some(QuizAttemptRecord {
        id,
        user: UserId(row.user_id),
        user_name: parse(&row.name)?,
        number: row.number.map(|number| number as u32),
        saved_at: Timestamp::from_millis(row.saved_at),
        is_submitted: row.submitted_at.is_some(),
        paper: Paper {
            questions: from_json(&row.questions)?,
            sheet: from_json(&row.sheet)?,
        },
    }))
}

/// Marks an attempt as submitted at the time `at`, and gives its student their new grade.
async fn submit(
    db: &mut SqliteConnection,
    quiz: i64,
    attempt: &QuizAttemptRecord,
    at: Timestamp,
    cause: &GradeCause<'_>,
) -> Result<()> {
    let share = attempt.paper.sheet.share(&attempt.paper.questions);
    sqlx::query!(
        "UPDATE quiz_attempts SET submitted_at = ?, share = ?, sheet = ? WHERE id = ?",
        at.millis(),
        share,
        to_json(&attempt.paper.sheet),
        attempt.id
    )
    .execute(&mut *db)
    .await?;
    refresh_grades(db, quiz, Some(attempt.user), cause).await?;
    Ok(())
}

/// Lists the attempts that are still open, though the quiz has closed for their students.
async fn overdue_attempts(
    db: &mut SqliteConnection,
    quiz: &QuizRecord,
    now: Timestamp,
) -> Result<Vec<i64>> {
    let open = sqlx::query!(
        r#"SELECT id AS "id!", user_id FROM quiz_attempts
           WHERE quiz_id = ? AND submitted_at IS NULL AND number IS NOT NULL"#,
        quiz.id
    );
    let mut overdue = Vec::new();
    for attempt in open.fetch_all(&mut *db).await? {
        for standing in standings(db, quiz, Some(UserId(attempt.user_id)))
            .await?
            .values()
        {
            let schedule = quiz.settings.schedule.extended(standing.extension);
            if closing_time(&schedule).is_some_and(|closes| closes < now) {
                overdue.push(attempt.id);
            }
        }
    }
    Ok(overdue)
}

impl Store {
    pub async fn quiz_attempt(&self, quiz: i64, id: i64) -> Result<Option<QuizAttemptRecord>> {
        stored_attempt(&self.readers, quiz, id).await
    }

    /// Deals an attempt from the present questions and returns its id, unless the quiz has just
    /// been deleted. Two requests for the same number get the same attempt.
    pub async fn start_quiz_attempt(&self, quiz: i64, new: NewQuizAttempt) -> Result<Option<i64>> {
        let mut transaction = self.begin().await?;
        let version = sqlx::query!(
            r#"SELECT id AS "id!", questions FROM quiz_versions WHERE quiz_id = ? ORDER BY id DESC"#,
            quiz
        );
        let Some(version) = version.fetch_optional(&mut *transaction).await? else {
            return Ok(None);
        };
        let questions: Vec<Question> = from_json(&version.questions)?;
        let sheet = Sheet::deal(&questions, new.random);

        sqlx::query!(
            "DELETE FROM quiz_attempts WHERE quiz_id = ? AND user_id = ? AND number IS NULL",
            quiz,
            new.user.0
        )
        .execute(&mut *transaction)
        .await?;
        let id = sqlx::query_scalar!(
            r#"INSERT INTO quiz_attempts
                   (quiz_id, user_id, number, version_id, started_at, saved_at, sheet)
               VALUES (?1, ?2, ?3, ?4, ?5, ?5, ?6)
               ON CONFLICT DO UPDATE SET number = number RETURNING id AS "id!""#,
            quiz,
            new.user.0,
            new.number,
            version.id,
            new.at.millis(),
            to_json(&sheet)
        );
        let id = id.fetch_one(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(Some(id))
    }

    /// Saves all of the answers or none. Answers that change nothing are never refused, so a
    /// request may be repeated.
    pub async fn save_quiz_answers(
        &self,
        quiz: i64,
        id: i64,
        answers: &[QuizAnswer],
        at: Timestamp,
    ) -> Result<Option<AttemptRefusal>> {
        let mut transaction = self.begin().await?;
        let Some(mut attempt) = stored_attempt(&mut *transaction, quiz, id).await? else {
            return Ok(Some(AttemptRefusal::Deleted));
        };

        let before = attempt.paper.sheet.clone();
        if let Err(fault) = attempt.paper.answer_all(answers) {
            return Ok(Some(AttemptRefusal::Invalid(fault)));
        }
        if attempt.paper.sheet == before {
            return Ok(None);
        }
        if attempt.is_submitted {
            return Ok(Some(AttemptRefusal::Submitted));
        }

        sqlx::query!(
            "UPDATE quiz_attempts SET sheet = ?, saved_at = ? WHERE id = ?",
            to_json(&attempt.paper.sheet),
            at.millis(),
            id
        )
        .execute(&mut *transaction)
        .await?;
        transaction.commit().await?;
        Ok(None)
    }

    /// Submits an attempt with these answers, whatever a request that was still on its way has saved
    /// meanwhile. It does nothing to one that is submitted already.
    pub async fn submit_quiz_attempt(
        &self,
        quiz: i64,
        id: i64,
        answers: &[QuizAnswer],
        at: Timestamp,
    ) -> Result<Option<AttemptRefusal>> {
        let mut transaction = self.begin().await?;
        let Some(mut attempt) = stored_attempt(&mut *transaction, quiz, id).await? else {
            return Ok(Some(AttemptRefusal::Deleted));
        };
        if attempt.is_submitted {
            return Ok(None);
        }
        if let Err(fault) = attempt
            .paper
            .answer_all(answers)
            .and_then(|()| attempt.paper.check_numbers())
        {
            return Ok(Some(AttemptRefusal::Invalid(fault)));
        }
        if attempt.paper.sheet.is_blank() && attempt.number.is_some() {
            return Ok(Some(AttemptRefusal::Blank));
        }

        let cause = GradeCause {
            by: None,
            reason: "An attempt was submitted.",
            at,
        };
        submit(&mut transaction, quiz, &attempt, at, &cause).await?;
        transaction.commit().await?;
        Ok(None)
    }

    /// Submits the attempts that were open when the quiz closed, as of their last answer. A blank
    /// one is dropped, so that it cannot count as the last.
    ///
    /// No timer does this. Whoever is about to read or change a quiz's attempts calls it first.
    pub async fn close_overdue_attempts(&self, quiz: &QuizRecord, now: Timestamp) -> Result<()> {
        if closing_time(&quiz.settings.schedule).is_none_or(|closes| now <= closes)
            || overdue_attempts(&mut *self.readers.acquire().await?, quiz, now)
                .await?
                .is_empty()
        {
            return Ok(());
        }

        // The schedule is read again, since a teacher may just have given more time.
        let mut transaction = self.begin().await?;
        let Some(quiz) = stored_quiz(&mut *transaction, quiz.id).await? else {
            return Ok(());
        };
        let cause = GradeCause {
            by: None,
            reason: "The quiz closed, and the saved answers were submitted.",
            at: now,
        };
        for id in overdue_attempts(&mut transaction, &quiz, now).await? {
            match stored_attempt(&mut *transaction, quiz.id, id).await? {
                Some(attempt) if !attempt.paper.sheet.is_blank() => {
                    submit(
                        &mut transaction,
                        quiz.id,
                        &attempt,
                        attempt.saved_at,
                        &cause,
                    )
                    .await?;
                }
                _ => {
                    sqlx::query!("DELETE FROM quiz_attempts WHERE id = ?", id)
                        .execute(&mut *transaction)
                        .await?;
                }
            }
        }
        Ok(transaction.commit().await?)
    }

    pub async fn first_quiz_attempts(&self, quiz: i64) -> Result<FirstAttempts> {
        // One transaction makes sure that each sheet's version is among those that are read.
        let mut transaction = self.readers.begin().await?;
        let mut first = FirstAttempts {
            versions: HashMap::new(),
            sheets: HashMap::new(),
        };

        let versions = sqlx::query!(
            r#"SELECT id AS "id!", questions FROM quiz_versions WHERE quiz_id = ?"#,
            quiz
        );
        for version in versions.fetch_all(&mut *transaction).await? {
            first
                .versions
                .insert(version.id, from_json(&version.questions)?);
        }

        let attempts = sqlx::query!(
            "SELECT user_id, version_id, sheet FROM quiz_attempts
             WHERE quiz_id = ? AND number = 1 AND submitted_at IS NOT NULL",
            quiz
        );
        for attempt in attempts.fetch_all(&mut *transaction).await? {
            first.sheets.insert(
                UserId(attempt.user_id),
                (attempt.version_id, from_json(&attempt.sheet)?),
            );
        }
        Ok(first)
    }
}
