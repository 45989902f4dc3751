//! Pushes an assignment's whole folder, from the teacher's computer or from their home folder.

use axum::extract::multipart::Field;
use axum::extract::{Request, State};
use axum::response::Response;
use futures_util::TryStreamExt;
use serde::Deserialize;
use skep_api::{read_multipart, read_text};
use skep_courses::assignment::DEFINITION_FILE;
use skep_courses::rest::Pushed;
use skep_engine::{Engine, Error, Upload};
use skep_model::{Action, is_left_out, words};

use super::{AssignmentPath, assignment_url, require};
use crate::web::extract::Path;
use crate::web::forms::{Posted, malformed, parse};
use crate::web::once::redirect_with_message;
use crate::web::page::{Result, redirect, url_with_query};
use crate::web::session::Visitor;

/// Leads to the assignment or, if its hand-ins are being graded again, to that regrade.
pub(super) fn redirect_after(pushed: &Pushed) -> Response {
    let mut url = assignment_url(&pushed.assignment.course, &pushed.assignment.name);
    let mut sentences = vec!["Saved. The solution has passed its checks.".to_owned()];
    sentences.extend_from_slice(&pushed.notes);
    if pushed.regrading > 0 {
        url += "/class";
        sentences.push(format!(
            "The checks have changed, so Skep is grading {} again.",
            words::count(pushed.regrading, "hand-in")
        ));
    }
    redirect_with_message(&url, sentences.join(" "))
}

/// Pushes a folder or an archive. Unless the form names the assignment, it is named after that.
pub(super) async fn upload(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(course): Path<String>,
    request: Request,
) -> Result {
    let user = &visitor.user;
    let mut multipart = read_multipart(&engine, request).await?;
    visitor.check_multipart_csrf(&mut multipart).await?;
    require(
        &engine.courses.lookup.get(user, &course).await?.actions,
        Action::Change,
    )?;

    let mut upload = engine.content.uploads.begin(user);
    let mut typed_name = String::new();
    let mut own_name = None;
    while let Some(field) = multipart.next_field().await.map_err(malformed)? {
        match field.name() {
            Some("name") => typed_name = read_text(field).await?,
            Some("file") => own_name = add_file(&mut upload, field).await?.or(own_name),
            _ => {}
        }
    }
    let own_name = own_name
        .ok_or_else(|| Error::invalid("Choose the assignment's folder, or a zip of it."))?;
    let name = parse::given(&typed_name).unwrap_or(&own_name);
    let pushed = engine
        .courses
        .assignments
        .push(user, &course, name, upload, false)
        .await?;
    Ok(redirect_after(&pushed))
}

/// Returns the name of the folder that the file came in or, for an archive, its own without the
/// extension. Browsers put a chosen folder's name before the path of each of its files.
async fn add_file(upload: &mut Upload, field: Field<'_>) -> skep_engine::Result<Option<String>> {
    let sent_name = field.file_name().unwrap_or_default().to_owned();
    if sent_name.is_empty() || sent_name.split('/').any(is_left_out) {
        return Ok(None);
    }
    let stem = sent_name
        .rsplit_once('.')
        .map_or(&*sent_name, |(stem, _)| stem.trim_end_matches(".tar"));
    let (name, path) = sent_name.split_once('/').unwrap_or((stem, &sent_name));
    upload.add(path, field.map_err(malformed)).await?;
    Ok(Some(name.to_owned()))
}

/// Copies the assignment's folder to the teacher's home folder, and opens it in the editor.
pub(super) async fn open_in_editor(
    State(engine): State<Engine>,
    Path(path): Path<AssignmentPath>,
    Posted(visitor, _): Posted,
) -> Result {
    let copy = engine
        .courses
        .assignments
        .copy_to_home(&visitor.user, &path.course, &path.name)
        .await?;
    let query = [("folder", copy.folder.as_str()), ("file", DEFINITION_FILE)];
    Ok(redirect(&url_with_query("/editor", &query)))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PushForm {
    folder: String,
}

pub(super) async fn from_home(
    State(engine): State<Engine>,
    Path(path): Path<AssignmentPath>,
    Posted(visitor, form): Posted<PushForm>,
) -> Result {
    let pushed = engine
        .courses
        .assignments
        .push_from_home(&visitor.user, &path.course, &path.name, &form.folder)
        .await?;
    Ok(redirect_after(&pushed))
}
