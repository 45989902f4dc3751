//! The files that users store and download.

mod damage;
mod downloads;
mod homes;
mod storage;
