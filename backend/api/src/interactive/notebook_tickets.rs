//! The route that gives a notebook's owner a ticket to it.

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::http::header;
use axum::http::request::Parts;
use skep_engine::{ClientRoute, Credential, Engine};
use skep_model::{JobId, User};
use skep_protocol::rest::{NewNotebookTicket, NotebookTicket};
use tower_sessions::Session;

use crate::http::caller::{Caller, bearer_token};
use crate::http::extract::{JsonBody, Path, header_text};
use crate::http::problem::Result;
use crate::workers::commands::TaskActor;

/// These browsers resolve names beneath `localhost` themselves. Safari and most HTTP libraries ask
/// the system, which may not know them.
const LOCALHOST_RESOLVERS: [&str; 2] = ["Chrome/", "Firefox/"];

/// What a notebook's ticket depends on in a request, for the API and for the pages.
pub struct TicketRequest {
    credential: Option<Credential>,
    route: ClientRoute,
}

impl FromRequestParts<Engine> for TicketRequest {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(
        parts: &mut Parts,
        _: &Engine,
    ) -> std::result::Result<Self, Self::Rejection> {
        let credential = if parts.extensions.get::<TaskActor>().is_some() {
            None
        } else if let Some(token) = bearer_token(parts) {
            Some(Credential::ApiToken(token.into()))
        } else {
            let session = parts.extensions.get::<Session>().and_then(Session::id);
            session.map(|id| Credential::Login(id.to_string()))
        };

        let user_agent = header_text(&parts.headers, header::USER_AGENT);
        let route = ClientRoute {
            host: header_text(&parts.headers, header::HOST).into(),
            resolves_localhost_names: LOCALHOST_RESOLVERS
                .iter()
                .any(|browser| user_agent.contains(browser)),
        };
        Ok(Self { credential, route })
    }
}

impl TicketRequest {
    /// Makes a ticket to the notebook of the actor's job.
    pub async fn issue(
        self,
        engine: &Engine,
        actor: &User,
        id: JobId,
    ) -> skep_engine::Result<NotebookTicket> {
        engine
            .notebook_gateway
            .issue_ticket(actor, id, self.credential, &self.route)
            .await
    }
}

/// Get a ticket to a notebook.
///
/// Only the job's owner gets one. Its URL is on the notebook's own origin, and works once, within 30
/// seconds. Follow it with a client that keeps cookies. You then reach JupyterLab and its API on that
/// origin, until the job ends or the token or login with which you have asked does.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/notebook/ticket", tag = "shells", operation_id = "get_notebook_ticket",
    params(("id" = i64, Path)), request_body = Option<NewNotebookTicket>,
    responses((status = 200, description = "The ticket.", body = NotebookTicket)))]
pub(super) async fn issue(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
    mut request: TicketRequest,
    JsonBody(wanted): JsonBody<NewNotebookTicket>,
) -> Result<Json<NotebookTicket>> {
    request.route.resolves_localhost_names |= wanted.for_browser;
    Ok(Json(request.issue(&engine, &user, id).await?))
}
