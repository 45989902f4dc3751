//! The types by which files travel, for users and workers alike. A transfer that breaks goes on
//! from where it was, and content that the other side has is not sent.

use std::ops::Range;

use bytesize::ByteSize;
use http_range_header::{StartPosition, parse_range_header};
use serde::{Deserialize, Serialize};
use skep_model::words::count;
use skep_model::{Content, Digest, Timestamp};
use utoipa::{IntoParams, ToSchema};

/// A file of this size or more travels in a request of its own, which can be resumed. Smaller ones
/// travel together.
pub const LARGE_FILE_BYTES: u64 = 4 << 20;
/// The most contents that one request may name.
pub const MAX_CONTENTS: usize = 2048;

/// The contents that the client would send.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Offer)]
pub struct ContentOffer {
    /// There may be up to 2048 contents.
    pub contents: Vec<Content>,
}

/// A content that the server does not have in full.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Lacking)]
pub struct MissingContent {
    pub digest: Digest,
    /// The number of the content's bytes that have arrived. Send the rest from this offset.
    pub received: u64,
}

/// The place of an upload's body within a content.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Piece {
    /// The size of the whole content.
    pub size: u64,
    /// The position in the content at which the body begins.
    #[serde(default)]
    pub offset: u64,
}

/// The facts that an upload gives of one file, beyond its bytes.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct FileFacts {
    /// The time at which the file was last written. The default is now.
    pub modified_at: Option<Timestamp>,
    /// If this is true, the file can be executed. A program, and a script that begins with `#!`,
    /// can be executed whatever this says.
    #[serde(default)]
    pub executable: bool,
    /// The digest of content that the server has already. The content is then not sent.
    pub digest: Option<Digest>,
}

/// An entry of a submission's `manifest` part.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ListedFile {
    pub path: String,
    #[serde(flatten)]
    pub facts: FileFacts,
}

/// The use that is planned for the contents of an upload.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Purpose {
    /// If this is true, the contents are refused at once if one job could not have them all.
    #[serde(default)]
    pub for_job: bool,
}

/// The `Range` and `If-Range` headers of a download.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Wanted {
    pub range: Option<String>,
    pub if_range: Option<String>,
}

/// The bytes of a file that an answer holds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Selection {
    Whole,
    Part(Range<u64>),
    /// The range begins beyond the end of the file.
    Nothing,
}

/// The facts that an answer gives about the file whose bytes follow.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Served {
    pub size: u64,
    /// A value that changes whenever the content does. For a stored file it is the digest.
    pub tag: String,
    pub selection: Selection,
}

impl Wanted {
    pub fn first_bytes(bytes: u64) -> Self {
        Self {
            range: Some(format!("bytes=0-{}", bytes - 1)),
            if_range: None,
        }
    }

    /// Decides which bytes to send of a file with this size and tag.
    pub fn select(&self, size: u64, tag: String) -> Served {
        let is_same_file = self
            .if_range
            .as_ref()
            .is_none_or(|known| known.trim_matches('"') == tag);
        let selection = match &self.range {
            Some(range) if is_same_file && size > 0 => select_range(range, size),
            _ => Selection::Whole,
        };
        Served {
            size,
            tag,
            selection,
        }
    }
}

/// A malformed range and a list of several are answered with the whole file, as HTTP allows.
fn select_range(header: &str, size: u64) -> Selection {
    let Ok(parsed) = parse_range_header(header) else {
        return Selection::Whole;
    };
    let [wanted] = parsed.ranges.as_slice() else {
        return Selection::Whole;
    };

    match parsed.validate(size).as_deref() {
        Ok([range]) if *range.start() < size => Selection::Part(*range.start()..range.end() + 1),
        // The last so many bytes of a shorter file are all of it.
        _ if matches!(wanted.start, StartPosition::FromLast(_)) => Selection::Whole,
        _ => Selection::Nothing,
    }
}

impl Served {
    pub fn bytes(&self) -> Range<u64> {
        match &self.selection {
            Selection::Whole => 0..self.size,
            Selection::Part(range) => range.clone(),
            Selection::Nothing => 0..0,
        }
    }
}

/// The way in which a job's files are travelling.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    /// The job's files are on their way to its node.
    Staging,
    /// The job's results are on their way back to the server.
    Collecting,
}

/// The progress of a job's files on their way to its node, or back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Transfer {
    pub direction: Direction,
    /// The number of files to send. Both totals are 0 while the node is still finding out what to
    /// send.
    pub total_files: u64,
    pub total_bytes: u64,
    pub done_bytes: u64,
}

impl std::fmt::Display for Transfer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self.direction {
            Direction::Staging => "Staging its files",
            Direction::Collecting => "Collecting its results",
        })?;
        if self.total_files > 0 {
            write!(
                f,
                ": {} of {} in {}",
                ByteSize(self.done_bytes),
                ByteSize(self.total_bytes),
                count(self.total_files, "file")
            )?;
        }
        f.write_str(".")
    }
}

/// Splits small files into groups that each fit in one request.
pub fn in_batches<T>(items: Vec<T>, size: impl Fn(&T) -> u64) -> Vec<Vec<T>> {
    const BATCH_BYTES: u64 = 16 << 20;

    let mut batches: Vec<Vec<T>> = Vec::new();
    let mut bytes = 0;
    for item in items {
        let item_bytes = size(&item);
        bytes += item_bytes;
        match batches.last_mut() {
            Some(last) if last.len() < MAX_CONTENTS && bytes <= BATCH_BYTES => last.push(item),
            _ => {
                bytes = item_bytes;
                batches.push(vec![item]);
            }
        }
    }
    batches
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_selects_what_http_says() {
        for (range, if_range, expected) in [
            ("bytes=2-4", None, Selection::Part(2..5)),
            ("bytes=2-", Some("\"tag\""), Selection::Part(2..10)),
            ("bytes=2-99", None, Selection::Part(2..10)),
            ("bytes=-3", None, Selection::Part(7..10)),
            ("bytes=-30", None, Selection::Whole),
            ("bytes=10-", None, Selection::Nothing),
            ("bytes=2-", Some("\"older\""), Selection::Whole),
            ("bytes=0-1,4-5", None, Selection::Whole),
            ("lines=1-2", None, Selection::Whole),
        ] {
            let wanted = Wanted {
                range: Some(range.into()),
                if_range: if_range.map(String::from),
            };
            assert_eq!(
                wanted.select(10, "tag".into()).selection,
                expected,
                "{range}"
            );
        }
    }
}
