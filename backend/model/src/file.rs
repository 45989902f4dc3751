//! A job's files: a path inside the job folder, and content named by its hash.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Invalid, checked_string};

checked_string!(
    /// The BLAKE3 hash of a file's content, in lower-case hex.
    Digest,
    check_digest
);

fn check_digest(text: &str) -> Result<(), Invalid> {
    if text.len() == 64 && text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f')) {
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
        "it must be a plain path inside the job's folder"
    } else {
        return Ok(());
    };
    Err(Invalid(format!("{path:?} cannot be a file name: {fault}.")))
}

impl FilePath {
    pub fn file_name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or(&self.0)
    }

    /// The file name before and after its last dot.
    pub fn stem_and_extension(&self) -> (&str, &str) {
        let name = self.file_name();
        name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty()).unwrap_or((name, ""))
    }

    /// The folders above this file, outermost first.
    pub fn folders(&self) -> impl Iterator<Item = &str> {
        self.0.match_indices('/').map(|(end, _)| &self.0[..end])
    }
}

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
    /// Uploaded.
    Input,
    /// Made by the build.
    Build,
    /// Made or changed by the run.
    Output,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobFile {
    pub path: FilePath,
    pub digest: Digest,
    pub size: u64,
    pub executable: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_cannot_leave_the_job_folder() {
        for path in ["", "/etc/passwd", "../x", "a/../../x", "a//b", "a/", ".", "a\nb", "a\0b"] {
            assert!(path.parse::<FilePath>().is_err(), "{path:?}");
            assert!(serde_json::from_value::<FilePath>(path.into()).is_err(), "{path:?}");
        }
    }

    #[test]
    fn ordinary_names_are_kept_as_they_are() {
        let path: FilePath = "week 1/src/Übung (final).v2.c".parse().unwrap();
        assert_eq!(path.stem_and_extension(), ("Übung (final).v2", "c"));
        assert_eq!(path.folders().collect::<Vec<_>>(), ["week 1", "week 1/src"]);
    }
}
