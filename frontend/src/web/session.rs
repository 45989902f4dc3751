//! Finds out who is looking at a page, and whether a form really came from one of our pages.

use std::net::{IpAddr, SocketAddr};
use std::time::SystemTime;

use axum::extract::{ConnectInfo, FromRequestParts, Multipart};
use axum::http::header;
use axum::http::request::Parts;
use serde::Serialize;
use skep_api::SESSION_CSRF_KEY;
use skep_engine::access::{Resource, may};
use skep_engine::{
    Engine, Error, SESSION_ABOUT_KEY, SESSION_GENERATION_KEY, SESSION_USER_KEY, is_same_secret,
    new_secret,
};
use skep_model::{Action, Timestamp, User};
use tower_sessions::Session;

use crate::web::error::PageError;
use crate::web::forms::malformed;
use crate::web::page::Result;

const MAX_USER_AGENT_CHARS: usize = 200;

/// The browser that a request comes from, whether or not it is logged in.
pub(crate) struct Browser {
    pub session: Session,
    pub address: IpAddr,
    user_agent: String,
}

impl FromRequestParts<Engine> for Browser {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> Result<Self> {
        let session = Session::from_request_parts(parts, engine)
            .await
            .map_err(|(_, cause)| Error::internal(cause))?;
        let peer = ConnectInfo::<SocketAddr>::from_request_parts(parts, engine)
            .await
            .map_err(Error::internal)?;
        let user_agent = parts
            .headers
            .get(header::USER_AGENT)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default();
        Ok(Self {
            session,
            address: peer.ip(),
            user_agent: user_agent.chars().take(MAX_USER_AGENT_CHARS).collect(),
        })
    }
}

impl Browser {
    /// Logs the user in. The session gets a new id, so an id that was planted before the login is
    /// worth nothing.
    pub async fn log_in(&self, user: &User) -> Result<()> {
        self.session.cycle_id().await.map_err(Error::internal)?;

        let about = (
            Timestamp::from(SystemTime::now()),
            self.address,
            &self.user_agent,
        );
        self.store(SESSION_USER_KEY, user.id).await?;
        self.store(SESSION_GENERATION_KEY, user.generation).await?;
        self.store(SESSION_ABOUT_KEY, about).await?;
        self.store(SESSION_CSRF_KEY, new_secret("form")).await
    }

    /// Gives the visitor a new session after they have changed their password, which ended all of
    /// their logins. The CSRF token stays, so that their open pages keep working.
    pub async fn renew_login(&self, visitor: &Visitor) -> Result<()> {
        let user = User {
            generation: visitor.user.generation + 1,
            ..visitor.user.clone()
        };
        self.log_in(&user).await?;
        self.store(SESSION_CSRF_KEY, &visitor.form_tokens.csrf)
            .await?;
        Ok(self.session.save().await.map_err(Error::internal)?)
    }

    async fn store(&self, key: &str, value: impl Serialize) -> Result<()> {
        Ok(self
            .session
            .insert(key, value)
            .await
            .map_err(Error::internal)?)
    }
}

/// The hidden fields that every form carries. They display as HTML.
#[derive(Clone)]
pub(crate) struct FormTokens {
    /// This is the same throughout a login, and no other site can know it.
    pub csrf: String,
    /// This differs on each page, so that a form that is sent twice can be told from two forms.
    once: String,
}

impl std::fmt::Display for FormTokens {
    /// Both values are ours and have only letters, digits and underscores, so neither is escaped.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { csrf, once } = self;
        write!(f, r#"<input type="hidden" name="csrf" value="{csrf}">"#)?;
        write!(f, r#"<input type="hidden" name="once" value="{once}">"#)
    }
}

/// A user who is logged in.
#[derive(Clone)]
pub(crate) struct Visitor {
    pub user: User,
    pub form_tokens: FormTokens,
}

impl FromRequestParts<Engine> for Visitor {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> Result<Self> {
        let session = Browser::from_request_parts(parts, engine).await?.session;
        let csrf = session
            .get(SESSION_CSRF_KEY)
            .await
            .map_err(Error::internal)?;
        let user = skep_api::session_user(engine, &session).await?;

        let Some((user, csrf)) = user.zip(csrf) else {
            // A redirect can lead back to a page, but it cannot send a form again.
            let next = match parts.uri.path_and_query() {
                Some(url) if parts.method.is_safe() => url.as_str(),
                _ => "/",
            };
            return Err(PageError::LoginRequired {
                next: next.to_owned(),
            });
        };

        skep_api::count_connection(parts, user.id)?;
        let once = new_secret("page");
        Ok(Self {
            user,
            form_tokens: FormTokens { csrf, once },
        })
    }
}

impl Visitor {
    pub fn may_administer(&self) -> bool {
        may(&self.user, Action::Administer, Resource::Cluster)
    }

    /// Keeps others from seeing forms that cannot work. The engine refuses their actions too.
    pub fn require_admin(&self) -> Result<()> {
        if self.may_administer() {
            Ok(())
        } else {
            Err(Error::Forbidden("This page is for admins.").into())
        }
    }

    pub fn check_csrf(&self, token: &str) -> Result<()> {
        const STALE: &str = "This form is from an earlier login. Reload the page and try again.";

        if is_same_secret(token, &self.form_tokens.csrf) {
            Ok(())
        } else {
            Err(Error::Forbidden(STALE).into())
        }
    }

    /// Checks the CSRF token of a multipart form. The token must be the first field, so that
    /// nothing of a forged form is stored.
    pub async fn check_multipart_csrf(&self, form: &mut Multipart) -> Result<()> {
        let token = match form.next_field().await.map_err(malformed)? {
            Some(field) if field.name() == Some("csrf") => skep_api::read_text(field).await?,
            _ => String::new(),
        };
        self.check_csrf(&token)
    }
}
