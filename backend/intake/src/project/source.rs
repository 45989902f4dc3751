//! Reads from a source file what decides how it is compiled. These are patterns and not a parser,
//! so each errs towards leaving the judgement to the compiler.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex_lite::Regex;
use skep_model::FilePath;

use crate::Input;
use crate::error::Result;

/// Fixed-form Fortran ends at this column. Punched cards had a number in the next eight.
const FIXED_FORM_COLUMNS: usize = 72;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Language {
    C,
    Cxx,
    Cuda,
    Fortran,
}

impl Language {
    /// The extensions are those that GCC knows, so their case matters as it does there.
    pub fn of(path: &FilePath) -> Option<Self> {
        match path.stem_and_extension().1 {
            "c" => Some(Self::C),
            "cc" | "cpp" | "cxx" | "c++" | "C" | "CPP" => Some(Self::Cxx),
            "cu" => Some(Self::Cuda),
            "f" | "for" | "ftn" | "f77" | "f90" | "f95" | "f03" | "f08" => Some(Self::Fortran),
            "F" | "FOR" | "FTN" | "F77" | "F90" | "F95" | "F03" | "F08" => Some(Self::Fortran),
            _ => None,
        }
    }
}

pub(crate) fn is_cuda(path: &FilePath) -> bool {
    Language::of(path) == Some(Language::Cuda)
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
        "h" | "hh" | "hpp" | "hxx" | "cuh" | "inc" | "fh" | "tpp"
    )
}

pub(crate) fn is_source_or_header(path: &FilePath) -> bool {
    Language::of(path).is_some() || is_header(path)
}

#[derive(Debug)]
pub(crate) struct Source<'a> {
    pub path: &'a FilePath,
    /// The language is `None` for a header.
    pub language: Option<Language>,
    /// Whether it is plainly not code, whatever its name says.
    pub is_not_code: bool,
    pub has_main: bool,
    /// Whether it has `void main`, whose exit code is left to chance.
    pub has_void_main: bool,
    pub uses_mpi: bool,
    pub uses_openmp: bool,
    /// Whether it is Fortran with `#if` and the like.
    pub needs_preprocessor: bool,
    pub includes: Vec<String>,
    /// The Fortran modules that it defines, in lower case.
    pub defined_modules: Vec<String>,
    pub used_modules: Vec<String>,
    pub is_fixed_form: bool,
    /// Whether it is fixed-form Fortran that has code, and not card numbers, past column 72.
    pub has_long_lines: bool,
}

pub(crate) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

static C_COMMENT_OR_STRING: LazyLock<Regex> =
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

pub(crate) fn without_comments_and_strings(c_code: &str) -> Cow<'_, str> {
    C_COMMENT_OR_STRING.replace_all(c_code, " ")
}

impl<'a> Source<'a> {
    pub fn read(input: &'a Input) -> Result<Self> {
        let text = input.text()?;
        let language = Language::of(&input.path);
        let mut source = Self {
            path: &input.path,
            language,
            is_not_code: is_not_code(&text, language),
            has_main: false,
            has_void_main: text.contains("void main("),
            uses_mpi: ["MPI_", "mpi_", "MPI::"]
                .iter()
                .any(|sign| text.contains(sign)),
            uses_openmp: false,
            needs_preprocessor: false,
            includes: Vec::new(),
            defined_modules: Vec::new(),
            used_modules: Vec::new(),
            is_fixed_form: false,
            has_long_lines: false,
        };

        source.read_directives(&text);
        match language {
            Some(Language::Fortran) => source.read_fortran(&text),
            Some(_) => {
                source.has_main =
                    text.contains("main") && C_MAIN.is_match(&without_comments_and_strings(&text));
            }
            None => {}
        }
        Ok(source)
    }

    pub fn is_cuda(&self) -> bool {
        is_cuda(self.path)
    }

