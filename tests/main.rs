//! Drives the real binary, with real MPI, compilers, sandboxes and SQLite.

mod harness;
mod system;
