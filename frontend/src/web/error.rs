//! Shows the engine's errors, either as a page of their own or within the form that caused them.

use askama::Template;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use skep_api::Problem;
use skep_engine::Error;
use skep_protocol::rest::Affected;

use crate::web::page::{html, redirect, url_with_query};

/// The reason why a page cannot be shown at all.
pub(crate) enum PageError {
    /// The visitor is not logged in. They come back to `next` once they are.
    LoginRequired {
        next: String,
    },
    Problem(Problem),
}

impl<E: Into<Error>> From<E> for PageError {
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

impl ErrorPage {
    fn new(status: StatusCode, detail: String) -> Self {
        match status {
            StatusCode::NOT_FOUND => Self {
                title: "Not found",
                advice: "It may have been deleted, or be somebody else's.",
                detail,
            },
            StatusCode::FORBIDDEN => Self {
                title: "Not allowed",
                advice: "If you think that it should be, ask the cluster's admin.",
                detail,
            },
            _ => Self {
                title: "That did not work",
                advice: "What you had typed is still on the page before.",
                detail,
            },
        }
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        match self {
            Self::LoginRequired { next } if next == "/" => redirect("/login"),
            Self::LoginRequired { next } => redirect(&url_with_query("/login", &[("next", &next)])),
            Self::Problem(Problem { status, detail, .. }) => {
                (status, html(&ErrorPage::new(status, detail))).into_response()
            }
        }
    }
}

pub(crate) fn no_such_page() -> PageError {
    Error::NotFound("page at this address".into()).into()
}

/// Browsers come here when somebody bookmarks or retypes the URL that a form was sent to.
pub(crate) async fn wrong_method() -> Response {
    let page = ErrorPage {
        title: "This is not a page",
        advice: "Nothing was done. Go back to the page with the form, or start from one of these.",
        detail: "This address cannot be opened in this way.".into(),
    };
    (StatusCode::METHOD_NOT_ALLOWED, html(&page)).into_response()
}

/// The reason why a form was refused, if it was. The page shows it beside what the user typed.
#[derive(Default)]
pub(crate) struct FormError(Option<Problem>);

impl From<Error> for FormError {
    fn from(error: Error) -> Self {
        Self(Some(problem(error)))
    }
}

impl FormError {
    pub const NONE: Self = Self(None);

    pub fn text(&self) -> Option<&str> {
        self.0.as_ref().map(|problem| problem.detail.as_str())
    }

    /// Returns the jobs that the refused change would affect, if the user may force that change.
    pub fn affected(&self) -> Option<&[Affected]> {
        let problem = self.0.as_ref()?;
        (problem.code == "affects_jobs").then_some(&problem.affected)
    }

    /// Renders the page with this error's HTTP status.
    pub fn respond(&self, page: &impl Template) -> Response {
        let status = self
            .0
            .as_ref()
            .map_or(StatusCode::OK, |problem| problem.status);
        (status, html(page)).into_response()
    }
}

/// The API's names for fields, each with the words that the forms use for it.
const FIELD_LABELS: [(&str, &str); 11] = [
    ("time_limit_s", "the time limit"),
    ("default_time_s", "the default time"),
    ("max_time_s", "the greatest time"),
    ("default_ranks", "the default ranks"),
    ("max_cores", "the cores of a job"),
    ("max_running_cores_per_user", "the running cores of a user"),
    ("uses and expires_in_s", "the machines and the time"),
    ("as \"main\"", "as the main file"),
    ("as \"build\"", "as the build command"),
    ("as \"environment\"", "as the software environment"),
    ("main is \"", "the main file is \""),
];

/// Rewords a message of the engine for somebody who is filling in a form.
pub(crate) fn in_form_words(message: &str) -> String {
    let mut text = message.to_owned();
    for (field, label) in FIELD_LABELS {
        text = text.replace(field, label);
    }

    // Only a label gets a capital. A message that begins with somebody's name keeps its spelling.
    let begins_with_label = FIELD_LABELS
        .iter()
        .any(|(field, _)| message.starts_with(field));
    if begins_with_label && let Some(first_letter) = text.get_mut(..1) {
        first_letter.make_ascii_uppercase();
    }
    text
}

/// Turns an error into the API's description of it, in the words that the forms use.
pub(crate) fn problem(error: Error) -> Problem {
    let mut problem = Problem::from(error);
    problem.detail = in_form_words(&problem.detail);
    problem
}
