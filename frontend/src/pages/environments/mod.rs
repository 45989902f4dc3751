//! Software environments: the list with the form that makes one, and each one's own page.

mod detail;
mod list;
pub(crate) mod progress;

use axum::Router;
use axum::routing::{get, post};
use skep_engine::Engine;
use skep_model::{Package, User, words};
use skep_protocol::rest::{Environment, EnvironmentState};

use crate::web::forms::Input;

pub(super) fn routes() -> Router<Engine> {
    Router::new()
        .route("/environments", get(list::show).post(list::create))
        .route("/environments/{id}", get(detail::show))
        .route("/environments/{id}/{action}", post(detail::act))
        .route("/live/environments/{id}", get(detail::live))
}

/// Returns the name by which the user's spec means this environment, and no other of its name.
fn name_in_spec(environment: &Environment, all: &[Environment], user: &User) -> Option<String> {
    let name = environment.name.as_ref()?;
    let has_namesake = all
        .iter()
        .any(|other| other.name == environment.name && other.owner != environment.owner);
    Some(if has_namesake && environment.owner != user.name {
        format!("{}/{name}", environment.owner)
    } else {
        name.to_string()
    })
}

/// The names that a form offers for a job's environment.
pub(crate) struct EnvironmentNames(Vec<String>);

impl EnvironmentNames {
    pub async fn load(engine: &Engine, user: &User) -> skep_engine::Result<Self> {
        let all = engine.environments.list(user).await?;
        let usable = all
            .iter()
            .filter(|environment| environment.state != EnvironmentState::Failed);
        let mut names: Vec<String> = usable
            .filter_map(|environment| name_in_spec(environment, &all, user))
            .collect();
        names.sort();
        names.dedup();
        Ok(Self(names))
    }

    /// The input stays one to type in, since it may also name one of the job's files.
    pub fn offer_in(&self, input: Input) -> Input {
        Input {
            suggestions: self.0.iter().cloned().chain(["none".into()]).collect(),
            ..input
        }
    }
}

pub(crate) fn package_count(packages: &[Package]) -> String {
    words::count(packages.len() as u64, "package")
}

/// Returns the CSS class that gives a state the colour of a job's.
fn tone(state: &EnvironmentState) -> &'static str {
    match state {
        EnvironmentState::Building => "building",
        EnvironmentState::Ready => "succeeded",
        EnvironmentState::Failed => "failed",
    }
}
