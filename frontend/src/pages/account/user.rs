//! One user's page: for themselves, and with more on it for an admin.

use askama::Template;
use axum::extract::State;
use skep_api::PublicUrl;
use skep_engine::{Engine, Error};
use skep_model::{AccountSource, parse_memory_mb, words};
use skep_protocol::rest::{BrowserLogin, NewPassword, PasswordLink, Token, User, UserChange};

use crate::pages::account::login::typed_twice;
use crate::web::extract::Path;
use crate::web::forms::{Presence, Typed};
use crate::web::once::{saying, see_and_say, see_once};
use crate::web::page::{self, Complaint, Result};
use crate::web::session::{Browser, Posted, Visitor};

/// What an action has to show.
enum Done {
    Said(&'static str),
    Link(PasswordLink),
}

#[derive(Template)]
#[template(path = "account/user.html")]
struct AccountPage<'a> {
    visitor: Visitor,
    user: User,
    logins: Vec<BrowserLogin>,
    tokens: Vec<Token>,
    typed: Typed,
    default_quota_mb: u64,
    sends_mail: bool,
    /// The profile form's values when the page was made.
    original: String,
    link: Option<PasswordLink>,
    complaint: &'a Complaint,
}

impl AccountPage<'_> {
    fn is_own(&self) -> bool {
        self.user.name == self.visitor.user.name
    }

    fn address(&self, action: &str) -> String {
        format!("/users/{}/{action}", self.user.name)
    }
}

async fn page(
    engine: &Engine,
    visitor: Visitor,
    browser: &Browser,
    name: &str,
    mut typed: Typed,
    done: skep_engine::Result<Option<PasswordLink>>,
) -> Result {
    let actor = &visitor.user;
    let session = browser.session.id().map(|id| id.to_string());
    let user = engine.accounts.users.get(actor, name).await?;
    let logins = engine
        .accounts
        .logins
        .list(actor, name, session.as_deref())
        .await?;
    let tokens = engine.accounts.tokens.list(actor, name).await?;
    let present = profile_fields(&user);
    let original = present.as_original();
    for (field, value) in present.0 {
        typed.0.entry(field).or_insert(value);
    }
    let (link, complaint) = Complaint::split(done);
    let address = format!("/users/{}", user.name);
    let default_quota_mb = engine.content.quotas.default_bytes() >> 20;
    let page = AccountPage {
        visitor,
        user,
        logins,
        tokens,
        typed,
        original,
        default_quota_mb,
        sends_mail: engine.settings.mail.is_some(),
        link,
        complaint: &complaint,
    };
    Ok(if page.link.is_some() {
        see_once(&address, &page)
    } else {
        complaint.respond(&page)
    })
}

fn profile_fields(user: &User) -> Typed {
    let quota = user.home_quota_mb.map(|size| {
        if size % 1024 == 0 {
            format!("{}G", size / 1024)
        } else {
            format!("{size}M")
        }
    });
    Typed::from_fields([
        ("email", words::join(&user.email)),
        ("role", user.role.to_string()),
        ("shares", user.shares.to_string()),
        ("quota", quota.unwrap_or_default()),
    ])
}

pub(crate) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    browser: Browser,
    Path(name): Path<String>,
) -> Result {
    page(
        &engine,
        visitor,
        &browser,
        &name,
        Typed::default(),
        Ok(None),
    )
    .await
}

/// Where the link in the mail to a new address leads.
pub(crate) async fn confirm_address(
    State(engine): State<Engine>,
    visitor: Visitor,
    browser: Browser,
    Path(secret): Path<String>,
) -> Result {
    let done = engine
        .accounts
        .users
        .confirm_address(&visitor.user, &secret)
        .await;
    let name = visitor.user.name.to_string();
    if done.is_ok() {
        return saying(
            "Your address is confirmed.",
            page(
                &engine,
                visitor,
                &browser,
                &name,
                Typed::default(),
                Ok(None),
            ),
        )
        .await;
    }
    page(
        &engine,
        visitor,
        &browser,
        &name,
        Typed::default(),
        done.map(|()| None),
    )
    .await
}

