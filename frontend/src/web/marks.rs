//! Gives marks the text of their lines, by which the editor finds those lines again after edits.

use std::collections::BTreeMap;

use skep_engine::Download;
use skep_model::SourceMark;

const MAX_SOURCES_READ: usize = 20;
const MAX_SOURCE_BYTES: u64 = 2 << 20;
const MAX_LINE_CHARS: usize = 1000;

/// A mark, with its line as that was when the program ran.
#[derive(serde::Serialize)]
pub(crate) struct MarkWithLine {
    #[serde(flatten)]
    pub mark: SourceMark,
    pub text: Option<String>,
    lines_in_file: usize,
}

/// `open` opens one of the program's files by its path.
pub(crate) async fn with_lines<F>(
    marks: Vec<SourceMark>,
    open: impl Fn(String) -> F,
) -> Vec<MarkWithLine>
where
    F: Future<Output = skep_engine::Result<Download>>,
{
    let mut sources: BTreeMap<String, String> = BTreeMap::new();
    let mut marks_with_lines = Vec::new();
    for mark in marks {
        if sources.len() < MAX_SOURCES_READ && !sources.contains_key(&mark.file) {
            let source = read_source(open(mark.file.clone()).await).await;
            sources.insert(mark.file.clone(), source.unwrap_or_default());
        }
        let source = sources.get(&mark.file).map_or("", String::as_str);
        let line = source.lines().nth((mark.line as usize).saturating_sub(1));
        marks_with_lines.push(MarkWithLine {
            text: line.map(|line| line.chars().take(MAX_LINE_CHARS).collect()),
            lines_in_file: source.split('\n').count(),
            mark,
        });
    }
    marks_with_lines
}

async fn read_source(file: skep_engine::Result<Download>) -> Option<String> {
    let bytes = file.ok()?.read(MAX_SOURCE_BYTES).await.ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
