//! Handles the buttons of the file manager.

use axum::extract::State;
use skep_engine::{Engine, Error, Expected};
use skep_model::{FOLDER_MARK, User, words};
use skep_protocol::rest::{Move, SaveResults, Unpack};

use super::manager::{FilesQuery, child_path, home_page};
use super::put_text;
use crate::web::extract::{Path, Query, parse_job_id};
use crate::web::forms::{Posted, PostedBody, malformed};
use crate::web::once::redirect_with_message;
use crate::web::page::{self, Result, redirect, url_with_query};

fn folder_url(path: &str) -> String {
    url_with_query("/files", &[("path", path)])
}

/// Copies a job's results to the visitor's home folder.
pub(super) async fn save_results(
    State(engine): State<Engine>,
    Path(id): Path<String>,
    Posted(visitor, _): Posted,
) -> Result {
    let id = parse_job_id(&id)?;
    let saved = engine
        .jobs
        .files
        .save_results(&visitor.user, id, SaveResults::default())
        .await?;
    let folder = if saved.files == 0 { "" } else { &saved.path };
    Ok(redirect(&folder_url(folder)))
}

/// The form around a folder's entries. The pressed button sends `rename`, `unpack` or `action`.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct EntriesForm {
    /// The path of the entry to rename.
    rename: Option<String>,
    /// The path of the archive to unpack.
    unpack: Option<String>,
    action: String,
    /// The name or the folder that the user typed at the button's prompt.
    answer: String,
    #[serde(rename = "path")]
    selected: Vec<String>,
}

pub(super) async fn act(
    State(engine): State<Engine>,
    Query(query): Query<FilesQuery>,
    PostedBody(visitor, body): PostedBody,
) -> Result {
    match perform(&engine, &visitor.user, &query, body.read_with_lists()?).await {
        Ok(message) => Ok(redirect_with_message(&query.url(), message)),
        Err(error) => home_page(&engine, visitor, &query, &error.into()).await,
    }
}

/// Returns a message that says what was done. It fails only if nothing was done.
async fn perform(
    engine: &Engine,
    user: &User,
    query: &FilesQuery,
    form: EntriesForm,
) -> skep_engine::Result<String> {
    let folder = query.plain_path();
    let answer = form.answer.trim();

    if let Some(from) = form.rename {
        let request = Move {
            from: query.typed(&from),
            to: query.typed(&child_path(folder, answer)),
            replace: false,
        };
        engine.homes.rename(user, request).await?;
        return Ok(format!("Renamed it to \"{answer}\"."));
    }
    if let Some(path) = form.unpack {
        let request = Unpack {
            path: query.typed(&path),
            to: None,
            replace: false,
        };
        let added = engine.homes.unpack(user, request).await?;
        let files = words::count(added.files, "file");
        return Ok(format!("Unpacked {files}. {}", added.notes.join(" ")));
    }

    match form.action.as_str() {
        "folder" => {
            let mark = query.typed(&child_path(&format!("{folder}/{answer}"), FOLDER_MARK));
            put_text(engine, user, &mark, "", Expected::Anything).await?;
            Ok(format!("Made the folder \"{answer}\"."))
        }
        "move" => move_all(engine, user, query, &form.selected, answer).await,
        "delete" => delete_all(engine, user, query, &form.selected).await,
        _ => Err(malformed("it names no action")),
    }
}

struct Failure<'a> {
    path: &'a str,
    error: Error,
}

async fn move_all(
    engine: &Engine,
    user: &User,
    query: &FilesQuery,
    paths: &[String],
    destination: &str,
) -> skep_engine::Result<String> {
    let mut failures = Vec::new();
    for path in paths {
        let request = Move {
            from: query.typed(path),
            to: query.typed(&format!("{}/", destination.trim_matches('/'))),
            replace: false,
        };
        if let Err(error) = engine.homes.rename(user, request).await {
            failures.push(Failure { path, error });
        }
    }
    summarise("Moved", paths.len(), failures)
}

async fn delete_all(
    engine: &Engine,
    user: &User,
    query: &FilesQuery,
    paths: &[String],
) -> skep_engine::Result<String> {
    let mut failures = Vec::new();
    for path in paths {
        if let Err(error) = engine.homes.delete(user, &query.typed(path)).await {
            failures.push(Failure { path, error });
        }
    }
    summarise("Deleted", paths.len(), failures)
}

fn summarise(
    verb: &str,
    selected: usize,
    mut failures: Vec<Failure>,
) -> skep_engine::Result<String> {
    if failures.len() == selected
        && let Some(last) = failures.pop()
    {
        return Err(last.error);
    }

    let mut refusals = Vec::new();
    for Failure { path, error } in failures {
        // Each error speaks only of its own item, and the other items did change.
        let cause = error.to_string().replace(", so nothing was changed", "");
        refusals.push(format!("\"{path}\" stays where it was: {cause}"));
    }
    Ok(page::summary(verb, selected, "item", &refusals))
}
