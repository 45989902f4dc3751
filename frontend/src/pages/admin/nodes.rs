//! The admin's page for adding nodes.

use askama::Template;
use axum::extract::State;
use skep_api::PublicUrl;
use skep_engine::Engine;
use skep_protocol::rest::{JoinToken, NewJoinToken, OpenJoinToken};

use crate::pages::cluster::nodes::{NodeTable, NodesQuery};
use crate::web::error::FormError;
use crate::web::extract::Path;
use crate::web::forms::{Posted, parse};
use crate::web::once::redirect_to_page;
use crate::web::page::{Result, html, redirect};
use crate::web::session::Visitor;

#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub(super) struct JoinTokenForm {
    uses: String,
    expires: String,
}

#[derive(Template)]
#[template(path = "admin/nodes.html")]
struct AddNodePage {
    visitor: Visitor,
    table: NodeTable,
    tokens: Vec<OpenJoinToken>,
    site: String,
    created: Option<JoinToken>,
    form: JoinTokenForm,
    form_error: FormError,
}

impl AddNodePage {
    async fn load(engine: &Engine, visitor: Visitor, site: String) -> Result<Self> {
        let tokens = engine.cluster.nodes.join_tokens(&visitor.user).await?;
        let nodes = engine.cluster.nodes.list(&visitor.user);
        Ok(Self {
            table: NodeTable::new(nodes, &visitor, NodesQuery::default()),
            visitor,
            tokens,
            site,
            created: None,
            form: JoinTokenForm::default(),
            form_error: FormError::NONE,
        })
    }

    fn is_on_loopback(&self) -> bool {
        ["://127.", "://localhost", "://[::1]"]
            .iter()
            .any(|host| self.site.contains(host))
    }
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    PublicUrl(site): PublicUrl,
) -> Result {
    Ok(html(&AddNodePage::load(&engine, visitor, site).await?))
}

pub(super) async fn add_token(
    State(engine): State<Engine>,
    PublicUrl(site): PublicUrl,
    Posted(visitor, form): Posted<JoinTokenForm>,
) -> Result {
    let add = async {
        let new = NewJoinToken {
            uses: parse::number(&form.uses, "uses")?,
            expires_in_s: parse::duration(&form.expires)?,
        };
        engine
            .cluster
            .nodes
            .add_join_token(&visitor.user, new)
            .await
    };
    let result = add.await;

    let mut page = AddNodePage::load(&engine, visitor, site).await?;
    page.form = form;
    match result {
        Ok(token) => {
            page.created = Some(token);
            Ok(redirect_to_page("/admin/nodes", &page))
        }
        Err(error) => {
            page.form_error = error.into();
            Ok(page.form_error.respond(&page))
        }
    }
}

pub(super) async fn revoke_token(
    State(engine): State<Engine>,
    Path(id): Path<i64>,
    Posted(visitor, _): Posted,
) -> Result {
    engine
        .cluster
        .nodes
        .revoke_join_token(&visitor.user, id)
        .await?;
    Ok(redirect("/admin/nodes"))
}
