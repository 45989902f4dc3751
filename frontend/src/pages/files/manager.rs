//! The file manager's page, for a home folder, a group's folder and a job's files.

use std::collections::BTreeMap;

use askama::Template;
use axum::extract::State;
use skep_engine::{Engine, Error, HomeEntry, HomeEntryKind};
use skep_model::home::{path_in_group, split_group};
use skep_model::{FOLDER_MARK, FileOrigin, JobId, Timestamp, User};
use skep_protocol::rest::{File, Home, Job};

use super::preview::Preview;
use crate::web::error::FormError;
use crate::web::extract::{Path, Query, parse_job_id};
use crate::web::page::{self, Result, url_with_query};
use crate::web::pager::{Pager, Position};
use crate::web::session::Visitor;

const ENTRIES_PER_PAGE: usize = 500;
const ARCHIVE_EXTENSIONS: [&str; 4] = [".zip", ".tar", ".tar.gz", ".tgz"];

#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub(super) struct FilesQuery {
    path: String,
    /// The group whose folder is shown. The path may name it too, as in `/groups/NAME/sub`.
    group: Option<String>,
    /// The number of entries on earlier pages.
    skip: usize,
}

impl FilesQuery {
    /// Returns the path without slashes at its ends. The top folder's path is empty.
    pub fn plain_path(&self) -> &str {
        match split_group(&self.path).1.trim_matches('/') {
            "." => "",
            path => path,
        }
    }

    pub fn group(&self) -> Option<&str> {
        self.group.as_deref().or(split_group(&self.path).0)
    }

    /// Returns a path of the shown home folder or group's folder in the form that the engine takes.
    pub fn typed(&self, path: &str) -> String {
        path_in_group(self.group(), path)
    }

    pub fn url(&self) -> String {
        folder_url(self.group(), self.plain_path())
    }
}

fn folder_url(group: Option<&str>, path: &str) -> String {
    match group {
        Some(group) => url_with_query("/files", &[("group", group), ("path", path)]),
        None => url_with_query("/files", &[("path", path)]),
    }
}

/// The place that the shown files belong to.
enum Source {
    Home(Home),
    Job(Box<Job>),
}

/// A file, or a folder with all that is beneath it.
#[derive(Default)]
struct FolderItem {
    path: String,
    is_folder: bool,
    /// This is `None` for a folder that is too large to sum up, and for what is no file.
    size: Option<u64>,
    modified_at: Option<Timestamp>,
    origin: Option<FileOrigin>,
}

impl FolderItem {
    fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    fn is_archive(&self) -> bool {
        let path = self.path.to_lowercase();
        !self.is_folder
            && ARCHIVE_EXTENSIONS
                .iter()
                .any(|extension| path.ends_with(extension))
    }
}

/// The thing that lies at the requested path.
enum Listing {
    /// `entries` are those of one page, and `total` counts those of all pages.
    Folder {
        entries: Vec<FolderItem>,
        total: u64,
    },
    File {
        preview: Preview,
        size: u64,
    },
}

#[derive(Template)]
#[template(path = "files/files.html")]
struct FilesPage<'a> {
    visitor: Visitor,
    source: Source,
    group: Option<&'a str>,
    path: &'a str,
    listing: Listing,
    skipped: usize,
    form_error: &'a FormError,
}

/// One step of the path in the page's heading.
struct Breadcrumb<'a> {
    name: &'a str,
    path: &'a str,
}

impl FilesPage<'_> {
    fn is_home(&self) -> bool {
        matches!(self.source, Source::Home(_))
    }

    fn api_url(&self) -> String {
        match &self.source {
            Source::Home(_) => "/api/v1/home".into(),
            Source::Job(job) => format!("/api/v1/jobs/{}", job.id),
        }
    }

    fn link(&self, path: &str) -> String {
        match &self.source {
            Source::Home(_) => folder_url(self.group, path),
            Source::Job(job) => {
                url_with_query(&format!("/jobs/{}/files", job.id), &[("path", path)])
            }
        }
    }

    /// Returns what an API's URL needs after `separator` to reach the shown group's folder.
    fn group_query(&self, separator: &str) -> String {
        self.group
            .map_or_else(String::new, |group| format!("{separator}group={group}"))
    }

    /// Returns a path as a job's spec and the editor would name it.
    fn typed(&self, path: &str) -> String {
        path_in_group(self.group, path)
    }

    fn pager(&self, entries: &[FolderItem], total: &u64) -> Pager {
        let position = Position {
            skipped: self.skipped as u64,
            page_size: ENTRIES_PER_PAGE as u64,
            shown: entries.len(),
            total: *total,
        };
        Pager::new(position, "item", |skipped| {
            format!("{}&skip={skipped}", self.link(self.path))
        })
    }

    /// Returns each folder on the way to the shown path, and then that path itself.
    fn breadcrumbs(&self) -> Vec<Breadcrumb<'_>> {
        let slashes = self.path.match_indices('/').map(|(index, _)| index);
        let mut breadcrumbs = Vec::new();
        for end in slashes.chain([self.path.len()]).filter(|&end| end > 0) {
            let path = &self.path[..end];
            let name = path.rsplit('/').next().unwrap_or_default();
            breadcrumbs.push(Breadcrumb { name, path });
        }
        breadcrumbs
    }

    /// Returns the shown folder's path as a job's spec would name it.
    fn folder(&self) -> &str {
        if self.path.is_empty() { "." } else { self.path }
    }
}

