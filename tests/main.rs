//! Drives the real binary, with real MPI, compilers, sandboxes and SQLite.

mod access;
mod api;
mod cases;
mod cli;
mod collectives;
mod harness;
mod isolation;
mod logins;
mod nodes;
mod outcomes;
mod restarts;
mod results;
mod stopping;
