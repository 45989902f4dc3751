//! The structs and constants of the record. The build script generates them from
//! probe/watch/record.h, which says what they mean.

#![allow(dead_code, reason = "only the probe uses some of the header")]
#![allow(clippy::unnecessary_cast, reason = "every array length is cast alike")]

include!(concat!(env!("OUT_DIR"), "/layout.rs"));
