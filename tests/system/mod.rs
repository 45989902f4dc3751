//! The system tests, grouped by feature.

mod accounts;
mod builds;
mod cluster;
mod courses;
mod diagnosis;
mod environments;
mod faults;
mod files;
mod interactive;
mod job_folders;
mod jobs;
mod load;
mod operations;
mod sandbox;
mod scripts;
mod support;
mod web;
