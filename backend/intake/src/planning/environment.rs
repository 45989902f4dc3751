//! Decides which software environment a job asks for.

use std::sync::LazyLock;

use regex_lite::Regex;
use skep_model::{JobSpec, Launch, WantedEnvironment};

use super::launch::Steps;
use super::non_blank;
use crate::environment::{Format, NO_ENVIRONMENT, names_a_file, own_files, read_recipe};
use crate::error::{Result, refuse};
use crate::project::{Kind, Project};
use crate::{Cluster, Input, Prepared, Refusal};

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

/// Chooses the environment of a job whose steps are known.
pub(super) struct Chooser<'a> {
    pub spec: &'a JobSpec,
    pub cluster: &'a Cluster,
    pub main: Option<&'a Input>,
    pub steps: &'a Steps,
}

impl Chooser<'_> {
    pub fn choose(&self, prepared: &Prepared) -> Result<Choice> {
        let inputs = match &prepared.place {
            Some(place) => &place.environment_files,
            None => &prepared.inputs,
        };
        match non_blank(&self.spec.environment).map(str::trim) {
            Some(text) if text.eq_ignore_ascii_case(NO_ENVIRONMENT) => Ok(Choice::default()),
            Some(text) if names_a_file(text) => {
                described_by(Project::new(inputs).find("environment", text)?, inputs)
            }
            Some(name) => Ok(Choice {
                wanted: Some(WantedEnvironment::Named(name.to_owned())),
                ..Choice::default()
            }),
            None => self.choose_own_file(inputs),
        }
    }

    fn choose_own_file(&self, inputs: &[Input]) -> Result<Choice> {
        let mut files = self.nearest_own_files(inputs);
        if self.lacks_micromamba() {
            files.sort_by_key(|file| is_condas(file));
        }
        let [file, others @ ..] = &files[..] else {
            return Ok(Choice::default());
        };

        if let Some(reason) = self.reason_to_pass_over(file)? {
            let note = format!(
                "{reason}, so \"{}\" is not installed. To ask for it, give it as \"environment\".",
                file.path
            );
            // A home folder's file is nothing to remark on with every command that runs there.
            let notes = if self.spec.works_in_place() {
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

    /// Looks from the main file's folder upwards, and then from the working folder.
    fn nearest_own_files<'a>(&self, inputs: &'a [Input]) -> Vec<&'a Input> {
        let starts = self
            .main
            .map(|main| main.path.parent())
            .into_iter()
            .chain([self.steps.root.as_str()]);
        let folders = starts.flat_map(folder_and_those_above).chain([""]);
        folders
            .map(|folder| own_files(inputs, folder))
            .find(|files| !files.is_empty())
            .unwrap_or_default()
    }

    /// Nothing is known of a cluster that has no nodes of its own yet.
    fn lacks_micromamba(&self) -> bool {
        let nodes = &self.cluster.view.nodes;
        let mut tools = nodes.iter().filter_map(|node| node.environments.as_ref());
        !nodes.is_empty() && !tools.any(|tools| tools.builds_with_micromamba)
    }

    /// A compiled project often carries a `requirements.txt` for its plots or its manual, and its
    /// runs should not wait for those. An `environment.yml` may well hold its libraries.
    fn reason_to_pass_over(&self, file: &Input) -> Result<Option<&'static str>> {
        const NO_PYTHON: &str = "This job does not seem to run Python";
        if self.runs_python()? {
            return Ok(None);
        }
        let steps = self.steps;
        let is_compiled = steps.build.is_some()
            || steps.self_building_script.is_some()
            || steps.mpi_hints.program.is_some();
        if !is_compiled {
            // The command may be one that a package installs, but a folder in a home runs all kinds.
            return Ok(self.spec.works_in_place().then_some(NO_PYTHON));
        }
        if !is_condas(file) {
            return Ok(Some(NO_PYTHON));
        }
        Ok(self.lacks_micromamba().then_some("No node has micromamba"))
    }

    fn runs_python(&self) -> Result<bool> {
        let mut own_lines = self.spec.command.iter().chain(&self.spec.build);
        if matches!(self.steps.launch, Launch::Python(_))
            || self.spec.is_projects_notebook()
            || own_lines.any(|line| STARTS_PYTHON.is_match(line))
        {
            return Ok(true);
        }
        let Some(main) = self.main else {
            return Ok(false);
        };
        let is_script = self.spec.has_batch_options() || Kind::of(main)? == Some(Kind::Script);
        Ok(is_script && STARTS_PYTHON.is_match(&main.text()?))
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

fn is_condas(file: &Input) -> bool {
    Format::of(&file.path) == Some(Format::Conda)
}

/// The top is left out.
fn folder_and_those_above(folder: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(folder), |folder| Some(folder.rsplit_once('/')?.0))
        .filter(|folder| !folder.is_empty())
}