/// Only what the form changes is sent on. That matters most for the address, since an admin who gives one confirms it.
fn read_change(typed: &Typed, user: &User) -> skep_engine::Result<UserChange> {
    let typed = typed.changes_to(&profile_fields(user), Presence::OnlySent)?;
    let email = typed.given("email").map(str::parse).transpose()?;
    let quota = typed
        .given("quota")
        .map(parse_memory_mb)
        .transpose()?
        .map(|size| size.try_into().unwrap_or(u32::MAX));
    Ok(UserChange {
        email: typed.has("email").then_some(email),
        role: typed.get("role").parse().ok(),
        home_quota_mb: typed.has("quota").then_some(quota),
        shares: typed.number("shares")?,
        ..UserChange::default()
    })
}

pub(crate) async fn act(
    State(engine): State<Engine>,
    browser: Browser,
    PublicUrl(site): PublicUrl,
    Path((name, action)): Path<(String, String)>,
    Posted(visitor, typed): Posted<Typed>,
) -> Result {
    let actor = &visitor.user.clone();
    let is_own = visitor.user.name.as_str().eq_ignore_ascii_case(&name);
    let change = |change| engine.accounts.users.change(actor, &name, change, &site);
    let set_disabled = |is_disabled| {
        change(UserChange {
            disabled: Some(is_disabled),
            ..Default::default()
        })
    };
    let done = async {
        Ok(Done::Said(match &*action {
            "save" => {
                let changed = change(read_change(
                    &typed,
                    &engine.accounts.users.get(actor, &name).await?,
                )?)
                .await?;
                return Ok(changed.link.map_or(Done::Said("Saved."), Done::Link));
            }
            "confirm-address" => {
                let email = Some(engine.accounts.users.get(actor, &name).await?.email);
                let user = change(UserChange {
                    email,
                    ..Default::default()
                })
                .await?;
                if user.email_confirmed {
                    "The address is confirmed."
                } else {
                    "The link is being mailed."
                }
            }
            "unlink" => {
                change(UserChange {
                    unlink: true,
                    ..Default::default()
                })
                .await?;
                "The account goes to the next login under its name."
            }
            "disable" => set_disabled(true)
                .await
                .map(|_| "Disabled. Their logins and tokens have ended; their jobs go on.")?,
            "enable" => set_disabled(false).await.map(|_| "Enabled.")?,
            "delete" => engine
                .accounts
                .users
                .delete(actor, &name)
                .await
                .map(|()| "")?,
            "end-login" => engine
                .accounts
                .logins
                .end(actor, &name, typed.number("id")?.unwrap_or(0))
                .await
                .map(|()| "That browser is logged out.")?,
            "revoke-token" => engine
                .accounts
                .tokens
                .revoke(actor, &name, typed.number("id")?.unwrap_or(0))
                .await
                .map(|()| "That token is revoked.")?,
            "link" => {
                return engine
                    .accounts
                    .links
                    .add(actor, &name, &site)
                    .await
                    .map(Done::Link);
            }
            "password" => {
                let new = NewPassword {
                    password: typed_twice(typed.get("password"), typed.get("repeat"))?,
                    current_password: Some(typed.get("current").into()),
                };
                engine
                    .accounts
                    .users
                    .set_password(actor, &name, new, browser.from)
                    .await
                    .map(|()| "The password is changed, and other browsers are logged out.")?
            }
            _ => return Err(Error::NotFound("page at this address".into())),
        }))
    };
    match done.await {
        Ok(_) if action == "delete" => Ok(see_and_say("/admin/users", format!("Deleted {name}."))),
        Ok(Done::Said(sentence)) => {
            if action == "password" && is_own {
                let renewed = skep_model::User {
                    generation: actor.generation + 1,
                    ..actor.clone()
                };
                Visitor::renew(&browser, &renewed, &visitor).await?;
                browser.session.save().await.map_err(Error::internal)?;
            }
            Ok(see_and_say(&format!("/users/{name}"), sentence))
        }
        Ok(Done::Link(link)) => {
            page(
                &engine,
                visitor,
                &browser,
                &name,
                Typed::default(),
                Ok(Some(link)),
            )
            .await
        }
        Err(error) => page(&engine, visitor, &browser, &name, typed, Err(error)).await,
    }
}
