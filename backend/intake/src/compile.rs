//! Writes the command that compiles uploaded sources, with the flags that ordinary code counts on.

use std::fs::File;
use std::io::Read;

use skep_model::{FilePath, Invalid};

use crate::{Input, quote};

/// How much of a source is looked through for OpenMP and for signs that it is not text.
const READ_BYTES: u64 = 4 << 20;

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
            "f" | "for" | "ftn" | "f90" | "f95" | "f03" | "f08" => Some(Self::Fortran),
            "F" | "FOR" | "FTN" | "F90" | "F95" | "F03" | "F08" => Some(Self::Fortran),
            _ => None,
        }
    }

    fn compiler(self) -> &'static str {
        match self {
            Self::C => "mpicc",
            Self::Cxx => "mpicxx",
            // Code that includes mpif.h passes buffers of many types to one routine.
            Self::Fortran => "mpifort -ffree-line-length-none -fallow-argument-mismatch",
        }
    }
}

/// The main file's name without its extension, at the top of the job's folder.
pub(crate) fn program_name(main: &FilePath, inputs: &[Input]) -> FilePath {
    let taken = |name: &FilePath| {
        inputs.iter().any(|input| {
            (input.file.path == *name && !input.file.executable)
                || input.file.path.folders().any(|folder| folder == name.as_str())
        })
    };
    let stem = main.stem_and_extension().0.parse().ok().filter(|name| !taken(name));
    stem.unwrap_or_else(|| "a.out".parse().expect("a valid name"))
}

/// A word that the compiler takes for a file, whatever the name starts with.
fn operand(path: &str) -> String {
    if path.starts_with(['-', '@']) { quote(&format!("./{path}")) } else { quote(path) }
}

pub(crate) fn command(main: &Input, inputs: &[Input]) -> Result<String, Invalid> {
    // The main file goes last, after the Fortran modules that it may use.
    let others = inputs.iter().filter(|input| input.file.path != main.file.path);
    let sources: Vec<(Language, &Input)> =
        others.chain([main]).filter_map(|input| Some((Language::of(&input.file.path)?, input))).collect();
    let mut flags = String::from("-O2 -g");
    // Only on demand: it moves a Fortran program's large arrays to the stack.
    if inputs.iter().map(uses_openmp).collect::<Result<Vec<_>, _>>()?.contains(&true) {
        flags += " -fopenmp";
    }

    let linker = sources.iter().map(|(language, _)| *language).max().expect("the main file is a source");
    let mut steps = Vec::new();
    let mut operands = Vec::new();
    for (language, input) in &sources {
        let source = operand(input.file.path.as_str());
        if *language == linker {
            operands.push(source);
        } else {
            let object = format!("/tmp/{}.o", steps.len());
            steps.push(format!("{} {flags} -c {source} -o {object}", language.compiler()));
            operands.push(object);
        }
    }
    let has_cxx = sources.iter().any(|(language, _)| *language == Language::Cxx);
    let libraries = if has_cxx && linker == Language::Fortran { "-lm -lstdc++" } else { "-lm" };
    let program = operand(program_name(&main.file.path, inputs).as_str());
    steps.push(format!("{} {flags} {} -o {program} {libraries}", linker.compiler(), operands.join(" ")));
    Ok(steps.join(" && "))
}

/// Also refuses a source that is plainly something else, which compilers answer with pages of noise.
fn uses_openmp(input: &Input) -> Result<bool, Invalid> {
    let path = &input.file.path;
    if !crate::repair::is_source_or_header(path) {
        return Ok(false);
    }
    let mut start = Vec::new();
    File::open(&input.content)
        .and_then(|file| file.take(READ_BYTES).read_to_end(&mut start))
        .map_err(|error| Invalid(format!("\"{path}\" cannot be read: {error}.")))?;
    if start.starts_with(b"{\\rtf") || start.iter().take(512).any(|&byte| byte == 0) {
        return Err(Invalid(format!("\"{path}\" is not plain text. Save it as plain text, in UTF-8.")));
    }
    let text = String::from_utf8_lossy(&start).to_ascii_lowercase().replace([' ', '\t'], "");
    Ok(["pragmaomp", "pragma(\"omp", "omp.h", "$omp", "omp_lib"].iter().any(|sign| text.contains(sign)))
}
