//! The pages, in one folder for each feature. Each folder declares its own routes, and has a folder
//! of the same name in `templates/`.

mod account;
mod admin;
mod cluster;
mod courses;
mod editor;
mod environments;
mod files;
mod help;
mod jobs;
mod notebooks;
mod terminal;

use axum::Router;
use skep_engine::Engine;

pub(crate) fn routes() -> Router<Engine> {
    Router::new()
        .merge(jobs::routes())
        .merge(editor::routes())
        .merge(environments::routes())
        .merge(courses::routes())
        .merge(terminal::routes())
        .merge(notebooks::routes())
        .merge(files::routes())
        .merge(cluster::routes())
        .merge(account::routes())
        .merge(admin::routes())
        .merge(help::routes())
}
