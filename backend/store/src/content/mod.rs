//! The contents of files, and the room that they take.

pub(crate) mod blobs;
pub(crate) mod disk;

pub(crate) mod integrity;
pub(crate) mod storage;
pub(crate) mod sweep;
pub(crate) mod uploads;
