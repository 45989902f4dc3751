//! Fills a course with the work of another: last term's, or the one that comes with Skep.

use std::sync::Arc;

use skep_courses::rest::{Course, CourseChange, CourseCopy};
use skep_courses::{Slug, shipped};
use skep_model::{Action, User};
use skep_store::{CourseRecord, CourseUpdate, Store};
use tokio::sync::Mutex;

use crate::access::authorize_courses;
use crate::courses::assignments::Assignments;
use crate::courses::lookup::{CourseAccess, Courses};
use crate::courses::members::{Members, SELF_STUDY_COURSE, refused};
use crate::courses::quizzes::Quizzes;
use crate::support::{now, to_the_end};
use crate::{Error, Result};

const MAX_SHIFT_DAYS: u32 = 3660;

pub struct Copies {
    pub(crate) store: Store,
    pub(crate) courses: Arc<Courses>,
    pub(crate) members: Arc<Members>,
    pub(crate) assignments: Arc<Assignments>,
    pub(crate) quizzes: Arc<Quizzes>,
    /// This is held while the self-study course is installed.
    pub(crate) installing: Mutex<()>,
}

impl Copies {
    /// Makes a course with another's assignments, quizzes and teachers. Its assistants and its
    /// students are left behind, since they change with the term.
    pub async fn copy(
        self: &Arc<Self>,
        actor: &User,
        course: &str,
        copy: CourseCopy,
    ) -> Result<Course> {
        let original = self.courses.find(actor, Action::Change, course).await?;
        if copy.shift_days > MAX_SHIFT_DAYS {
            return Err(Error::invalid(format!(
                "A copy's dates may be at most {MAX_SHIFT_DAYS} days later."
            )));
        }
        let copies = self.clone();
        let actor = actor.clone();
        to_the_end(async move { copies.make_copy(&actor, &original, copy).await }).await
    }

    async fn make_copy(
        &self,
        actor: &User,
        original: &CourseAccess,
        copy: CourseCopy,
    ) -> Result<Course> {
        let shown = self.courses.view(actor, original).await?;
        let change = CourseChange {
            title: copy.title.or(Some(shown.title)),
            teachers: Some(shown.teachers),
            ..CourseChange::default()
        };
        let made = self
            .members
            .create(actor, copy.name.as_str(), change)
            .await?;
        let target = self
            .courses
            .find(actor, Action::Change, made.name.as_str())
            .await?;

        let filling = async {
            self.assignments
                .copy_all(actor, original, &target, copy.shift_days)
                .await?;
            self.quizzes
                .copy_all(actor, original, &target, copy.shift_days)
                .await
        };
        if let Err(error) = filling.await {
            // Half of a copy would only keep the name from being used again.
            self.members.delete(actor, made.name.as_str()).await?;
            return Err(error);
        }
        Ok(made)
    }

    /// Adds the work of "Introduction to MPI" to a course, which is made if there is none.
    pub async fn install_introduction(
        self: &Arc<Self>,
        actor: &User,
        course: &str,
    ) -> Result<Course> {
        authorize_courses(actor)?;
        let is_new = self.store.course_named(course).await?.is_none();
        let change = CourseChange {
            title: is_new.then(|| shipped::TITLE.to_owned()),
            ..CourseChange::default()
        };
        let shown = self.members.set(actor, course, change).await?;
        let access = self.courses.find(actor, Action::Change, course).await?;

        let copies = self.clone();
        let actor = actor.clone();
        to_the_end(async move { copies.add_shipped_work(&actor, &access).await }).await?;
        Ok(shown)
    }

    /// Leaves out the work whose name is in use, so that a teacher's own changes are never lost.
    async fn add_shipped_work(&self, actor: &User, access: &CourseAccess) -> Result<()> {
        for (name, files) in shipped::assignments() {
            self.assignments
                .install(actor, access, name.as_str(), files)
                .await?;
        }
        for (name, title, gift) in shipped::quizzes() {
            if self.is_free(access, &name).await? {
                self.quizzes
                    .install(access, name.as_str(), title, gift)
                    .await?;
            }
        }
        Ok(())
    }

    async fn is_free(&self, access: &CourseAccess, name: &Slug) -> Result<bool> {
        let course = access.course.id;
        let assignment = self.store.assignment_named(course, name.as_str()).await?;
        Ok(assignment.is_none() && !self.store.has_quiz(course, name.as_str()).await?)
    }

    /// Makes the actor a student of the open self-study course, which the first to ask installs.
    pub async fn self_study(self: &Arc<Self>, actor: &User) -> Result<Course> {
        authorize_courses(actor)?;
        let copies = self.clone();
        let installer = actor.clone();
        let course = to_the_end(async move { copies.self_study_course(&installer).await }).await?;

        let access = self.courses.access_to(actor, course).await?;
        if !access.course.is_open && access.role.is_none() {
            return Err(Error::WrongState(
                "The cluster's admin has closed the self-study course.".into(),
            ));
        }
        self.members.join_open(actor, SELF_STUDY_COURSE).await
    }

    /// The course is opened only once it is whole. So one that Skep made, that is closed and that
    /// has no members was cut short by a crash, and is finished now.
    async fn self_study_course(&self, actor: &User) -> Result<CourseRecord> {
        let _installing = self.installing.lock().await;
        let name: Slug = SELF_STUDY_COURSE.parse()?;
        let id = match self.store.course_named(SELF_STUDY_COURSE).await? {
            Some(course) => {
                let is_unfinished = !course.is_open
                    && course.created_by.is_none()
                    && self.store.course_members(course.id).await?.is_empty();
                if !is_unfinished {
                    return Ok(course);
                }
                course.id
            }
            None => {
                let titled = CourseUpdate {
                    title: Some(shipped::TITLE.into()),
                    ..CourseUpdate::default()
                };
                let made = self.store.add_course(&name, None, &titled, now()).await?;
                made.map_err(|refusal| refused(refusal, &name))?
            }
        };
        self.add_shipped_work(actor, &self.courses.by_id(actor, id).await?)
            .await?;

        let opened = CourseUpdate {
            is_open: Some(true),
            ..CourseUpdate::default()
        };
        self.store.change_course(id, &opened).await?;
        Ok(self.courses.by_id(actor, id).await?.course)
    }
}
