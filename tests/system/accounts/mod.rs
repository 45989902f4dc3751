//! Users, how they log in, and what each role may do.

mod access;
mod audit;
mod imports;
mod ldap;
mod logins;
mod mail;
mod single_sign_on;
mod users;
