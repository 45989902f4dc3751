//! The routes about shells, terminals and typed input.

pub(crate) mod notebook_tickets;
mod shells;
mod terminals;

use skep_engine::Engine;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub(crate) fn routes() -> OpenApiRouter<Engine> {
    OpenApiRouter::new()
        .routes(routes!(shells::list, shells::open))
        .routes(routes!(shells::close))
        .routes(routes!(terminals::of_shell))
        .routes(routes!(terminals::of_job))
        .routes(routes!(terminals::type_input))
        .routes(routes!(notebook_tickets::issue))
}
