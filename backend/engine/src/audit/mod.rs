//! What admins have done, and what they have to say to everybody.

pub(crate) mod log;
pub(crate) mod notice;
