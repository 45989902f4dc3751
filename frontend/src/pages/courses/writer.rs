//! The form in which a teacher writes an assignment. It has a box of text for each of its files.

use std::io;

use askama::Template;
use axum::extract::State;
use axum::http::HeaderMap;
use futures_util::TryStreamExt;
use jiff::tz::TimeZone;
use serde::Deserialize;
use skep_courses::Schedule;
use skep_courses::assignment::{
    DEFINITION_FILE, Folder, SOLUTION_FOLDER, STARTER_FOLDER, TASK_FILE, read_folder, skeleton,
    with_schedule,
};
use skep_courses::rest::Course;
use skep_engine::{Download, Engine, Error, Upload};
use skep_model::{Action, FilePath, User};
use skep_protocol::transfer::Wanted;

use super::assignment::Heading;
use super::push::redirect_after;
use super::schedule::ScheduleForm;

use super::{AssignmentPath, require};
use crate::web::extract::{Path, Query};
use crate::web::forms::{FormBody, PostedBody, malformed, parse};
use crate::web::page::{Result, html};
use crate::web::session::Visitor;

/// Together these keep the form within the size that the server reads.
const MAX_FILES_SHOWN: usize = 16;
const MAX_FILE_BYTES: u64 = 32 << 10;

struct TextFile {
    path: FilePath,
    text: String,
}

impl TextFile {
    fn purpose(&self) -> &'static str {
        match self.path.folders().next().unwrap_or(self.path.as_str()) {
            TASK_FILE => "The task, in Markdown",
            DEFINITION_FILE => "The title and the checks",
            STARTER_FOLDER => "What a student begins with",
            SOLUTION_FOLDER => "Students never see this",
            _ => "",
        }
    }

    /// Every assignment has these two files, under these names.
    fn is_required(&self) -> bool {
        [TASK_FILE, DEFINITION_FILE].contains(&self.path.as_str())
    }

    fn rows(&self) -> usize {
        (self.text.lines().count() + 2).clamp(8, 28)
    }
}

/// The form shows the task beside the checks, then the starter beside the solution, then the rest.
fn place_in_form(path: &FilePath) -> usize {
    let top = path.folders().next().unwrap_or(path.as_str());
    let order = [TASK_FILE, DEFINITION_FILE, STARTER_FOLDER, SOLUTION_FOLDER];
    order
        .iter()
        .position(|name| *name == top)
        .unwrap_or(order.len())
}

/// The boxes of the form.
#[derive(Template)]
#[template(path = "courses/file_boxes.html")]
struct FileBoxes {
    files: Vec<TextFile>,
    /// These are too large for a box, or are not text. They stay as they are.
    kept: Vec<FilePath>,
}

#[derive(Template)]
#[template(path = "courses/new_assignment.html")]
struct NewAssignmentPage {
    visitor: Visitor,
    course: Course,
    name: String,
    boxes: FileBoxes,
    schedule: ScheduleForm,
}

#[derive(Deserialize)]
pub(super) struct NewAssignmentQuery {
    title: Option<String>,
}

pub(super) async fn show_new(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(course): Path<String>,
    Query(query): Query<NewAssignmentQuery>,
    headers: HeaderMap,
) -> Result {
    let course = engine.courses.lookup.get(&visitor.user, &course).await?;
    require(&course.actions, Action::Change)?;

    let title = query
        .title
        .as_deref()
        .and_then(parse::given)
        .unwrap_or("New assignment");
    let mut files: Vec<_> = skeleton(title)
        .into_iter()
        .map(|(path, text)| TextFile { path, text })
        .collect();
    files.sort_by_key(|file| place_in_form(&file.path));
    Ok(html(&NewAssignmentPage {
        visitor,
        course,
        name: name_for(title),
        boxes: FileBoxes {
            files,
            kept: Vec::new(),
        },
        schedule: ScheduleForm::of(&Schedule::default(), &headers)?,
    }))
}

