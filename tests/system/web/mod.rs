//! The pages, as far as they can be tested without a browser.

mod examples;
mod pages;
mod workbench;
