//! Decides which software environment a job asks for.

use std::sync::LazyLock;

use regex_lite::Regex;
use skep_model::{JobSpec, Launch, WantedEnvironment};

use super::launch::Steps;
use super::non_blank;
use crate::environment::{Format, NO_ENVIRONMENT, names_a_file, own_files, read_recipe};
use crate::error::{Result, refuse};
use crate::project::{Kind, Project};
use crate::{Input, Prepared, Refusal};

/// Matches a script or a command that starts Python, outside its comments.
static STARTS_PYTHON: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^[^#\n]*(\b(python[0-9.]*|pytest)(\s|$)|\.py\b)").expect("a valid pattern")
});

/// The environment that a job asks for, if any.
#[derive(Default)]
pub(super) struct Choice {
    pub wanted: Option<WantedEnvironment>,
    /// The wheels and the packed archive that it is built from.
    pub files: Vec<Input>,
    pub notes: Vec<String>,
}

pub(super) fn choose(
    spec: &JobSpec,
    prepared: &Prepared,
    main: Option<&Input>,
    steps: &Steps,
) -> Result<Choice> {
    let inputs = match &prepared.place {
        Some(place) => &place.environment_files,
        None => &prepared.inputs,
    };
    match non_blank(&spec.environment).map(str::trim) {
        Some(text) if text.eq_ignore_ascii_case(NO_ENVIRONMENT) => Ok(Choice::default()),
        Some(text) if names_a_file(text) => {
            described_by(Project::new(inputs).find("environment", text)?, inputs)
        }
        Some(name) => Ok(Choice {
            wanted: Some(WantedEnvironment::Named(name.to_owned())),
            ..Choice::default()
        }),
        None => choose_own_file(spec, inputs, main, steps),
    }
}

fn described_by(file: &Input, inputs: &[Input]) -> Result<Choice> {
    let reading = read_recipe(file, inputs)?;
    if reading.is_empty() {
        return Ok(Choice {
            notes: reading.notes,
            ..Choice::default()
        });
    }
    let is_used = |input: &&Input| reading.recipe.files().any(|path| *path == input.path);
    Ok(Choice {
        files: inputs.iter().filter(is_used).cloned().collect(),
        wanted: Some(WantedEnvironment::Described {
            file: file.path.clone(),
            recipe: Box::new(reading.recipe),
        }),
        notes: reading.notes,
    })
}

/// Takes the file that is nearest above the main file, or else above the working folder.
fn choose_own_file(
    spec: &JobSpec,
    inputs: &[Input],
    main: Option<&Input>,
    steps: &Steps,
) -> Result<Choice> {
    let starts = main
        .map(|main| main.path.parent())
        .into_iter()
        .chain([steps.root.as_str()]);
    let mut folders = starts.flat_map(folder_and_those_above).chain([""]);
    let found = folders
        .find_map(|folder| Some(own_files(inputs, folder)).filter(|files| !files.is_empty()));
    let Some([file, others @ ..]) = found.as_deref() else {
        return Ok(Choice::default());
    };

    if !is_meant_for_job(file, spec, main, steps)? {
        // A home folder's file is nothing to remark on with every command that runs there.
        let note = format!(
            "This job does not seem to run Python, so \"{}\" is not installed. To have it installed, give \
             it as \"environment\".",
            file.path
        );
        let notes = if spec.works_in_place() {
            Vec::new()
        } else {
            vec![note]
        };
        return Ok(Choice {
            notes,
            ..Choice::default()
        });
    }

    let mut choice = match described_by(file, inputs) {
        Err(Refusal::Invalid(fault)) => {
            return refuse(format!(
                "{fault} To run without these packages, give \"{NO_ENVIRONMENT}\" as \"environment\"."
            ));
        }
        choice => choice?,
    };
    if let Some(other) = others.first() {
        choice.notes.push(format!("The environment comes from \"{}\". To use \"{}\" instead, give that as \"environment\".", file.path, other.path));
    }
    Ok(choice)
}

/// The top is left out.
fn folder_and_those_above(folder: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(folder), |folder| Some(folder.rsplit_once('/')?.0))
        .filter(|folder| !folder.is_empty())
}

/// A compiled project often carries a `requirements.txt` for its plots or its manual, and its runs
/// should not wait for those. An `environment.yml` may well hold its libraries.
fn is_meant_for_job(
    file: &Input,
    spec: &JobSpec,
    main: Option<&Input>,
    steps: &Steps,
) -> Result<bool> {
    if runs_python(spec, main, steps)? {
        return Ok(true);
    }
    let is_compiled = steps.build.is_some()
        || steps.self_building_script.is_some()
        || steps.mpi_hints.program.is_some();
    let is_condas = Format::of(&file.path) == Some(Format::Conda);
    Ok(match (is_compiled, spec.works_in_place()) {
        (true, _) => is_condas,
        // The command may be one that a package installs.
        (false, false) => true,
        (false, true) => false,
    })
}

fn runs_python(spec: &JobSpec, main: Option<&Input>, steps: &Steps) -> Result<bool> {
    // A stray file at the top of a home folder is not meant for every notebook that its owner starts.
    let is_projects_notebook = spec.notebook == Some(true) && non_blank(&spec.folder).is_some();
    if is_projects_notebook || matches!(steps.launch, Launch::Python(_)) {
        return Ok(true);
    }
    if spec
        .command
        .iter()
        .chain(&spec.build)
        .any(|line| STARTS_PYTHON.is_match(line))
    {
        return Ok(true);
    }
    match main {
        Some(main) if spec.has_batch_options() || Kind::of(main)? == Some(Kind::Script) => {
            Ok(STARTS_PYTHON.is_match(&main.text()?))
        }
        _ => Ok(false),
    }
}
