//! The form in which a teacher writes a quiz, or imports one.

use askama::Template;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use serde::Deserialize;
use skep_courses::Schedule;
use skep_courses::quiz::Reveal;
use skep_courses::rest::{Course, QuizChange, SavedQuiz};
use skep_engine::Engine;
use skep_model::{Action, words};

use super::{Heading, QuizPath, quiz_url};
use crate::pages::courses::schedule::ScheduleForm;
use crate::pages::courses::settings::DeleteForm;
use crate::pages::courses::{course_url, require};
use crate::web::extract::Path;
use crate::web::forms::{Checkbox, FormBody, Posted, PostedBody, parse};
use crate::web::once::redirect_with_message;
use crate::web::page::{Result, html};
use crate::web::session::Visitor;

#[derive(Default, Deserialize, Template)]
#[serde(default)]
#[template(path = "courses/quizzes/fields.html")]
struct QuizForm {
    /// Only the form of a new quiz has this field.
    name: String,
    title: String,
    gift: String,
    shuffle: Checkbox,
    reveal: Reveal,
    /// Its fields are in the same form, and are read by themselves.
    #[serde(skip)]
    schedule: ScheduleForm,
}

impl QuizForm {
    fn read(body: &FormBody) -> skep_engine::Result<Self> {
        Ok(Self {
            schedule: body.read()?,
            ..body.read()?
        })
    }

    fn to_change(&self) -> skep_engine::Result<QuizChange> {
        Ok(QuizChange {
            gift: Some(self.gift.clone()),
            title: parse::given(&self.title).map(String::from),
            schedule: Some(self.schedule.to_schedule()?),
            shuffle: Some(self.shuffle.is_ticked),
            reveal: Some(self.reveal),
        })
    }
}

fn redirect_after(saved: SavedQuiz) -> Response {
    let quiz = &saved.quiz;
    let mut sentences = vec![format!(
        "Saved {}.",
        words::count(quiz.max_points as u64, "question")
    )];
    if saved.grades_changed > 0 {
        sentences.push(format!(
            "This has changed {}.",
            words::count(saved.grades_changed, "grade")
        ));
    }
    sentences.extend(saved.notes);
    redirect_with_message(&quiz_url(&quiz.course, &quiz.name), sentences.join(" "))
}

#[derive(Template)]
#[template(path = "courses/quizzes/new.html")]
struct NewQuizPage {
    visitor: Visitor,
    course: Course,
    form: QuizForm,
}

pub(super) async fn show_new(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(course): Path<String>,
    headers: HeaderMap,
) -> Result {
    let course = engine.courses.lookup.get(&visitor.user, &course).await?;
    require(&course.actions, Action::Change)?;
    let form = QuizForm {
        shuffle: true.into(),
        schedule: ScheduleForm::of(&Schedule::default(), &headers)?,
        ..QuizForm::default()
    };
    Ok(html(&NewQuizPage {
        visitor,
        course,
        form,
    }))
}

pub(super) async fn create(
    State(engine): State<Engine>,
    Path(course): Path<String>,
    PostedBody(visitor, body): PostedBody,
) -> Result {
    let form = QuizForm::read(&body)?;
    let saved = engine
        .courses
        .quizzes
        .create(&visitor.user, &course, form.name.trim(), form.to_change()?)
        .await?;
    Ok(redirect_after(saved))
}

#[derive(Template)]
#[template(path = "courses/quizzes/edit.html")]
struct EditPage {
    visitor: Visitor,
    heading: Heading,
    form: QuizForm,
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(path): Path<QuizPath>,
    headers: HeaderMap,
) -> Result {
    let gift = engine
        .courses
        .quizzes
        .source(&visitor.user, &path.course, &path.quiz)
        .await?;
    let heading = Heading::load(&engine, &visitor.user, &path.course, &path.quiz).await?;
    let quiz = &heading.quiz;
    let form = QuizForm {
        name: quiz.name.to_string(),
        title: quiz.title.clone(),
        gift,
        shuffle: quiz.shuffle.into(),
        reveal: quiz.reveal,
        schedule: ScheduleForm::of(&quiz.schedule, &headers)?,
    };
    Ok(html(&EditPage {
        visitor,
        heading,
        form,
    }))
}

pub(super) async fn save(
    State(engine): State<Engine>,
    Path(path): Path<QuizPath>,
    PostedBody(visitor, body): PostedBody,
) -> Result {
    let change = QuizForm::read(&body)?.to_change()?;
    let saved = engine
        .courses
        .quizzes
        .set(&visitor.user, &path.course, &path.quiz, change)
        .await?;
    Ok(redirect_after(saved))
}

pub(super) async fn delete(
    State(engine): State<Engine>,
    Path(path): Path<QuizPath>,
    Posted(visitor, form): Posted<DeleteForm>,
) -> Result {
    form.require_name(&path.quiz)?;
    engine
        .courses
        .quizzes
        .delete(&visitor.user, &path.course, &path.quiz)
        .await?;
    Ok(redirect_with_message(
        &course_url(&path.course),
        format!("Deleted the quiz {}.", path.quiz),
    ))
}
