//! The routes about the files that a user keeps on the server.

mod home;
mod storage;
mod uploads;

use skep_engine::Engine;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub(crate) fn routes() -> OpenApiRouter<Engine> {
    OpenApiRouter::new()
        .routes(routes!(home::usage))
        .routes(routes!(home::list))
        .routes(routes!(home::get, home::put, home::delete))
        .routes(routes!(home::rename))
        .routes(routes!(home::unpack))
        .routes(routes!(home::save_results))
        .routes(routes!(home::archive))
        .routes(routes!(home::image))
        .routes(routes!(storage::show))
        .routes(routes!(storage::free))
        .routes(routes!(uploads::offer))
        .routes(routes!(uploads::append))
}
