//! Finds the programs in a question that a student may run.
//!
//! Such a program is a fenced block whose first line is like `c run ranks=4`.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

const DEFAULT_RANKS: u32 = 2;
const MAX_RANKS: u32 = 64;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Program {
    pub file_name: &'static str,
    pub source: String,
    pub ranks: u32,
    pub strict: bool,
}

/// Lists the programs in a text of Markdown. The error is a sentence.
pub(super) fn programs_in(markdown: &str) -> Result<Vec<Program>, String> {
    let mut programs = Vec::new();
    let mut events = Parser::new(markdown);
    while let Some(event) = events.next() {
        let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(heading))) = event else {
            continue;
        };
        let Some(mut program) = read_heading(&heading)? else {
            continue;
        };
        while let Some(Event::Text(text)) = events.next() {
            program.source += &text;
        }
        programs.push(program);
    }
    Ok(programs)
}

/// Reads the words after a block's opening fence. It returns `None` unless one of them is `run`.
fn read_heading(heading: &str) -> Result<Option<Program>, String> {
    let words: Vec<&str> = heading.split_whitespace().collect();
    if !words.contains(&"run") {
        return Ok(None);
    }

    let file_name = match words[0].to_lowercase().as_str() {
        "c" => "question.c",
        "cpp" | "c++" => "question.cpp",
        "fortran" | "f90" => "question.f90",
        "python" | "py" => "question.py",
        _ => {
            return Err(
                "A program to run must name its language first: c, cpp, fortran or python.".into(),
            );
        }
    };
    let mut program = Program {
        file_name,
        source: String::new(),
        ranks: DEFAULT_RANKS,
        strict: false,
    };
    for &word in &words[1..] {
        let ranks = word
            .strip_prefix("ranks=")
            .and_then(|number| number.parse().ok());
        match (word, ranks) {
            ("run", _) => {}
            ("strict", _) => program.strict = true,
            (_, Some(ranks @ 1..=MAX_RANKS)) => program.ranks = ranks,
            _ => {
                return Err(format!(
                    "\"{word}\" is not understood after \"run\". A program takes strict, and \
                     ranks=N with N from 1 to {MAX_RANKS}."
                ));
            }
        }
    }
    Ok(Some(program))
}
