//! Shows how a class has done in a quiz, and gives its students extensions.

use skep_courses::grades::Extension;
use skep_courses::quiz::statistics;
use skep_courses::rest::{NewExtension, QuizResults, QuizStudent};
use skep_model::{Action, User};

use super::Quizzes;
use crate::Result;
use crate::courses::gradebook::extensions::CheckedExtension;
use crate::support::blocking;

impl Quizzes {
    pub async fn results(&self, actor: &User, course: &str, name: &str) -> Result<QuizResults> {
        let (access, quiz) = self.find(actor, Action::Grade, course, name).await?;
        let mut standings = self.store.quiz_standings(&quiz, None).await?;
        let mut first = self.store.first_quiz_attempts(quiz.id).await?;

        let mut students = Vec::new();
        let mut sheets = Vec::new();
        for member in self.store.course_students(access.course.id).await? {
            let standing = member
                .user
                .and_then(|user| standings.remove(&user))
                .unwrap_or_default();
            sheets.extend(member.user.and_then(|user| first.sheets.remove(&user)));
            students.push(QuizStudent {
                user: member.name,
                points: standing.grade.points,
                attempts: standing.attempts,
                extension: (standing.extension != Extension::default())
                    .then_some(standing.extension),
            });
        }

        let present = self.content(&quiz).await?.questions;
        let questions = blocking(move || {
            let dealt = sheets
                .iter()
                .map(|(version, sheet)| (first.versions[version].as_slice(), sheet));
            Ok(statistics(&present, dealt))
        });
        Ok(QuizResults {
            students,
            questions: questions.await?,
        })
    }

    /// Gives students an extension in place of their earlier one, either all of them or none.
    pub async fn extend(
        &self,
        actor: &User,
        course: &str,
        name: &str,
        new: NewExtension,
    ) -> Result<()> {
        let (access, quiz) = self.find(actor, Action::Change, course, name).await?;
        let checked =
            CheckedExtension::of(&self.store, &access.course, &quiz.settings.schedule, new).await?;
        Ok(self
            .store
            .set_quiz_extensions(
                quiz.id,
                &checked.users,
                checked.extension,
                &checked.cause(actor),
            )
            .await?)
    }
}