pub(super) async fn show_home(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(query): Query<FilesQuery>,
) -> Result {
    home_page(&engine, visitor, &query, &FormError::NONE).await
}

pub(super) async fn home_page(
    engine: &Engine,
    visitor: Visitor,
    query: &FilesQuery,
    form_error: &FormError,
) -> Result {
    let path = query.plain_path();
    let home = engine
        .homes
        .summary(&visitor.user, &query.typed(""))
        .await?;
    let listing = list_home(engine, &visitor.user, query).await?;
    Ok(form_error.respond(&FilesPage {
        visitor,
        source: Source::Home(home),
        group: query.group(),
        path,
        listing,
        skipped: query.skip,
        form_error,
    }))
}

pub(super) async fn show_job(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(id): Path<String>,
    Query(query): Query<FilesQuery>,
) -> Result {
    let id = parse_job_id(&id)?;
    let path = query.plain_path();
    let job = engine.jobs.lookup.get(&visitor.user, id).await?;
    let listing = list_job(&engine, &visitor.user, id, path, query.skip).await?;
    Ok(page::html(&FilesPage {
        visitor,
        source: Source::Job(job.into()),
        group: None,
        path,
        listing,
        skipped: query.skip,
        form_error: &FormError::NONE,
    }))
}

async fn list_home(engine: &Engine, user: &User, query: &FilesQuery) -> Result<Listing> {
    let path = query.plain_path();
    let typed = query.typed(path);
    if engine.homes.entry(user, &typed).await?.kind != HomeEntryKind::Folder {
        let content = engine
            .homes
            .preview(user, &typed, &Preview::wanted())
            .await?;
        let size = content.served.size;
        let name = path
            .rsplit('/')
            .next()
            .unwrap_or(path)
            .parse()
            .map_err(Error::Invalid)?;
        return Ok(Listing::File {
            preview: Preview::of(&name, content).await?,
            size,
        });
    }

    let page = engine
        .homes
        .entries(user, &typed, query.skip, ENTRIES_PER_PAGE)
        .await?;
    let item = |entry: HomeEntry| FolderItem {
        path: child_path(path, &entry.name),
        is_folder: entry.kind == HomeEntryKind::Folder,
        size: entry.size,
        modified_at: Some(entry.modified_at),
        origin: None,
    };
    Ok(Listing::Folder {
        entries: page.entries.into_iter().map(item).collect(),
        total: page.total,
    })
}

async fn list_job(
    engine: &Engine,
    user: &User,
    id: JobId,
    path: &str,
    skip: usize,
) -> Result<Listing> {
    let files = engine.jobs.files.list(user, id).await?;
    if let Some(file) = files.iter().find(|file| file.path.as_str() == path) {
        let content = engine
            .jobs
            .files
            .open(user, id, path, &Preview::wanted())
            .await?;
        let preview = Preview::of(&file.path, content).await?;
        return Ok(Listing::File {
            preview,
            size: file.size,
        });
    }

    let entries = entries_in(path, &files);
    if entries.is_empty() && !path.is_empty() {
        return Err(Error::NotFound(format!("\"{path}\" in this job")).into());
    }
    Ok(Listing::Folder {
        total: entries.len() as u64,
        entries: entries
            .into_iter()
            .skip(skip)
            .take(ENTRIES_PER_PAGE)
            .collect(),
    })
}

pub(super) fn child_path(folder: &str, name: &str) -> String {
    format!("{folder}/{name}")
        .trim_start_matches('/')
        .to_owned()
}

/// Returns what lies directly in `folder`, with folders first. Each folder sums up its files.
fn entries_in(folder: &str, files: &[File]) -> Vec<FolderItem> {
    let mut entries: BTreeMap<_, FolderItem> = BTreeMap::new();
    for file in files {
        let Some(rest) = file
            .path
            .beneath(folder)
            .filter(|rest| *rest != FOLDER_MARK)
        else {
            continue;
        };
        let is_folder = rest.contains('/');
        let path = child_path(folder, rest.split('/').next().unwrap_or(rest));

        let sort_key = (!is_folder, path.to_lowercase(), path.clone());
        let entry = entries.entry(sort_key).or_insert_with(|| FolderItem {
            path,
            is_folder,
            ..FolderItem::default()
        });
        *entry.size.get_or_insert(0) += file.size;
        entry.modified_at = entry.modified_at.max(file.modified_at);
        entry.origin = entry.origin.max(Some(file.origin));
    }
    entries.into_values().collect()
}
