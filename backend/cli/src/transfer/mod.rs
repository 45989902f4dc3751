//! Moves files between this machine and the server.

pub(crate) mod download;
pub(crate) mod local_files;
pub(crate) mod progress;
pub(crate) mod send_ahead;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use skep_client::TransferMeter;
use skep_model::{Digest, FilePath, Invalid};

/// This many files are sent or fetched at a time.
pub(crate) const PARALLEL_TRANSFERS: usize = 4;

/// Reads a path on the server. A shell may have completed it with a leading `~/` or `./`, or with a
/// trailing `/`.
pub(crate) fn parse_remote_path(text: &str) -> Result<FilePath, Invalid> {
    text.trim_start_matches("~/")
        .trim_start_matches("./")
        .trim_end_matches('/')
        .parse()
}

/// Returns the digest of the file's first `size` bytes.
fn digest_of(path: &Path, size: u64, meter: &TransferMeter) -> io::Result<Digest> {
    const STEP_BYTES: u64 = 16 << 20;

    let mut file = File::open(path)?.take(size);
    let mut hasher = blake3::Hasher::new();
    loop {
        let hashed_before = hasher.count();
        hasher.update_reader(file.by_ref().take(STEP_BYTES))?;
        let step_bytes = hasher.count() - hashed_before;
        meter.advance(step_bytes);
        if step_bytes < STEP_BYTES {
            return Ok((*hasher.finalize().as_bytes()).into());
        }
    }
}
