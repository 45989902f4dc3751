//! Submitting and controlling jobs, and getting their results.

mod api;
mod arrays;
mod cases;
mod cli;
mod cli_terminal;
mod environments;
mod listing;
mod results;
mod running;
mod signals;
mod stopping;
mod templates;
mod waiting;
