//! Drives the real binary, with real MPI, compilers, sandboxes and SQLite.

mod harness;
mod manual;
mod system;
