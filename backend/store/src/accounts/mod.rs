//! Accounts, and the tokens, logins and identities that belong to them.

pub(crate) mod identities;
pub(crate) mod records;
pub(crate) mod sessions;
pub(crate) mod tokens;
