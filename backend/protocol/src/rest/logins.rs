//! The bodies of the routes about passwords, logins and API tokens.

use serde::{Deserialize, Serialize};
use skep_model::Timestamp;
use utoipa::ToSchema;

/// A request to set a user's password.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPassword {
    #[schema(min_length = 8, max_length = 1024)]
    pub password: String,
    /// Your present password. It is needed to change your own.
    pub current_password: Option<String>,
}

/// A link with which a user chooses a password.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PasswordLink {
    /// The link works once, and is shown only this once.
    pub url: String,
    pub expires_at: Timestamp,
    /// This is true if the link is also being sent to the user's address.
    pub mailed: bool,
}

/// A browser in which a user is logged in.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct BrowserLogin {
    pub id: i64,
    pub created_at: Timestamp,
    pub address: String,
    /// The name that the browser gave for itself.
    pub browser: String,
    /// This is true for the login that has made this request.
    pub current: bool,
}

/// A request for an API token.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    /// A name that says what the token is for, such as "laptop".
    pub name: String,
    /// The number of seconds for which the token works. Without this, it lasts until it is revoked.
    #[schema(minimum = 1)]
    pub expires_in_s: Option<u32>,
}

/// A request to trade a name and a password for an API token.
#[serde_with::skip_serializing_none]
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Login {
    pub name: String,
    pub password: String,
    /// The name of the token to make.
    pub token_name: String,
    /// The number of seconds for which that token works. Without this, it lasts until it is
    /// revoked.
    pub expires_in_s: Option<u32>,
}

/// An API token, without its secret.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub id: i64,
    pub name: String,
    pub created_at: Timestamp,
    /// The time at which the token stops working. If this is null, it lasts until it is revoked.
    pub expires_at: Option<Timestamp>,
}

/// An API token that has just been made.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct CreatedToken {
    pub id: i64,
    pub name: String,
    /// The token itself. It is shown only this once.
    pub token: String,
    pub expires_at: Option<Timestamp>,
}
