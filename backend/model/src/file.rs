//! A job's files. Each has a path inside the job's folder, and a content that is named by its hash.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Invalid, Timestamp, checked_string};

/// Only files are stored, so an empty file of this name stands for the empty folder that holds it.
pub const FOLDER_MARK: &str = ".skep-folder";

/// Among a job's stored files, this folder holds what the job has in `/scratch`.
pub const SCRATCH_FOLDER: &str = "_scratch";

/// What a requeued job's first attempt wrote is kept in the folder `_attempt-1`, and so on.
pub const LOST_ATTEMPT_PREFIX: &str = "_attempt-";

pub fn lost_attempt_folder(attempt: u32) -> String {
    format!("{LOST_ATTEMPT_PREFIX}{attempt}")
}

checked_string!(
    /// The BLAKE3 hash of a file's content, in lower-case hex.
    Digest,
    check_digest
);

fn check_digest(text: &str) -> Result<(), Invalid> {
    if text.len() == 64
        && text
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    {
        return Ok(());
    }
    Err(Invalid(format!("\"{text}\" is not a BLAKE3 hash.")))
}

impl From<[u8; 32]> for Digest {
    fn from(hash: [u8; 32]) -> Self {
        Self(hash.iter().map(|byte| format!("{byte:02x}")).collect())
    }
}

checked_string!(
    /// A path that stays inside the job folder, with `/` between its parts.
    FilePath,
    check_path
);

fn check_path(path: &str) -> Result<(), Invalid> {
    let fault = if path.len() > 1024 || path.split('/').any(|part| part.len() > 255) {
        "it is too long"
    } else if path.chars().any(char::is_control) {
        "it holds a control character"
    } else if path.split('/').any(|part| matches!(part, "" | "." | "..")) {
        "it must be a plain path inside its folder"
    } else {
        return Ok(());
    };
    Err(Invalid(format!("{path:?} cannot be a file name: {fault}.")))
}

impl FilePath {
    pub fn file_name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or(&self.0)
    }

    /// Returns the parts of the file name before and after its last dot.
    pub fn stem_and_extension(&self) -> (&str, &str) {
        let name = self.file_name();
        name.rsplit_once('.')
            .filter(|(stem, _)| !stem.is_empty())
            .unwrap_or((name, ""))
    }

    /// Returns the folder that holds the file, which is empty at the top.
    pub fn parent(&self) -> &str {
        self.0.rsplit_once('/').map_or("", |(parent, _)| parent)
    }

    /// Returns the rest of the path, if it is beneath `folder`. Everything is beneath the empty
    /// folder.
    pub fn beneath(&self, folder: &str) -> Option<&str> {
        if folder.is_empty() {
            Some(&self.0)
        } else {
            self.0.strip_prefix(folder)?.strip_prefix('/')
        }
    }

    /// Whether this path is `other`, or beneath it.
    pub fn is_within(&self, other: &Self) -> bool {
        self == other || self.beneath(&other.0).is_some()
    }

    /// Returns the way to the file from `folder`, with `..` where that is needed.
    pub fn seen_from(&self, folder: &str) -> String {
        match self.beneath(folder) {
            Some(rest) => rest.to_owned(),
            None => format!(
                "../{}",
                self.seen_from(folder.rsplit_once('/').map_or("", |(parent, _)| parent))
            ),
        }
    }

    /// Whether this file is among what an attempt left before its job was requeued.
    pub fn is_of_lost_attempt(&self) -> bool {
        self.0.starts_with(LOST_ATTEMPT_PREFIX)
    }

    /// Returns the path's length in JSON, which is what fills a message.
    pub fn encoded_len(&self) -> usize {
        self.0.len() + self.0.matches(['"', '\\']).count()
    }

    /// Returns the media type under which a browser may show the file, if its name is that of an
    /// image.
    pub fn image_type(&self) -> Option<&'static str> {
        Some(match &*self.stem_and_extension().1.to_ascii_lowercase() {
            "png" => "image/png",
            "jpg" | "jpeg" => "image/jpeg",
            "gif" => "image/gif",
            "webp" => "image/webp",
            "bmp" => "image/bmp",
            "svg" => "image/svg+xml",
            "ppm" | "pgm" | "pbm" | "pnm" => "image/x-portable-anymap",
            _ => return None,
        })
    }

    pub fn is_folder_mark(&self) -> bool {
        self.file_name() == FOLDER_MARK
    }

    /// Returns the folders above this file, the outermost first.
    pub fn folders(&self) -> impl Iterator<Item = &str> {
        self.0.match_indices('/').map(|(end, _)| &self.0[..end])
    }
}

