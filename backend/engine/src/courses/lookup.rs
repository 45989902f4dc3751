//! Finds courses for those who may see them. Every use case of a course starts here.

use skep_courses::rest::{Course, CourseRole};
use skep_model::{Action, User, UserName};
use skep_store::{CourseRecord, Store};
use tokio::sync::watch;

use crate::access::{Resource, allowed, authorize, authorize_courses, may, no_such_course};
use crate::{Error, Result};

pub struct Courses {
    pub(crate) store: Store,
    /// This wakes whoever watches hand-ins or the table of a class.
    pub(crate) changes: watch::Sender<()>,
}

/// A course, and what the actor is in it.
#[derive(Debug, Clone)]
pub struct CourseAccess {
    pub course: CourseRecord,
    pub role: Option<CourseRole>,
}

impl CourseAccess {
    fn resource(&self) -> Resource<'_> {
        Resource::Course {
            name: self.course.name.as_str(),
            role: self.role,
            is_open: self.course.is_open,
        }
    }

    pub(crate) fn authorize(&self, actor: &User, action: Action) -> Result<()> {
        authorize(actor, action, self.resource())
    }

    pub(crate) fn may(&self, actor: &User, action: Action) -> bool {
        may(actor, action, self.resource())
    }

    /// Lists what the actor may do in the course, for its views.
    pub(crate) fn actions(&self, actor: &User) -> Vec<Action> {
        let actions = [
            Action::Change,
            Action::Delete,
            Action::Grade,
            Action::HandIn,
        ];
        allowed(actor, actions, self.resource())
    }
}

impl Courses {
    /// Lists the actor's courses and the open ones, by name. An admin gets all.
    pub async fn list(&self, actor: &User) -> Result<Vec<Course>> {
        authorize_courses(actor)?;
        let mut views = Vec::new();
        for (course, role) in self.store.courses_for(actor, actor.is_admin()).await? {
            views.push(self.view(actor, &CourseAccess { course, role }).await?);
        }
        Ok(views)
    }

    pub async fn get(&self, actor: &User, course: &str) -> Result<Course> {
        let access = self.find(actor, Action::View, course).await?;
        self.view(actor, &access).await
    }

    /// Returns the course with this name, if the actor may take the action in it.
    pub(crate) async fn find(
        &self,
        actor: &User,
        action: Action,
        course: &str,
    ) -> Result<CourseAccess> {
        authorize_courses(actor)?;
        let record = self.store.course_named(course).await?;
        let access = self
            .access_to(actor, record.ok_or_else(|| no_such_course(course))?)
            .await?;
        // The refusal repeats the name as it was typed, as it does for a course that is missing.
        if !access.may(actor, Action::View) {
            return Err(no_such_course(course));
        }
        access.authorize(actor, action)?;
        Ok(access)
    }

    /// Returns the course with this id. The caller has yet to ask what the actor may do in it.
    pub(crate) async fn by_id(&self, actor: &User, course: i64) -> Result<CourseAccess> {
        authorize_courses(actor)?;
        let record = self.store.course(course).await?;
        self.access_to(actor, record.ok_or_else(deleted_meanwhile)?)
            .await
    }

    pub(crate) async fn access_to(
        &self,
        actor: &User,
        course: CourseRecord,
    ) -> Result<CourseAccess> {
        let role = self.store.course_role(course.id, actor).await?;
        Ok(CourseAccess { course, role })
    }

    /// Call this after a change to a hand-in, to a grade, or to who is in a class.
    pub(crate) fn notify(&self) {
        self.changes.send_replace(());
    }

    pub(crate) async fn view(&self, actor: &User, access: &CourseAccess) -> Result<Course> {
        let course = &access.course;
        let staff = self.store.course_staff(course.id).await?;
        let with_role = |wanted: CourseRole| -> Vec<UserName> {
            let holders = staff.iter().filter(|(_, role)| *role == wanted);
            holders.map(|(name, _)| name.clone()).collect()
        };
        let groups = if access.may(actor, Action::Grade) {
            self.store.course_groups(course.id).await?
        } else {
            Vec::new()
        };
        let join_path = match &course.join_secret {
            Some(secret) if access.may(actor, Action::Change) => Some(format!("/join/{secret}")),
            _ => None,
        };
        Ok(Course {
            name: course.name.clone(),
            title: course.title.clone(),
            open: course.is_open,
            role: access.role,
            teachers: with_role(CourseRole::Teacher),
            assistants: with_role(CourseRole::Assistant),
            groups,
            join_path,
            nickname: self.store.nickname(course.id, actor.id).await?,
            created_at: course.created_at,
            actions: access.actions(actor),
        })
    }
}

pub(crate) fn deleted_meanwhile() -> Error {
    Error::NotFound("such course any more".into())
}
