//! What all pages share: rendering, refusals, and the wording of numbers.

use std::time::SystemTime;

use askama::Template;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use skep_api::Problem;
use skep_engine::{Engine, Error};
use skep_model::{Name, words};
use skep_protocol::rest::{Affected, Job};

use crate::web::session::Visitor;

pub(crate) type Result<T = Response> = std::result::Result<T, Refusal>;

pub(crate) enum Refusal {
    /// With the address to come back to.
    LogInFirst(String),
    Problem(Problem),
}

impl<E: Into<Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self::Problem(problem(error.into()))
    }
}

#[derive(Template)]
#[template(path = "web/error.html")]
struct ErrorPage {
    title: &'static str,
    advice: &'static str,
    detail: String,
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        match self {
            Self::LogInFirst(next) if next == "/" => see("/login"),
            Self::LogInFirst(next) => see(&address("/login", &[("next", &next)])),
            Self::Problem(Problem { status, detail, .. }) => {
                let (title, advice) = match status {
                    StatusCode::NOT_FOUND => (
                        "Not found",
                        "It may have been deleted, or be somebody else's.",
                    ),
                    StatusCode::FORBIDDEN => (
                        "Not allowed",
                        "If you think that it should be, ask the cluster's admin.",
                    ),
                    _ => (
                        "That did not work",
                        "What you had typed is still on the page before.",
                    ),
                };
                (
                    status,
                    html(&ErrorPage {
                        title,
                        advice,
                        detail,
                    }),
                )
                    .into_response()
            }
        }
    }
}

pub(crate) async fn not_found() -> Refusal {
    Error::NotFound("page at this address".into()).into()
}

/// Browsers come here when somebody bookmarks or retypes the address that a form was sent to.
pub(crate) async fn wrong_method() -> Response {
    let page = ErrorPage {
        title: "This is not a page",
        advice: "Nothing was done. Go back to the page with the form, or start from one of these.",
        detail: "This address cannot be opened in this way.".into(),
    };
    (StatusCode::METHOD_NOT_ALLOWED, html(&page)).into_response()
}

/// The API's names for fields, with the words that the forms use for them.
const FIELD_LABELS: [(&str, &str); 10] = [
    ("time_limit_s", "the time limit"),
    ("default_time_s", "the default time"),
    ("max_time_s", "the greatest time"),
    ("default_ranks", "the default ranks"),
    ("max_cores", "the cores of a job"),
    ("max_running_cores_per_user", "the running cores of a user"),
    ("uses and expires_in_s", "the machines and the time"),
    ("as \"main\"", "as the main file"),
    ("as \"build\"", "as the build command"),
    ("main is \"", "the main file is \""),
];

/// Rewords a message of the engine for somebody who is filling in a form.
pub(crate) fn in_form_words(message: &str) -> String {
    let mut text = message.to_owned();
    for (field, label) in FIELD_LABELS {
        text = text.replace(field, label);
    }
    if let Some(first) = text.get_mut(..1) {
        // A message that begins with somebody's name keeps its spelling.
        if FIELD_LABELS
            .iter()
            .any(|(field, _)| message.starts_with(field))
        {
            first.make_ascii_uppercase();
        }
    }
    text
}

pub(crate) fn problem(error: Error) -> Problem {
    let mut problem = Problem::from(error);
    problem.detail = in_form_words(&problem.detail);
    problem
}

pub(crate) fn fragment(template: &impl Template) -> String {
    template
        .render()
        .expect("no value in a template fails to display")
}

pub(crate) fn html(template: &impl Template) -> Response {
    Html(fragment(template)).into_response()
}

pub(crate) fn see(address: &str) -> Response {
    Redirect::to(&format!("{}{address}", crate::ROOT)).into_response()
}

/// `path?a=b`, with the values encoded.
pub(crate) fn address(path: &str, query: &[(&str, &str)]) -> String {
    format!(
        "{path}?{}",
        serde_urlencoded::to_string(query).unwrap_or_default()
    )
}

/// Why a form was refused, to show above what was typed.
#[derive(Default)]
pub(crate) struct Complaint(Option<Problem>);

impl Complaint {
    pub fn about(error: Error) -> Self {
        Self(Some(problem(error)))
    }

    /// What was made, or why it was not.
    pub fn split<T: Default>(result: skep_engine::Result<T>) -> (T, Self) {
        result.map_or_else(
            |error| (T::default(), Self::about(error)),
            |made| (made, Self::default()),
        )
    }

    pub fn text(&self) -> Option<&str> {
        self.0.as_ref().map(|problem| &*problem.detail)
    }

    /// The jobs that a change would affect, if it could be forced.
    pub fn affected(&self) -> Option<&[Affected]> {
        self.0
            .as_ref()
            .filter(|problem| problem.code == "affects_jobs")
            .map(|problem| &*problem.affected)
    }

    /// The page, with the refusal's status.
    pub fn respond(&self, page: &impl Template) -> Response {
        (
            self.0
                .as_ref()
                .map_or(StatusCode::OK, |problem| problem.status),
            html(page),
        )
            .into_response()
    }
}

tokio::task_local! {
static NOTICE: String;
}

/// Lets every template show the notice, those of errors too.
pub(crate) async fn with_notice(
    State(engine): State<Engine>,
    request: Request,
    next: Next,
) -> Response {
    let mut notice = engine.notice.get().text;
    if engine.content.quotas.is_disk_full() {
        notice.insert_str(0, "The server's disk is full, so nothing new can be stored. Deleting jobs and files makes room. ");
    }
    NOTICE.scope(notice, next.run(request)).await
}

pub(crate) fn notice() -> String {
    NOTICE.try_with(String::clone).unwrap_or_default()
}

/// Says what an action did to several things, such as `Deleted 3 of 4 jobs. Job 7 has not ended.`
pub(crate) fn summary(verb: &str, chosen: usize, noun: &str, refusals: &[String]) -> String {
    const NAMED: usize = 5;
    let all = words::count(chosen as u64, noun);
    if refusals.is_empty() {
        return format!("{verb} {all}.");
    }
    let causes = refusals[..refusals.len().min(NAMED)].join(" ");
    format!("{verb} {} of {all}. {causes}", chosen - refusals.len())
}

pub(crate) fn percent(part: &f64) -> String {
    format!("{:.0}%", part * 100.0)
}

pub(crate) fn run_time(job: &Job) -> String {
    job.run_time(SystemTime::now().into())
        .map(words::duration)
        .unwrap_or_default()
}

pub(crate) fn node_names(job: &Job) -> String {
    job.nodes
        .iter()
        .map(|node| node.as_str())
        .collect::<Vec<_>>()
        .join(", ")
}

/// Of a queue or a reservation.
pub(crate) fn node_choice(names: &[Name]) -> String {
    if names.is_empty() {
        "all".into()
    } else {
        words::join(names)
    }
}

pub(crate) fn size(bytes: &u64) -> String {
    words::bytes(*bytes)
}

pub(crate) fn mebibytes(count: &u64) -> String {
    words::mebibytes(*count)
}

impl Visitor {
    /// The engine refuses the actions too. This keeps others from seeing forms that cannot work.
    pub(crate) fn require_admin(&self) -> Result<()> {
        if self.user.is_admin() {
            Ok(())
        } else {
            Err(Error::Forbidden("This page is for admins.").into())
        }
    }
}
