//! Reads from a source file what decides how it is compiled. These are patterns and not a parser, so
//! each errs towards leaving the judgement to the compiler.

use std::sync::LazyLock;

use regex_lite::Regex;
use skep_model::FilePath;

use crate::{Input, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Language {
    C,
    Cxx,
    Fortran,
}

impl Language {
    /// The extensions are those that GCC knows, so their case matters as it does there.
    pub fn of(path: &FilePath) -> Option<Self> {
        match path.stem_and_extension().1 {
            "c" => Some(Self::C),
            "cc" | "cpp" | "cxx" | "c++" | "C" | "CPP" => Some(Self::Cxx),
            "f" | "for" | "ftn" | "f77" | "f90" | "f95" | "f03" | "f08" => Some(Self::Fortran),
            "F" | "FOR" | "FTN" | "F77" | "F90" | "F95" | "F03" | "F08" => Some(Self::Fortran),
            _ => None,
        }
    }
}

pub(crate) fn has_fixed_form_name(path: &FilePath) -> bool {
    matches!(
        &*path.stem_and_extension().1.to_lowercase(),
        "f" | "for" | "ftn" | "f77"
    )
}

pub(crate) fn is_header(path: &FilePath) -> bool {
    matches!(
        path.stem_and_extension().1,
        "h" | "hh" | "hpp" | "hxx" | "inc" | "fh" | "tpp"
    )
}

pub(crate) fn is_source_or_header(path: &FilePath) -> bool {
    Language::of(path).is_some() || is_header(path)
}

#[derive(Debug)]
pub(crate) struct Source<'a> {
    pub path: &'a FilePath,
    /// `None` for a header.
    pub language: Option<Language>,
    /// It is plainly not code, whatever its name says.
    pub is_foreign: bool,
    pub has_main: bool,
    /// It is `void main`, whose exit code is left to chance.
    pub has_void_main: bool,
    pub uses_mpi: bool,
    pub uses_openmp: bool,
    /// Fortran with `#if` and the like.
    pub needs_preprocessor: bool,
    pub includes: Vec<String>,
    /// Fortran modules, in lower case.
    pub defines: Vec<String>,
    pub uses: Vec<String>,
    pub is_fixed_form: bool,
    /// Fixed form with code, and not card numbers, past column 72.
    pub has_long_lines: bool,
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

static C_NOISE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?s)/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*""#));
static C_MAIN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?:^|[^\w.>:])main\s*\([^;{]*\)\s*(?:[\w\s*\[\],]+;\s*|->\s*int\s*|try\s*)*\{")
});
static INCLUDE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?i)^#?\s*include\s*["<']([^">']+)"#));
static MODULE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:module\s+(\w+)|submodule\s*\(\s*(?:\w+\s*:\s*)?(\w+)\s*\)\s*(\w+))\s*$")
});
static USE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^use\b\s*(?:,\s*\w+\s*)?(?:::)?\s*(\w+)"));
static PROGRAM: LazyLock<Regex> = LazyLock::new(|| pattern(r"^program\s+\w+\s*$"));
static PROCEDURE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b(?:subroutine|function|module|submodule|block\s*data)\b"));

