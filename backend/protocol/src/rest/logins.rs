//! The bodies of the routes about passwords, logins and API tokens.

use serde::{Deserialize, Serialize};
use skep_model::Timestamp;
use utoipa::ToSchema;

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPassword {
    #[schema(min_length = 8, max_length = 1024)]
    pub password: String,
    /// Needed to change your own.
    pub current_password: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PasswordLink {
    /// It works once, and is shown only this once.
    pub url: String,
    pub expires_at: Timestamp,
    /// It is also being sent to the user's address.
    pub mailed: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct BrowserLogin {
    pub id: i64,
    pub created_at: Timestamp,
    pub address: String,
    /// As it named itself.
    pub browser: String,
    /// It is the one that asks.
    pub current: bool,
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    /// What the token is for, such as "laptop".
    pub name: String,
    /// Without this, it lasts until it is revoked.
    #[schema(minimum = 1)]
    pub expires_in_s: Option<u32>,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Login {
    pub name: String,
    pub password: String,
    /// The name of the token to make.
    pub token_name: String,
    /// How long that token lasts. Without this, it lasts until it is revoked.
    pub expires_in_s: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub id: i64,
    pub name: String,
    pub created_at: Timestamp,
    /// Null if it lasts until it is revoked.
    pub expires_at: Option<Timestamp>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct CreatedToken {
    pub id: i64,
    pub name: String,
    /// Shown only this once.
    pub token: String,
    pub expires_at: Option<Timestamp>,
}
