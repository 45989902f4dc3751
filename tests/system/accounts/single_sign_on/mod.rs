//! Logins through a real OpenID Connect provider.

mod accounts;
mod protocol;
mod provider;