impl<'a> Source<'a> {
    pub fn read(input: &'a Input) -> Result<Self> {
        let text = input.text()?;
        let language = Language::of(&input.path);
        let mut source = Self {
            path: &input.path,
            language,
            is_foreign: false,
            has_main: false,
            has_void_main: text.contains("void main("),
            uses_mpi: ["MPI_", "mpi_", "MPI::"]
                .iter()
                .any(|sign| text.contains(sign)),
            uses_openmp: false,
            needs_preprocessor: false,
            includes: Vec::new(),
            defines: Vec::new(),
            uses: Vec::new(),
            is_fixed_form: false,
            has_long_lines: false,
        };
        let is_markup = ["{\\rtf", "<!doctype", "<html", "<?xml", "%pdf"]
            .iter()
            .any(|start| {
                text.trim_start()
                    .get(..start.len())
                    .is_some_and(|got| got.eq_ignore_ascii_case(start))
            });
        let is_prose = language.is_some_and(|language| language != Language::Fortran)
            && !text.trim().is_empty()
            && !text.contains([';', '{', '#']);
        source.is_foreign = is_markup
            || text.bytes().take(512).any(|byte| byte == 0)
            || (is_prose && !text.contains("/*") && !text.contains("//"));
        for line in text
            .lines()
            .map(str::trim_start)
            .filter(|line| line.starts_with(['#', 'i', 'I', '!', 'c', 'C', '*', 'u', 'U', '_']))
        {
            let lower = line.to_ascii_lowercase().replace([' ', '\t'], "");
            source.uses_openmp |= [
                "pragmaomp",
                "pragma(\"omp",
                "omp.h>",
                "\"omp.h",
                "$omp",
                "omp_lib",
            ]
            .iter()
            .any(|sign| lower.contains(sign));
            if lower.trim_start_matches('#').starts_with("include") {
                source
                    .includes
                    .extend(INCLUDE.captures(line).map(|found| found[1].to_owned()));
            }
        }
        match language {
            Some(Language::Fortran) => source.read_fortran(&text),
            Some(_) => {
                source.has_main =
                    text.contains("main") && C_MAIN.is_match(&C_NOISE.replace_all(&text, " "))
            }
            None => {}
        }
        Ok(source)
    }

    fn read_fortran(&mut self, text: &str) {
        // Fixed form has no statement in the first five columns.
        let is_free_form = |line: &str| {
            let code = line.trim_start_matches(' ');
            line.len() - code.len() < 5
                && [
                    "program ",
                    "module ",
                    "subroutine ",
                    "use ",
                    "implicit ",
                    "end",
                ]
                .iter()
                .any(|word| code.to_lowercase().starts_with(word))
        };
        self.is_fixed_form = has_fixed_form_name(self.path) && !text.lines().any(is_free_form);
        self.needs_preprocessor = text.lines().any(|line| line.starts_with('#'));
        let is_fixed_form = self.is_fixed_form;
        let mut is_first_statement = true;
        for line in text.lines().filter(|line| {
            !(line.starts_with('#') || (is_fixed_form && line.starts_with(['c', 'C', '*'])))
        }) {
            let code = line.split('!').next().unwrap_or_default().trim_end();
            let beyond = code.get(72..).filter(|_| is_fixed_form).unwrap_or_default();
            let is_card_number = beyond.len() == 8
                && beyond.ends_with(|c: char| c.is_ascii_digit())
                && beyond
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || c == ' ');
            self.has_long_lines |= !is_card_number && !matches!(beyond, "" | "&");
            let code = if is_card_number { &code[..72] } else { code }.to_ascii_lowercase();
            for statement in code
                .split(';')
                .map(str::trim)
                .filter(|statement| !statement.is_empty())
            {
                // A program needs no "program" line.
                let is_unnamed_program = std::mem::take(&mut is_first_statement)
                    && !statement.starts_with("include")
                    && !PROCEDURE.is_match(statement);
                self.has_main |= is_unnamed_program
                    || (statement.starts_with("program") && PROGRAM.is_match(statement));
                if statement.starts_with("use") {
                    self.uses
                        .extend(USE.captures(statement).map(|found| found[1].to_owned()));
                } else if let Some(found) = statement
                    .contains("module")
                    .then(|| MODULE.captures(statement))
                    .flatten()
                {
                    self.defines.extend(
                        found
                            .get(1)
                            .or(found.get(3))
                            .map(|name| name.as_str().to_owned()),
                    );
                    self.uses
                        .extend(found.get(2).map(|parent| parent.as_str().to_owned()));
                }
            }
        }
    }
}
