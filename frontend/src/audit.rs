//! The admin's pages for the audit log and the notice.

use askama::Template;
use axum::extract::{Query, State};
use skep_engine::Engine;
use skep_protocol::rest::{AuditEntry, AuditFilter, List};

use crate::page::{Complaint, Result, html, see};
use crate::typed::Typed;
use crate::visitor::{Posted, Visitor};

#[derive(Template)]
#[template(path = "admin_audit.html")]
struct AuditPage {
    visitor: Visitor,
    filter: AuditFilter,
    entries: List<AuditEntry>,
}

impl AuditPage {
    fn older_query(&self) -> Option<String> {
        serde_urlencoded::to_string(AuditFilter {
            cursor: Some(self.entries.next.clone()?),
            ..self.filter.clone()
        })
        .ok()
    }
}

pub(crate) async fn list(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(filter): Query<AuditFilter>,
) -> Result {
    Ok(html(&AuditPage {
        entries: engine.audit(&visitor.user, &filter).await?,
        filter,
        visitor,
    }))
}

#[derive(Template)]
#[template(path = "admin_notice.html")]
struct NoticePage<'a> {
    visitor: Visitor,
    text: &'a str,
    complaint: &'a Complaint,
}

pub(crate) async fn notice(State(engine): State<Engine>, visitor: Visitor) -> Result {
    visitor.require_admin()?;
    Ok(html(&NoticePage {
        visitor,
        text: &engine.notice().text,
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
            .set_notice(&visitor.user, typed.get("text"))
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
