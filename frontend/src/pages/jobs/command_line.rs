//! The form that starts a job, as a line for a shell.

use axum::response::{IntoResponse, Response};

use skep_api::PublicUrl;
use skep_engine::Error;
use skep_model::JobSpec;

use crate::web::forms::Typed;
use crate::web::session::Posted;

fn line(words: impl IntoIterator<Item = String>) -> skep_engine::Result<String> {
    let quote = |word: String| match word
        .split_once('=')
        .filter(|(flag, _)| flag.starts_with("--"))
    {
        Some((flag, value)) => shlex::try_quote(value).map(|value| format!("{flag}={value}")),
        None => shlex::try_quote(&word).map(String::from),
    };
    let words: Result<Vec<_>, _> = words.into_iter().map(quote).collect();
    Ok(words
        .map_err(|_| Error::invalid("A command cannot hold a NUL character."))?
        .join(" "))
}

/// What it asks for, as people would type it.
pub(crate) fn settings(spec: &JobSpec) -> String {
    skep(spec, &[])
        .unwrap_or_default()
        .trim_start_matches("skep run")
        .trim()
        .to_owned()
}

fn flags(spec: &JobSpec) -> Vec<String> {
    let mut flags = spec.flags();
    if let Some(repeats) = spec.scaling.as_ref().and_then(|study| study.repeats) {
        flags.push(format!("--repeats={repeats}"));
    }
    flags
}

/// `chosen` are files and folders, as they were picked.
fn skep(spec: &JobSpec, chosen: &[&str]) -> skep_engine::Result<String> {
    let start = [
        "skep",
        if spec.scaling.is_some() {
            "scale"
        } else {
            "run"
        },
    ]
    .map(String::from);
    let files = chosen.iter().map(|name| {
        if name.starts_with('-') {
            format!("./{name}")
        } else {
            name.to_string()
        }
    });
    let args = spec
        .args
        .iter()
        .flat_map(|args| ["--".into()].into_iter().chain(args.clone()));
    line(
        start
            .into_iter()
            .chain(files)
            .chain(flags(spec))
            .chain(args),
    )
}

/// `files` are by their paths in the job, which on disk are beneath `folder`.
fn curl(site: &str, spec: &JobSpec, folder: &str, files: &[&str]) -> skep_engine::Result<String> {
    let quoted = |path: &str| format!("\"{}\"", path.replace('\\', "\\\\").replace('"', "\\\""));
    let part = |path: &&str| match folder {
        _ if path.ends_with(skep_model::FOLDER_MARK) => {
            format!("file=@/dev/null;filename={}", quoted(path))
        }
        "" if path
            .chars()
            .all(|c| c.is_alphanumeric() || "._-".contains(c)) =>
        {
            format!("file=@{path}")
        }
        _ => format!(
            "file=@{};filename={}",
            quoted(&format!("{folder}{path}")),
            quoted(path)
        ),
    };
    let spec = [
        "--form-string".into(),
        format!(
            "spec={}",
            serde_json::to_string(spec).map_err(Error::internal)?
        ),
    ];
    let parts = files.iter().map(part).flat_map(|part| ["-F".into(), part]);
    let rest = line(
        spec.into_iter()
            .chain(parts)
            .chain([format!("{site}/api/v1/jobs")]),
    )?;
    Ok(format!(
        "curl -H \"Authorization: Bearer $SKEP_TOKEN\" {rest}"
    ))
}

/// Beside the form's own fields, `chosen` and `files` each have a name on each line. A folder's ends in a slash.
pub(crate) async fn write(PublicUrl(site): PublicUrl, Posted(_, typed): Posted<Typed>) -> Response {
    let [chosen, files] =
        ["chosen", "files"].map(|name| typed.get(name).lines().collect::<Vec<_>>());
    let written = typed.to_spec().and_then(|mut spec| {
        // As when the form itself is sent.
        spec.main = spec.main.or((files.len() > 1).then(String::new));
        match chosen[..] {
            _ if typed.get("as") == "skep" => skep(&spec, &chosen),
            [folder] if folder.ends_with('/') => curl(&site, &spec, folder, &files),
            _ => curl(&site, &spec, "", &files),
        }
    });
    written.map_err(crate::web::page::problem).into_response()
}
