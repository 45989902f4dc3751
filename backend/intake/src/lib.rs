//! Turns uploaded files and a spec into a plan: what to build, what to run, and with how much.
//!
//! Whatever can be known to fail is refused here, with its cause, before a job exists.

mod binary;
mod compile;
mod repair;
mod request;

use std::collections::BTreeSet;
use std::path::PathBuf;

use skep_model::{FilePath, Invalid, JobFile, JobSpec, Launch, Plan};

pub use binary::is_executable;
pub use repair::repair;
pub use request::{DEFAULT_TIME_LIMIT_S, MAX_TIME_LIMIT_S};

use crate::compile::Language;

pub const MAX_FILES: usize = 1000;

/// An uploaded file, and where its content can be read.
pub struct Input {
    pub file: JobFile,
    pub content: PathBuf,
}

/// Reads a name as clients send it, which may start with `./`.
pub fn file_name(given: &str) -> Result<FilePath, Invalid> {
    given.trim_start_matches("./").parse()
}

/// The first of `inputs` is the main file, unless the spec names one. `architectures` are the
/// nodes', or empty if there are no nodes yet.
pub fn plan(spec: &JobSpec, inputs: &[Input], architectures: &[&str]) -> Result<Plan, Invalid> {
    check_names(inputs)?;
    let find = |field: &str, name: &str| {
        let found = inputs.iter().find(|input| file_name(name).is_ok_and(|name| name == input.file.path));
        found.ok_or_else(|| Invalid(format!("{field} is \"{name}\", but no file of that name was uploaded.")))
    };
    let main = spec.main.as_deref().map(|name| find("main", name)).transpose()?.or(inputs.first());
    let stdin = spec.stdin.as_deref().map(|name| find("stdin", name)).transpose()?.map(|input| input.file.path.clone());
    let command = spec.command.as_deref().filter(|line| !line.trim().is_empty());

    let source = main.filter(|main| Language::of(&main.file.path).is_some());
    let build = match spec.build.as_deref() {
        Some(line) => Some(line.to_owned()).filter(|line| !line.trim().is_empty()),
        None => source.map(|main| compile::command(main, inputs)).transpose()?,
    };
    let launch = match (command, main) {
        (Some(line), _) => Launch::Shell(line.to_owned()),
        (None, None) => return Err(Invalid("There is nothing to run. Upload a file, or give a command.".into())),
        (None, Some(main)) if build.is_some() && !is_executable(&main.content) => {
            Launch::Program(compile::program_name(&main.file.path, inputs))
        }
        (None, Some(main)) => {
            binary::check(main, architectures)?;
            Launch::Program(main.file.path.clone())
        }
    };
    let default_name = main.map(|main| main.file.path.file_name()).or(command).unwrap_or_default();
    request::complete(spec, default_name, build, launch, stdin)
}

fn check_names(inputs: &[Input]) -> Result<(), Invalid> {
    let mut seen = BTreeSet::new();
    if let Some(twice) = inputs.iter().find(|input| !seen.insert(input.file.path.as_str())) {
        return Err(Invalid(format!("Two uploaded files are named \"{}\". Rename one.", twice.file.path)));
    }
    match inputs.iter().flat_map(|input| input.file.path.folders()).find(|folder| seen.contains(folder)) {
        Some(both) => Err(Invalid(format!("\"{both}\" is both a file and a folder in the upload. Rename one."))),
        None => Ok(()),
    }
}

/// The program to run, if the build has made another than the plan expects.
pub fn program_after_build(plan: &Plan, inputs: &[JobFile], built: &[JobFile]) -> Result<Option<FilePath>, Invalid> {
    let Launch::Program(expected) = &plan.launch else { return Ok(None) };
    let programs: Vec<&FilePath> = built.iter().filter(|file| file.executable).map(|file| &file.path).collect();
    match programs[..] {
        _ if programs.contains(&expected) => Ok(None),
        [only] => Ok(Some(only.clone())),
        [] if inputs.iter().any(|file| file.path == *expected && file.executable) => Ok(None),
        [] => Err(Invalid("The build ended without making a program.".into())),
        [first, second, ..] => Err(Invalid(format!(
            "The build made several programs, such as {first} and {second}. Give a command that says which to run."
        ))),
    }
}

/// What is run, as a user would type it.
pub fn run_command(plan: &Plan) -> String {
    match &plan.launch {
        Launch::Shell(line) => line.clone(),
        Launch::Program(path) => {
            let words = [format!("./{path}")].into_iter().chain(plan.args.iter().cloned()).map(|word| quote(&word));
            let stdin = plan.stdin.iter().map(|path| format!("< {}", quote(path.as_str())));
            format!("mpirun -n {} {}", plan.ranks, words.chain(stdin).collect::<Vec<_>>().join(" "))
        }
    }
}

fn quote(word: &str) -> String {
    shlex::try_quote(word).expect("names and arguments were checked for NUL").into_owned()
}

#[cfg(test)]
mod tests;
