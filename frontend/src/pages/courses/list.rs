//! The list of the visitor's courses, with the work that is due in them.

use askama::Template;
use axum::extract::State;
use serde::Deserialize;
use skep_courses::rest::{Course, CourseChange, DueWork, WorkKind};
use skep_courses::shipped;
use skep_engine::Engine;

use super::{assignment_url, course_url};
use crate::web::forms::{Checkbox, Posted, parse};
use crate::web::once::redirect_with_message;
use crate::web::page::{Result, html, redirect};
use crate::web::session::{FormTokens, Visitor};

/// The work that a student can still do, with the most urgent first. Without any, it is blank.
#[derive(Template)]
#[template(path = "courses/due.html")]
pub(crate) struct DueList {
    work: Vec<DueWork>,
    left_out: usize,
    form_tokens: FormTokens,
}

impl DueList {
    pub async fn load(engine: &Engine, visitor: &Visitor, max_rows: usize) -> Result<Self> {
        let mut work = engine.courses.gradebook.due(&visitor.user).await?;
        // Work that has full marks must not push what is still to be done off the first page.
        work.sort_by_key(|work| work.points.is_some_and(|points| points >= work.max_points));
        let left_out = work.len().saturating_sub(max_rows);
        work.truncate(max_rows);
        Ok(Self {
            work,
            left_out,
            form_tokens: visitor.form_tokens.clone(),
        })
    }
}

fn work_url(work: &DueWork) -> String {
    match work.kind {
        WorkKind::Assignment => assignment_url(&work.course, &work.name),
        WorkKind::Quiz => format!("{}/quizzes/{}", course_url(&work.course), work.name),
    }
}

#[derive(Template)]
#[template(path = "courses/list.html")]
struct CoursesPage {
    visitor: Visitor,
    courses: Vec<Course>,
    due: DueList,
}

impl CoursesPage {
    /// The open course that comes with Skep has a card of its own, until it is in the list.
    fn offers_self_study(&self) -> bool {
        !self
            .courses
            .iter()
            .any(|course| course.open && course.title == shipped::TITLE)
    }
}

pub(super) async fn show(State(engine): State<Engine>, visitor: Visitor) -> Result {
    let courses = engine.courses.lookup.list(&visitor.user).await?;
    let due = DueList::load(&engine, &visitor, usize::MAX).await?;
    Ok(html(&CoursesPage {
        visitor,
        courses,
        due,
    }))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct NewCourseForm {
    name: String,
    title: String,
    with_introduction: Checkbox,
}

pub(super) async fn create(
    State(engine): State<Engine>,
    Posted(visitor, form): Posted<NewCourseForm>,
) -> Result {
    let user = &visitor.user;
    let courses = &engine.courses;
    let name = form.name.trim();

    let title = parse::given(&form.title);
    let default_title = form.with_introduction.is_ticked.then_some(shipped::TITLE);
    let change = CourseChange {
        title: title.or(default_title).map(String::from),
        ..CourseChange::default()
    };
    let course = courses.members.create(user, name, change).await?;
    if form.with_introduction.is_ticked {
        courses.copies.install_introduction(user, name).await?;
    }
    Ok(redirect_with_message(
        &course_url(&course.name),
        "The course is made. Add its students under Members.",
    ))
}

pub(super) async fn begin_self_study(
    State(engine): State<Engine>,
    Posted(visitor, _): Posted,
) -> Result {
    let course = engine.courses.copies.self_study(&visitor.user).await?;
    Ok(redirect(&course_url(&course.name)))
}
