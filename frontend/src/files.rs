//! The file manager, for a home folder and for a job's files.

use std::collections::BTreeMap;

use askama::Template;
use axum::extract::{Path, Query, State};
use skep_engine::{Engine, Error, Expected};
use skep_model::{FOLDER_MARK, FileOrigin, FilePath, JobId, Timestamp, User};
use skep_protocol::rest::{Home, Job, Move, SaveResults, Unpack};

use crate::editor::put_text;
use crate::jobs::job_id;
use crate::page::{self, Complaint, Result, address, see};
use crate::preview::Preview;
use crate::visitor::{Posted, Visitor};

const ENTRIES_SHOWN: usize = 500;

#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub(crate) struct Place {
    path: String,
    /// How many entries earlier pages have.
    skip: usize,
}

enum Store {
    Home(Home),
    Job(Box<Job>),
}

/// A file, or a folder with all that is beneath it.
#[derive(Default)]
struct Entry {
    path: String,
    is_folder: bool,
    size: u64,
    modified_at: Option<Timestamp>,
    origin: Option<FileOrigin>,
}

impl Entry {
    fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    fn is_archive(&self) -> bool {
        !self.is_folder
            && [".zip", ".tar", ".tar.gz", ".tgz"]
                .iter()
                .any(|ending| self.path.to_lowercase().ends_with(ending))
    }
}

#[derive(Template)]
#[template(path = "files.html")]
struct FilesPage<'a> {
    visitor: Visitor,
    store: Store,
    path: String,
    entries: Vec<Entry>,
    /// The `skip` of the next page.
    next: Option<usize>,
    /// If `path` is a file, with its size.
    preview: Option<(Preview, u64)>,
    complaint: &'a Complaint,
}

/// What lies directly in `folder`, folders first. The entries that come in are all files.
fn level(folder: &str, files: impl Iterator<Item = (FilePath, Entry)>) -> Vec<Entry> {
    let mut entries: BTreeMap<_, Entry> = BTreeMap::new();
    for (path, file) in files {
        let Some(rest) = path.beneath(folder).filter(|rest| *rest != FOLDER_MARK) else {
            continue;
        };
        let own = &path.as_str()
            [..path.as_str().len() - rest.len() + rest.find('/').unwrap_or(rest.len())];
        let is_folder = rest.contains('/');
        let entry = entries
            .entry((!is_folder, own.to_lowercase(), own.to_owned()))
            .or_default();
        let (size, modified_at) = (
            entry.size + file.size,
            entry.modified_at.max(file.modified_at),
        );
        *entry = Entry {
            path: own.into(),
            is_folder,
            size,
            modified_at,
            origin: entry.origin.max(file.origin),
        };
    }
    entries.into_values().collect()
}

impl FilesPage<'_> {
    fn api(&self) -> String {
        match &self.store {
            Store::Home(_) => "/api/v1/home".into(),
            Store::Job(job) => format!("/api/v1/jobs/{}", job.id),
        }
    }

    fn link(&self, path: &str) -> String {
        match &self.store {
            Store::Home(_) => address("/files", &[("path", path)]),
            Store::Job(job) => address(&format!("/jobs/{}/files", job.id), &[("path", path)]),
        }
    }

    /// Each folder on the way here, and this place itself: its name and its path.
    fn trail(&self) -> Vec<(&str, &str)> {
        let ends = self
            .path
            .match_indices('/')
            .map(|(end, _)| end)
            .chain([self.path.len()])
            .filter(|&end| end > 0);
        ends.map(|end| &self.path[..end])
            .map(|path| (path.rsplit('/').next().unwrap_or_default(), path))
            .collect()
    }

    /// The folder itself, or the one that has the file.
    fn folder(&self) -> &str {
        let folder = if self.preview.is_some() {
            self.path.rsplit_once('/').map_or("", |(folder, _)| folder)
        } else {
            &self.path
        };
        if folder.is_empty() { "." } else { folder }
    }
}

/// One page of a folder's entries, or else the start of a file and its size.
enum Listing {
    Folder(Vec<Entry>),
    File(Preview, u64),
}

/// Both listings have one entry more than a page shows, if there are more.
async fn listing_at_home(engine: &Engine, user: &User, path: &str, skip: usize) -> Result<Listing> {
    if let Some(file) = engine.first_in_home(user, path).await?
        && file.path.as_str() == path
    {
        let content = engine
            .open_home_file(user, path, &Preview::wanted())
            .await?;
        return Ok(Listing::File(
            Preview::of(&file.path, content).await?,
            file.size,
        ));
    }
    let entries = engine
        .home_entries(
            user,
            path,
            skip.try_into().unwrap_or(u32::MAX),
            ENTRIES_SHOWN as u32 + 1,
        )
        .await?;
    let entries = entries.into_iter().map(|entry| Entry {
        path: format!("{path}/{}", entry.name)
            .trim_start_matches('/')
            .into(),
        is_folder: entry.is_folder,
        size: entry.size,
        modified_at: Some(entry.modified_at),
        origin: None,
    });
    Ok(Listing::Folder(entries.collect()))
}

