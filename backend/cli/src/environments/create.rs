//! `skep environments create`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::bail;
use skep_client::{Client, LocalFile, TransferMeter};
use skep_protocol::rest::{Environment, EnvironmentState, NewEnvironment};
use skep_protocol::transfer::Purpose;

use super::listing::package_count;
use crate::jobs::follow::echo_log;
use crate::output::{print_json, printable};
use crate::transfer::local_files::{self, name_in_job};
use crate::transfer::send_ahead::send_ahead;

/// A word that ends like this is a file, so a typing mistake in it is not taken for a package.
const FILE_ENDINGS: [&str; 7] = [".txt", ".yml", ".yaml", ".whl", ".tar", ".gz", ".tgz"];

#[derive(clap::Args)]
pub struct Options {
    /// The environment's name. An earlier one of this name gives way once the new one is built.
    name: String,
    /// Packages such as numpy or "scipy>=1.11"; a requirements.txt or an environment.yml; wheels,
    /// or a folder of them; or an archive from conda-pack.
    #[arg(value_name = "FILE|PACKAGE", required = true)]
    contents: Vec<String>,
    /// Take the named packages from conda, and not from pip.
    #[arg(long)]
    conda: bool,
    /// Build it on a node of this queue.
    #[arg(short, long)]
    queue: Option<String>,
    /// Return at once, without following the build.
    #[arg(long)]
    no_wait: bool,
}

pub(super) async fn run(
    client: &Client,
    options: Options,
    as_json: bool,
) -> anyhow::Result<ExitCode> {
    let mut packages = Vec::new();
    let mut files = Vec::new();
    for word in options.contents {
        match files_meant_by(&word)? {
            Some(found) => files.extend(found),
            None => packages.push(word),
        }
    }

    send_ahead(client, &mut files, Purpose { for_job: true }).await?;
    let new = NewEnvironment {
        name: options.name,
        packages,
        conda: options.conda,
        queue: options.queue,
    };
    let mut environment = client
        .create_environment(&new, &files, &TransferMeter::default())
        .await?;

    if !options.no_wait
        && environment.state == EnvironmentState::Building
        && let Some(job) = environment.build_job
    {
        eprintln!(
            "skep: Job {job} builds \"{}\". It goes on if you leave with Ctrl+C.",
            new.name
        );
        let ended = echo_log(client, job).await?;
        environment = match (client.environment(environment.id).await, ended.outcome) {
            (Ok(environment), _) => environment,
            // An environment that was deleted meanwhile has only its job to say what happened.
            (Err(error), Some(outcome)) if !error.is_transient() => {
                bail!("{}", printable(&outcome.message))
            }
            (Err(error), _) => return Err(error.into()),
        };
    }

    if as_json {
        print_json(&environment)?;
    }
    eprintln!("skep: {}", printable(&verdict(&new.name, &environment)));
    Ok(match environment.state {
        EnvironmentState::Failed => ExitCode::FAILURE,
        EnvironmentState::Building | EnvironmentState::Ready => ExitCode::SUCCESS,
    })
}

/// Returns `None` if the word is a package. A folder counts only if it holds wheels, since a
/// project's own folders are often named like packages.
fn files_meant_by(word: &str) -> anyhow::Result<Option<Vec<LocalFile>>> {
    let path = Path::new(word);
    if path.is_dir() {
        let mut wheels = Vec::new();
        for entry in path.read_dir()? {
            let wheel = entry?.path();
            if wheel
                .extension()
                .is_some_and(|extension| extension == "whl")
            {
                wheels.extend(local_files::list(&wheel, name_in_job(&wheel)?.as_str())?);
            }
        }
        return Ok((!wheels.is_empty()).then_some(wheels));
    }

    let has_file_ending = FILE_ENDINGS.iter().any(|ending| word.ends_with(ending));
    // The server refuses a URL, and says why.
    let is_file = (path.is_file() && path.extension().is_some())
        || (has_file_ending && !word.contains("://"));
    if !is_file {
        return Ok(None);
    }
    Ok(Some(local_files::list(path, name_in_job(path)?.as_str())?))
}

fn verdict(name: &str, environment: &Environment) -> String {
    match (environment.state, environment.build_job) {
        (EnvironmentState::Ready, _) => format!(
            "\"{name}\" is ready, with {}. Use it with: skep run --environment {name}",
            package_count(environment)
        ),
        (EnvironmentState::Failed, _) => format!(
            "\"{name}\" was not built. {}",
            environment.failure.as_deref().unwrap_or_default()
        ),
        (EnvironmentState::Building, Some(job)) => {
            format!("\"{name}\" is being built. Follow that with: skep logs -f {job}")
        }
        (EnvironmentState::Building, None) => format!("\"{name}\" is being built."),
    }
}
