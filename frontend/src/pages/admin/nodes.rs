//! The admin's page for adding nodes.

use askama::Template;
use axum::extract::State;
use skep_api::PublicUrl;
use skep_engine::Engine;
use skep_protocol::rest::{JoinToken, NewJoinToken, OpenJoinToken};

use crate::pages::cluster::nodes::NodeTable;
use crate::web::extract::Path;
use crate::web::forms::Typed;
use crate::web::once::see_once;
use crate::web::page::{Complaint, Result, see};
use crate::web::session::{Posted, Visitor};

#[derive(Template)]
#[template(path = "admin/nodes.html")]
struct JoiningPage<'a> {
    visitor: Visitor,
    table: NodeTable,
    tokens: Vec<OpenJoinToken>,
    site: String,
    created: Option<JoinToken>,
    typed: Typed,
    complaint: &'a Complaint,
}

impl JoiningPage<'_> {
    fn is_on_loopback(&self) -> bool {
        ["://127.", "://localhost", "://[::1]"]
            .iter()
            .any(|host| self.site.contains(host))
    }
}

async fn page(
    engine: &Engine,
    visitor: Visitor,
    site: String,
    typed: Typed,
    made: skep_engine::Result<Option<JoinToken>>,
) -> Result {
    let tokens = engine.cluster.nodes.join_tokens(&visitor.user).await?;
    let table = NodeTable::new(
        engine.cluster.nodes.list(&visitor.user),
        &visitor,
        Default::default(),
    );
    let (created, complaint) = &Complaint::split(made);
    let page = JoiningPage {
        visitor,
        table,
        tokens,
        site,
        created: created.clone(),
        typed,
        complaint,
    };
    Ok(if created.is_some() {
        see_once("/admin/nodes", &page)
    } else {
        complaint.respond(&page)
    })
}

pub(crate) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    PublicUrl(site): PublicUrl,
) -> Result {
    page(&engine, visitor, site, Typed::default(), Ok(None)).await
}

pub(crate) async fn add_token(
    State(engine): State<Engine>,
    PublicUrl(site): PublicUrl,
    Posted(visitor, typed): Posted<Typed>,
) -> Result {
    let made = async {
        engine
            .cluster
            .nodes
            .add_join_token(
                &visitor.user,
                NewJoinToken {
                    uses: typed.number("uses")?,
                    expires_in_s: typed.duration("expires")?,
                },
            )
            .await
    }
    .await;
    page(&engine, visitor, site, typed, made.map(Some)).await
}

pub(crate) async fn revoke_token(
    State(engine): State<Engine>,
    Path(id): Path<i64>,
    Posted(visitor, _): Posted,
) -> Result {
    engine
        .cluster
        .nodes
        .revoke_join_token(&visitor.user, id)
        .await?;
    Ok(see("/admin/nodes"))
}