async fn listing_of_job(
    engine: &Engine,
    user: &User,
    id: JobId,
    path: &str,
    skip: usize,
) -> Result<Listing> {
    let files = engine.files(user, id).await?;
    if let Some(file) = files.iter().find(|file| file.path.as_str() == path) {
        let content = engine.open_file(user, id, path, &Preview::wanted()).await?;
        return Ok(Listing::File(
            Preview::of(&file.path, content).await?,
            file.size,
        ));
    }
    let files = files.into_iter().map(|file| {
        (
            file.path,
            Entry {
                size: file.size,
                origin: Some(file.origin),
                modified_at: file.modified_at,
                ..Entry::default()
            },
        )
    });
    let entries = level(path, files);
    if entries.is_empty() && !path.is_empty() {
        return Err(Error::NotFound(format!("\"{path}\" in this job")).into());
    }
    Ok(Listing::Folder(
        entries
            .into_iter()
            .skip(skip)
            .take(ENTRIES_SHOWN + 1)
            .collect(),
    ))
}

async fn files_page(
    engine: &Engine,
    visitor: Visitor,
    job: Option<JobId>,
    place: Place,
    complaint: &Complaint,
) -> Result {
    let user = &visitor.user;
    let path = match place.path.trim_matches('/') {
        "." => "",
        path => path,
    };
    let (store, listing) = match job {
        None => (
            Store::Home(engine.home(user).await?),
            listing_at_home(engine, user, path, place.skip).await?,
        ),
        Some(id) => (
            Store::Job(engine.job(user, id).await?.into()),
            listing_of_job(engine, user, id, path, place.skip).await?,
        ),
    };
    let (mut entries, preview) = match listing {
        Listing::Folder(entries) => (entries, None),
        Listing::File(preview, size) => (Vec::new(), Some((preview, size))),
    };
    let next = (entries.len() > ENTRIES_SHOWN).then(|| place.skip + ENTRIES_SHOWN);
    entries.truncate(ENTRIES_SHOWN);
    Ok(complaint.respond(&FilesPage {
        path: path.into(),
        visitor,
        store,
        entries,
        next,
        preview,
        complaint,
    }))
}

pub(crate) async fn at_home(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(place): Query<Place>,
) -> Result {
    files_page(&engine, visitor, None, place, &Complaint::default()).await
}

pub(crate) async fn of_job(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(id): Path<String>,
    Query(place): Query<Place>,
) -> Result {
    files_page(
        &engine,
        visitor,
        Some(job_id(&id)?),
        place,
        &Complaint::default(),
    )
    .await
}

pub(crate) async fn save_results(
    State(engine): State<Engine>,
    Path(id): Path<String>,
    Posted(visitor, _): Posted,
) -> Result {
    let saved = engine
        .save_results(&visitor.user, job_id(&id)?, SaveResults::default())
        .await?;
    Ok(see(&address(
        "/files",
        &[("path", if saved.files == 0 { "" } else { &saved.path })],
    )))
}

async fn carry_out(
    engine: &Engine,
    user: &User,
    folder: &str,
    fields: &[(String, String)],
) -> skep_engine::Result<()> {
    let values = |name: &'static str| {
        fields
            .iter()
            .filter(move |(key, _)| key == name)
            .map(|(_, value)| value.clone())
    };
    let answer = values("answer")
        .next()
        .unwrap_or_default()
        .trim()
        .to_owned();
    let here = |name: &str| {
        format!("{folder}/{name}")
            .trim_start_matches('/')
            .to_owned()
    };
    if let Some(from) = values("rename").next() {
        engine
            .move_in_home(
                user,
                Move {
                    from,
                    to: here(&answer),
                    replace: false,
                },
            )
            .await?;
    } else if let Some(path) = values("unpack").next() {
        engine
            .unpack_in_home(
                user,
                Unpack {
                    path,
                    to: None,
                    replace: false,
                },
            )
            .await?;
    }
    match values("action").next().as_deref() {
        Some("folder") => {
            put_text(
                engine,
                user,
                &here(&format!("{answer}/{FOLDER_MARK}")),
                "",
                Expected::Anything,
            )
            .await?
        }
        Some("move") => {
            for from in values("path") {
                let to = format!("{}/", answer.trim_matches('/'));
                engine
                    .move_in_home(
                        user,
                        Move {
                            from,
                            to,
                            replace: false,
                        },
                    )
                    .await?;
            }
        }
        Some("delete") => {
            for path in values("path") {
                engine.delete_from_home(user, &path).await?;
            }
        }
        _ => {}
    }
    Ok(())
}

pub(crate) async fn act(
    State(engine): State<Engine>,
    Query(place): Query<Place>,
    Posted(visitor, fields): Posted<Vec<(String, String)>>,
) -> Result {
    let (user, folder) = (&visitor.user, place.path.trim_matches('/'));
    let done = carry_out(&engine, user, folder, &fields).await;
    // A folder would otherwise vanish with its last file, from under the one who is looking at it.
    if matches!(
        engine.first_in_home(user, folder).await,
        Err(Error::NotFound(_))
    ) {
        let mark = format!("{folder}/{FOLDER_MARK}");
        if put_text(&engine, user, &mark, "", Expected::Anything)
            .await
            .is_err()
            && done.is_ok()
        {
            // The disk is full, which is no reason to say that the deletion failed.
            return Ok(see("/files"));
        }
    }
    match done {
        Ok(()) => Ok(see(&address("/files", &[("path", folder)]))),
        Err(error) => files_page(&engine, visitor, None, place, &Complaint::about(error)).await,
    }
}
