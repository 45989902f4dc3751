//! The files of a hand-in, as numbered lines with the marks and the comments that are on them.

use skep_courses::rest::{Comment, HandIn};
use skep_engine::{Download, Engine};
use skep_model::{FilePath, SourceMark, User};
use skep_protocol::transfer::Wanted;

use super::results::marks_of;

const MAX_FILES_READ: usize = 30;
const MAX_FILE_BYTES: u64 = 128 << 10;
/// A file of nothing but line ends would otherwise make a page of many megabytes.
const MAX_LINES_SHOWN: usize = 10_000;

pub(super) struct Line {
    pub text: String,
    pub marks: Vec<SourceMark>,
    pub comments: Vec<Comment>,
}

pub(super) struct SourceFile {
    pub path: FilePath,
    /// This is `None` if the file is not shown, because it is too large or is not text.
    pub lines: Option<Vec<Line>>,
    /// These comments are on lines that are not shown.
    pub other_comments: Vec<Comment>,
}

impl SourceFile {
    fn new(hand_in: &HandIn, path: &FilePath, text: Option<&str>) -> Self {
        let plain_line = |text: &str| Line {
            text: text.to_owned(),
            marks: Vec::new(),
            comments: Vec::new(),
        };
        let mut file = Self {
            path: path.clone(),
            lines: text.map(|text| text.lines().map(plain_line).collect()),
            other_comments: Vec::new(),
        };
        for mark in marks_of(hand_in) {
            if mark.file == path.as_str()
                && let Some(line) = file.line(mark.line)
            {
                line.marks.push(mark);
            }
        }
        for comment in hand_in
            .comments
            .iter()
            .filter(|comment| comment.file == *path)
        {
            match file.line(comment.line) {
                Some(line) => line.comments.push(comment.clone()),
                None => file.other_comments.push(comment.clone()),
            }
        }
        file
    }

    fn line(&mut self, number: u32) -> Option<&mut Line> {
        self.lines
            .as_mut()?
            .get_mut((number as usize).checked_sub(1)?)
    }
}

pub(super) async fn read_files(
    engine: &Engine,
    user: &User,
    hand_in: &HandIn,
) -> skep_engine::Result<Vec<SourceFile>> {
    let mut lines_left = MAX_LINES_SHOWN;
    let mut files = Vec::new();
    for path in &hand_in.files {
        let mut text = None;
        if files.len() < MAX_FILES_READ {
            let download = engine
                .courses
                .hand_ins
                .file(user, hand_in.id, path.as_str(), &Wanted::default())
                .await?;
            text = read_source(download).await?;
        }
        let shown = text.filter(|text| text.lines().count() <= lines_left);
        lines_left -= shown.as_ref().map_or(0, |text| text.lines().count());
        files.push(SourceFile::new(hand_in, path, shown.as_deref()));
    }
    Ok(files)
}

/// A source is shown even if some of it, such as a comment in Latin-1, is not UTF-8.
async fn read_source(file: Download) -> std::io::Result<Option<String>> {
    if file.served.size > MAX_FILE_BYTES {
        return Ok(None);
    }
    let bytes = file.read(MAX_FILE_BYTES).await?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    Ok((!text.contains('\0')).then(|| text.into_owned()))
}
