//! What Skep tells a user about a program's faults and its speed.

mod findings;
mod outcomes;
mod profiles;
mod scaling;
mod strict;
mod verdicts;
mod watch;
