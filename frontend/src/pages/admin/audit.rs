//! The admin's page for the audit log.

use askama::Template;
use axum::extract::State;
use skep_engine::Engine;
use skep_protocol::rest::{AuditEntry, AuditFilter, List};

use crate::web::extract::Query;
use crate::web::page::{Result, html, query_string};
use crate::web::pager::{Pager, Position};
use crate::web::session::Visitor;

const ROWS_PER_PAGE: u32 = 100;

#[derive(Template)]
#[template(path = "admin/audit.html")]
struct AuditPage {
    visitor: Visitor,
    filter: AuditFilter,
    entries: List<AuditEntry>,
    pager: Pager,
}

pub(super) async fn list(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(filter): Query<AuditFilter>,
) -> Result {
    let filter = AuditFilter {
        limit: Some(ROWS_PER_PAGE),
        cursor: None,
        ..filter
    };
    let entries = engine.audit.entries(&visitor.user, &filter).await?;

    let position = Position {
        skipped: filter.skip.unwrap_or(0).into(),
        page_size: ROWS_PER_PAGE.into(),
        shown: entries.items.len(),
        total: engine.audit.count(&visitor.user, &filter).await?,
    };
    let pager = Pager::new(position, "event", |skipped| {
        let other_page = AuditFilter {
            skip: Some(skipped as u32),
            limit: None,
            ..filter.clone()
        };
        format!("/admin/audit?{}", query_string(other_page))
    });
    Ok(html(&AuditPage {
        visitor,
        filter,
        entries,
        pager,
    }))
}