/// Where a job's file came from.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FileOrigin {
    /// The file was uploaded.
    Input,
    /// The file was written by a job that this one depends on.
    Inherited,
    /// The file was made by the build.
    Build,
    /// The file was made or changed by the run.
    Output,
}

impl FileOrigin {
    /// A file's later versions have later origins.
    pub const ALL: [Self; 4] = [Self::Input, Self::Inherited, Self::Build, Self::Output];
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct JobFile {
    pub path: FilePath,
    pub digest: Digest,
    pub size: u64,
    pub executable: bool,
    /// When the file was last written, if that is known.
    pub modified_at: Option<Timestamp>,
}

/// Puts the files of `top` over those of `base`, and returns all by path. A file takes the place of
/// a folder of its name, and the other way round.
pub fn overlay(base: impl IntoIterator<Item = JobFile>, top: &[JobFile]) -> Vec<JobFile> {
    let paths: HashSet<&str> = top.iter().map(|file| file.path.as_str()).collect();
    let folders: HashSet<&str> = top.iter().flat_map(|file| file.path.folders()).collect();
    let is_replaced = |path: &FilePath| {
        paths.contains(path.as_str())
            || folders.contains(path.as_str())
            || path.folders().any(|folder| paths.contains(folder))
    };
    let mut files: Vec<JobFile> = base
        .into_iter()
        .filter(|file| !is_replaced(&file.path))
        .collect();
    files.extend_from_slice(top);
    files.sort_by(|one, other| one.path.cmp(&other.path));
    files
}

impl JobFile {
    /// Whether the file looks like something that a compiler made.
    pub fn may_be_compiled(&self) -> bool {
        let extension = self.path.stem_and_extension().1;
        matches!(extension, "o" | "a" | "mod" | "so")
            || (self.executable && matches!(extension, "" | "x" | "exe" | "out"))
    }

    pub fn content(&self) -> Content {
        Content {
            digest: self.digest.clone(),
            size: self.size,
        }
    }
}

/// The hash and the size that name a file's content.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct Content {
    pub digest: Digest,
    pub size: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_cannot_leave_the_job_folder() {
        for path in [
            "",
            "/etc/passwd",
            "../x",
            "a/../../x",
            "a//b",
            "a/",
            ".",
            "a\nb",
            "a\0b",
        ] {
            assert!(path.parse::<FilePath>().is_err(), "{path:?}");
            assert!(
                serde_json::from_value::<FilePath>(path.into()).is_err(),
                "{path:?}"
            );
        }
    }

    #[test]
    fn ordinary_names_are_kept_as_they_are() {
        let path: FilePath = "week 1/src/Übung (final).v2.c".parse().unwrap();
        assert_eq!(path.stem_and_extension(), ("Übung (final).v2", "c"));
        assert_eq!(
            ["week 1", "week 1/bin/x", "week"]
                .map(|folder| path.seen_from(folder).replace("Übung (final).v2", "")),
            ["src/.c", "../../src/.c", "../week 1/src/.c"]
        );
        assert_eq!(path.folders().collect::<Vec<_>>(), ["week 1", "week 1/src"]);
    }
}
