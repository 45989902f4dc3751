//! The page of a user's own API tokens.

use askama::Template;
use axum::extract::State;
use skep_api::PublicUrl;
use skep_engine::Engine;
use skep_model::{AccountSource, words};
use skep_protocol::rest::{CreatedToken, NewToken, Token};

use crate::web::error::FormError;
use crate::web::extract::Path;
use crate::web::forms::Posted;
use crate::web::once::{redirect_to_page, redirect_with_message};
use crate::web::page::{Result, html};
use crate::web::session::Visitor;

const DAY_S: u32 = 24 * 3600;
const LIVES: [(u16, &str); 4] = [
    (7, "in a week"),
    (30, "in 30 days"),
    (180, "in 180 days"),
    (365, "in a year"),
];

#[derive(Default, serde::Deserialize)]
pub(super) struct TokenForm {
    name: String,
    /// This is empty for a token that does not expire.
    #[serde(default)]
    days: String,
}

#[derive(Template)]
#[template(path = "account/tokens.html")]
struct TokensPage<'a> {
    visitor: Visitor,
    site: String,
    pin: Option<&'a str>,
    /// This is set for a user of single sign-on. It is the most days that a token lasts, or 0.
    single_sign_on_days: Option<u16>,
    tokens: Vec<Token>,
    created: Option<CreatedToken>,
    form: TokenForm,
    form_error: FormError,
}

impl<'a> TokensPage<'a> {
    /// Lists the lives that a new token may have, each with its words. The first is the longest.
    fn lives(&self) -> Vec<(String, String)> {
        let limit = self.single_sign_on_days.filter(|days| *days > 0);
        let mut lives = vec![match limit {
            Some(days) => (
                days.to_string(),
                format!("in {}", words::count(days, "day")),
            ),
            None => (String::new(), "never".to_owned()),
        }];
        for (days, label) in LIVES {
            if limit.is_none_or(|limit| days < limit) {
                lives.push((days.to_string(), label.to_owned()));
            }
        }
        lives
    }

    async fn load(engine: &'a Engine, visitor: Visitor, site: String) -> Result<Self> {
        let user = &visitor.user;
        let account = engine.accounts.users.get(user, user.name.as_str()).await?;
        let single_sign_on_days = match (&engine.settings.oidc, account.source) {
            (Some(oidc), AccountSource::Oidc) => Some(oidc.token_days),
            _ => None,
        };
        Ok(Self {
            single_sign_on_days,
            tokens: engine
                .accounts
                .tokens
                .list(user, user.name.as_str())
                .await?,
            pin: engine.settings.serving.pin.as_ref().map(|pin| &*pin.0),
            visitor,
            site,
            created: None,
            form: TokenForm::default(),
            form_error: FormError::NONE,
        })
    }
}

pub(super) async fn list(
    State(engine): State<Engine>,
    visitor: Visitor,
    PublicUrl(site): PublicUrl,
) -> Result {
    Ok(html(&TokensPage::load(&engine, visitor, site).await?))
}

pub(super) async fn add(
    State(engine): State<Engine>,
    PublicUrl(site): PublicUrl,
    Posted(visitor, form): Posted<TokenForm>,
) -> Result {
    let user = &visitor.user;
    let days = form.days.parse::<u32>().ok();
    let new = NewToken {
        name: form.name.clone(),
        expires_in_s: days.map(|days| days.saturating_mul(DAY_S)),
    };
    let result = engine
        .accounts
        .tokens
        .add(user, user.name.as_str(), &new)
        .await;

    let mut page = TokensPage::load(&engine, visitor, site).await?;
    match result {
        Ok(created) => {
            page.created = Some(created);
            Ok(redirect_to_page("/tokens", &page))
        }
        Err(error) => {
            page.form = form;
            page.form_error = error.into();
            Ok(page.form_error.respond(&page))
        }
    }
}

pub(super) async fn revoke(
    State(engine): State<Engine>,
    Path(id): Path<i64>,
    Posted(visitor, _): Posted,
) -> Result {
    let user = &visitor.user;
    engine
        .accounts
        .tokens
        .revoke(user, user.name.as_str(), id)
        .await?;
    Ok(redirect_with_message("/tokens", "That token is revoked."))
}
