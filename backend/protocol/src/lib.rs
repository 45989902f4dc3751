//! What goes over the network. These names are released: add to them, never change them.

pub mod rest;
pub mod transfer;
pub mod worker;
