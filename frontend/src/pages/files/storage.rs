//! The page on which users see what they store, and free some of it.

use askama::Template;
use axum::extract::State;
use skep_engine::{Engine, Error};
use skep_protocol::rest::{FreeStorage, Freed, Storage};

use crate::pages::jobs::detail::job_id;
use crate::web::extract::Query;
use crate::web::page::{self, Complaint, Result, address, see};
use crate::web::session::{Posted, Visitor};

const DAY_S: u32 = 24 * 3600;

#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub(crate) struct View {
    user: Option<String>,
    /// What the form that led here has deleted.
    jobs: Option<u32>,
    bytes: u64,
}

#[derive(Template)]
#[template(path = "files/storage.html")]
struct StoragePage<'a> {
    visitor: Visitor,
    storage: Storage,
    freed: Option<Freed>,
    complaint: &'a Complaint,
}

async fn storage_page(
    engine: &Engine,
    visitor: Visitor,
    view: View,
    complaint: &Complaint,
) -> Result {
    let storage = engine
        .storage
        .get(&visitor.user, view.user.as_deref())
        .await?;
    let freed = view.jobs.map(|jobs| Freed {
        jobs,
        bytes: view.bytes,
    });
    Ok(complaint.respond(&StoragePage {
        visitor,
        storage,
        freed,
        complaint,
    }))
}

pub(crate) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(view): Query<View>,
) -> Result {
    storage_page(&engine, visitor, view, &Complaint::default()).await
}

pub(crate) async fn free(
    State(engine): State<Engine>,
    Query(view): Query<View>,
    Posted(visitor, fields): Posted<Vec<(String, String)>>,
) -> Result {
    let values = |name: &'static str| {
        fields
            .iter()
            .filter(move |(key, _)| key == name)
            .map(|(_, value)| value)
    };
    let chosen = values("job")
        .map(|id| job_id(id))
        .collect::<std::result::Result<Vec<_>, _>>()?;
    let actor = &visitor.user;

    let delete = async {
        if let Some(days) = values("days").next() {
            let days: u32 = days
                .trim()
                .parse()
                .map_err(|_| Error::invalid("Give a whole number of days."))?;
            return engine
                .storage
                .free(
                    actor,
                    FreeStorage {
                        older_than_s: days.saturating_mul(DAY_S),
                    },
                )
                .await;
        }
        let before = engine
            .storage
            .get(actor, view.user.as_deref())
            .await?
            .used_bytes;
        for &job in &chosen {
            engine.jobs.control.delete(actor, job).await?;
        }
        let after = engine
            .storage
            .get(actor, view.user.as_deref())
            .await?
            .used_bytes;
        Ok(Freed {
            jobs: chosen.len() as u32,
            bytes: before.saturating_sub(after),
        })
    };

    match delete.await {
        Ok(freed) => {
            let user = view.user.as_deref().unwrap_or(actor.name.as_str());
            let query = [
                ("user", user),
                ("jobs", &freed.jobs.to_string()),
                ("bytes", &freed.bytes.to_string()),
            ];
            Ok(see(&address("/storage", &query)))
        }
        Err(error) => storage_page(&engine, visitor, view, &Complaint::about(error)).await,
    }
}
