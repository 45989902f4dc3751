//! Makes, changes and deletes courses, and decides who belongs to them.

use std::sync::Arc;

use skep_courses::Slug;
use skep_courses::rest::{Course, CourseChange, CourseMember, CourseRole, Enrolment};
use skep_model::words::join;
use skep_model::{Action, User, UserName};
use skep_store::{
    CourseRecord, CourseRefusal, CourseUpdate, MAX_COURSE_MEMBERS, MAX_COURSES_PER_USER,
    MemberRecord, Store,
};

use crate::access::{authorize_admin, authorize_courses};
use crate::audit::log::AuditLog;
use crate::courses::lookup::{CourseAccess, Courses, deleted_meanwhile};
use crate::courses::member_lists::MemberNames;
use crate::support::now;
use crate::support::secrets::new_secret;
use crate::support::text::one_line;
use crate::{Error, Result};

/// The name of the open course that Skep installs for self-study. Only an admin may give it to
/// another, since everybody who asks for self-study is sent there.
pub(crate) const SELF_STUDY_COURSE: &str = "intro-mpi";

pub struct Members {
    pub(crate) store: Store,
    pub(crate) audit: Arc<AuditLog>,
    pub(crate) courses: Arc<Courses>,
    pub(crate) names: MemberNames,
}

pub(crate) fn refused(refusal: CourseRefusal, course: &Slug) -> Error {
    match refusal {
        CourseRefusal::NameTaken => Error::NameTaken(format!(
            "There is already a course named {course}. Choose another name."
        )),
        CourseRefusal::Gone => deleted_meanwhile(),
        CourseRefusal::TooManyCourses => Error::OverQuota(format!(
            "You have made {MAX_COURSES_PER_USER} courses, which is the most. Delete one first."
        )),
        CourseRefusal::TooManyMembers => Error::TooLarge(format!(
            "A course may have at most {MAX_COURSE_MEMBERS} members. Nobody was added."
        )),
        CourseRefusal::LastTeacher => Error::WrongState(format!(
            "That would leave {course} without a teacher. Name another teacher first."
        )),
    }
}

/// Names a course's staff in words, for the audit log.
fn describe_staff(course: &Course) -> String {
    let names = |names: &[UserName]| {
        if names.is_empty() {
            "none".to_owned()
        } else {
            join(names)
        }
    };
    format!(
        "Teachers: {}. Assistants: {}.",
        names(&course.teachers),
        names(&course.assistants)
    )
}

impl Members {
    /// Changes a course, or makes it if there is none of this name.
    pub async fn set(&self, actor: &User, course: &str, change: CourseChange) -> Result<Course> {
        authorize_courses(actor)?;
        let Some(record) = self.store.course_named(course).await? else {
            return self.create(actor, course, change).await;
        };
        let access = self.courses.access_to(actor, record).await?;
        // To a stranger, this is an attempt to make a course.
        if !access.may(actor, Action::View) {
            return Err(refused(CourseRefusal::NameTaken, &course.parse()?));
        }
        access.authorize(actor, Action::Change)?;
        self.change(actor, &access, change).await
    }

    /// Makes a course, and refuses a name that is taken. The actor becomes one of its teachers,
    /// unless they are an admin who names others.
    pub async fn create(
        &self,
        actor: &User,
        course: &str,
        mut change: CourseChange,
    ) -> Result<Course> {
        authorize_courses(actor)?;
        let name: Slug = course.parse()?;
        if course.eq_ignore_ascii_case(SELF_STUDY_COURSE) && !actor.is_admin() {
            return Err(Error::NameTaken(format!(
                "The name {SELF_STUDY_COURSE} is kept for the self-study course. Choose another name."
            )));
        }
        let teachers = change.teachers.get_or_insert_default();
        if teachers.is_empty() || !actor.is_admin() {
            teachers.push(actor.name.clone());
        }

        let update = self.checked_update(actor, None, change).await?;
        let made = self
            .store
            .add_course(&name, Some(actor), &update, now())
            .await?;
        let course = self
            .view(actor, made.map_err(|refusal| refused(refusal, &name))?)
            .await?;
        let kind = if course.open { "open course" } else { "course" };
        let message = format!("Made the {kind} {name}. {}", describe_staff(&course));
        self.audit.record(actor, "course_made", message).await;
        Ok(course)
    }

