//! Writes the form that starts a job as a `skep` or `curl` command.

use std::borrow::Cow;

use axum::response::IntoResponse;
use serde::Deserialize;
use skep_api::PublicUrl;
use skep_engine::{Error, Result};
use skep_model::{FOLDER_MARK, JobSpec};

use super::submit::spec_with_files;
use crate::web::error::problem;
use crate::web::forms::{FormBody, PostedBody};
use crate::web::page;

/// The fields that the page's script sends beside those of the job's form.
#[derive(Default, Deserialize)]
#[serde(default)]
struct CommandForm {
    /// This is `skep` or `curl`.
    #[serde(rename = "as")]
    program: String,
    /// The files and folders as they were picked, one on each line. A folder ends in a slash.
    chosen: String,
    /// The path that each file has in the job, one on each line.
    files: String,
}

pub(super) async fn write(
    PublicUrl(site): PublicUrl,
    PostedBody(_, body): PostedBody,
) -> page::Result {
    Ok(command_for(&site, &body).map_err(problem).into_response())
}

fn command_for(site: &str, body: &FormBody) -> Result<String> {
    let form: CommandForm = body.read()?;
    let chosen: Vec<&str> = form.chosen.lines().collect();
    let files: Vec<&str> = form.files.lines().collect();
    let spec = spec_with_files(&body.read()?, files.len())?;

    if form.program == "skep" {
        return skep_command(&spec, &chosen);
    }
    let folder = match chosen[..] {
        [folder] if folder.ends_with('/') => folder,
        _ => "",
    };
    curl_command(site, &spec, folder, &files)
}

/// Returns what a spec asks for, as the flags that people would type.
pub(crate) fn settings(spec: &JobSpec) -> String {
    let command = skep_command(spec, &[]).unwrap_or_default();
    command.trim_start_matches("skep run").trim().to_owned()
}

fn skep_command(spec: &JobSpec, chosen: &[&str]) -> Result<String> {
    let subcommand = if spec.scaling.is_some() {
        "scale"
    } else {
        "run"
    };
    let mut words = vec!["skep".to_owned(), subcommand.to_owned()];

    for name in chosen {
        // A name that begins with a dash would be taken for a flag.
        let prefix = if name.starts_with('-') { "./" } else { "" };
        words.push(format!("{prefix}{name}"));
    }

    words.extend(spec.flags());
    if let Some(repeats) = spec.scaling.as_ref().and_then(|study| study.repeats) {
        words.push(format!("--repeats={repeats}"));
    }
    if spec
        .scaling
        .as_ref()
        .is_some_and(|study| study.weak == Some(true))
    {
        words.push("--weak".into());
    }
    if let Some(args) = &spec.args {
        words.push("--".into());
        words.extend_from_slice(args);
    }
    shell_line(&words)
}

/// `files` are the paths in the job. On the user's disk, they lie beneath `folder`.
fn curl_command(site: &str, spec: &JobSpec, folder: &str, files: &[&str]) -> Result<String> {
    let spec_json = serde_json::to_string(spec).map_err(Error::internal)?;
    let mut words = vec!["--form-string".to_owned(), format!("spec={spec_json}")];
    for path in files {
        words.push("-F".into());
        words.push(curl_file_part(folder, path));
    }
    words.push(format!("{site}/api/v1/jobs"));

    let arguments = shell_line(&words)?;
    Ok(format!(
        "curl -H \"Authorization: Bearer $SKEP_TOKEN\" {arguments}"
    ))
}

fn curl_file_part(folder: &str, path: &str) -> String {
    let quote = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
    let is_plain_name = path
        .chars()
        .all(|c| c.is_alphanumeric() || "._-".contains(c));

    if path.ends_with(FOLDER_MARK) {
        format!("file=@/dev/null;filename={}", quote(path))
    } else if folder.is_empty() && is_plain_name {
        format!("file=@{path}")
    } else {
        let on_disk = format!("{folder}{path}");
        format!("file=@{};filename={}", quote(&on_disk), quote(path))
    }
}

/// Joins words for a shell. In `--flag=value`, only the value is quoted.
fn shell_line(words: &[String]) -> Result<String> {
    let mut quoted = Vec::new();
    for word in words {
        match word.split_once('=') {
            Some((flag, value)) if flag.starts_with("--") => {
                quoted.push(format!("{flag}={}", shell_quote(value)?));
            }
            _ => quoted.push(shell_quote(word)?.into_owned()),
        }
    }
    Ok(quoted.join(" "))
}

fn shell_quote(word: &str) -> Result<Cow<'_, str>> {
    shlex::try_quote(word).map_err(|_| Error::invalid("A command cannot hold a NUL character."))
}
