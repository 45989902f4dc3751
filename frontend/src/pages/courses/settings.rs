//! Renames a course, copies it to the next term, and deletes it.

use askama::Template;
use axum::extract::State;
use serde::Deserialize;
use skep_courses::rest::{Course, CourseChange, CourseCopy};
use skep_engine::{Engine, Error};
use skep_model::Action;

use super::{course_url, require};
use crate::web::extract::Path;
use crate::web::forms::{Checkbox, Posted, parse};
use crate::web::once::redirect_with_message;
use crate::web::page::{Result, html};
use crate::web::session::Visitor;

#[derive(Template)]
#[template(path = "courses/settings.html")]
struct SettingsPage {
    visitor: Visitor,
    course: Course,
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(name): Path<String>,
) -> Result {
    let course = engine.courses.lookup.get(&visitor.user, &name).await?;
    require(&course.actions, Action::Change)?;
    Ok(html(&SettingsPage { visitor, course }))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct SettingsForm {
    title: String,
    open: Checkbox,
}

pub(super) async fn save(
    State(engine): State<Engine>,
    Path(name): Path<String>,
    Posted(visitor, form): Posted<SettingsForm>,
) -> Result {
    // The engine would make a course that is not there, such as one that has just been deleted.
    engine.courses.lookup.get(&visitor.user, &name).await?;
    let change = CourseChange {
        title: parse::given(&form.title).map(String::from),
        // Only an admin's form has this checkbox.
        open: visitor.may_administer().then_some(form.open.is_ticked),
        ..CourseChange::default()
    };
    engine
        .courses
        .members
        .set(&visitor.user, &name, change)
        .await?;
    Ok(redirect_with_message(
        &format!("{}/settings", course_url(&name)),
        "Saved.",
    ))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct CopyForm {
    name: String,
    title: String,
    shift_days: String,
}

pub(super) async fn copy(
    State(engine): State<Engine>,
    Path(name): Path<String>,
    Posted(visitor, form): Posted<CopyForm>,
) -> Result {
    let request = CourseCopy {
        name: form.name.trim().parse()?,
        title: parse::given(&form.title).map(String::from),
        shift_days: parse::number(&form.shift_days, "the days")?.unwrap_or(0),
    };
    let copy = engine
        .courses
        .copies
        .copy(&visitor.user, &name, request)
        .await?;
    Ok(redirect_with_message(
        &course_url(&copy.name),
        format!("This is the copy of {name}. It has no students yet."),
    ))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct DeleteForm {
    confirmation: String,
}

impl DeleteForm {
    /// Deleting takes grades with it, so it asks for more than a click.
    pub fn require_name(&self, name: &str) -> skep_engine::Result<()> {
        if self.confirmation.trim().eq_ignore_ascii_case(name) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "Nothing was deleted. To delete it, type its name: {name}"
        )))
    }
}

pub(super) async fn delete(
    State(engine): State<Engine>,
    Path(name): Path<String>,
    Posted(visitor, form): Posted<DeleteForm>,
) -> Result {
    form.require_name(&name)?;
    engine.courses.members.delete(&visitor.user, &name).await?;
    Ok(redirect_with_message(
        "/courses",
        format!("Deleted the course {name}."),
    ))
}
