//! Fixes text that an editor saved in a form that shells, `make`, compilers or `scanf` do not read.
//!
//! Data loses only a byte-order mark or its UTF-16 encoding, and only if it is clearly text. Bytes
//! that are not UTF-8 stay as they are.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8};
use regex_lite::Regex;

use super::input::create_scratch_file;
use crate::builds::build_files::is_build_file;
use crate::environment::is_own_file;
use crate::error::{Result, listed};
use crate::project::{Kind, source};
use crate::{Input, batch};

/// A script that is larger carries data behind its text.
const MAX_TEXT_BYTES: u64 = 16 << 20;
const WINDOWS_ENDS_LEFT: &str = "Windows line ends, which a program may take for part of a word, \
    were left";
const TEXT_DATA_EXTENSIONS: [&str; 11] = [
    "txt", "csv", "tsv", "in", "inp", "input", "cfg", "conf", "ini", "nml", "par",
];

/// Matches an MPI command that is named by a whole path, or by a name that only one MPI has.
static REAL_MPI_COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?m)(^|[\s="'(;&|])(?:(?:[/~$][^\s="';&|]*)?/bin/(mpirun|mpiexec|srun|mpicc|mpicxx|mpif77|mpif90|mpifort)(?:\.\w+)?|(mpirun|mpiexec)\.(?:hydra|mpich|openmpi))($|[\s"');])"#;
    Regex::new(pattern).expect("a valid pattern")
});

/// Repairs the files that need it, and writes one note for each kind of repair.
pub(super) fn repair_all(
    inputs: &mut [Input],
    stdin: Option<&str>,
    scratch: &Path,
    notes: &mut Vec<String>,
) -> Result<()> {
    let mut files_by_repair: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for input in inputs
        .iter_mut()
        .filter(|input| input.size <= MAX_TEXT_BYTES)
    {
        let is_stdin = stdin == Some(input.path.as_str());
        let repairs = if is_code(input)? {
            repair_code(input, scratch)?
        } else if is_stdin || is_text_data(input) {
            repair_data(input, scratch)?
        } else {
            continue;
        };
        for repair in repairs {
            files_by_repair
                .entry(repair)
                .or_default()
                .push(format!("\"{}\"", input.path));
        }
    }

    for (repair, files) in files_by_repair {
        notes.push(format!("{repair} in {}.", listed(files)));
    }
    Ok(())
}

/// A list of packages is read by Skep itself, in whatever form it was saved.
fn is_text_data(input: &Input) -> bool {
    TEXT_DATA_EXTENSIONS.contains(&input.extension()) && !is_own_file(&input.path)
}

/// Repairs a source, a build file or a script, and returns what was done.
fn repair_code(input: &mut Input, scratch: &Path) -> Result<Vec<&'static str>> {
    let _guard = input.lock_if_large();
    let original = fs::read(&input.content)?;
    let mut repairs = Vec::new();
    let text = without_byte_order_mark(original.clone(), &mut repairs);
    if text.contains(&0) {
        return Ok(Vec::new());
    }

    let text = with_unix_line_ends(text, &mut repairs);
    let text = match Kind::of(input)? {
        Some(Kind::Script) => with_plain_mpi_commands(text, &mut repairs),
        _ => with_plain_spaces(text, &mut repairs),
    };
    if text != original {
        replace_content(input, &text, scratch)?;
    }
    Ok(repairs)
}

/// Repairs a file of text data, and returns what was done and what was deliberately left.
fn repair_data(input: &mut Input, scratch: &Path) -> Result<Vec<&'static str>> {
    let mut repairs = Vec::new();
    if Encoding::for_bom(&input.first_bytes(3)?).is_none() {
        if is_text_with_windows_ends(input)? {
            repairs.push(WINDOWS_ENDS_LEFT);
        }
        return Ok(repairs);
    }

    let _guard = input.lock_if_large();
    let original = fs::read(&input.content)?;
    if has_doubtful_byte_order_mark(&original) {
        repairs.push("What may be a byte-order mark, or may be binary data, was left");
        return Ok(repairs);
    }

    let text = without_byte_order_mark(original.clone(), &mut repairs);
    if text.contains(&0) {
        return Ok(Vec::new());
    }
    if text.windows(2).any(|pair| pair == b"\r\n") {
        repairs.push(WINDOWS_ENDS_LEFT);
    }
    if text != original {
        replace_content(input, &text, scratch)?;
    }
    Ok(repairs)
}

fn replace_content(input: &mut Input, text: &[u8], scratch: &Path) -> Result<()> {
    let (mut file, content) = create_scratch_file(scratch)?;
    file.write_all(text)?;
    let repaired = Input::new(input.path.clone(), content)?;
    *input = Input {
        executable: repaired.executable || input.executable,
        modified_at: input.modified_at,
        ..repaired
    };
    Ok(())
}

