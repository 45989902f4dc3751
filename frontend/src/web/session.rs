//! Who is looking at a page, and whether a form really came from one of ours.

use std::net::{IpAddr, SocketAddr};
use std::time::SystemTime;

use axum::Form;
use axum::body::Bytes;
use axum::extract::{ConnectInfo, FromRequest, FromRequestParts, Request};
use axum::http::header;
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use skep_api::SESSION_CSRF_KEY;
use skep_engine::{
    Engine, Error, SESSION_ABOUT_KEY, SESSION_GENERATION_KEY, SESSION_USER_KEY, is_same_secret,
    new_secret,
};
use skep_model::{Timestamp, User};
use tower_sessions::Session;

use crate::web::page::{Refusal, Result};

/// Where a request comes from, whether or not it is logged in.
pub(crate) struct Browser {
    pub session: Session,
    pub from: IpAddr,
    name: String,
}

impl FromRequestParts<Engine> for Browser {
    type Rejection = Refusal;
    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> Result<Self> {
        let session = Session::from_request_parts(parts, engine)
            .await
            .map_err(|(_, cause)| Error::internal(cause))?;
        let from = ConnectInfo::<SocketAddr>::from_request_parts(parts, engine)
            .await
            .map_err(Error::internal)?
            .ip();
        let name = parts
            .headers
            .get(header::USER_AGENT)
            .and_then(|name| name.to_str().ok())
            .unwrap_or_default();
        Ok(Self {
            session,
            from,
            name: name.chars().take(200).collect(),
        })
    }
}

/// A user who is logged in.
#[derive(Clone)]
pub(crate) struct Visitor {
    pub user: User,
    pub proof: Proof,
}

/// The hidden fields that every form carries.
#[derive(Clone)]
pub(crate) struct Proof {
    /// It is the same throughout a login, and no other site can know it.
    pub secret: String,
    /// It is different on each page, so that a form that is sent twice can be told from two forms.
    once: String,
}

impl Proof {
    fn new(secret: String) -> Self {
        Self {
            secret,
            once: new_secret("page"),
        }
    }
}

impl std::fmt::Display for Proof {
    /// Both values are ours and have only letters, digits and underscores, so neither needs escaping.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { secret, once } = self;
        write!(
            f,
            r#"<input type="hidden" name="csrf" value="{secret}"><input type="hidden" name="once" value="{once}">"#
        )
    }
}

impl Visitor {
    /// The session gets a new id, so that one planted before the login is worth nothing.
    pub async fn begin(
        Browser {
            session,
            from,
            name,
        }: &Browser,
        user: &User,
    ) -> Result<Self> {
        session.cycle_id().await.map_err(Error::internal)?;
        session
            .insert(SESSION_USER_KEY, user.id)
            .await
            .map_err(Error::internal)?;
        session
            .insert(SESSION_GENERATION_KEY, user.generation)
            .await
            .map_err(Error::internal)?;
        let about = (Timestamp::from(SystemTime::now()), from, name);
        session
            .insert(SESSION_ABOUT_KEY, about)
            .await
            .map_err(Error::internal)?;
        let csrf = new_secret("form");
        session
            .insert(SESSION_CSRF_KEY, &csrf)
            .await
            .map_err(Error::internal)?;
        Ok(Self {
            user: user.clone(),
            proof: Proof::new(csrf),
        })
    }

    /// Gives a login a new session after its password has changed. Its open pages keep working.
    pub async fn renew(browser: &Browser, user: &User, earlier: &Self) -> Result<()> {
        Self::begin(browser, user).await?;
        Ok(browser
            .session
            .insert(SESSION_CSRF_KEY, &earlier.proof.secret)
            .await
            .map_err(Error::internal)?)
    }

    /// A multipart form has it first, so that nothing of a forged one is stored.
    pub async fn check_first_field(&self, form: &mut axum::extract::Multipart) -> Result<()> {
        let proof = form
            .next_field()
            .await
            .map_err(malformed)?
            .filter(|field| field.name() == Some("csrf"));
        self.check_csrf(&match proof {
            Some(field) => skep_api::read_text(field).await?,
            None => String::new(),
        })
    }

    fn check_csrf(&self, given: &str) -> Result<()> {
        match is_same_secret(given, &self.proof.secret) {
            true => Ok(()),
            false => Err(Error::Forbidden(
                "This form is from an earlier login. Reload the page and try again.",
            )
            .into()),
        }
    }
}

impl FromRequestParts<Engine> for Visitor {
    type Rejection = Refusal;
    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> Result<Self> {
        let session = Browser::from_request_parts(parts, engine).await?.session;
        let csrf = session
            .get(SESSION_CSRF_KEY)
            .await
            .map_err(Error::internal)?;
        let here = parts
            .uri
            .path_and_query()
            .filter(|_| parts.method.is_safe())
            .map_or("/", |here| here.as_str());
        let known = skep_api::session_user(engine, &session).await?.zip(csrf);
        let (user, csrf) = known.ok_or_else(|| Refusal::LogInFirst(here.to_owned()))?;
        skep_api::count_connection(parts, user.id)?;
        Ok(Self {
            user,
            proof: Proof::new(csrf),
        })
    }
}

/// A form that a logged-in user has sent from one of our pages.
pub(crate) struct Posted<T = Nothing>(pub Visitor, pub T);

#[derive(Deserialize)]
pub(crate) struct Nothing {}

impl<T: DeserializeOwned> FromRequest<Engine> for Posted<T> {
    type Rejection = Refusal;
    async fn from_request(request: Request, engine: &Engine) -> Result<Self> {
        #[derive(Deserialize, Default)]
        struct Secret {
            csrf: String,
        }
        let (mut parts, body) = request.into_parts();
        let visitor = Visitor::from_request_parts(&mut parts, engine).await?;
        let body = Bytes::from_request(Request::from_parts(parts, body), engine)
            .await
            .map_err(malformed)?;
        visitor.check_csrf(
            &serde_urlencoded::from_bytes::<Secret>(&body)
                .unwrap_or_default()
                .csrf,
        )?;
        Ok(Self(
            visitor,
            serde_urlencoded::from_bytes(&body)
                .map_err(|_| malformed("a field is missing or wrong"))?,
        ))
    }
}

/// A form from before the login, which the check on its origin alone protects.
pub(crate) struct Anonymous<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Engine> for Anonymous<T> {
    type Rejection = Refusal;
    async fn from_request(request: Request, engine: &Engine) -> Result<Self> {
        Ok(Self(
            Form::from_request(request, engine)
                .await
                .map_err(|_| malformed("a field is missing or wrong"))?
                .0,
        ))
    }
}

pub(crate) fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!(
        "The form did not arrive whole ({cause}). Reload the page and try again."
    ))
}
