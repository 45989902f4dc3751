//! Who acts, and in which role.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Email, Invalid, Timestamp, checked_string};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct UserId(pub i64);

checked_string!(
    /// A login name. Two names that differ only in letter case are the same name.
    #[schema(pattern = "^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$")]
    UserName,
    check_name
);

fn check_name(name: &str) -> Result<(), Invalid> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-@".contains(c);
    if name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(allowed)
    {
        return Ok(());
    }
    Err(Invalid(format!(
        "\"{name}\" cannot be a user name. Use up to 64 of a-z, A-Z, 0-9 and . _ - @, starting with a letter or digit."
    )))
}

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

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct User {
    pub id: UserId,
    pub name: UserName,
    pub role: Role,
    /// How often all of its logins had been ended when this was read. A later ending makes it good for no new one.
    pub generation: i64,
}

/// Who checks an account's password.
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
}

/// All that is kept of a user, but for secrets.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Account {
    pub user: User,
    pub source: AccountSource,
    pub email: Option<Email>,
    /// Users may give any address as their own, so only a confirmed one says who they are.
    pub email_is_confirmed: bool,
    /// The directory no longer lets them in.
    pub has_left: bool,
    pub disabled: bool,
    pub has_password: bool,
    /// `None` for the cluster's.
    pub home_quota_mb: Option<u32>,
    pub shares: u32,
    pub last_login_at: Option<Timestamp>,
}

impl User {
    pub fn is_admin(&self) -> bool {
        self.role == Role::Admin
    }

    pub fn may_see(&self, owner: UserId) -> bool {
        self.is_admin() || self.id == owner
    }
}
