//! The page on which users see what they store, and free some of it.

use askama::Template;
use axum::extract::State;
use serde::Deserialize;
use skep_engine::{Engine, Error};
use skep_model::{JobId, User};
use skep_protocol::rest::{FreeStorage, Freed, Storage};

use crate::web::error::FormError;
use crate::web::extract::{Query, parse_job_id};
use crate::web::forms::PostedBody;
use crate::web::page::{self, Result, redirect, url_with_query};
use crate::web::session::Visitor;

const DAY_S: u32 = 24 * 3600;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct StorageQuery {
    user: Option<String>,
    /// These two say what the form that led here has deleted.
    jobs: Option<u32>,
    bytes: u64,
}

#[derive(Template)]
#[template(path = "files/storage.html")]
struct StoragePage<'a> {
    visitor: Visitor,
    storage: Storage,
    freed: Option<Freed>,
    form_error: &'a FormError,
}

async fn storage_page(
    engine: &Engine,
    visitor: Visitor,
    query: StorageQuery,
    form_error: &FormError,
) -> Result {
    let storage = engine
        .storage
        .get(&visitor.user, query.user.as_deref())
        .await?;
    let freed = query.jobs.map(|jobs| Freed {
        jobs,
        bytes: query.bytes,
    });
    Ok(form_error.respond(&StoragePage {
        visitor,
        storage,
        freed,
        form_error,
    }))
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(query): Query<StorageQuery>,
) -> Result {
    storage_page(&engine, visitor, query, &FormError::NONE).await
}

/// One of the page's forms sends `days`, and the other sends the selected jobs.
#[derive(Default, Deserialize)]
#[serde(default)]
struct FreeForm {
    days: Option<String>,
    #[serde(rename = "job")]
    jobs: Vec<String>,
}

pub(super) async fn free(
    State(engine): State<Engine>,
    Query(query): Query<StorageQuery>,
    PostedBody(visitor, body): PostedBody,
) -> Result {
    let form: FreeForm = body.read_with_lists()?;
    let selected = form
        .jobs
        .iter()
        .map(|id| parse_job_id(id))
        .collect::<Result<Vec<_>>>()?;

    let actor = &visitor.user;
    let owner = query.user.as_deref();
    let result = match &form.days {
        Some(days) => delete_old_jobs(&engine, actor, days).await,
        None => delete_jobs(&engine, actor, owner, &selected).await,
    };

    match result {
        Ok(freed) => {
            let parameters = [
                ("user", owner.unwrap_or(actor.name.as_str())),
                ("jobs", &freed.jobs.to_string()),
                ("bytes", &freed.bytes.to_string()),
            ];
            Ok(redirect(&url_with_query("/storage", &parameters)))
        }
        Err(error) => storage_page(&engine, visitor, query, &error.into()).await,
    }
}

async fn delete_old_jobs(engine: &Engine, actor: &User, days: &str) -> skep_engine::Result<Freed> {
    let days: u32 = days
        .trim()
        .parse()
        .map_err(|_| Error::invalid("Give a whole number of days."))?;
    let older_than_s = days.saturating_mul(DAY_S);
    engine
        .storage
        .free(actor, FreeStorage { older_than_s })
        .await
}

async fn delete_jobs(
    engine: &Engine,
    actor: &User,
    owner: Option<&str>,
    jobs: &[JobId],
) -> skep_engine::Result<Freed> {
    let used_before = engine.storage.get(actor, owner).await?.used_bytes;
    for &job in jobs {
        engine.jobs.control.delete(actor, job).await?;
    }
    let used_after = engine.storage.get(actor, owner).await?.used_bytes;
    Ok(Freed {
        jobs: jobs.len() as u32,
        bytes: used_before.saturating_sub(used_after),
    })
}
