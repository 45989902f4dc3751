//! The admin's pages for the audit log and the notice.

use askama::Template;
use axum::extract::State;
use skep_engine::Engine;
use skep_protocol::rest::{AuditEntry, AuditFilter, List};

use crate::web::extract::Query;
use crate::web::forms::Typed;
use crate::web::page::{Complaint, Result, html, see};
use crate::web::pager::{Pager, Position};
use crate::web::session::{Posted, Visitor};

#[derive(Template)]
#[template(path = "admin/audit.html")]
struct AuditPage {
    visitor: Visitor,
    filter: AuditFilter,
    entries: List<AuditEntry>,
    pager: Pager,
}

const ROWS: u32 = 100;

pub(crate) async fn list(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(filter): Query<AuditFilter>,
) -> Result {
    let filter = AuditFilter {
        limit: Some(ROWS),
        cursor: None,
        ..filter
    };
    let entries = engine.audit.entries(&visitor.user, &filter).await?;
    let position = Position {
        skipped: filter.skip.unwrap_or(0).into(),
        page_size: ROWS.into(),
        shown: entries.items.len(),
        total: engine.audit.count(&visitor.user, &filter).await?,
    };
    let pager = Pager::new(position, "event", |skipped| {
        let other = AuditFilter {
            skip: Some(skipped as u32),
            limit: None,
            ..filter.clone()
        };
        format!(
            "/admin/audit?{}",
            serde_urlencoded::to_string(other).unwrap_or_default()
        )
    });
    Ok(html(&AuditPage {
        entries,
        filter,
        visitor,
        pager,
    }))
}

#[derive(Template)]
#[template(path = "admin/notice.html")]
struct NoticePage<'a> {
    visitor: Visitor,
    text: &'a str,
    complaint: &'a Complaint,
}

pub(crate) async fn notice(State(engine): State<Engine>, visitor: Visitor) -> Result {
    visitor.require_admin()?;
    Ok(html(&NoticePage {
        visitor,
        text: &engine.notice.get().text,
        complaint: &Complaint::default(),
    }))
}

pub(crate) async fn set_notice(
    State(engine): State<Engine>,
    Posted(visitor, typed): Posted<Typed>,
) -> Result {
    visitor.require_admin()?;
    Ok(
        match engine
            .notice
            .set(&visitor.user, typed.get("text"))
            .await
            .map_err(Complaint::about)
        {
            Ok(_) => see("/admin/notice"),
            Err(complaint) => complaint.respond(&NoticePage {
                visitor,
                text: typed.get("text"),
                complaint: &complaint,
            }),
        },
    )
}
