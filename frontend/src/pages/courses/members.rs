//! The members of a course, and the ways in which they get in.

use askama::Template;
use axum::extract::{Request, State};
use serde::Deserialize;
use skep_api::{PublicUrl, read_multipart};
use skep_courses::rest::{Course, CourseChange, CourseMember, CourseRole, Enrolment};
use skep_engine::{Engine, Error, MAX_ROSTER_BYTES};
use skep_model::{Action, Name, User, UserName, parse_names, words};

use super::{course_url, require};
use crate::web::extract::Path;
use crate::web::forms::{Posted, malformed};
use crate::web::once::redirect_with_message;
use crate::web::page::{Result, html, redirect};
use crate::web::session::Visitor;

#[derive(Template)]
#[template(path = "courses/members.html")]
struct MembersPage {
    visitor: Visitor,
    course: Course,
    members: Vec<CourseMember>,
    join_link: Option<String>,
}

impl MembersPage {
    fn student_count(&self) -> u64 {
        self.members
            .iter()
            .filter(|member| member.role == CourseRole::Student)
            .count() as u64
    }
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    PublicUrl(site): PublicUrl,
    Path(name): Path<String>,
) -> Result {
    let course = engine.courses.lookup.get(&visitor.user, &name).await?;
    require(&course.actions, Action::Grade)?;
    Ok(html(&MembersPage {
        members: engine.courses.members.list(&visitor.user, &name).await?,
        join_link: course
            .join_path
            .as_ref()
            .map(|path| format!("{site}{path}")),
        course,
        visitor,
    }))
}

/// The page's forms, each of which names its `action`.
#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub(super) enum MembersForm {
    AddStudents {
        students: String,
    },
    SetStaff {
        teachers: String,
        assistants: String,
    },
    SetGroups {
        groups: String,
    },
    NewLink {},
    WithdrawLink {},
    Remove {
        user: String,
    },
}

pub(super) async fn change(
    State(engine): State<Engine>,
    Path(name): Path<String>,
    Posted(visitor, form): Posted<MembersForm>,
) -> Result {
    let user = &visitor.user;
    // The engine would make a course that is not there, such as one that has just been deleted.
    engine.courses.lookup.get(user, &name).await?;
    let message = apply(&engine, user, &name, form).await?;

    // A teacher may just have given up their own place.
    let course = engine.courses.lookup.get(user, &name).await;
    if course.is_ok_and(|course| course.actions.contains(&Action::Grade)) {
        Ok(redirect_with_message(&members_url(&name), message))
    } else {
        Ok(redirect_with_message("/courses", message))
    }
}

/// Returns a message that says what was done.
async fn apply(
    engine: &Engine,
    user: &User,
    course: &str,
    form: MembersForm,
) -> skep_engine::Result<String> {
    let members = &engine.courses.members;
    let mut change = CourseChange::default();
    let message = match form {
        MembersForm::AddStudents { students } => {
            let enrolment = members
                .add_class_list(user, course, class_list_of(&students)?)
                .await?;
            return Ok(describe(&enrolment));
        }
        MembersForm::Remove { user: member } => {
            members.remove(user, course, &member).await?;
            if member == user.name.as_str() {
                return Ok(format!("You have left {course}."));
            }
            return Ok(format!("Removed {member} from the course."));
        }
        MembersForm::SetStaff {
            teachers,
            assistants,
        } => {
            change.teachers = Some(parse_names(&teachers)?);
            change.assistants = Some(parse_names(&assistants)?);
            "Saved the teachers and the assistants."
        }
        MembersForm::SetGroups { groups } => {
            let groups: Vec<Name> = parse_names(&groups)?;
            change.groups = Some(groups.iter().map(Name::to_string).collect());
            "Saved the groups."
        }
        MembersForm::NewLink {} => {
            change.join_link = Some(true);
            "Made a join link. No earlier link works any more."
        }
        MembersForm::WithdrawLink {} => {
            change.join_link = Some(false);
            "The join link no longer works. Those who have joined stay."
        }
    };
    members.set(user, course, change).await?;
    Ok(message.into())
}

/// A class list adds to the students, while a change of the course would replace them.
fn class_list_of(typed: &str) -> skep_engine::Result<Vec<u8>> {
    let names: Vec<UserName> = parse_names(typed)?;
    if names.is_empty() {
        return Err(Error::invalid("Type the name of at least one student."));
    }
    let rows: Vec<&str> = names.iter().map(UserName::as_str).collect();
    Ok(format!("username\n{}\n", rows.join("\n")).into_bytes())
}

pub(super) async fn add_class_list(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(course): Path<String>,
    request: Request,
) -> Result {
    let mut multipart = read_multipart(&engine, request).await?;
    visitor.check_multipart_csrf(&mut multipart).await?;

    let mut list = Vec::new();
    while let Some(mut field) = multipart.next_field().await.map_err(malformed)? {
        // This much is enough for the engine to refuse the file for its size.
        while field.name() == Some("file")
            && list.len() <= MAX_ROSTER_BYTES
            && let Some(bytes) = field.chunk().await.map_err(malformed)?
        {
            list.extend_from_slice(&bytes);
        }
    }
    let enrolment = engine
        .courses
        .members
        .add_class_list(&visitor.user, &course, list)
        .await?;
    Ok(redirect_with_message(
        &members_url(&course),
        describe(&enrolment),
    ))
}

fn members_url(course: &str) -> String {
    format!("{}/members", course_url(course))
}

fn describe(enrolment: &Enrolment) -> String {
    let mut message = format!(
        "Added {}.",
        words::count(enrolment.added.len() as u64, "student")
    );
    if !enrolment.already_members.is_empty() {
        message += &format!(
            " Already in the course: {}.",
            enrolment.already_members.len()
        );
    }
    if !enrolment.without_account.is_empty() {
        message += &format!(
            " These get in once an admin has made their accounts: {}.",
            words::join(&enrolment.without_account)
        );
    }
    message
}

#[derive(Template)]
#[template(path = "courses/join.html")]
struct JoinPage {
    visitor: Visitor,
    course: Course,
}

/// Opening a link changes nothing, since any site can make a browser open one.
pub(super) async fn invitation(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(secret): Path<String>,
) -> Result {
    let course = engine
        .courses
        .members
        .invitation(&visitor.user, &secret)
        .await?;
    if course.role.is_some() {
        return Ok(redirect(&course_url(&course.name)));
    }
    Ok(html(&JoinPage { visitor, course }))
}

pub(super) async fn join(
    State(engine): State<Engine>,
    Path(secret): Path<String>,
    Posted(visitor, _): Posted,
) -> Result {
    let course = engine.courses.members.join(&visitor.user, &secret).await?;
    Ok(redirect_with_message(
        &course_url(&course.name),
        "You have joined this course.",
    ))
}
