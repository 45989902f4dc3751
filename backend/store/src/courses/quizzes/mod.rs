//! Quizzes, with the versions of their questions.

pub(crate) mod attempts;
pub(crate) mod standings;

use skep_courses::Slug;
use skep_courses::quiz::{Question, QuizSettings, Sheet, question_count, revise};
use sqlx::{SqliteConnection, SqliteExecutor};

use super::grades::GradeCause;
use crate::{Result, Store, from_json, parse, to_json};

pub const MAX_QUIZZES_PER_COURSE: i64 = 200;

#[derive(Debug, Clone)]
pub struct QuizRecord {
    pub id: i64,
    pub name: Slug,
    pub settings: QuizSettings,
    pub max_points: f64,
}

/// A quiz's questions, and the GIFT text from which they were read.
#[derive(Debug, Clone)]
pub struct QuizContent {
    pub source: String,
    pub questions: Vec<Question>,
}

/// Why a new quiz was not made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum QuizRefusal {
    /// An assignment or another quiz of the course has its name.
    NameTaken,
    TooMany,
    CourseDeleted,
}

struct QuizRow {
    id: i64,
    name: String,
    settings: String,
    question_count: i64,
}

impl QuizRow {
    fn record(self) -> Result<QuizRecord> {
        Ok(QuizRecord {
            id: self.id,
            name: parse(&self.name)?,
            settings: from_json(&self.settings)?,
            max_points: self.question_count as f64,
        })
    }
}

async fn stored_quiz(db: impl SqliteExecutor<'_>, quiz: i64) -> Result<Option<QuizRecord>> {
    let row = sqlx::query_as!(
        QuizRow,
        "SELECT id, name, settings, question_count FROM quizzes WHERE id = ?",
        quiz
    );
    row.fetch_optional(db)
        .await?
        .map(QuizRow::record)
        .transpose()
}

