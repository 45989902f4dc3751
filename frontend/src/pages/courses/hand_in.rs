//! A hand-in's page, with its results, its files and the comments on their lines.

use askama::Template;
use axum::extract::{Request, State};
use serde::Deserialize;
use skep_api::{read_file, read_multipart, read_text};
use skep_courses::rest::{HandIn, HandInKind, NewComment};
use skep_engine::{Engine, Error};

use super::AssignmentPath;
use super::assignment::Heading;
use super::results::{Results, parse_id};
use super::source::{SourceFile, read_files};
use crate::web::extract::Path;
use crate::web::forms::{Posted, malformed, parse};
use crate::web::once::redirect_with_message;
use crate::web::page::{Result, html, redirect};
use crate::web::session::Visitor;

#[derive(Template)]
#[template(path = "courses/hand_in.html")]
struct HandInPage {
    visitor: Visitor,
    heading: Heading,
    results: Results,
    files: Vec<SourceFile>,
    /// Every hand-in of the same student, without their checks.
    hand_ins: Vec<HandIn>,
}

impl HandInPage {
    fn takes_comments(&self) -> bool {
        self.heading.may_grade() && self.results.hand_in.kind == HandInKind::HandIn
    }

    /// Teachers and assistants may hand in to try an assignment, but they have no grade.
    fn takes_adjustments(&self) -> bool {
        let course = &self.heading.course;
        let author = &self.results.hand_in.user;
        self.takes_comments()
            && *author != self.visitor.user.name
            && !course.teachers.contains(author)
            && !course.assistants.contains(author)
    }
}

fn hand_in_url(id: i64) -> String {
    format!("/hand-ins/{id}")
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(id): Path<String>,
) -> Result {
    let user = &visitor.user;
    let results = Results::load(&engine, user, parse_id(&id)?).await?;
    let hand_in = &results.hand_in;
    let path = AssignmentPath {
        course: hand_in.course.to_string(),
        name: hand_in.assignment.to_string(),
    };

    let mut hand_ins = engine
        .courses
        .hand_ins
        .list(user, &path.course, &path.name, Some(hand_in.user.as_str()))
        .await?;
    hand_ins.retain(|other| other.kind == HandInKind::HandIn);
    Ok(html(&HandInPage {
        heading: Heading::load(&engine, user, &path).await?,
        files: read_files(&engine, user, hand_in).await?,
        hand_ins,
        results,
        visitor,
    }))
}

/// Checks or hands in files from the student's own computer.
pub(super) async fn upload(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(path): Path<AssignmentPath>,
    request: Request,
) -> Result {
    let user = &visitor.user;
    let mut multipart = read_multipart(&engine, request).await?;
    visitor.check_multipart_csrf(&mut multipart).await?;

    let mut upload = engine.content.uploads.begin(user);
    // A form that names no kind must not use up an attempt.
    let mut kind = HandInKind::Check;
    let mut page_token = None;
    while let Some(field) = multipart.next_field().await.map_err(malformed)? {
        match field.name() {
            Some("file") => read_file(&mut upload, field).await?,
            Some("kind") => kind = read_text(field).await?.parse().map_err(malformed)?,
            Some("once") => page_token = Some(read_text(field).await?),
            _ => {}
        }
    }
    let key = page_token.map(|token| format!("{token}-{kind}"));
    let hand_in = engine
        .courses
        .hand_ins
        .submit(
            user,
            &path.course,
            &path.name,
            kind,
            upload,
            None,
            key.as_deref(),
        )
        .await?;
    Ok(redirect(&hand_in_url(hand_in.id)))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct CommentForm {
    file: String,
    line: String,
    text: String,
}

pub(super) async fn comment(
    State(engine): State<Engine>,
    Path(id): Path<String>,
    Posted(visitor, form): Posted<CommentForm>,
) -> Result {
    let id = parse_id(&id)?;
    let comment = NewComment {
        file: form.file.parse()?,
        line: parse::number(&form.line, "the line")?
            .ok_or_else(|| Error::invalid("Say which line the comment is on."))?,
        text: form.text.replace("\r\n", "\n"),
    };
    let added = engine
        .courses
        .gradebook
        .comment(&visitor.user, id, comment)
        .await?;
    Ok(redirect_with_message(
        &hand_in_url(id),
        format!("Commented on {}:{}.", added.file, added.line),
    ))
}

pub(super) async fn delete_comment(
    State(engine): State<Engine>,
    Path((id, comment)): Path<(i64, i64)>,
    Posted(visitor, _): Posted,
) -> Result {
    engine
        .courses
        .gradebook
        .delete_comment(&visitor.user, id, comment)
        .await?;
    Ok(redirect_with_message(
        &hand_in_url(id),
        "Deleted the comment.",
    ))
}
