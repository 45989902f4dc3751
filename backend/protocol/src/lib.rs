//! What goes over the network. These names are released: add to them, never change them.

mod nodes;
pub mod rest;
mod scheduling;
mod storage;
mod templates;
pub mod transfer;
mod users;
pub mod worker;
