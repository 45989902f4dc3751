//! Nodes, and how their cores are shared among jobs.

mod collectives;
mod draining;
mod gpu_booking;
mod health;
mod nodes;
mod queues;
mod reservations;
mod scheduling;
mod simulate;
mod slurm;
mod usage;
