//! Changes to queues, groups, reservations and labels.

pub(crate) mod change;
pub(crate) mod impact;
pub(crate) mod users;
