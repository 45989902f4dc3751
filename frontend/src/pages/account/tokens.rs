//! A user's own API tokens.

use askama::Template;
use axum::extract::State;
use skep_api::PublicUrl;
use skep_engine::Engine;
use skep_protocol::rest::{CreatedToken, NewToken, Token};

use crate::web::extract::Path;
use crate::web::once::{see_and_say, see_once};
use crate::web::page::{Complaint, Result};
use crate::web::session::{Posted, Visitor};

#[derive(serde::Deserialize)]
pub(crate) struct TokenForm {
    name: String,
    /// Empty for a token that does not expire.
    #[serde(default)]
    days: String,
}

#[derive(Template)]
#[template(path = "account/tokens.html")]
struct TokensPage<'a> {
    visitor: Visitor,
    site: String,
    pin: Option<&'a str>,
    tokens: Vec<Token>,
    created: Option<CreatedToken>,
    typed_name: &'a str,
    complaint: &'a Complaint,
}

async fn tokens_page(
    engine: &Engine,
    visitor: Visitor,
    site: String,
    created: Option<CreatedToken>,
    typed_name: &str,
    complaint: &Complaint,
) -> Result {
    let tokens = engine
        .accounts
        .tokens
        .list(&visitor.user, visitor.user.name.as_str())
        .await?;
    let pin = engine.settings.serving.pin.as_ref().map(|pin| &*pin.0);
    let page = TokensPage {
        visitor,
        site,
        pin,
        tokens,
        created,
        typed_name,
        complaint,
    };
    Ok(if page.created.is_some() {
        see_once("/tokens", &page)
    } else {
        complaint.respond(&page)
    })
}

pub(crate) async fn list(
    State(engine): State<Engine>,
    visitor: Visitor,
    PublicUrl(site): PublicUrl,
) -> Result {
    tokens_page(&engine, visitor, site, None, "", &Complaint::default()).await
}

pub(crate) async fn add(
    State(engine): State<Engine>,
    PublicUrl(site): PublicUrl,
    Posted(visitor, form): Posted<TokenForm>,
) -> Result {
    let expires_in_s = form
        .days
        .parse::<u32>()
        .ok()
        .map(|days| days.saturating_mul(24 * 3600));
    let new = NewToken {
        name: form.name.clone(),
        expires_in_s,
    };
    match engine
        .accounts
        .tokens
        .add(&visitor.user, visitor.user.name.as_str(), &new)
        .await
    {
        Ok(created) => {
            tokens_page(
                &engine,
                visitor,
                site,
                Some(created),
                "",
                &Complaint::default(),
            )
            .await
        }
        Err(error) => {
            tokens_page(
                &engine,
                visitor,
                site,
                None,
                &form.name,
                &Complaint::about(error),
            )
            .await
        }
    }
}

pub(crate) async fn revoke(
    State(engine): State<Engine>,
    Path(id): Path<i64>,
    Posted(visitor, _): Posted,
) -> Result {
    engine
        .accounts
        .tokens
        .revoke(&visitor.user, visitor.user.name.as_str(), id)
        .await?;
    Ok(see_and_say("/tokens", "That token is revoked."))
}
