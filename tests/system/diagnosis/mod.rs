//! What Skep tells a user about a program's faults and its speed.

mod advice;
mod applications;
mod arguments;
mod buffers;
mod examples;
mod findings;
mod hangs;
mod outcomes;
mod profiles;
mod python;
mod races;
mod requests;
mod sampling;
mod scaling;
mod strict;
mod variables;
mod verdicts;
mod watch;
mod windows;
