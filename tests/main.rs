//! Drives the real binary, with real MPI, compilers, sandboxes and SQLite.

mod access;
mod api;
mod arrays;
mod batch_scripts;
mod cases;
mod cli;
mod collectives;
mod harness;
mod homes;
mod isolation;
mod logins;
mod mpis;
mod nodes;
mod outcomes;
mod projects;
mod restarts;
mod results;
mod scheduling;
mod setup;
mod simulate;
mod stopping;
mod torque;
mod usage;
mod waiting;
