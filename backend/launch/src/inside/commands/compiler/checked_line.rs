//! Picks out of a compiler's arguments what the compile that only checks needs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

const C_ENDINGS: [&str; 6] = ["c", "C", "cc", "cpp", "cxx", "c++"];
const FORTRAN_ENDINGS: [&str; 6] = ["f", "for", "f90", "f95", "f03", "f08"];

/// A line with one of these compiles nothing, or asks for no warnings.
const UNCHECKED_MODES: [&str; 6] = ["-E", "-M", "-MM", "-fsyntax-only", "-###", "-w"];
/// The value of each of these is the next word, or the rest of the same one.
const KEPT_OPTIONS: [&str; 8] = [
    "-D",
    "-U",
    "-I",
    "-include",
    "-imacros",
    "-isystem",
    "-iquote",
    "-idirafter",
];
const DROPPED_OPTIONS: [&str; 8] = [
    "-o",
    "-MF",
    "-MT",
    "-MQ",
    "-L",
    "-l",
    "-Xlinker",
    "-Xassembler",
];
/// Flags that begin like this may change what the source means.
const KEPT_PREFIXES: [&str; 8] = [
    "-std=", "-ansi", "-f", "-m", "-pthread", "-cpp", "-nocpp", "-Wp,-D",
];
/// Flags that begin like this write files or reports, or add code.
const DROPPED_PREFIXES: &str = "-fdump -fopt-info -fprofile -fauto-profile -ftest-coverage -fstack-usage \
    -fcallgraph -fsave -ftime-report -fdiagnostics -fanalyzer -fcompare-debug -fplugin -fmodule -fdeps \
    -flto -ffat-lto -fsanitize -fno-sanitize -fcheck -fbounds-check -finstrument";

#[derive(Debug, Default)]
pub(super) struct CheckedLine {
    pub sources: Vec<PathBuf>,
    pub flags: Vec<OsString>,
    pub include_folders: Vec<PathBuf>,
}

impl CheckedLine {
    /// Returns `None` for a line that is not to be checked, or that is not understood.
    pub fn parse(arguments: &[OsString]) -> Option<Self> {
        let mut line = Self::default();
        let mut words = arguments.iter();
        while let Some(word) = words.next() {
            let word = word.to_str()?;
            let mut value_of = |option: &str| match word.strip_prefix(option)? {
                "" => words.next().cloned(),
                value => Some(value.into()),
            };

            if UNCHECKED_MODES.contains(&word) || word.starts_with('@') || word.starts_with("-x") {
                return None;
            } else if let Some(option) = KEPT_OPTIONS
                .into_iter()
                .find(|option| word.starts_with(option))
            {
                line.keep(option, value_of(option)?);
            } else if word.starts_with("-J") {
                // The check reads the modules that the build has written, and writes its own elsewhere.
                line.keep("-I", value_of("-J")?);
            } else if DROPPED_OPTIONS.contains(&word) {
                words.next();
            } else if is_kept_flag(word) {
                line.flags.push(word.into());
            } else if is_checked_source(Path::new(word)) {
                line.sources.push(word.into());
            }
        }
        Some(line)
    }

    fn keep(&mut self, option: &str, value: OsString) {
        if option == "-I" || option == "-iquote" {
            self.include_folders.push(value.clone().into());
        }
        self.flags.extend([option.into(), value]);
    }
}

fn is_kept_flag(word: &str) -> bool {
    KEPT_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
        && !DROPPED_PREFIXES
            .split_whitespace()
            .any(|prefix| word.starts_with(prefix))
}

pub(super) fn is_fortran(source: &Path) -> bool {
    source.extension().is_some_and(|ending| {
        FORTRAN_ENDINGS
            .iter()
            .any(|known| ending.eq_ignore_ascii_case(known))
    })
}

fn is_checked_source(path: &Path) -> bool {
    let is_c = path
        .extension()
        .is_some_and(|ending| C_ENDINGS.iter().any(|known| ending == *known));
    // The tests of configure and CMake may take any message for a failure.
    let is_test = path.file_stem().is_some_and(|stem| stem == "conftest")
        || path.iter().any(|part| part == "CMakeFiles");
    (is_c || is_fortran(path)) && !is_test && !path.as_os_str().as_encoded_bytes().starts_with(b"-")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Option<CheckedLine> {
        CheckedLine::parse(&line.split(' ').map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn only_what_changes_the_meaning_of_a_source_is_kept() {
        let line = "-O3 -Werror -std=c89 -DN=4 -I inc -MD -MF a.c -Wp,-MD,a.d -fopenmp \
                    -fprofile-arcs -fdump-tree-all -Jmods -o out.c b.c c.F90 d.o -lm";
        let line = parse(line).unwrap();
        assert_eq!(
            line.flags.join(" ".as_ref()),
            "-std=c89 -D N=4 -I inc -fopenmp -I mods"
        );
        assert_eq!(line.sources, ["b.c", "c.F90"].map(PathBuf::from));
    }

    #[test]
    fn lines_that_compile_no_program_are_left_alone() {
        for line in [
            "-E a.c",
            "-MM a.c",
            "-w a.c",
            "@flags a.c",
            "-x c a.txt",
            "-c conftest.c",
            "-c CMakeFiles/Tmp/a.c",
        ] {
            assert!(
                parse(line).is_none_or(|line| line.sources.is_empty()),
                "{line}"
            );
        }
    }
}
