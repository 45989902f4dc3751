//! The routes about jobs and their templates.

mod control;
mod diagnosis;
mod files;
mod log_text;
mod logs;
mod lookup;
mod sharing;
mod submit;
mod templates;

use skep_engine::Engine;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub(crate) fn routes() -> OpenApiRouter<Engine> {
    OpenApiRouter::new()
        .routes(routes!(submit::submit, lookup::list))
        .routes(routes!(submit::rerun))
        .routes(routes!(submit::plan))
        .routes(routes!(lookup::show, control::delete, control::change))
        .routes(routes!(lookup::history))
        .routes(routes!(lookup::records))
        .routes(routes!(control::hold))
        .routes(routes!(control::release))
        .routes(routes!(control::expedite))
        .routes(routes!(control::cancel))
        .routes(routes!(control::collect))
        .routes(routes!(control::signal))
        .routes(routes!(control::extend))
        .routes(routes!(control::requeue))
        .routes(routes!(sharing::list))
        .routes(routes!(sharing::add, sharing::remove))
        .routes(routes!(logs::log))
        .routes(routes!(logs::live))
        .routes(routes!(files::files))
        .routes(routes!(files::file))
        .routes(routes!(files::archive))
        .routes(routes!(files::images))
        .routes(routes!(files::image))
        .routes(routes!(diagnosis::findings))
        .routes(routes!(diagnosis::marks))
        .routes(routes!(diagnosis::ranks))
        .routes(routes!(diagnosis::profile))
        .routes(routes!(diagnosis::comparison))
        .routes(routes!(diagnosis::trace))
        .routes(routes!(diagnosis::scaling))
        .routes(routes!(diagnosis::scaling_csv))
        .routes(routes!(templates::list, templates::save))
        .routes(routes!(templates::change, templates::delete))
}
