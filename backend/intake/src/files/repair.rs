//! Fixes text that an editor saved in a form that shells, `make`, compilers or `scanf` do not read.
//!
//! Data loses only a byte-order mark or its UTF-16 encoding, and only if it is clearly text. Bytes that are
//! not UTF-8 stay as they are.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8};
use regex_lite::Regex;

use crate::project::{Kind, Project};
use crate::{Input, Result, batch, listed, makefile, new_content, source};

/// A script that is larger carries data behind its text.
const MAX_TEXT_BYTES: u64 = 16 << 20;
const WINDOWS_ENDS_LEFT: &str =
    "Windows line ends, which a program may take for part of a word, were left";
const TEXT_DATA: [&str; 11] = [
    "txt", "csv", "tsv", "in", "inp", "input", "cfg", "conf", "ini", "nml", "par",
];

/// MPI's commands by a whole path, or by the name of one MPI's own.
static REAL_COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?m)(^|[\s="'(;&|])(?:(?:[/~$][^\s="';&|]*)?/bin/(mpirun|mpiexec|srun|mpicc|mpicxx|mpif77|mpif90|mpifort)(?:\.\w+)?|(mpirun|mpiexec)\.(?:hydra|mpich|openmpi))($|[\s"');])"#;
    Regex::new(pattern).expect("a valid pattern")
});

pub(crate) fn repair_all(
    inputs: &mut [Input],
    stdin: Option<&str>,
    scratch: &Path,
    notes: &mut Vec<String>,
) -> Result<()> {
    let mut repaired: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for input in inputs
        .iter_mut()
        .filter(|input| input.size <= MAX_TEXT_BYTES)
    {
        let is_code = is_code(input)?;
        if !is_code
            && !TEXT_DATA.contains(&input.path.stem_and_extension().1)
            && stdin != Some(input.path.as_str())
        {
            continue;
        }
        if !is_code && Encoding::for_bom(&input.start(3)?).is_none() {
            if is_text_with_windows_ends(input)? {
                repaired
                    .entry(WINDOWS_ENDS_LEFT)
                    .or_default()
                    .push(format!("\"{}\"", input.path));
            }
            continue;
        }

        let _turn = input.turn_to_load();
        let saved = fs::read(&input.content)?;
        if !is_code && has_doubtful_mark(&saved) {
            let doubt = "What may be a byte-order mark, or may be binary data, was left";
            repaired
                .entry(doubt)
                .or_default()
                .push(format!("\"{}\"", input.path));
            continue;
        }
        let mut repairs = Vec::new();
        let mut text = without_mark(saved.clone(), &mut repairs);
        if text.contains(&0) {
            continue;
        } else if is_code {
            text = with_unix_ends(text, &mut repairs);
            text = match Project::kind(input)? {
                Some(Kind::Script) => with_our_commands(text, &mut repairs),
                _ => with_plain_spaces(text, &mut repairs),
            };
        } else if text.windows(2).any(|pair| pair == b"\r\n") {
            repairs.push(WINDOWS_ENDS_LEFT);
        }
        repairs.into_iter().for_each(|repair| {
            repaired
                .entry(repair)
                .or_default()
                .push(format!("\"{}\"", input.path))
        });
        if text != saved {
            let (mut file, content) = new_content(scratch)?;
            file.write_all(&text)?;
            let repaired = Input::new(input.path.clone(), content)?;
            *input = Input {
                executable: repaired.executable || input.executable,
                modified_at: input.modified_at,
                ..repaired
            };
        }
    }
    notes.extend(
        repaired
            .into_iter()
            .map(|(repair, files)| format!("{repair} in {}.", listed(&files))),
    );
    Ok(())
}

