//! Checks an extension before it is given, for an assignment or for a quiz.

use itertools::Itertools;
use skep_courses::Schedule;
use skep_courses::grades::Extension;
use skep_courses::rest::NewExtension;
use skep_model::{User, UserId};
use skep_store::{CourseRecord, GradeCause, Store};

use super::student_named;
use crate::support::now;
use crate::{Error, Result};

const MAX_EXTRA_ATTEMPTS: u32 = 1000;

/// An extension that makes sense, for users who are all students of the course.
pub(crate) struct CheckedExtension {
    pub users: Vec<UserId>,
    pub extension: Extension,
}

impl CheckedExtension {
    pub async fn of(
        store: &Store,
        course: &CourseRecord,
        schedule: &Schedule,
        new: NewExtension,
    ) -> Result<Self> {
        let extension = Extension {
            due: new.due,
            extra_attempts: new.extra_attempts,
        };
        check_extension(schedule, extension)?;
        if new.users.is_empty() {
            return Err(Error::invalid("Name at least one student."));
        }

        let students = store.course_students(course.id).await?;
        let mut users = Vec::new();
        for name in new
            .users
            .iter()
            .unique_by(|name| name.as_str().to_lowercase())
        {
            users.push(student_named(&students, name, course)?.0);
        }
        Ok(Self { users, extension })
    }

    /// Explains the changes of grades that the extension makes, by ending a late penalty.
    pub fn cause<'a>(&self, actor: &'a User) -> GradeCause<'a> {
        let reason = if self.extension == Extension::default() {
            "An extension was taken back."
        } else {
            "An extension was given."
        };
        GradeCause {
            by: Some(&actor.name),
            reason,
            at: now(),
        }
    }
}

/// Refuses an extension that would give nothing, since the teacher has then mistaken something.
fn check_extension(schedule: &Schedule, extension: Extension) -> Result<()> {
    let deadline = schedule.due.or(schedule.closes);
    let fault: String = match (extension.due, deadline) {
        (Some(_), None) => "There is no due time to extend.".into(),
        (Some(own), Some(deadline)) if own <= deadline => {
            "An extension's due time must be after that of the class.".into()
        }
        _ if extension.extra_attempts > MAX_EXTRA_ATTEMPTS => {
            format!("An extension may give at most {MAX_EXTRA_ATTEMPTS} more attempts.")
        }
        _ => return Ok(()),
    };
    Err(Error::invalid(fault))
}
