//! The admin's pages: users, and adding and revoking nodes.

use askama::Template;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::response::Response;
use serde::Deserialize;
use skep_engine::{Engine, Error};
use skep_model::Role;
use skep_protocol::rest::{JoinToken, NewJoinToken, NewUser, User};

use crate::nodes::NodeTable;
use crate::page::{Complaint, Result, see, site_url};
use crate::visitor::{Posted, Visitor};

#[derive(Deserialize, Default)]
#[serde(default)]
pub(crate) struct UserForm {
    name: String,
    password: String,
    role: Role,
}

#[derive(Template)]
#[template(path = "admin_users.html")]
struct UsersPage<'a> {
    visitor: Visitor,
    users: Vec<User>,
    typed: UserForm,
    complaint: &'a Complaint,
}

async fn users_page(engine: &Engine, visitor: Visitor, typed: UserForm, complaint: &Complaint) -> Result {
    Ok(complaint.respond(&UsersPage { users: engine.users(&visitor.user).await?, visitor, typed, complaint }))
}

pub(crate) async fn users(State(engine): State<Engine>, visitor: Visitor) -> Result {
    users_page(&engine, visitor, UserForm::default(), &Complaint::default()).await
}

pub(crate) async fn add_user(State(engine): State<Engine>, Posted(visitor, typed): Posted<UserForm>) -> Result {
    let new = NewUser { name: typed.name.clone(), password: typed.password.clone(), role: typed.role };
    match engine.add_user(&visitor.user, new).await {
        Ok(_) => Ok(see("/admin/users")),
        Err(error) => users_page(&engine, visitor, typed, &Complaint::about(error)).await,
    }
}

#[derive(Deserialize)]
pub(crate) struct NodeForm {
    uses: String,
}

#[derive(Template)]
#[template(path = "admin_nodes.html")]
struct NodesPage<'a> {
    visitor: Visitor,
    table: NodeTable,
    site: String,
    created: Option<JoinToken>,
    typed_uses: &'a str,
    complaint: &'a Complaint,
}

impl NodesPage<'_> {
    fn is_on_loopback(&self) -> bool {
        ["://127.", "://localhost", "://[::1]"].iter().any(|host| self.site.contains(host))
    }
}

fn nodes_page(
    engine: &Engine,
    visitor: Visitor,
    headers: &HeaderMap,
    created: Option<JoinToken>,
    typed_uses: &str,
    complaint: &Complaint,
) -> Response {
    let table = NodeTable::load(engine, &visitor, true);
    complaint.respond(&NodesPage { visitor, table, site: site_url(engine, headers), created, typed_uses, complaint })
}

pub(crate) async fn nodes(State(engine): State<Engine>, visitor: Visitor, headers: HeaderMap) -> Result {
    visitor.require_admin()?;
    Ok(nodes_page(&engine, visitor, &headers, None, "1", &Complaint::default()))
}

pub(crate) async fn add_node(
    State(engine): State<Engine>,
    headers: HeaderMap,
    Posted(visitor, typed): Posted<NodeForm>,
) -> Result {
    visitor.require_admin()?;
    let created = match typed.uses.trim().parse() {
        Ok(uses) => engine.add_join_token(&visitor.user, NewJoinToken { uses: Some(uses), expires_in_s: None }).await,
        Err(_) => Err(Error::invalid(format!("\"{}\" is not a number of machines.", typed.uses))),
    };
    Ok(match created {
        Ok(token) => nodes_page(&engine, visitor, &headers, Some(token), &typed.uses, &Complaint::default()),
        Err(error) => nodes_page(&engine, visitor, &headers, None, &typed.uses, &Complaint::about(error)),
    })
}

pub(crate) async fn revoke_node(
    State(engine): State<Engine>,
    Path(name): Path<String>,
    Posted(visitor, _): Posted,
) -> Result {
    engine.revoke_node(&visitor.user, &name).await?;
    Ok(see("/admin/nodes"))
}
