//! Makes, changes, exports, copies and deletes quizzes.

use jiff::tz::TimeZone;
use skep_courses::Slug;
use skep_courses::quiz::{QuizSettings, Reveal, gift};
use skep_courses::rest::{QuizChange, SavedQuiz};
use skep_model::{Action, User};
use skep_store::{GradeCause, MAX_QUIZZES_PER_COURSE, QuizContent, QuizRecord, QuizRefusal};

use super::Quizzes;
use crate::courses::lookup::{CourseAccess, deleted_meanwhile};
use crate::support::text::one_line;
use crate::support::{blocking, now};
use crate::{Error, Result};

/// Reads a GIFT text, and returns it with the notes on it.
async fn read_gift(source: String) -> Result<(QuizContent, Vec<String>)> {
    blocking(move || {
        let read = gift::read(&source)?;
        Ok((
            QuizContent {
                source,
                questions: read.questions,
            },
            read.notes,
        ))
    })
    .await
}

fn changed_settings(mut settings: QuizSettings, change: &QuizChange) -> Result<QuizSettings> {
    if let Some(title) = &change.title {
        settings.title = one_line("A quiz's title", title, 1..=100)?.to_owned();
    }
    settings.schedule = change.schedule.clone().unwrap_or(settings.schedule);
    settings.shuffle = change.shuffle.unwrap_or(settings.shuffle);
    settings.reveal = change.reveal.unwrap_or(settings.reveal);
    settings.check()?;
    Ok(settings)
}

impl Quizzes {
    /// Makes a quiz or changes it. A change that is refused changes nothing.
    pub async fn set(
        &self,
        actor: &User,
        course: &str,
        name: &str,
        change: QuizChange,
    ) -> Result<SavedQuiz> {
        let access = self.courses.find(actor, Action::Change, course).await?;
        let existing = self.store.quiz_named(access.course.id, name).await?;
        self.save(actor, &access, name, existing, change).await
    }

    /// Makes a quiz, and refuses to replace one.
    pub async fn create(
        &self,
        actor: &User,
        course: &str,
        name: &str,
        change: QuizChange,
    ) -> Result<SavedQuiz> {
        let access = self.courses.find(actor, Action::Change, course).await?;
        self.save(actor, &access, name, None, change).await
    }

    async fn save(
        &self,
        actor: &User,
        access: &CourseAccess,
        name: &str,
        existing: Option<QuizRecord>,
        change: QuizChange,
    ) -> Result<SavedQuiz> {
        let slug: Slug = name.parse()?;
        let earlier = match &existing {
            Some(quiz) => quiz.settings.clone(),
            None => QuizSettings::titled(name.to_owned()),
        };
        let settings = changed_settings(earlier, &change)?;
        let (content, mut notes) = match change.gift {
            Some(source) => read_gift(source)
                .await
                .map(|(content, notes)| (Some(content), notes))?,
            None => (None, Vec::new()),
        };
        notes.extend(settings.note().map(String::from));

        let mut grades_changed = 0;
        match (existing, &content) {
            (Some(quiz), _) => {
                self.store.close_overdue_attempts(&quiz, now()).await?;
                let cause = GradeCause {
                    by: Some(&actor.name),
                    reason: "The quiz was changed.",
                    at: now(),
                };
                grades_changed = self
                    .store
                    .change_quiz(quiz.id, &settings, content.as_ref(), &cause)
                    .await?;
            }
            (None, Some(content)) => self.add(access, &slug, &settings, content).await?,
            (None, None) => {
                return Err(Error::invalid(format!(
                    "There is no quiz \"{name}\" yet, and a new one needs questions."
                )));
            }
        }

        let quiz = self.get(actor, access.course.name.as_str(), name).await?;
        Ok(SavedQuiz {
            quiz,
            notes,
            grades_changed,
        })
    }

    async fn add(
        &self,
        access: &CourseAccess,
        name: &Slug,
        settings: &QuizSettings,
        content: &QuizContent,
    ) -> Result<()> {
        match self
            .store
            .add_quiz(access.course.id, name, settings, content)
            .await?
        {
            None => Ok(()),
            Some(QuizRefusal::NameTaken) => Err(Error::NameTaken(format!(
                "The course has an assignment or a quiz \"{name}\". Choose another name."
            ))),
            Some(QuizRefusal::TooMany) => Err(Error::OverQuota(format!(
                "A course may have {MAX_QUIZZES_PER_COURSE} quizzes. Delete one first."
            ))),
            Some(QuizRefusal::CourseDeleted) => Err(deleted_meanwhile()),
        }
    }

    /// Returns the questions as the teacher wrote them.
    pub async fn source(&self, actor: &User, course: &str, name: &str) -> Result<String> {
        let (_, quiz) = self.find(actor, Action::Grade, course, name).await?;
        Ok(self.content(&quiz).await?.source)
    }

    /// Returns the questions as a file that Moodle imports.
    pub async fn export(&self, actor: &User, course: &str, name: &str) -> Result<String> {
        let (_, quiz) = self.find(actor, Action::Grade, course, name).await?;
        Ok(gift::write(&self.content(&quiz).await?.questions))
    }

    /// Deletes a quiz with its attempts and its grades.
    pub async fn delete(&self, actor: &User, course: &str, name: &str) -> Result<()> {
        let (access, quiz) = self.find(actor, Action::Delete, course, name).await?;
        let cause = GradeCause {
            by: Some(&actor.name),
            reason: "The quiz was deleted.",
            at: now(),
        };
        self.store.delete_quiz(quiz.id, &cause).await?;

        let message = format!("The quiz {}/{} was deleted.", access.course.name, quiz.name);
        self.audit.record(actor, "quiz_deleted", message).await;
        Ok(())
    }

    /// Adds a quiz that ships with Skep. It is for practice, so it explains each attempt at once.
    pub(crate) async fn install(
        &self,
        access: &CourseAccess,
        name: &str,
        title: &str,
        source: &str,
    ) -> Result<()> {
        let (content, _) = read_gift(source.to_owned()).await?;
        let settings = QuizSettings {
            reveal: Reveal::AfterAttempt,
            ..QuizSettings::titled(title.to_owned())
        };
        self.add(access, &name.parse()?, &settings, &content).await
    }

    /// Copies every quiz, without its attempts, and moves its times this many days later.
    pub(crate) async fn copy_all(
        &self,
        actor: &User,
        from: &CourseAccess,
        to: &CourseAccess,
        shift_days: u32,
    ) -> Result<()> {
        from.authorize(actor, Action::Grade)?;
        to.authorize(actor, Action::Change)?;
        for quiz in self.store.quizzes(from.course.id).await? {
            let content = self.content(&quiz).await?;
            let schedule = quiz
                .settings
                .schedule
                .shifted(shift_days, &TimeZone::system());
            self.add(
                to,
                &quiz.name,
                &QuizSettings {
                    schedule,
                    ..quiz.settings
                },
                &content,
            )
            .await?;
        }
        Ok(())
    }
}
