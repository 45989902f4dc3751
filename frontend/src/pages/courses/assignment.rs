//! An assignment's page: its task, its checks, the visitor's hand-ins and the leaderboard.

use askama::Template;
use axum::extract::State;
use serde::Deserialize;
use skep_courses::rest::{AssignmentView, Course, HandIn, LeaderboardEntry};
use skep_engine::Engine;
use skep_model::{Action, User};

use super::settings::DeleteForm;
use super::{AssignmentPath, course_url};
use crate::web::extract::{Path, Query};
use crate::web::forms::{Posted, parse};
use crate::web::once::redirect_with_message;
use crate::web::page::{Result, html, redirect, url_with_query};
use crate::web::session::Visitor;

/// What every page of an assignment shows above its own content.
pub(super) struct Heading {
    pub course: Course,
    pub assignment: AssignmentView,
    /// The path of the assignment's first page.
    pub url: String,
    /// A teacher or an assistant has asked to see what students see.
    pub as_student: bool,
}

impl Heading {
    pub async fn load(engine: &Engine, user: &User, path: &AssignmentPath) -> Result<Self> {
        Self::load_as(engine, user, path, false).await
    }

    async fn load_as(
        engine: &Engine,
        user: &User,
        path: &AssignmentPath,
        as_student: bool,
    ) -> Result<Self> {
        let course = engine.courses.lookup.get(user, &path.course).await?;
        let assignment = engine
            .courses
            .assignments
            .get(user, &path.course, &path.name, as_student)
            .await?;
        Ok(Self {
            url: super::assignment_url(&course.name, &assignment.name),
            as_student: as_student && course.actions.contains(&Action::Grade),
            course,
            assignment,
        })
    }

    pub fn may_grade(&self) -> bool {
        !self.as_student && self.course.actions.contains(&Action::Grade)
    }

    pub fn may_change(&self) -> bool {
        !self.as_student && self.course.actions.contains(&Action::Change)
    }

    pub fn may_hand_in(&self) -> bool {
        self.course.actions.contains(&Action::HandIn)
    }
}

#[derive(Template)]
#[template(path = "courses/assignment.html")]
struct AssignmentPage {
    visitor: Visitor,
    heading: Heading,
    hand_ins: Vec<HandIn>,
    leaderboard: Vec<LeaderboardEntry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Viewpoint {
    Student,
}

#[derive(Deserialize)]
pub(super) struct AssignmentQuery {
    #[serde(rename = "as")]
    viewpoint: Option<Viewpoint>,
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(path): Path<AssignmentPath>,
    Query(query): Query<AssignmentQuery>,
) -> Result {
    let user = &visitor.user;
    let courses = &engine.courses;
    let heading = Heading::load_as(&engine, user, &path, query.viewpoint.is_some()).await?;

    let mut hand_ins = Vec::new();
    if heading.may_hand_in() {
        hand_ins = courses
            .hand_ins
            .list(user, &path.course, &path.name, None)
            .await?;
    }
    let mut leaderboard = Vec::new();
    if heading.assignment.leaderboard && heading.may_hand_in() {
        leaderboard = courses
            .gradebook
            .leaderboard(user, &path.course, &path.name)
            .await?;
    }
    Ok(html(&AssignmentPage {
        visitor,
        heading,
        hand_ins,
        leaderboard,
    }))
}

/// Puts the starter in the visitor's home folder, and opens it in the editor.
pub(super) async fn start(
    State(engine): State<Engine>,
    Path(path): Path<AssignmentPath>,
    Posted(visitor, _): Posted,
) -> Result {
    let started = engine
        .courses
        .assignments
        .start(&visitor.user, &path.course, &path.name)
        .await?;
    Ok(redirect(&url_with_query(
        "/editor",
        &[("folder", &started.folder)],
    )))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct NicknameForm {
    nickname: String,
}

pub(super) async fn set_nickname(
    State(engine): State<Engine>,
    Path(path): Path<AssignmentPath>,
    Posted(visitor, form): Posted<NicknameForm>,
) -> Result {
    let heading = Heading::load(&engine, &visitor.user, &path).await?;
    let nickname = parse::given(&form.nickname).map(String::from);
    let course = engine
        .courses
        .members
        .set_nickname(&visitor.user, &path.course, nickname)
        .await?;
    let message = match course.nickname {
        Some(nickname) => format!("You are \"{nickname}\" on this course's leaderboards."),
        None => "You are not on this course's leaderboards.".into(),
    };
    Ok(redirect_with_message(&heading.url, message))
}

pub(super) async fn delete(
    State(engine): State<Engine>,
    Path(path): Path<AssignmentPath>,
    Posted(visitor, form): Posted<DeleteForm>,
) -> Result {
    form.require_name(&path.name)?;
    engine
        .courses
        .assignments
        .delete(&visitor.user, &path.course, &path.name)
        .await?;
    Ok(redirect_with_message(
        &course_url(&path.course),
        format!("Deleted the assignment {}.", path.name),
    ))
}
