//! Decides which jobs start where, and why the others wait. Everything here is a pure function.
//!
//! [`choose_shape`] decides, at submission, whether a job can ever run and how it may be laid over
//! nodes. [`plan`] takes a [`Snapshot`], puts the waiting jobs in order of priority, and books them
//! in that order on one timeline, which also holds the running jobs and the reservations. So no
//! core, memory or card is booked twice, and a job that starts out of turn delays none that has a
//! booking.
//!
//! Inside the crate, nodes, queues and reservations are known by their indices in the
//! [`ClusterView`].

mod cluster;
mod placement;
mod plan;
mod priority;
mod shape;
pub mod simulate;
mod snapshot;
#[cfg(test)]
mod tests;
mod timeline;
mod wait;

pub use cluster::{ClusterView, Node, Policy, ScheduledReservation};
pub use plan::extension::{ExtensionLimit, Obstacle, extension_limit};
pub use plan::{Booking, Schedule, Start, plan};
pub use priority::fair_share::Ledger;
pub use shape::{NeverFits, choose_arch, choose_shape, oversubscription_note};
pub use snapshot::{Claim, Gate, Pending, Request, Running, Snapshot};
pub use wait::Wait;

/// The most threads that may share one core.
pub const MAX_OVERSUBSCRIPTION: u32 = 8;
