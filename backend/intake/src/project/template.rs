//! Decides what runs when a job has both a template's files and files of its own.

use skep_model::{FilePath, JobSpec};

use super::Kind;
use super::source::Source;
use crate::Input;
use crate::error::{Result, ambiguous, listed};
use crate::files::archive;

/// If the job brings a program that the template has no use for, that program becomes `main`.
/// It is for a spec whose `main` comes from the template. Returns a note for the job.
pub fn prefer_own_program(
    spec: &mut JobSpec,
    own: &[Input],
    template: &[Input],
) -> Result<Option<String>> {
    // A source with a main cannot be part of another source's program, so only commands, build
    // files and scripts can use one.
    let mut callers = [&spec.build, &spec.command]
        .into_iter()
        .flatten()
        .cloned()
        .collect::<Vec<_>>();
    let mut has_program = spec.command.is_some();
    for input in template {
        let kind = program_kind(input)?;
        has_program |= kind.is_some();
        if matches!(kind, Some(Kind::BuildFile | Kind::Script | Kind::Python)) {
            callers.push(input.text()?);
        }
    }

    let mut unused: Vec<(&FilePath, Option<Kind>)> = Vec::new();
    for input in own
        .iter()
        .filter(|input| template.iter().all(|other| other.path != input.path))
    {
        let kind = program_kind(input)?;
        let is_program = kind.is_some() || archive::has_archive_name(&input.path);
        if is_program && !callers.iter().any(|text| mentions(text, &input.path)) {
            unused.push((&input.path, kind));
        }
    }
    if unused.is_empty() || !has_program {
        return Ok(None);
    }

    if spec.command.is_some() || spec.build.is_some() {
        let names: Vec<_> = unused.iter().map(|(path, _)| path).collect();
        return Ok(Some(format!(
            "The job's build and run commands do not name {}, so that may not be what runs.",
            listed(&names)
        )));
    }

    // A script or a makefile is there to start the sources beside it.
    for preferred in [Kind::Script, Kind::BuildFile] {
        if unused.iter().any(|(_, kind)| *kind == Some(preferred)) {
            unused.retain(|(_, kind)| *kind == Some(preferred));
        }
    }
    let [(main, _)] = unused[..] else {
        return ambiguous(
            "several programs beside the template's",
            "main",
            unused.iter().map(|(path, _)| path.to_string()).collect(),
        );
    };

    spec.main = Some(main.to_string());
    spec.program = None;
    spec.root = None;
    Ok(Some(format!(
        "\"{main}\" takes the place of the template's program."
    )))
}

/// Returns the file's kind, unless it is data or a source without a main.
fn program_kind(input: &Input) -> Result<Option<Kind>> {
    Ok(match Kind::of(input)? {
        Some(Kind::Source) if !Source::read(input)?.has_main => None,
        kind => kind,
    })
}

fn mentions(text: &str, path: &FilePath) -> bool {
    let (stem, extension) = path.stem_and_extension();
    let mut words =
        text.split(|character: char| !character.is_alphanumeric() && !"_-".contains(character));
    text.contains(path.file_name())
        || text.contains(&format!("*.{extension}"))
        || words.any(|word| word == stem)
}
