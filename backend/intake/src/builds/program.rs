//! The program that a plan runs: finding it after the build, and showing how it is started.

use std::collections::HashSet;

use skep_model::{Cause, Choices, FilePath, JobFile, JobSpec, Launch, Outcome, Plan};

use super::build_files::is_cmake_output;
use crate::error::listed;
use crate::project::binary;
use crate::shell::quote;

/// Returns the program to run, if the plan does not name it yet or the build has made another.
pub fn program_after_build(
    spec: &JobSpec,
    plan: &Plan,
    inputs: &[JobFile],
    built: &[JobFile],
) -> Result<Option<FilePath>, Outcome> {
    let is_executable = |path: &FilePath| {
        built
            .iter()
            .chain(inputs)
            .any(|file| file.path == *path && file.executable)
    };
    match &plan.launch {
        Launch::Shell(_) | Launch::Python(_) => return Ok(None),
        Launch::Program(path) if is_executable(path) => return Ok(None),
        Launch::Program(_) | Launch::Built => {}
    }

    let programs: Vec<&JobFile> = built.iter().filter(|file| is_program(file)).collect();
    if programs.is_empty() {
        let message = "The build ended without making a program. If it needs a target or a \
            setting, give its whole command as \"build\".";
        return Err(Outcome::new(Cause::BuildFailed, message).offering_builds(plan));
    }
    let distinct = without_copies(&programs);

    if let Some(wanted) = spec.program.as_deref() {
        let wanted = wanted.trim_start_matches("./");
        if let Some(path) = find_named(&programs, wanted, &plan.root) {
            return Ok(Some(path.clone()));
        }
        let message = format!(
            "The build did not make \"{wanted}\". It made {}. If that is a target of its own, \
             give \"make {wanted}\" as \"build\".",
            listed(&distinct)
        );
        return Err(ask_to_choose(message, &distinct));
    }

    let main: Option<FilePath> = spec.main.as_deref().and_then(|main| main.parse().ok());
    let main_stem = main.as_ref().map(|main| main.stem_and_extension().0);
    let named_after_main: Vec<&FilePath> = distinct
        .iter()
        .copied()
        .filter(|path| Some(path.stem_and_extension().0) == main_stem)
        .collect();
    match (&distinct[..], &named_after_main[..]) {
        (&[only], _) | (_, &[only]) => Ok(Some(only.clone())),
        _ => {
            let message = format!(
                "The build made several programs: {}. Choose one as \"program\"; it will not be \
                 built again.",
                listed(&distinct)
            );
            Err(ask_to_choose(message, &distinct))
        }
    }
}

fn is_program(file: &JobFile) -> bool {
    let is_script = matches!(
        file.path.stem_and_extension().1,
        "sh" | "py" | "status" | "la"
    ) || file.path.file_name() == "libtool";
    file.executable
        && !is_script
        && binary::is_named_like_a_program(&file.path)
        && !is_cmake_output(&file.path)
}

/// Returns one path for each different program. A makefile may end by copying its program to
/// `bin/`.
fn without_copies<'a>(programs: &[&'a JobFile]) -> Vec<&'a FilePath> {
    let mut digests = HashSet::new();
    let mut paths = Vec::new();
    for file in programs {
        if digests.insert(&file.digest) {
            paths.push(&file.path);
        }
    }
    paths
}

/// Finds a program by its path from the top or from `root`, or else by its file name.
fn find_named<'a>(programs: &[&'a JobFile], name: &str, root: &str) -> Option<&'a FilePath> {
    let paths = || programs.iter().map(|file| &file.path);
    paths()
        .find(|path| path.as_str() == name || path.seen_from(root) == name)
        .or_else(|| paths().find(|path| path.file_name() == name))
}

fn ask_to_choose(message: String, programs: &[&FilePath]) -> Outcome {
    let choices = Choices {
        field: "program".into(),
        options: programs.iter().map(ToString::to_string).collect(),
    };
    Outcome {
        choices: Some(Box::new(choices)),
        ..Outcome::new(Cause::BuildFailed, message)
    }
}

/// Returns the command that is run, as a user would type it.
pub fn run_command(plan: &Plan) -> String {
    if let Launch::Shell(line) = &plan.launch {
        return line.clone();
    }

    let program = plan.launch.program(&plan.root).unwrap_or_default();
    let mut words: Vec<String> = program
        .iter()
        .chain(&plan.args)
        .map(|word| quote(word))
        .collect();
    if let Some(stdin) = &plan.stdin {
        words.push(format!("< {}", quote(&stdin.seen_from(&plan.root))));
    }
    format!("mpirun -n {} {}", plan.ranks, words.join(" "))
}
