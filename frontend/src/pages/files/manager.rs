//! The file manager's page, for a home folder and for a job's files.

use std::collections::BTreeMap;

use askama::Template;
use axum::extract::State;
use skep_engine::{Engine, Error};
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
    pub path: String,
    /// The number of entries on earlier pages.
    skip: usize,
}

impl FilesQuery {
    /// Returns the path without slashes at its ends. The top folder's path is empty.
    fn plain_path(&self) -> &str {
        match self.path.trim_matches('/') {
            "." => "",
            path => path,
        }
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
    size: u64,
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
        let page = match &self.source {
            Source::Home(_) => "/files".into(),
            Source::Job(job) => format!("/jobs/{}/files", job.id),
        };
        url_with_query(&page, &[("path", path)])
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
    let home = engine.homes.summary(&visitor.user).await?;
    let listing = list_home(engine, &visitor.user, path, query.skip).await?;
    Ok(form_error.respond(&FilesPage {
        visitor,
        source: Source::Home(home),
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
        path,
        listing,
        skipped: query.skip,
        form_error: &FormError::NONE,
    }))
}

async fn list_home(engine: &Engine, user: &User, path: &str, skip: usize) -> Result<Listing> {
    if let Some(file) = engine.homes.first_file(user, path).await?
        && file.path.as_str() == path
    {
        let content = engine.homes.open(user, path, &Preview::wanted()).await?;
        let preview = Preview::of(&file.path, content).await?;
        return Ok(Listing::File {
            preview,
            size: file.size,
        });
    }

    let skip = skip.try_into().unwrap_or(u32::MAX);
    let found = engine
        .homes
        .entries(user, path, skip, ENTRIES_PER_PAGE as u32)
        .await?;
    let total = found.first().map_or(0, |entry| entry.folder_entries);
    let entries = found
        .into_iter()
        .map(|entry| FolderItem {
            path: child_path(path, &entry.name),
            is_folder: entry.is_folder,
            size: entry.size,
            modified_at: Some(entry.modified_at),
            origin: None,
        })
        .collect();
    Ok(Listing::Folder { entries, total })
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
        entry.size += file.size;
        entry.modified_at = entry.modified_at.max(file.modified_at);
        entry.origin = entry.origin.max(Some(file.origin));
    }
    entries.into_values().collect()
}