/// Suggests a name for a title, such as `round-a-ring` for "Round a ring!".
fn name_for(title: &str) -> String {
    let words: Vec<&str> = title
        .split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .take(4)
        .collect();
    words.join("-").to_lowercase()
}

#[derive(Template)]
#[template(path = "courses/edit_assignment.html")]
struct EditAssignmentPage {
    visitor: Visitor,
    heading: Heading,
    boxes: FileBoxes,
}

/// Shows the assignment's files. An assistant may read them, and has no button to save them.
pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(path): Path<AssignmentPath>,
) -> Result {
    let user = &visitor.user;
    let heading = Heading::load(&engine, user, &path).await?;
    require(&heading.course.actions, Action::Grade)?;

    let mut paths = heading.assignment.files.clone();
    paths.sort_by_key(place_in_form);
    let mut boxes = FileBoxes {
        files: Vec::new(),
        kept: Vec::new(),
    };
    for file in paths {
        let mut text = None;
        if boxes.files.len() < MAX_FILES_SHOWN {
            let download = engine
                .courses
                .assignments
                .file(
                    user,
                    &path.course,
                    &path.name,
                    file.as_str(),
                    &Wanted::default(),
                )
                .await?;
            text = text_for_box(download).await?;
        }
        match text {
            Some(text) => boxes.files.push(TextFile { path: file, text }),
            None => boxes.kept.push(file),
        }
    }
    Ok(html(&EditAssignmentPage {
        visitor,
        heading,
        boxes,
    }))
}

/// Returns a file's text, unless it is too large, or a box would not send the same text back.
async fn text_for_box(file: Download) -> std::io::Result<Option<String>> {
    if file.served.size > MAX_FILE_BYTES {
        return Ok(None);
    }
    let bytes = file.read(MAX_FILE_BYTES).await?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    Ok((!is_malformed && !text.contains('\0')).then(|| text.into_owned()))
}

#[derive(Default)]
struct FilesForm {
    name: String,
    /// The time of the push that the form began from.
    pushed_at: String,
    /// Each box sends one `path` and one `text`.
    path: Vec<String>,
    text: Vec<String>,
    kept: Vec<String>,
}

impl FilesForm {
    /// The fields are read in their order, which pairs each path with its text, even an empty one.
    fn read(body: &FormBody) -> skep_engine::Result<Self> {
        let mut form = Self::default();
        for (field, value) in body.read::<Vec<(String, String)>>()? {
            match field.as_str() {
                "name" => form.name = value.trim().to_owned(),
                "pushed_at" => form.pushed_at = value,
                "path" => form.path.push(value),
                // Browsers end every line of a box with CR LF, whatever the file had.
                "text" => form.text.push(value.replace("\r\n", "\n")),
                "kept" => form.kept.push(value),
                _ => {}
            }
        }
        Ok(form)
    }

    fn files(&self) -> skep_engine::Result<Vec<TextFile>> {
        if self.path.len() != self.text.len() {
            return Err(malformed("a file has no name"));
        }
        let mut files: Vec<TextFile> = Vec::new();
        for (path, text) in self.path.iter().zip(&self.text) {
            let path: FilePath = path.trim().parse()?;
            if files.iter().any(|file| file.path == path) {
                return Err(Error::invalid(format!(
                    "Two files are named \"{path}\". Rename or remove one of them."
                )));
            }
            files.push(TextFile {
                path,
                text: text.clone(),
            });
        }
        Ok(files)
    }
}

async fn upload_of(
    engine: &Engine,
    user: &User,
    files: Vec<TextFile>,
) -> skep_engine::Result<Upload> {
    let mut upload = engine.content.uploads.begin(user);
    for TextFile { path, text } in files {
        upload
            .add(path.as_str(), futures_util::stream::iter([Ok(text.into())]))
            .await?;
    }
    Ok(upload)
}

struct TypedFolder<'a>(&'a [TextFile]);

