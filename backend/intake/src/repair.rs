//! Mends text that an editor saved in a form that shells, `make` or compilers do not read.
//!
//! Data files are never touched, and bytes that are not UTF-8 stay as they are.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};

use crate::{Input, Result, batch, listed, makefile, new_content, source};

/// A script that is larger carries data behind its text.
const MAX_TEXT_BYTES: u64 = 16 << 20;

pub(crate) fn repair_all(inputs: &mut [Input], scratch: &Path, notes: &mut Vec<String>) -> Result<()> {
    let mut repaired: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for input in inputs.iter_mut().filter(|input| input.size <= MAX_TEXT_BYTES) {
        if !is_code(input)? {
            continue;
        }
        let (text, repairs) = repair(fs::read(&input.content)?);
        if !repairs.is_empty() {
            let (mut file, content) = new_content(scratch)?;
            file.write_all(&text)?;
            let executable = input.executable;
            *input = Input::new(input.path.clone(), content)?;
            input.executable |= executable;
            repairs
                .into_iter()
                .for_each(|repair| repaired.entry(repair).or_default().push(format!("\"{}\"", input.path)));
        }
    }
    notes.extend(repaired.into_iter().map(|(repair, files)| format!("{repair} in {}.", listed(&files))));
    Ok(())
}

fn is_code(input: &Input) -> Result<bool> {
    let path = &input.path;
    if source::is_source_or_header(path) || makefile::is_build_file(path) || batch::is_named_like_a_script(path) {
        return Ok(true);
    }
    let start = input.start(4096)?;
    let start = UTF_8.decode(&start).0;
    Ok(matches!(path.stem_and_extension().1, "py" | "mk" | "cmake")
        || start.starts_with("#!")
        || batch::dialect(&start).is_some())
}

fn repair(mut text: Vec<u8>) -> (Vec<u8>, Vec<&'static str>) {
    let mut repairs = Vec::new();
    match Encoding::for_bom(&text) {
        Some((encoding, length)) if encoding == UTF_8 => {
            text.drain(..length);
            repairs.push("A byte-order mark was removed");
        }
        Some((encoding, _)) => {
            text = encoding.decode(&text).0.as_bytes().into();
            repairs.push("UTF-16 was converted to UTF-8");
        }
        None => {}
    }
    if text.contains(&0) || !text.contains(&b'\r') {
        return (text, repairs);
    }
    if !text.contains(&b'\n') {
        repairs.push("Old Mac line ends were converted");
        return (text.into_iter().map(|byte| if byte == b'\r' { b'\n' } else { byte }).collect(), repairs);
    }
    let lines = text
        .split(|&byte| byte == b'\n')
        .map(|line| &line[..line.iter().rposition(|&byte| byte != b'\r').map_or(0, |last| last + 1)]);
    let unix = lines.collect::<Vec<_>>().join(&b'\n');
    if unix != text {
        repairs.push("Windows line ends were converted");
    }
    (unix, repairs)
}
