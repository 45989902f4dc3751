//! What Skep tells a user about a program's faults and its speed.

mod examples;
mod findings;
mod outcomes;
mod profiles;
mod python;
mod races;
mod scaling;
mod strict;
mod verdicts;
mod watch;