impl Folder for TypedFolder<'_> {
    fn paths(&self) -> Vec<FilePath> {
        self.0.iter().map(|file| file.path.clone()).collect()
    }

    fn read(&self, path: &FilePath, max_bytes: u64) -> io::Result<Vec<u8>> {
        let file = self
            .0
            .iter()
            .find(|file| file.path == *path)
            .ok_or(io::ErrorKind::NotFound)?;
        Ok(file.text.bytes().take(max_bytes as usize).collect())
    }
}

fn write_schedule(
    files: &mut [TextFile],
    schedule: &Schedule,
    zone: &TimeZone,
) -> skep_engine::Result<()> {
    // The schedule adds lines, so a fault must be found first for its number to be that in the box.
    read_folder(&TypedFolder(files), zone)?;
    if let Some(definition) = files
        .iter_mut()
        .find(|file| file.path.as_str() == DEFINITION_FILE)
    {
        definition.text = with_schedule(definition.text.as_bytes(), schedule, zone)?;
    }
    Ok(())
}

pub(super) async fn create(
    State(engine): State<Engine>,
    Path(course): Path<String>,
    PostedBody(visitor, body): PostedBody,
) -> Result {
    let user = &visitor.user;
    let assignments = &engine.courses.assignments;
    let form = FilesForm::read(&body)?;
    require(
        &engine.courses.lookup.get(user, &course).await?.actions,
        Action::Change,
    )?;
    // A push would replace that assignment without a word.
    if assignments
        .get(user, &course, &form.name, false)
        .await
        .is_ok()
    {
        return Err(Error::NameTaken(format!(
            "The course has an assignment \"{}\" already. Choose another name.",
            form.name
        ))
        .into());
    }

    let mut files = form.files()?;
    let schedule_form: ScheduleForm = body.read()?;
    let schedule = schedule_form.to_schedule()?;
    // While the fields are blank, the file may have a schedule of its own.
    if schedule != Schedule::default() {
        write_schedule(&mut files, &schedule, &schedule_form.zone()?)?;
    }
    let upload = upload_of(&engine, user, files).await?;
    Ok(redirect_after(
        &assignments
            .push(user, &course, &form.name, upload, false)
            .await?,
    ))
}

pub(super) async fn save(
    State(engine): State<Engine>,
    Path(path): Path<AssignmentPath>,
    PostedBody(visitor, body): PostedBody,
) -> Result {
    const STALE: &str = "Nothing was saved, because the assignment has changed since this page was opened. \
        Open it in another tab, and carry your changes over.";

    let user = &visitor.user;
    let assignments = &engine.courses.assignments;
    let form = FilesForm::read(&body)?;
    let Heading {
        course, assignment, ..
    } = Heading::load(&engine, user, &path).await?;
    require(&course.actions, Action::Change)?;
    if form.pushed_at != assignment.pushed_at.to_string() {
        return Err(Error::Changed(STALE.into()).into());
    }

    let files = form.files()?;
    let stays = |old: &FilePath| {
        files.iter().any(|file| file.path == *old)
            || form.kept.iter().any(|kept| kept == old.as_str())
    };
    let keeps_every_file = assignment.files.iter().all(stays);
    let mut upload = upload_of(&engine, user, files).await?;
    if !keeps_every_file {
        // Only a push of the whole folder can take a file away.
        for kept in &form.kept {
            let download = assignments
                .file(user, &path.course, &path.name, kept, &Wanted::default())
                .await?;
            upload.add(kept, download.body.err_into()).await?;
        }
    }
    let pushed = assignments
        .push(user, &path.course, &path.name, upload, keeps_every_file)
        .await?;
    Ok(redirect_after(&pushed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_box_is_an_empty_file_and_line_ends_are_plain() {
        let body = FormBody::encode([
            ("path", "data/none"),
            ("text", ""),
            ("path", "a.sh"),
            ("text", "a\r\nb"),
        ]);
        let files = FilesForm::read(&body).unwrap().files().unwrap();
        let read: Vec<_> = files
            .iter()
            .map(|file| (file.path.as_str(), file.text.as_str()))
            .collect();
        assert_eq!(read, [("data/none", ""), ("a.sh", "a\nb")]);
    }
}
