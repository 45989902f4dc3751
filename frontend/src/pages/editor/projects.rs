//! Lists and creates projects. A project is a folder with source code in the user's home folder.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use askama::Template;
use axum::extract::State;
use skep_engine::{Engine, Error, Expected, HomeEntryKind};
use skep_model::home::path_in_group;
use skep_model::{FilePath, Timestamp, User};

use super::editor_url;
use crate::pages::courses::workbench::is_above_assignments;
use crate::pages::files::put_text;
use crate::pages::jobs::submit::HELLO_SOURCE;
use crate::web::error::FormError;
use crate::web::extract::{Path, parse_job_id};
use crate::web::forms::{Posted, parse};
use crate::web::page::{Result, redirect};
use crate::web::session::Visitor;

const PROJECTS_SHOWN: usize = 30;
const MAX_ENTRIES_SEARCHED: usize = 5000;
const SOURCE_EXTENSIONS: [&str; 12] = [
    "c", "cc", "cpp", "cxx", "cu", "f", "f90", "f95", "f08", "py", "pbs", "sh",
];
/// A folder with one of these names is part of the project around it.
const PROJECT_SUBFOLDERS: [&str; 5] = ["src", "source", "include", "inc", "lib"];

/// The file that a new project begins with.
struct Starter {
    language: &'static str,
    file: &'static str,
    source: &'static str,
}

const STARTERS: [Starter; 4] = [
    Starter {
        language: "C",
        file: "main.c",
        source: HELLO_SOURCE,
    },
    Starter {
        language: "C++",
        file: "main.cpp",
        source: include_str!("../../../../examples/starters/main.cpp"),
    },
    Starter {
        language: "Fortran",
        file: "main.f90",
        source: include_str!("../../../../examples/starters/main.f90"),
    },
    Starter {
        language: "Python",
        file: "main.py",
        source: include_str!("../../../../examples/starters/main.py"),
    },
];

fn is_source(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, extension)| {
        SOURCE_EXTENSIONS.contains(&extension.to_lowercase().as_str())
    })
}

fn is_source_or_makefile(name: &str) -> bool {
    is_source(name) || name.to_lowercase().ends_with("makefile") || name == "CMakeLists.txt"
}

/// Returns the folder of the project that a file belongs to. That is the outermost folder that has
/// a source or a makefile directly in it.
pub(super) async fn project_of<'a>(
    engine: &Engine,
    user: &User,
    group: Option<&str>,
    path: &'a FilePath,
) -> skep_engine::Result<&'a str> {
    let mut parent = None;
    for folder in path.folders() {
        let name = folder.rsplit('/').next().unwrap_or(folder).to_lowercase();
        if let Some(parent) = parent
            && PROJECT_SUBFOLDERS.contains(&name.as_str())
        {
            return Ok(parent);
        }

        let page = engine
            .homes
            .entries(user, &path_in_group(group, folder), 0, MAX_ENTRIES_SEARCHED)
            .await?;
        if page
            .entries
            .iter()
            .any(|entry| entry.kind == HomeEntryKind::File && is_source_or_makefile(&entry.name))
        {
            return Ok(folder);
        }
        parent = Some(folder);
    }
    Ok(path.folders().next().unwrap_or("."))
}

#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub(super) struct ProjectForm {
    name: String,
    language: String,
}

#[derive(Template)]
#[template(path = "editor/projects.html")]
struct ProjectsPage<'a> {
    visitor: Visitor,
    /// Each project's folder and the time of its last change, with the latest first.
    projects: Vec<(String, Timestamp)>,
    form: &'a ProjectForm,
    form_error: &'a FormError,
}

pub(super) async fn projects_page(
    engine: &Engine,
    visitor: Visitor,
    form: &ProjectForm,
    form_error: &FormError,
) -> Result {
    let mut last_changes: BTreeMap<String, Timestamp> = BTreeMap::new();
    for (path, modified_at) in engine.homes.search(&visitor.user, is_source).await? {
        // A project's sources may lie in folders within it. Each example is a project of its own,
        // and so is each assignment.
        let folder = path
            .folders()
            .find(|folder| *folder != "examples" && !is_above_assignments(folder))
            .unwrap_or(".");
        let latest = last_changes.entry(folder.to_owned()).or_insert(modified_at);
        *latest = modified_at.max(*latest);
    }

    let mut projects = Vec::from_iter(last_changes);
    projects.sort_by_key(|(_, changed_at)| Reverse(*changed_at));
    projects.truncate(PROJECTS_SHOWN);
    Ok(form_error.respond(&ProjectsPage {
        visitor,
        projects,
        form,
        form_error,
    }))
}

pub(super) async fn create(
    State(engine): State<Engine>,
    Posted(visitor, form): Posted<ProjectForm>,
) -> Result {
    match write_starter(&engine, &visitor.user, &form).await {
        Ok(folder) => Ok(redirect(&editor_url(folder, None))),
        Err(error) => projects_page(&engine, visitor, &form, &error.into()).await,
    }
}

/// Writes the first file of a new project, and returns the project's folder.
async fn write_starter<'a>(
    engine: &Engine,
    user: &User,
    form: &'a ProjectForm,
) -> skep_engine::Result<&'a str> {
    let folder =
        parse::given(&form.name).ok_or_else(|| Error::invalid("Give the project a name."))?;
    if engine.homes.entry(user, folder).await.is_ok() {
        return Err(Error::NameTaken(format!(
            "Your home folder has a \"{folder}\" already. Choose another name."
        )));
    }

    let starter = STARTERS
        .iter()
        .find(|starter| starter.language == form.language)
        .unwrap_or(&STARTERS[0]);
    let path = format!("{}/{}", folder.trim_end_matches('/'), starter.file);
    put_text(engine, user, &path, starter.source, Expected::Nothing).await?;
    Ok(folder)
}

/// Copies a job's input files to the visitor's home folder, and opens them in the editor.
pub(super) async fn edit_a_copy(
    State(engine): State<Engine>,
    Path(id): Path<String>,
    Posted(visitor, _): Posted,
) -> Result {
    let id = parse_job_id(&id)?;
    let folder = engine
        .jobs
        .files
        .copy_inputs_home(&visitor.user, id)
        .await?;
    Ok(redirect(&editor_url(&folder, Some(id))))
}
