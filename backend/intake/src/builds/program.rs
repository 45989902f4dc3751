//! The program that a plan runs: finding it after the build, and showing how it is started.

use skep_model::{Cause, Choices, FilePath, JobFile, JobSpec, Launch, Outcome, Plan};

use crate::{binary, listed, makefile, quote};

/// The program to run, if the plan does not name it yet or the build has made another.
pub fn program_after_build(
    spec: &JobSpec,
    plan: &Plan,
    inputs: &[JobFile],
    built: &[JobFile],
) -> Result<Option<FilePath>, Outcome> {
    let is_program = |file: &&JobFile| {
        let is_script = matches!(
            file.path.stem_and_extension().1,
            "sh" | "py" | "status" | "la"
        ) || file.path.file_name() == "libtool";
        file.executable
            && !is_script
            && binary::is_named_like_a_program(&file.path)
            && !makefile::is_cmake_output(&file.path)
    };
    let mut files: Vec<&JobFile> = built.iter().filter(is_program).collect();
    // A makefile may end by copying its program to bin/.
    let mut contents = std::collections::HashSet::new();
    let all: Vec<&FilePath> = files.iter().map(|file| &file.path).collect();
    files.retain(|file| contents.insert(&file.digest));
    let programs: Vec<&FilePath> = files.iter().map(|file| &file.path).collect();
    match &plan.launch {
        Launch::Shell(_) | Launch::Python(_) => return Ok(None),
        Launch::Program(path)
            if built
                .iter()
                .chain(inputs)
                .any(|file| file.path == *path && file.executable) =>
        {
            return Ok(None);
        }
        Launch::Program(_) | Launch::Built => {}
    }

    let failed = |message: String| {
        let options: Vec<String> = programs.iter().map(ToString::to_string).collect();
        let choices = (!options.is_empty()).then(|| {
            Box::new(Choices {
                field: "program".into(),
                options,
            })
        });
        Err(Outcome {
            choices,
            ..Outcome::new(Cause::BuildFailed, message)
        })
    };
    if programs.is_empty() {
        let message = "The build ended without making a program. If it needs a target or a setting, give its whole command as \"build\".";
        return Err(Outcome::new(Cause::BuildFailed, message).offering_builds(plan));
    }
    if let Some(wanted) = spec
        .program
        .as_deref()
        .map(|name| name.trim_start_matches("./"))
    {
        let exact = all
            .iter()
            .find(|path| path.as_str() == wanted || path.seen_from(&plan.root) == wanted);
        return match exact.or_else(|| all.iter().find(|path| path.file_name() == wanted)) {
            Some(&path) => Ok(Some(path.clone())),
            None => failed(format!(
                "The build did not make \"{wanted}\". It made {}. If that is a target of its own, give \"make {wanted}\" as \"build\".",
                listed(&programs)
            )),
        };
    }
    let main: Option<FilePath> = spec.main.as_deref().and_then(|main| main.parse().ok());
    let namesakes: Vec<_> = programs
        .iter()
        .filter(|path| {
            main.as_ref()
                .is_some_and(|main| main.stem_and_extension().0 == path.stem_and_extension().0)
        })
        .collect();
    match (&programs[..], &namesakes[..]) {
        (&[only], _) | (_, &[&only]) => Ok(Some(only.clone())),
        _ => failed(format!(
            "The build made several programs: {}. Choose one as \"program\"; it will not be built again.",
            listed(&programs)
        )),
    }
}

/// What is run, as a user would type it.
pub fn run_command(plan: &Plan) -> String {
    let stdin = plan
        .stdin
        .iter()
        .map(|path| format!("< {}", quote(&path.seen_from(&plan.root))));
    let words = |program: Vec<String>| {
        program
            .iter()
            .chain(&plan.args)
            .map(|word| quote(word))
            .chain(stdin)
            .collect::<Vec<_>>()
            .join(" ")
    };
    match &plan.launch {
        Launch::Shell(line) => line.clone(),
        launch => format!(
            "mpirun -n {} {}",
            plan.ranks,
            words(launch.program(&plan.root).unwrap_or_default())
        ),
    }
}
