//! The live table of a class at one assignment, with its extensions, adjustments and regrades.

use askama::Template;
use axum::extract::State;
use serde::Deserialize;
use skep_api::Upgrade;
use skep_courses::rest::{ClassProgress, NewAdjustment, NewExtension, Regrade};
use skep_engine::{Engine, Error};
use skep_model::{Action, UserName, words};

use super::assignment::Heading;
use super::schedule::typed_time;
use super::{AssignmentPath, require, wording};
use crate::web::extract::Path;
use crate::web::forms::{FormBody, Posted, PostedBody, parse};
use crate::web::live::{Fragment, RenderOn, push};
use crate::web::once::redirect_with_message;
use crate::web::page::{Result, html};
use crate::web::session::{FormTokens, Visitor};

#[derive(Template)]
#[template(path = "courses/class_table.html")]
struct ClassTable {
    url: String,
    progress: ClassProgress,
    /// Only teachers get this, and only while a regrade is under way or waits to be applied.
    regrade: Option<Regrade>,
    may_change: bool,
    form_tokens: FormTokens,
}

impl ClassTable {
    async fn load(engine: &Engine, visitor: &Visitor, path: &AssignmentPath) -> Result<Self> {
        let user = &visitor.user;
        let courses = &engine.courses;
        let progress = courses
            .gradebook
            .progress(user, &path.course, &path.name)
            .await?;
        let may_change = courses
            .lookup
            .get(user, &path.course)
            .await?
            .actions
            .contains(&Action::Change);
        let mut regrade = None;
        if may_change {
            let found = courses.regrades.get(user, &path.course, &path.name).await?;
            regrade = (found.waiting + found.ready > 0).then_some(found);
        }
        Ok(Self {
            url: path.url(),
            progress,
            regrade,
            may_change,
            form_tokens: visitor.form_tokens.clone(),
        })
    }

    fn count_handed_in(&self) -> usize {
        self.progress
            .students
            .iter()
            .filter(|student| student.latest.is_some())
            .count()
    }

    fn summary(&self) -> String {
        let students = &self.progress.students;
        let handed_in = self.count_handed_in();
        let graded: Vec<f64> = students
            .iter()
            .filter(|student| student.grade.graded)
            .map(|student| student.grade.points)
            .collect();
        let mut summary = format!(
            "Handed in: {handed_in} of {}.",
            words::count(students.len() as u64, "student")
        );
        if !graded.is_empty() {
            let mean = graded.iter().sum::<f64>() / graded.len() as f64;
            summary += &format!(" Mean of those graded: {} points.", wording::points(&mean));
        }
        summary
    }
}

#[derive(Template)]
#[template(path = "courses/class.html")]
struct ClassPage {
    visitor: Visitor,
    heading: Heading,
    table: ClassTable,
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(path): Path<AssignmentPath>,
) -> Result {
    let heading = Heading::load(&engine, &visitor.user, &path).await?;
    require(&heading.course.actions, Action::Grade)?;
    let table = ClassTable::load(&engine, &visitor, &path).await?;
    Ok(html(&ClassPage {
        visitor,
        heading,
        table,
    }))
}

pub(super) async fn live(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(path): Path<AssignmentPath>,
    upgrade: Upgrade,
) -> Result {
    let heading = Heading::load(&engine, &visitor.user, &path).await?;
    require(&heading.course.actions, Action::Grade)?;

    let changes = engine.courses.hand_ins.watch();
    let render = move || {
        let engine = engine.clone();
        let visitor = visitor.clone();
        let path = path.clone();
        async move {
            let table = ClassTable::load(&engine, &visitor, &path).await.ok()?;
            Some(Fragment::new(&table))
        }
    };
    Ok(push(upgrade, changes, RenderOn::EverySignal, render))
}

