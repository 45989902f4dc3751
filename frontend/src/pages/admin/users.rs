//! The admin's list of users.

use askama::Template;
use axum::extract::State;
use skep_api::PublicUrl;
use skep_engine::Engine;
use skep_model::{AccountSource, Role, words};
use skep_protocol::rest::{NewUser, PasswordLink, User};

use crate::web::forms::Typed;
use crate::web::once::{see_and_say, see_once};
use crate::web::page::{Complaint, Result};
use crate::web::session::{Posted, Visitor};

#[derive(Template)]
#[template(path = "admin/users.html")]
struct UsersPage<'a> {
    visitor: Visitor,
    users: Vec<User>,
    typed: Typed,
    link: Option<PasswordLink>,
    complaint: &'a Complaint,
}

async fn page(
    engine: &Engine,
    visitor: Visitor,
    typed: Typed,
    link: Option<PasswordLink>,
    complaint: &Complaint,
) -> Result {
    let mut users = engine.accounts.users.list(&visitor.user).await?;
    users.sort_by_cached_key(|user| user.name.as_str().to_lowercase());
    let page = UsersPage {
        users,
        visitor,
        typed,
        link,
        complaint,
    };
    Ok(if page.link.is_some() {
        see_once("/admin/users", &page)
    } else {
        complaint.respond(&page)
    })
}

pub(crate) async fn list(State(engine): State<Engine>, visitor: Visitor) -> Result {
    page(
        &engine,
        visitor,
        Typed::default(),
        None,
        &Complaint::default(),
    )
    .await
}

pub(crate) async fn add(
    State(engine): State<Engine>,
    PublicUrl(site): PublicUrl,
    Posted(visitor, typed): Posted<Typed>,
) -> Result {
    let made = async {
        let password =
            Some(typed.get("password").to_owned()).filter(|password| !password.is_empty());
        let email = typed.given("email").map(str::parse).transpose()?;
        let role = typed.get("role").parse().unwrap_or(Role::User);
        engine
            .accounts
            .users
            .add(
                &visitor.user,
                NewUser {
                    name: typed.get("name").into(),
                    password,
                    role,
                    email,
                },
                &site,
            )
            .await
    };
    match made.await {
        Ok(User {
            link: None, name, ..
        }) => Ok(see_and_say("/admin/users", format!("Added {name}."))),
        Ok(User { link, .. }) => {
            page(
                &engine,
                visitor,
                Typed::default(),
                link,
                &Complaint::default(),
            )
            .await
        }
        Err(error) => page(&engine, visitor, typed, None, &Complaint::about(error)).await,
    }
}
