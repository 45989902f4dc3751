//! The contents of files, the home folders that name them, and the room that they take.

pub(crate) mod blobs;
pub(crate) mod disk;
pub(crate) mod homes;
pub(crate) mod integrity;
pub(crate) mod storage;
pub(crate) mod sweep;
pub(crate) mod uploads;
