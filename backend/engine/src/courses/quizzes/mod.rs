//! Quizzes: listing them, writing them, taking them, and seeing how a class has done.

pub(crate) mod attempts;
mod editing;
mod results;

use std::sync::Arc;

use skep_courses::Schedule;
use skep_courses::quiz::closing_time;
use skep_courses::rest::QuizView;
use skep_model::{Action, Timestamp, User, UserId};
use skep_store::{QuizContent, QuizRecord, QuizStanding, Store};

use crate::audit::log::AuditLog;
use crate::content::upload::UserUploads;
use crate::courses::lookup::{CourseAccess, Courses};
use crate::jobs::submission::Submissions;
use crate::support::now;
use crate::{Error, Result};

/// This bounds what one student can store in a quiz that has no limit of its own.
const MAX_ATTEMPTS: u32 = 500;

pub struct Quizzes {
    pub(crate) store: Store,
    pub(crate) audit: Arc<AuditLog>,
    pub(crate) uploads: Arc<UserUploads>,
    pub(crate) submissions: Arc<Submissions>,
    pub(crate) courses: Arc<Courses>,
}

fn no_such_quiz(name: impl std::fmt::Display) -> Error {
    Error::NotFound(format!("quiz \"{name}\""))
}

/// Whether the actor may know that the quiz exists.
fn is_visible(actor: &User, access: &CourseAccess, quiz: &QuizRecord) -> bool {
    access.may(actor, Action::Grade) || quiz.settings.schedule.has_opened(now())
}

/// Says why a student can neither start an attempt nor go on with one. The schedule must include
/// their extension.
fn closed_because(
    schedule: &Schedule,
    standing: &QuizStanding,
    now: Timestamp,
) -> Option<&'static str> {
    let submitted = standing.attempts_submitted();

    if closing_time(schedule).is_some_and(|closes| closes < now) {
        Some("The quiz has closed. A teacher can give you an extension.")
    } else if standing.has_open_attempt() {
        None
    } else if submitted >= MAX_ATTEMPTS {
        Some("You have made as many attempts as Skep keeps.")
    } else if schedule.attempts.is_some_and(|limit| submitted >= limit) {
        Some("You have no attempt left. A teacher can give you more.")
    } else {
        None
    }
}

impl Quizzes {
    /// Lists a course's quizzes in the order in which they were made. A student gets only those
    /// that have opened.
    pub async fn list(&self, actor: &User, course: &str) -> Result<Vec<QuizView>> {
        let access = self.courses.find(actor, Action::View, course).await?;
        let mut views = Vec::new();
        for quiz in self.store.quizzes(access.course.id).await? {
            if is_visible(actor, &access, &quiz) {
                self.store.close_overdue_attempts(&quiz, now()).await?;
                views.push(self.view(actor, &access, quiz).await?);
            }
        }
        Ok(views)
    }

    pub async fn get(&self, actor: &User, course: &str, name: &str) -> Result<QuizView> {
        let (access, quiz) = self.find(actor, Action::View, course, name).await?;
        self.view(actor, &access, quiz).await
    }

    /// Returns the quiz, if the actor may take the action in its course. None of its attempts is
    /// then open past its student's closing time.
    async fn find(
        &self,
        actor: &User,
        action: Action,
        course: &str,
        name: &str,
    ) -> Result<(CourseAccess, QuizRecord)> {
        let access = self.courses.find(actor, action, course).await?;
        match self.store.quiz_named(access.course.id, name).await? {
            Some(quiz) if is_visible(actor, &access, &quiz) => {
                self.store.close_overdue_attempts(&quiz, now()).await?;
                Ok((access, quiz))
            }
            _ => Err(no_such_quiz(name)),
        }
    }

    async fn standing(&self, quiz: &QuizRecord, user: UserId) -> Result<QuizStanding> {
        let mut standings = self.store.quiz_standings(quiz, Some(user)).await?;
        Ok(standings.remove(&user).unwrap_or_default())
    }

    async fn content(&self, quiz: &QuizRecord) -> Result<QuizContent> {
        let content = self.store.quiz_content(quiz.id).await?;
        content.ok_or_else(|| no_such_quiz(&quiz.name))
    }

    async fn view(
        &self,
        actor: &User,
        access: &CourseAccess,
        quiz: QuizRecord,
    ) -> Result<QuizView> {
        let standing = self.standing(&quiz, actor.id).await?;
        let mut view = QuizView {
            course: access.course.name.clone(),
            name: quiz.name,
            title: quiz.settings.title,
            schedule: quiz.settings.schedule,
            shuffle: quiz.settings.shuffle,
            reveal: quiz.settings.reveal,
            max_points: quiz.max_points,
            points: None,
            attempts: Vec::new(),
            closed_because: None,
            actions: access.actions(actor),
        };

        if access.may(actor, Action::Grade) {
            view.attempts.extend(standing.preview);
        } else if let Err(refusal) = access.authorize(actor, Action::HandIn) {
            view.closed_because = Some(refusal.to_string());
        } else {
            view.schedule = view.schedule.extended(standing.extension);
            view.closed_because =
                closed_because(&view.schedule, &standing, now()).map(String::from);
            view.points = standing.grade.points;
            view.attempts = standing.attempts;
        }
        Ok(view)
    }
}
