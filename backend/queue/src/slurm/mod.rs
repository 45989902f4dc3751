//! Jobs in Slurm's queues. The engine talks to Slurm, and these modules decide what it is to say.

pub(crate) mod handover;
pub(crate) mod status;
pub(crate) mod workers;
