//! What all routes share, the pages' too.
//!
//! A request is accepted by `server`, counted by `connections`, and passes through the layers that
//! `guards` puts round the router. Its handler then reads it with the extractors in `caller` and
//! `extract`, and refuses it with a `problem`.

pub(crate) mod caller;
pub(crate) mod connections;
pub(crate) mod credentials;
pub(crate) mod downloads;
pub(crate) mod extract;
pub(crate) mod guards;
mod linger;
pub(crate) mod login_cookie;
pub(crate) mod multipart;
pub(crate) mod origins;
pub(crate) mod problem;
mod request_log;
pub(crate) mod server;
pub(crate) mod websocket;
