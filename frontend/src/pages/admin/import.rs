//! Importing a class: a preview of the file, and then the links for those who were added.

use askama::Template;
use axum::extract::{Request, State};
use skep_api::{PublicUrl, read_multipart, read_text};
use skep_engine::{Engine, MAX_ROSTER_BYTES};
use skep_model::words;
use skep_protocol::rest::{Import, ImportOptions};

use crate::web::forms::Typed;
use crate::web::once::see_once;
use crate::web::page::{Complaint, Result};
use crate::web::session::{Posted, Visitor, malformed};

#[derive(Template)]
#[template(path = "admin/import.html")]
struct ImportPage<'a> {
    visitor: Visitor,
    /// The preview carries the file in `csv`, in hex, so that the very same bytes are imported.
    typed: Typed,
    import: Option<Import>,
    is_preview: bool,
    complaint: &'a Complaint,
}

async fn page(
    engine: &Engine,
    visitor: Visitor,
    typed: Typed,
    site: &str,
    is_preview: bool,
) -> Result {
    visitor.require_admin()?;
    let csv = hex::decode(typed.get("csv")).map_err(malformed)?;
    let options = ImportOptions {
        dry_run: is_preview,
        renew_links: typed.has("renew_links"),
        group: typed.given("group").map(Into::into),
    };
    let (import, complaint) = Complaint::split(
        engine
            .accounts
            .import
            .run(&visitor.user, &csv, &options, site)
            .await
            .map(Some),
    );
    let page = ImportPage {
        visitor,
        typed,
        import,
        is_preview,
        complaint: &complaint,
    };
    Ok(if page.import.is_some() {
        see_once("/admin/users", &page)
    } else {
        complaint.respond(&page)
    })
}

pub(crate) async fn preview(
    State(engine): State<Engine>,
    visitor: Visitor,
    PublicUrl(site): PublicUrl,
    request: Request,
) -> Result {
    visitor.require_admin()?;
    let mut form = read_multipart(&engine, request).await?;
    let mut typed = Typed::default();
    let mut csv = Vec::new();
    visitor.check_first_field(&mut form).await?;
    while let Some(mut field) = form.next_field().await.map_err(malformed)? {
        if field.name() == Some("group") {
            typed.0.insert("group".into(), read_text(field).await?);
            continue;
        }
        // Enough to be refused for its size.
        while let Some(bytes) = field
            .chunk()
            .await
            .map_err(malformed)?
            .filter(|_| csv.len() <= MAX_ROSTER_BYTES)
        {
            csv.extend_from_slice(&bytes);
        }
    }
    typed.0.insert("csv".into(), hex::encode(csv));
    page(&engine, visitor, typed, &site, true).await
}

pub(crate) async fn confirm(
    State(engine): State<Engine>,
    PublicUrl(site): PublicUrl,
    Posted(visitor, typed): Posted<Typed>,
) -> Result {
    page(&engine, visitor, typed, &site, false).await
}