async fn add_version(db: &mut SqliteConnection, quiz: i64, questions: &[Question]) -> Result<()> {
    sqlx::query!(
        "INSERT INTO quiz_versions (quiz_id, questions) VALUES (?, ?)",
        quiz,
        to_json(&questions)
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Gives the attempts so far the keys of the `present` questions, and marks them again.
async fn revise_versions(db: &mut SqliteConnection, quiz: i64, present: &[Question]) -> Result<()> {
    sqlx::query!(
        "DELETE FROM quiz_versions
         WHERE quiz_id = ?1 AND id NOT IN (SELECT version_id FROM quiz_attempts WHERE quiz_id = ?1)",
        quiz
    ).execute(&mut *db).await?;

    let versions = sqlx::query!(
        r#"SELECT id AS "id!", questions FROM quiz_versions WHERE quiz_id = ?"#,
        quiz
    );
    for version in versions.fetch_all(&mut *db).await? {
        let mut questions: Vec<Question> = from_json(&version.questions)?;
        revise(&mut questions, present);
        sqlx::query!(
            "UPDATE quiz_versions SET questions = ? WHERE id = ?",
            to_json(&questions),
            version.id
        )
        .execute(&mut *db)
        .await?;

        let attempts = sqlx::query!(
            r#"SELECT id AS "id!", sheet FROM quiz_attempts WHERE version_id = ? AND share IS NOT NULL"#,
            version.id
        );
        for attempt in attempts.fetch_all(&mut *db).await? {
            let share = from_json::<Sheet>(&attempt.sheet)?.share(&questions);
            sqlx::query!(
                "UPDATE quiz_attempts SET share = ? WHERE id = ?",
                share,
                attempt.id
            )
            .execute(&mut *db)
            .await?;
        }
    }
    Ok(())
}

impl Store {
    /// Lists a course's quizzes in the order in which they were made.
    pub async fn quizzes(&self, course: i64) -> Result<Vec<QuizRecord>> {
        let rows = sqlx::query_as!(
            QuizRow,
            r#"SELECT id AS "id!", name, settings, question_count FROM quizzes
               WHERE course_id = ? ORDER BY id"#,
            course
        );
        rows.fetch_all(&self.readers)
            .await?
            .into_iter()
            .map(QuizRow::record)
            .collect()
    }

    pub async fn quiz_named(&self, course: i64, name: &str) -> Result<Option<QuizRecord>> {
        let row = sqlx::query_as!(
            QuizRow,
            r#"SELECT id AS "id!", name, settings, question_count FROM quizzes
               WHERE course_id = ? AND name = ?"#,
            course,
            name
        );
        row.fetch_optional(&self.readers)
            .await?
            .map(QuizRow::record)
            .transpose()
    }

    pub async fn has_quiz(&self, course: i64, name: &str) -> Result<bool> {
        Ok(self.quiz_named(course, name).await?.is_some())
    }

    /// Returns the present questions, unless the quiz has just been deleted.
    pub async fn quiz_content(&self, quiz: i64) -> Result<Option<QuizContent>> {
        let row = sqlx::query!(
            "SELECT source, questions FROM quizzes JOIN quiz_versions ON quiz_id = quizzes.id
             WHERE quizzes.id = ? ORDER BY quiz_versions.id DESC LIMIT 1",
            quiz
        );
        let Some(row) = row.fetch_optional(&self.readers).await? else {
            return Ok(None);
        };
        Ok(Some(QuizContent {
            source: row.source,
            questions: from_json(&row.questions)?,
        }))
    }

    pub async fn add_quiz(
        &self,
        course: i64,
        name: &Slug,
        settings: &QuizSettings,
        content: &QuizContent,
    ) -> Result<Option<QuizRefusal>> {
        let mut transaction = self.begin().await?;
        let found = sqlx::query!(
            r#"SELECT (SELECT count(*) FROM quizzes WHERE course_id = ?1) AS "quizzes!: i64",
                      EXISTS (SELECT 1 FROM quizzes WHERE course_id = ?1 AND name = ?2)
                      OR EXISTS (SELECT 1 FROM assignments WHERE course_id = ?1 AND name = ?2)
                          AS "is_taken!: bool"
               FROM courses WHERE id = ?1"#,
            course,
            name.as_str()
        );
        match found.fetch_optional(&mut *transaction).await? {
            None => return Ok(Some(QuizRefusal::CourseDeleted)),
            Some(found) if found.is_taken => return Ok(Some(QuizRefusal::NameTaken)),
            Some(found) if found.quizzes >= MAX_QUIZZES_PER_COURSE => {
                return Ok(Some(QuizRefusal::TooMany));
            }
            Some(_) => {}
        }

        let insertion = sqlx::query!(
            "INSERT INTO quizzes (course_id, name, settings, question_count, source)
             VALUES (?, ?, ?, ?, ?)",
            course,
            name.as_str(),
            to_json(settings),
            question_count(&content.questions),
            content.source
        );
        let quiz = insertion
            .execute(&mut *transaction)
            .await?
            .last_insert_rowid();
        add_version(&mut transaction, quiz, &content.questions).await?;
        transaction.commit().await?;
        Ok(None)
    }

    /// Changes a quiz's settings, and its questions if there are new ones. Returns how many grades
    /// that has changed.
    pub async fn change_quiz(
        &self,
        quiz: i64,
        settings: &QuizSettings,
        content: Option<&QuizContent>,
        cause: &GradeCause<'_>,
    ) -> Result<u32> {
        let mut transaction = self.begin().await?;
        let update = sqlx::query!(
            "UPDATE quizzes SET settings = ? WHERE id = ?",
            to_json(settings),
            quiz
        );
        let exists = update.execute(&mut *transaction).await?.rows_affected() > 0;

        if exists && let Some(content) = content {
            sqlx::query!(
                "UPDATE quizzes SET question_count = ?, source = ? WHERE id = ?",
                question_count(&content.questions),
                content.source,
                quiz
            )
            .execute(&mut *transaction)
            .await?;
            // A preview is there to show the present questions.
            sqlx::query!(
                "DELETE FROM quiz_attempts WHERE quiz_id = ? AND number IS NULL",
                quiz
            )
            .execute(&mut *transaction)
            .await?;
            revise_versions(&mut transaction, quiz, &content.questions).await?;
            add_version(&mut transaction, quiz, &content.questions).await?;
        }

        let changed = standings::refresh_grades(&mut transaction, quiz, None, cause).await?;
        transaction.commit().await?;
        Ok(changed)
    }

    /// Deletes a quiz with its attempts. The history keeps the grades that end with it.
    pub async fn delete_quiz(&self, quiz: i64, cause: &GradeCause<'_>) -> Result<()> {
        let mut transaction = self.begin().await?;
        sqlx::query!("DELETE FROM quiz_attempts WHERE quiz_id = ?", quiz)
            .execute(&mut *transaction)
            .await?;
        standings::refresh_grades(&mut transaction, quiz, None, cause).await?;
        sqlx::query!("DELETE FROM quizzes WHERE id = ?", quiz)
            .execute(&mut *transaction)
            .await?;
        Ok(transaction.commit().await?)
    }
}
