//! Running the server: its data folder, backups, upgrades and network setup.

mod backups;
mod data_folder;
mod proxy;
mod releases;
mod service;
mod tls;
