//! Mends sources that an editor saved in a form that compilers do not read.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use skep_model::FilePath;

use crate::compile::Language;

pub(crate) fn is_source_or_header(path: &FilePath) -> bool {
    Language::of(path).is_some() || matches!(path.stem_and_extension().1, "h" | "hh" | "hpp" | "hxx" | "inc")
}

/// Rewrites `content` if need be, and returns a note that says so. Data files are never touched.
pub fn repair(name: &FilePath, content: &Path) -> io::Result<Option<String>> {
    let mut mark = Vec::new();
    File::open(content)?.take(3).read_to_end(&mut mark)?;
    let encoding = Encoding::for_bom(&mark).map(|(encoding, _)| encoding);
    let Some(encoding) = encoding.filter(|&encoding| encoding != UTF_8 && is_source_or_header(name)) else {
        return Ok(None);
    };
    fs::write(content, encoding.decode(&fs::read(content)?).0.as_bytes())?;
    Ok(Some(format!("\"{name}\" was saved as UTF-16, and has been converted to UTF-8.")))
}
