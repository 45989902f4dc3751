//! Imports a class. The admin first sees a preview of the file, and then the links for the users
//! who were added.

use askama::Template;
use axum::extract::{Request, State};
use skep_api::{PublicUrl, read_multipart, read_text};
use skep_engine::{Engine, MAX_ROSTER_BYTES};
use skep_model::words;
use skep_protocol::rest::{Import, ImportOptions};

use crate::web::error::FormError;
use crate::web::forms::{Checkbox, Posted, malformed, parse};
use crate::web::once::redirect_to_page;
use crate::web::page::Result;
use crate::web::session::Visitor;

#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub(super) struct ImportForm {
    /// The preview carries the file in hex, so that the very same bytes are imported.
    csv: String,
    group: String,
    renew_links: Checkbox,
}

#[derive(Template)]
#[template(path = "admin/import.html")]
struct ImportPage {
    visitor: Visitor,
    form: ImportForm,
    import: Option<Import>,
    is_preview: bool,
    form_error: FormError,
}

async fn run_import(
    engine: &Engine,
    visitor: Visitor,
    form: ImportForm,
    site: &str,
    is_preview: bool,
) -> Result {
    let csv = hex::decode(&form.csv).map_err(malformed)?;
    let options = ImportOptions {
        dry_run: is_preview,
        renew_links: form.renew_links.is_ticked,
        group: parse::given(&form.group).map(Into::into),
    };
    let result = engine
        .accounts
        .import
        .run(&visitor.user, &csv, &options, site)
        .await;

    let mut page = ImportPage {
        visitor,
        form,
        import: None,
        is_preview,
        form_error: FormError::NONE,
    };
    match result {
        Ok(import) => {
            page.import = Some(import);
            Ok(redirect_to_page("/admin/users", &page))
        }
        Err(error) => {
            page.form_error = error.into();
            Ok(page.form_error.respond(&page))
        }
    }
}

pub(super) async fn preview(
    State(engine): State<Engine>,
    visitor: Visitor,
    PublicUrl(site): PublicUrl,
    request: Request,
) -> Result {
    visitor.require_admin()?;
    let mut multipart = read_multipart(&engine, request).await?;
    visitor.check_multipart_csrf(&mut multipart).await?;

    let mut form = ImportForm::default();
    let mut csv = Vec::new();
    while let Some(mut field) = multipart.next_field().await.map_err(malformed)? {
        match field.name() {
            Some("group") => form.group = read_text(field).await?,
            Some("file") => {
                while let Some(bytes) = field.chunk().await.map_err(malformed)? {
                    // This much is enough for the engine to refuse the file for its size.
                    if csv.len() > MAX_ROSTER_BYTES {
                        break;
                    }
                    csv.extend_from_slice(&bytes);
                }
            }
            _ => {}
        }
    }
    form.csv = hex::encode(csv);
    run_import(&engine, visitor, form, &site, true).await
}

pub(super) async fn confirm(
    State(engine): State<Engine>,
    PublicUrl(site): PublicUrl,
    Posted(visitor, form): Posted<ImportForm>,
) -> Result {
    visitor.require_admin()?;
    run_import(&engine, visitor, form, &site, false).await
}