    async fn change(
        &self,
        actor: &User,
        access: &CourseAccess,
        change: CourseChange,
    ) -> Result<Course> {
        let CourseRecord { id, name, .. } = &access.course;
        let before = self.courses.view(actor, access).await?;
        let update = self
            .checked_update(actor, Some(&access.course), change)
            .await?;
        if let Some(refusal) = self.store.change_course(*id, &update).await? {
            return Err(refused(refusal, name));
        }
        self.courses.notify();

        let after = self.view(actor, *id).await?;
        self.record_changes(actor, &before, &after).await;
        Ok(after)
    }

    async fn checked_update(
        &self,
        actor: &User,
        course: Option<&CourseRecord>,
        change: CourseChange,
    ) -> Result<CourseUpdate> {
        let is_open = course.is_some_and(|course| course.is_open);
        if change.open == Some(true) && !is_open {
            authorize_admin(actor)
                .map_err(|_| Error::Forbidden("Only an admin may open a course to everybody."))?;
        }
        let title = change
            .title
            .as_deref()
            .map(|title| one_line("A course's title", title, 1..=200));
        Ok(CourseUpdate {
            title: title.transpose()?.map(str::to_owned),
            is_open: change.open,
            join_secret: change
                .join_link
                .map(|is_wanted| is_wanted.then(|| new_secret("course"))),
            members: self
                .names
                .lists(actor, course.map(|course| course.id), &change)
                .await?,
            needs_teacher: !actor.is_admin(),
        })
    }

    async fn record_changes(&self, actor: &User, before: &Course, after: &Course) {
        let name = &after.name;
        if before.teachers != after.teachers || before.assistants != after.assistants {
            let message = format!("Changed the staff of {name}. {}", describe_staff(after));
            self.audit.record(actor, "course_changed", message).await;
        }
        if before.open != after.open {
            let message = if after.open {
                format!("Opened the course {name} to everybody.")
            } else {
                format!("The course {name} is no longer open to everybody.")
            };
            self.audit.record(actor, "course_changed", message).await;
        }
    }

    /// Shows a course after a change, even to an actor who has just left it.
    async fn view(&self, actor: &User, course: i64) -> Result<Course> {
        let access = self.courses.by_id(actor, course).await?;
        self.courses.view(actor, &access).await
    }

    /// Deletes a course with all of its assignments, quizzes, hand-ins and grades.
    pub async fn delete(&self, actor: &User, course: &str) -> Result<()> {
        let course = self
            .courses
            .find(actor, Action::Delete, course)
            .await?
            .course;
        self.store.delete_course(course.id).await?;
        self.courses.notify();
        let message = format!(
            "Deleted the course {}, with its hand-ins and grades.",
            course.name
        );
        self.audit.record(actor, "course_deleted", message).await;
        Ok(())
    }

    /// Lists the teachers, the assistants and then the students, each by name.
    pub async fn list(&self, actor: &User, course: &str) -> Result<Vec<CourseMember>> {
        let access = self.courses.find(actor, Action::Grade, course).await?;
        let mut members = self.store.course_members(access.course.id).await?;
        members.sort_by_key(|member| member.role as u8);
        let view = |member: MemberRecord| CourseMember {
            user: member.name,
            role: member.role,
            has_account: member.user.is_some(),
            group: member.group,
        };
        Ok(members.into_iter().map(view).collect())
    }

    /// Adds the people of a class list as students. It makes no accounts, and changes no role.
    pub async fn add_class_list(
        &self,
        actor: &User,
        course: &str,
        bytes: Vec<u8>,
    ) -> Result<Enrolment> {
        let course = self
            .courses
            .find(actor, Action::Change, course)
            .await?
            .course;
        let list = self.names.class_list(&bytes).await?;
        let added = self
            .store
            .add_students(course.id, &list.names, MAX_COURSE_MEMBERS)
            .await?;
        let added = added.map_err(|refusal| refused(refusal, &course.name))?;
        self.courses.notify();

        let is_added = |name: &UserName| added.contains(name.as_str());
        let (added, already_members) = list.names.into_iter().partition(is_added);
        Ok(Enrolment {
            added,
            already_members,
            without_account: list.without_account.into_iter().filter(is_added).collect(),
        })
    }

