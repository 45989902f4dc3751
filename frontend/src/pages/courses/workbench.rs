//! What the editor shows of a course. `scripts/editor/coursework.ts` is its half in the browser.

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use skep_courses::rest::{AssignmentView, HandIn, HandInKind};
use skep_engine::Engine;
use skep_model::{Action, User};

use super::AssignmentPath;
use crate::web::error::problem;
use crate::web::extract::Path;
use crate::web::forms::{Posted, parse};

/// Students work in `courses/COURSE/ASSIGNMENT`, within their home folders.
const WORK_FOLDER: &str = "courses";
/// A teacher's copy of an assignment's whole folder lies beneath this one in the same way.
const TEACHING_FOLDER: &str = "teaching";

/// Whether this folder of a home folder only groups those of courses or of assignments.
pub(crate) fn is_above_assignments(folder: &str) -> bool {
    let names: Vec<&str> = folder.split('/').collect();
    matches!(
        names[..],
        [WORK_FOLDER | TEACHING_FOLDER] | [WORK_FOLDER | TEACHING_FOLDER, _]
    )
}

/// The assignment that a folder in the editor belongs to.
pub(crate) enum Coursework {
    /// The folder holds the visitor's own attempt at it.
    Solving(AssignmentView),
    /// The folder is a copy of the assignment's own, which its teacher may push.
    Writing(AssignmentView),
}

impl Coursework {
    /// An assignment that is gone is no reason to refuse the editor, since the files are still the
    /// visitor's.
    pub async fn of(engine: &Engine, user: &User, folder: &str) -> Option<Self> {
        let names: Vec<&str> = folder.split('/').collect();
        let [top @ (WORK_FOLDER | TEACHING_FOLDER), course, name] = names[..] else {
            return None;
        };
        let assignment = engine
            .courses
            .assignments
            .get(user, course, name, false)
            .await
            .ok()?;
        if top == TEACHING_FOLDER {
            return assignment
                .actions
                .contains(&Action::Change)
                .then_some(Self::Writing(assignment));
        }
        // Hand in takes the work folder, so the button must not appear beside any other.
        let is_work =
            assignment.work_folder == folder && assignment.actions.contains(&Action::HandIn);
        is_work.then_some(Self::Solving(assignment))
    }
}

#[derive(Deserialize)]
pub(super) struct SubmitForm {
    kind: HandInKind,
    /// The script sends the same key again for as long as the files are the same.
    #[serde(default)]
    key: String,
}

/// Checks or hands in the visitor's folder. A script calls this, so it answers as the API does.
pub(super) async fn submit(
    State(engine): State<Engine>,
    Path(path): Path<AssignmentPath>,
    Posted(visitor, form): Posted<SubmitForm>,
) -> Response {
    let hand_in = submit_folder(&engine, &visitor.user, &path, &form).await;
    hand_in.map(Json).map_err(problem).into_response()
}

async fn submit_folder(
    engine: &Engine,
    user: &User,
    path: &AssignmentPath,
    form: &SubmitForm,
) -> skep_engine::Result<HandIn> {
    let courses = &engine.courses;
    let assignment = courses
        .assignments
        .get(user, &path.course, &path.name, false)
        .await?;
    let no_files = engine.content.uploads.begin(user);
    courses
        .hand_ins
        .submit(
            user,
            &path.course,
            &path.name,
            form.kind,
            no_files,
            Some(&assignment.work_folder),
            parse::given(&form.key),
        )
        .await
}