/// Reads the file a piece at a time, since a whole class may submit the same large file at once.
fn is_text_with_windows_ends(input: &Input) -> Result<bool> {
    let mut reader = BufReader::with_capacity(64 << 10, fs::File::open(&input.content)?);
    let mut has_windows_ends = false;
    let mut last = 0;
    loop {
        let piece = reader.fill_buf()?;
        let Some(&end) = piece.last() else {
            return Ok(has_windows_ends);
        };
        if piece.contains(&0) {
            return Ok(false);
        }
        has_windows_ends |=
            [last, piece[0]] == *b"\r\n" || memchr::memmem::find(piece, b"\r\n").is_some();
        last = end;
        let length = piece.len();
        reader.consume(length);
    }
}

fn is_code(input: &Input) -> Result<bool> {
    let path = &input.path;
    if source::is_source_or_header(path)
        || is_build_file(path)
        || batch::is_named_like_a_script(path)
    {
        return Ok(true);
    }
    let start = input.first_bytes(4096)?;
    let start = UTF_8.decode(&start).0;
    Ok(matches!(path.stem_and_extension().1, "py" | "mk" | "cmake")
        || start.starts_with("#!")
        || batch::dialect(&start).is_some())
}

/// Returns whether the file begins with a byte-order mark that the rest does not bear out. Nearly
/// any bytes are valid UTF-16, so that counts as text only if it is mostly ASCII, as a program's
/// input is.
fn has_doubtful_byte_order_mark(original: &[u8]) -> bool {
    let Some((encoding, mark_length)) = Encoding::for_bom(original) else {
        return false;
    };
    let Some(text) =
        encoding.decode_without_bom_handling_and_without_replacement(&original[mark_length..])
    else {
        return true;
    };
    let has_control =
        text.contains(|character: char| character.is_control() && !character.is_ascii_whitespace());
    let ascii = text.chars().filter(char::is_ascii).count();
    has_control || (encoding != UTF_8 && 2 * ascii <= text.chars().count())
}

fn without_byte_order_mark(mut text: Vec<u8>, repairs: &mut Vec<&'static str>) -> Vec<u8> {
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
    text
}

fn with_unix_line_ends(mut text: Vec<u8>, repairs: &mut Vec<&'static str>) -> Vec<u8> {
    const CTRL_Z: u8 = 0x1a;
    if text.pop_if(|last| *last == CTRL_Z).is_some() {
        repairs.push("A DOS end-of-file mark was removed");
    }
    if text.contains(&b'\r') && !text.contains(&b'\n') {
        repairs.push("Old Mac line ends were converted");
        return text
            .into_iter()
            .map(|byte| if byte == b'\r' { b'\n' } else { byte })
            .collect();
    }
    let mut lines = Vec::new();
    for mut line in text.split(|&byte| byte == b'\n') {
        while let Some(shorter) = line.strip_suffix(b"\r") {
            line = shorter;
        }
        lines.push(line);
    }
    let unix = lines.join(&b'\n');
    if unix != text {
        repairs.push("Windows line ends were converted");
    }
    unix
}

/// Applies `edit` to each line that is UTF-8, and notes `repair` if that changed any.
fn edit_lines(
    text: Vec<u8>,
    edit: impl Fn(&str) -> String,
    repair: &'static str,
    repairs: &mut Vec<&'static str>,
) -> Vec<u8> {
    let mut edited = Vec::with_capacity(text.len());
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        match str::from_utf8(line) {
            Ok(line) => edited.extend_from_slice(edit(line).as_bytes()),
            Err(_) => edited.extend_from_slice(line),
        }
    }
    if edited != text {
        repairs.push(repair);
    }
    edited
}

/// Replaces the no-break spaces in code that was copied from a web page or a PDF. What follows a
/// quote may be a string, and is left.
fn with_plain_spaces(text: Vec<u8>, repairs: &mut Vec<&'static str>) -> Vec<u8> {
    let edit = |line: &str| {
        let (code, rest) = line.split_at(line.find(['"', '\'']).unwrap_or(line.len()));
        code.replace('\u{a0}', " ") + rest
    };
    edit_lines(text, edit, "No-break spaces were made plain", repairs)
}

/// Makes a script call Skep's own MPI commands. The real commands would not know the job's nodes or
/// report a failure, and another site's are not here.
fn with_plain_mpi_commands(text: Vec<u8>, repairs: &mut Vec<&'static str>) -> Vec<u8> {
    let edit = |line: &str| {
        let is_comment = line.trim_start().starts_with('#');
        if !is_comment && (line.contains("mpi") || line.contains("srun")) {
            REAL_MPI_COMMAND.replace_all(line, "$1$2$3$4").into_owned()
        } else {
            line.to_owned()
        }
    };
    edit_lines(
        text,
        edit,
        "Paths to MPI's commands were made plain names, such as mpirun,",
        repairs,
    )
}