    /// Finds the includes, and any sign of OpenMP.
    fn read_directives(&mut self, text: &str) {
        const OPENMP_SIGNS: [&str; 6] = [
            "pragmaomp",
            "pragma(\"omp",
            "omp.h>",
            "\"omp.h",
            "$omp",
            "omp_lib",
        ];

        for line in text.lines().map(str::trim_start) {
            if !line.starts_with(['#', 'i', 'I', '!', 'c', 'C', '*', 'u', 'U', '_']) {
                continue;
            }
            let compact = line.to_ascii_lowercase().replace([' ', '\t'], "");
            self.uses_openmp |= OPENMP_SIGNS.iter().any(|sign| compact.contains(sign));
            if compact.trim_start_matches('#').starts_with("include")
                && let Some(found) = INCLUDE.captures(line)
            {
                self.includes.push(found[1].to_owned());
            }
        }
    }

    fn read_fortran(&mut self, text: &str) {
        self.is_fixed_form = has_fixed_form_name(self.path) && !text.lines().any(is_free_form_line);
        self.needs_preprocessor = text.lines().any(|line| line.starts_with('#'));

        let mut is_first_statement = true;
        for line in text.lines() {
            let is_comment = self.is_fixed_form && line.starts_with(['c', 'C', '*']);
            if is_comment || line.starts_with('#') {
                continue;
            }

            let mut code = line.split('!').next().unwrap_or_default().trim_end();
            if self.is_fixed_form
                && let Some((within, beyond)) = code.split_at_checked(FIXED_FORM_COLUMNS)
            {
                if is_card_number(beyond) {
                    code = within;
                } else if !matches!(beyond, "" | "&") {
                    self.has_long_lines = true;
                }
            }

            for statement in code.to_ascii_lowercase().split(';').map(str::trim) {
                if !statement.is_empty() {
                    self.read_fortran_statement(statement, is_first_statement);
                    is_first_statement = false;
                }
            }
        }
    }

    /// Each pattern is tried only after a plain comparison, which is much quicker.
    fn read_fortran_statement(&mut self, statement: &str, is_first: bool) {
        // A program needs no "program" line.
        let is_unnamed_program =
            is_first && !statement.starts_with("include") && !PROCEDURE.is_match(statement);
        self.has_main |=
            is_unnamed_program || (statement.starts_with("program") && PROGRAM.is_match(statement));

        if statement.starts_with("use") {
            if let Some(found) = USE.captures(statement) {
                self.used_modules.push(found[1].to_owned());
            }
        } else if statement.contains("module")
            && let Some(found) = MODULE.captures(statement)
        {
            if let Some(name) = found.get(1).or(found.get(3)) {
                self.defined_modules.push(name.as_str().to_owned());
            }
            if let Some(parent) = found.get(2) {
                self.used_modules.push(parent.as_str().to_owned());
            }
        }
    }
}

/// Recognises documents, binary data and prose that have the name of a source.
fn is_not_code(text: &str, language: Option<Language>) -> bool {
    let starts_with = |signature: &str| {
        let start = text.trim_start().get(..signature.len());
        start.is_some_and(|start| start.eq_ignore_ascii_case(signature))
    };
    let is_markup = ["{\\rtf", "<!doctype", "<html", "<?xml", "%pdf"]
        .into_iter()
        .any(starts_with);
    let is_binary = text.bytes().take(512).any(|byte| byte == 0);
    let is_prose = matches!(language, Some(Language::C | Language::Cxx | Language::Cuda))
        && !text.trim().is_empty()
        && !text.contains([';', '{', '#'])
        && !text.contains("/*")
        && !text.contains("//");
    is_markup || is_binary || is_prose
}

/// Fixed form has no statement in the first five columns.
fn is_free_form_line(line: &str) -> bool {
    let keywords = [
        "program ",
        "module ",
        "subroutine ",
        "use ",
        "implicit ",
        "end",
    ];
    let code = line.trim_start_matches(' ');
    let indent = line.len() - code.len();
    indent < 5
        && keywords
            .iter()
            .any(|keyword| code.to_lowercase().starts_with(keyword))
}

fn is_card_number(text: &str) -> bool {
    text.len() == 8
        && text.ends_with(|last: char| last.is_ascii_digit())
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b' ')
}
