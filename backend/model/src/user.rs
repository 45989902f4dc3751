//! Users, their roles and their accounts.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Email, Invalid, JobId, Timestamp, checked_string};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct UserId(pub i64);

checked_string!(
    /// A login name. Two names that differ only in letter case are the same name.
    #[schema(pattern = "^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$")]
    UserName,
    check_name
);

fn check_name(name: &str) -> Result<(), Invalid> {
    let allowed = |character: char| character.is_ascii_alphanumeric() || "._-@".contains(character);
    if name.len() <= 64
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(allowed)
    {
        return Ok(());
    }
    Err(Invalid(format!(
        "\"{name}\" cannot be a user name. Use up to 64 of a-z, A-Z, 0-9 and . _ - @, starting with a letter or digit."
    )))
}

/// An admin runs the cluster, and a user runs jobs.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    #[default]
    User,
    Admin,
}

/// Somebody who has logged in, or who can.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct User {
    pub id: UserId,
    pub name: UserName,
    pub role: Role,
    /// Counts how often all of the user's logins have been ended. A value that was read before the
    /// last such ending is good for no new login.
    pub generation: i64,
    /// The user is acting through this job, which works on a copy.
    pub confined_to: Option<JobId>,
}

/// The place in which an account's password is checked.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = Source)]
pub enum AccountSource {
    Local,
    Directory,
    /// The user logs in through the site's OpenID Connect provider.
    Oidc,
}

/// Who a user is to an OpenID Connect provider. Unlike a name or an address, this is never given to
/// somebody else.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct OidcIdentity {
    pub issuer: String,
    pub subject: String,
}

/// All that is stored about a user, apart from secrets.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Account {
    pub user: User,
    pub source: AccountSource,
    /// An account with single sign-on has none while it waits for its user's first login.
    pub identity: Option<OidcIdentity>,
    pub email: Option<Email>,
    /// Users may give any address as their own, so only a confirmed one says who they are.
    pub email_is_confirmed: bool,
    /// The directory or the provider no longer lets this user in.
    pub has_left: bool,
    pub disabled: bool,
    pub has_password: bool,
    /// The user's own quota. Without one, the cluster's default applies.
    pub home_quota_mb: Option<u32>,
    pub shares: u32,
    pub last_login_at: Option<Timestamp>,
}

impl User {
    /// A job that works on a copy may run somebody else's code, so it must not reach a home folder.
    pub fn is_confined(&self) -> bool {
        self.confined_to.is_some()
    }

    pub fn is_admin(&self) -> bool {
        self.role == Role::Admin
    }
}