/// Windows and macOS find `Utils.h` as `utils.h`, and Windows takes a backslash. Such a header gets a
/// copy under the name by which it is included. `inputs` are in order, and stay so.
pub(crate) fn name_headers_as_included(
    inputs: &mut Vec<Input>,
    notes: &mut Vec<String>,
) -> Result<()> {
    let mut headers: BTreeMap<String, Vec<&Input>> = BTreeMap::new();
    inputs
        .iter()
        .filter(|input| source::is_header(&input.path))
        .for_each(|header| {
            headers
                .entry(header.path.file_name().to_lowercase())
                .or_default()
                .push(header)
        });
    if headers.is_empty() {
        return Ok(());
    }
    let project = Project::new(inputs);
    let mut copies = BTreeMap::new();
    for (source, name) in project
        .sources()?
        .iter()
        .flat_map(|source| source.includes.iter().map(move |name| (source, name)))
    {
        let last_part = name.rsplit(['/', '\\']).next().unwrap_or(name);
        let Some([header]) = headers.get(&last_part.to_lowercase()).map(Vec::as_slice) else {
            continue;
        };
        let (folder, name) = if name.contains('\\') {
            (source.path.parent(), &**name)
        } else {
            (header.path.parent(), last_part)
        };
        if let Ok(path) = format!("{folder}/{name}")
            .trim_start_matches('/')
            .parse::<skep_model::FilePath>()
            && project.get(path.as_str()).is_none()
        {
            copies.insert(
                path.clone(),
                Input {
                    path,
                    ..(*header).clone()
                },
            );
        }
    }
    if !copies.is_empty() {
        notes.push(format!(
            "Headers were copied to the names by which they are included: {}.",
            listed(&copies.keys().collect::<Vec<_>>())
        ));
        inputs.extend(copies.into_values());
        inputs.sort_by(|a, b| a.path.cmp(&b.path));
    }
    Ok(())
}

/// It reads a piece at a time, since a whole class may submit the same large file at once.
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
        || makefile::is_build_file(path)
        || batch::is_named_like_a_script(path)
    {
        return Ok(true);
    }
    let start = input.start(4096)?;
    let start = UTF_8.decode(&start).0;
    Ok(matches!(path.stem_and_extension().1, "py" | "mk" | "cmake")
        || start.starts_with("#!")
        || batch::dialect(&start).is_some())
}

/// Whether it begins like marked text, and the rest does not bear that out. Nearly any bytes are valid
/// UTF-16, so that counts as text only if it is mostly ASCII, as a program's input is.
fn has_doubtful_mark(saved: &[u8]) -> bool {
    let Some((encoding, mark_length)) = Encoding::for_bom(saved) else {
        return false;
    };
    let Some(text) =
        encoding.decode_without_bom_handling_and_without_replacement(&saved[mark_length..])
    else {
        return true;
    };
    let has_control =
        text.contains(|character: char| character.is_control() && !character.is_ascii_whitespace());
    let ascii = text.chars().filter(char::is_ascii).count();
    has_control || (encoding != UTF_8 && 2 * ascii <= text.chars().count())
}

fn without_mark(mut text: Vec<u8>, repairs: &mut Vec<&'static str>) -> Vec<u8> {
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

fn with_unix_ends(mut text: Vec<u8>, repairs: &mut Vec<&'static str>) -> Vec<u8> {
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
    let lines = text.split(|&byte| byte == b'\n').map(|line| {
        &line[..line
            .iter()
            .rposition(|&byte| byte != b'\r')
            .map_or(0, |last| last + 1)]
    });
    let unix = lines.collect::<Vec<_>>().join(&b'\n');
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
    let lines = text.split_inclusive(|&byte| byte == b'\n');
    let edited: Vec<u8> = lines
        .flat_map(|line| {
            std::str::from_utf8(line).map_or_else(|_| line.to_vec(), |line| edit(line).into())
        })
        .collect();
    repairs.extend((edited != text).then_some(repair));
    edited
}

/// Code that was copied from a web page or a PDF. What follows a quote may be a string, and is left.
fn with_plain_spaces(text: Vec<u8>, repairs: &mut Vec<&'static str>) -> Vec<u8> {
    let edit = |line: &str| {
        let (code, rest) = line.split_at(line.find(['"', '\'']).unwrap_or(line.len()));
        code.replace('\u{a0}', " ") + rest
    };
    edit_lines(text, edit, "No-break spaces were made plain", repairs)
}

/// The real commands would not know the job's nodes or report a failure, and another site's are not here.
fn with_our_commands(text: Vec<u8>, repairs: &mut Vec<&'static str>) -> Vec<u8> {
    let edit = |line: &str| match line.trim_start().starts_with('#')
        || !(line.contains("mpi") || line.contains("srun"))
    {
        true => line.to_owned(),
        false => REAL_COMMAND.replace_all(line, "$1$2$3$4").into_owned(),
    };
    edit_lines(
        text,
        edit,
        "Paths to MPI's commands were made plain names, such as mpirun,",
        repairs,
    )
}
