//! What the database knows about home folders. The folders themselves are the crate `skep_homes`'s.

pub(crate) mod backup;
mod location;
mod records;
mod upgrade;

pub use records::KNOWN_CONTENT_BYTES;
