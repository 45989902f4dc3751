//! The admin's list of users, with the form that adds one.

use askama::Template;
use axum::extract::State;
use skep_api::PublicUrl;
use skep_engine::Engine;
use skep_model::{AccountSource, Role, words};
use skep_protocol::rest::{NewUser, PasswordLink, User};

use crate::web::error::FormError;
use crate::web::forms::{Posted, parse};
use crate::web::once::{redirect_to_page, redirect_with_message};
use crate::web::page::{Result, html};
use crate::web::session::Visitor;

#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub(super) struct UserForm {
    name: String,
    email: String,
    /// Without a password, the user gets a link with which to choose one.
    password: String,
    role: String,
}

impl UserForm {
    fn to_new_user(&self) -> skep_engine::Result<NewUser> {
        Ok(NewUser {
            name: self.name.clone(),
            password: (!self.password.is_empty()).then(|| self.password.clone()),
            role: self.role.parse().unwrap_or(Role::User),
            email: parse::optional(&self.email)?,
        })
    }
}

#[derive(Template)]
#[template(path = "admin/users.html")]
struct UsersPage {
    visitor: Visitor,
    users: Vec<User>,
    form: UserForm,
    link: Option<PasswordLink>,
    form_error: FormError,
}

impl UsersPage {
    async fn load(engine: &Engine, visitor: Visitor) -> Result<Self> {
        let mut users = engine.accounts.users.list(&visitor.user).await?;
        users.sort_by_cached_key(|user| user.name.as_str().to_lowercase());
        Ok(Self {
            visitor,
            users,
            form: UserForm::default(),
            link: None,
            form_error: FormError::NONE,
        })
    }
}

pub(super) async fn list(State(engine): State<Engine>, visitor: Visitor) -> Result {
    Ok(html(&UsersPage::load(&engine, visitor).await?))
}

pub(super) async fn add(
    State(engine): State<Engine>,
    PublicUrl(site): PublicUrl,
    Posted(visitor, form): Posted<UserForm>,
) -> Result {
    let added = async {
        let new = form.to_new_user()?;
        engine.accounts.users.add(&visitor.user, new, &site).await
    };
    match added.await {
        Ok(User {
            link: None, name, ..
        }) => Ok(redirect_with_message(
            "/admin/users",
            format!("Added {name}."),
        )),
        Ok(User { link, .. }) => {
            let page = UsersPage {
                link,
                ..UsersPage::load(&engine, visitor).await?
            };
            Ok(redirect_to_page("/admin/users", &page))
        }
        Err(error) => {
            let page = UsersPage {
                form,
                form_error: error.into(),
                ..UsersPage::load(&engine, visitor).await?
            };
            Ok(page.form_error.respond(&page))
        }
    }
}