fn class_url(path: &AssignmentPath) -> String {
    format!("{}/class", path.url())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ExtensionForm {
    #[serde(rename = "student")]
    students: Vec<UserName>,
    due: String,
    extra_attempts: String,
    time_zone: String,
    /// The button that takes the extensions back was pressed.
    withdraw: Option<String>,
}

/// Returns the extension that the form asks for, and the message for when it has been given.
pub(super) fn read_extension(body: &FormBody) -> Result<(NewExtension, String)> {
    let form: ExtensionForm = body.read_with_lists()?;
    if form.students.is_empty() {
        return Err(Error::invalid("Tick at least one student in the table.").into());
    }
    let students = words::count(form.students.len() as u64, "student");
    let mut extension = NewExtension {
        users: form.students,
        ..NewExtension::default()
    };
    let mut message = format!("Took back the extension of {students}.");
    if form.withdraw.is_none() {
        extension.due = typed_time(&form.due, &form.time_zone)?;
        extension.extra_attempts =
            parse::number(&form.extra_attempts, "the extra attempts")?.unwrap_or(0);
        if extension.due.is_none() && extension.extra_attempts == 0 {
            return Err(Error::invalid("Give a new due time, extra attempts, or both.").into());
        }
        message = format!("Gave an extension to {students}.");
    }
    Ok((extension, message))
}

pub(super) async fn extend(
    State(engine): State<Engine>,
    Path(path): Path<AssignmentPath>,
    PostedBody(visitor, body): PostedBody,
) -> Result {
    let (extension, message) = read_extension(&body)?;
    engine
        .courses
        .gradebook
        .extend(&visitor.user, &path.course, &path.name, extension)
        .await?;
    Ok(redirect_with_message(&class_url(&path), message))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct AdjustmentForm {
    student: String,
    points: String,
    reason: String,
    /// The form is on this hand-in's page, and not beneath the class's table.
    hand_in: Option<i64>,
}

pub(super) async fn adjust(
    State(engine): State<Engine>,
    Path(path): Path<AssignmentPath>,
    Posted(visitor, form): Posted<AdjustmentForm>,
) -> Result {
    let adjustment = NewAdjustment {
        user: form.student.parse()?,
        points: parse::number(&form.points, "the points")?
            .ok_or_else(|| Error::invalid("Say how many points to add, such as 2 or -1.5."))?,
        reason: form.reason,
    };
    let grade = engine
        .courses
        .gradebook
        .adjust(&visitor.user, &path.course, &path.name, adjustment)
        .await?;

    let url = form
        .hand_in
        .map_or_else(|| class_url(&path), |id| format!("/hand-ins/{id}"));
    let message = format!(
        "{} now has {} of {} points.",
        grade.user,
        wording::points(&grade.points),
        wording::points(&grade.max_points)
    );
    Ok(redirect_with_message(&url, message))
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub(super) enum RegradeForm {
    Start {},
    Apply {},
    Discard {},
}

pub(super) async fn regrade(
    State(engine): State<Engine>,
    Path(path): Path<AssignmentPath>,
    Posted(visitor, form): Posted<RegradeForm>,
) -> Result {
    let user = &visitor.user;
    let regrades = &engine.courses.regrades;
    let message = match form {
        RegradeForm::Start {} => {
            let regrade = regrades.start(user, &path.course, &path.name).await?;
            format!(
                "Skep is grading {} again. No grade changes until you apply the results.",
                words::count(regrade.waiting + regrade.ready, "hand-in")
            )
        }
        RegradeForm::Apply {} => {
            let regrade = regrades.apply(user, &path.course, &path.name).await?;
            format!(
                "Applied the regrade, which changed {}.",
                words::count(regrade.changes.len() as u64, "grade")
            )
        }
        RegradeForm::Discard {} => {
            regrades.discard(user, &path.course, &path.name).await?;
            "Discarded the regrade. No grade has changed.".into()
        }
    };
    Ok(redirect_with_message(&class_url(&path), message))
}