    /// Takes a member out of a course. Their hand-ins and grades stay, for when they return.
    /// Anybody may take themselves out, since nobody is asked before they are added.
    pub async fn remove(&self, actor: &User, course: &str, user: &str) -> Result<()> {
        let is_leaving = actor.name.as_str().eq_ignore_ascii_case(user);
        let action = if is_leaving {
            Action::View
        } else {
            Action::Change
        };
        let access = self.courses.find(actor, action, course).await?;
        let CourseRecord { id, name, .. } = &access.course;

        let members = self.store.course_members(*id).await?;
        let member = members
            .into_iter()
            .find(|member| member.name.as_str().eq_ignore_ascii_case(user));
        let member = match member {
            Some(member) if member.group.is_none() => member,
            None if !is_leaving || access.role.is_none() => {
                return Err(Error::NotFound(format!("member \"{user}\" of {name}")));
            }
            _ => {
                return Err(Error::WrongState(format!(
                    "{user} is in {name} through a group, and stays until they leave that group, or until \
                     the course no longer names it."
                )));
            }
        };

        let before = self.courses.view(actor, &access).await?;
        if let Some(refusal) = self
            .store
            .remove_member(*id, &member.name, !actor.is_admin())
            .await?
        {
            return Err(refused(refusal, name));
        }
        self.courses.notify();
        if member.role != CourseRole::Student {
            self.record_changes(actor, &before, &self.view(actor, *id).await?)
                .await;
        }
        Ok(())
    }

    /// Shows the course that a join link is for, without joining it.
    pub async fn invitation(&self, actor: &User, secret: &str) -> Result<Course> {
        let access = self.invited_to(actor, secret).await?;
        self.courses.view(actor, &access).await
    }

    /// Makes the actor a student of a join link's course. A member keeps their role.
    pub async fn join(&self, actor: &User, secret: &str) -> Result<Course> {
        let access = self.invited_to(actor, secret).await?;
        self.enrol(actor, &access).await
    }

    pub async fn join_open(&self, actor: &User, course: &str) -> Result<Course> {
        let access = self.courses.find(actor, Action::View, course).await?;
        if access.role.is_none() && !access.course.is_open {
            return Err(Error::WrongState(format!(
                "The course {} is not open. Its teachers add its members.",
                access.course.name
            )));
        }
        self.enrol(actor, &access).await
    }

    async fn invited_to(&self, actor: &User, secret: &str) -> Result<CourseAccess> {
        authorize_courses(actor)?;
        let Some(course) = self.store.course_with_join_secret(secret).await? else {
            return Err(Error::NotFound(
                "course with this join link. Ask its teacher for a new one".into(),
            ));
        };
        self.courses.access_to(actor, course).await
    }

    async fn enrol(&self, actor: &User, access: &CourseAccess) -> Result<Course> {
        let course = &access.course;
        let own_name = std::slice::from_ref(&actor.name);
        let added = self
            .store
            .add_students(course.id, own_name, usize::MAX)
            .await?;
        added.map_err(|refusal| refused(refusal, &course.name))?;
        self.courses.notify();
        self.view(actor, course.id).await
    }

    /// Puts the actor on the course's leaderboards under this name. Blank text takes them off.
    pub async fn set_nickname(
        &self,
        actor: &User,
        course: &str,
        nickname: Option<String>,
    ) -> Result<Course> {
        let access = self.courses.find(actor, Action::HandIn, course).await?;
        let nickname = one_line(
            "A nickname",
            nickname.as_deref().unwrap_or_default(),
            0..=40,
        )?;
        let chosen = (!nickname.is_empty()).then_some(nickname);
        if !self
            .store
            .set_nickname(access.course.id, actor.id, chosen)
            .await?
        {
            return Err(Error::NameTaken(format!(
                "Somebody in this course is \"{nickname}\" already. Choose another nickname."
            )));
        }
        self.courses.view(actor, &access).await
    }
}
