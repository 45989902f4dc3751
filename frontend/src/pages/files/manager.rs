//! The file manager, for a home folder and for a job's files.

use std::collections::BTreeMap;

use askama::Template;
use axum::extract::State;
use skep_engine::{Engine, Error, Expected};
use skep_model::{FOLDER_MARK, FileOrigin, FilePath, JobId, Timestamp, User, words};
use skep_protocol::rest::{Home, Job, Move, SaveResults, Unpack};

use crate::pages::editor::project::put_text;
use crate::pages::files::preview::Preview;
use crate::pages::jobs::detail::job_id;
use crate::web::extract::{Path, Query};
use crate::web::once::see_and_say;
use crate::web::page::{self, Complaint, Result, address, see};
use crate::web::pager::{Pager, Position};
use crate::web::session::{Posted, Visitor, malformed};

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
#[template(path = "files/files.html")]
struct FilesPage<'a> {
    visitor: Visitor,
    store: Store,
    path: String,
    entries: Vec<Entry>,
    skipped: usize,
    /// How many entries the folder has, on all of its pages.
    total: u64,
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
        let size = entry.size + file.size;
        let modified_at = entry.modified_at.max(file.modified_at);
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

    fn pager(&self) -> Pager {
        let position = Position {
            skipped: self.skipped as u64,
            page_size: ENTRIES_SHOWN as u64,
            shown: self.entries.len(),
            total: self.total,
        };
        Pager::new(position, "item", |skipped| {
            format!("{}&skip={skipped}", self.link(&self.path))
        })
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

/// One page of a folder's entries and the number of all, or else the start of a file and its size.
enum Listing {
    Folder(Vec<Entry>, u64),
    File(Preview, u64),
}

async fn listing_at_home(engine: &Engine, user: &User, path: &str, skip: usize) -> Result<Listing> {
    if let Some(file) = engine.homes.first_file(user, path).await?
        && file.path.as_str() == path
    {
        let content = engine.homes.open(user, path, &Preview::wanted()).await?;
        return Ok(Listing::File(
            Preview::of(&file.path, content).await?,
            file.size,
        ));
    }
    let entries = engine
        .homes
        .entries(
            user,
            path,
            skip.try_into().unwrap_or(u32::MAX),
            ENTRIES_SHOWN as u32,
        )
        .await?;
    let total = entries.first().map_or(0, |entry| entry.folder_entries);
    let entries = entries.into_iter().map(|entry| Entry {
        path: format!("{path}/{}", entry.name)
            .trim_start_matches('/')
            .into(),
        is_folder: entry.is_folder,
        size: entry.size,
        modified_at: Some(entry.modified_at),
        origin: None,
    });
    Ok(Listing::Folder(entries.collect(), total))
}

async fn listing_of_job(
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
    let total = entries.len() as u64;
    Ok(Listing::Folder(
        entries.into_iter().skip(skip).take(ENTRIES_SHOWN).collect(),
        total,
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
            Store::Home(engine.homes.summary(user).await?),
            listing_at_home(engine, user, path, place.skip).await?,
        ),
        Some(id) => (
            Store::Job(engine.jobs.lookup.get(user, id).await?.into()),
            listing_of_job(engine, user, id, path, place.skip).await?,
        ),
    };
    let (entries, total, preview) = match listing {
        Listing::Folder(entries, total) => (entries, total, None),
        Listing::File(preview, size) => (Vec::new(), 0, Some((preview, size))),
    };
    Ok(complaint.respond(&FilesPage {
        path: path.into(),
        visitor,
        store,
        entries,
        skipped: place.skip,
        total,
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
        .jobs
        .files
        .save_results(&visitor.user, job_id(&id)?, SaveResults::default())
        .await?;
    Ok(see(&address(
        "/files",
        &[("path", if saved.files == 0 { "" } else { &saved.path })],
    )))
}

/// Returns what was done. It fails only if nothing was.
async fn carry_out(
    engine: &Engine,
    user: &User,
    folder: &str,
    fields: &[(String, String)],
) -> skep_engine::Result<String> {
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
            .homes
            .rename(
                user,
                Move {
                    from,
                    to: here(&answer),
                    replace: false,
                },
            )
            .await?;
        return Ok(format!("Renamed it to \"{answer}\"."));
    } else if let Some(path) = values("unpack").next() {
        let added = engine
            .homes
            .unpack(
                user,
                Unpack {
                    path,
                    to: None,
                    replace: false,
                },
            )
            .await?;
        return Ok(format!(
            "Unpacked {}. {}",
            words::count(added.files, "file"),
            added.notes.join(" ")
        ));
    }

    let action = values("action").next().unwrap_or_default();
    let verb = match action.as_str() {
        "move" => "Moved",
        "delete" => "Deleted",
        "folder" => {
            put_text(
                engine,
                user,
                &here(&format!("{answer}/{FOLDER_MARK}")),
                "",
                Expected::Anything,
            )
            .await?;
            return Ok(format!("Made the folder \"{answer}\"."));
        }
        _ => return Err(malformed("it names no action")),
    };

    let chosen: Vec<String> = values("path").collect();
    let mut failures = Vec::new();
    for path in &chosen {
        let done = if action == "move" {
            let to = format!("{}/", answer.trim_matches('/'));
            engine
                .homes
                .rename(
                    user,
                    Move {
                        from: path.clone(),
                        to,
                        replace: false,
                    },
                )
                .await
                .map(drop)
        } else {
            engine.homes.delete(user, path).await
        };
        failures.extend(done.err().map(|error| (path, error)));
    }
    if failures.len() == chosen.len()
        && let Some((_, error)) = failures.pop()
    {
        return Err(error);
    }

    // Each error speaks only of its own item.
    let refusal = |(path, error): (&String, Error)| {
        format!(
            "\"{path}\" stays where it was: {}",
            error.to_string().replace(", so nothing was changed", "")
        )
    };
    Ok(page::summary(
        verb,
        chosen.len(),
        "item",
        &failures.into_iter().map(refusal).collect::<Vec<_>>(),
    ))
}

pub(crate) async fn act(
    State(engine): State<Engine>,
    Query(place): Query<Place>,
    Posted(visitor, fields): Posted<Vec<(String, String)>>,
) -> Result {
    let user = &visitor.user;
    let folder = place.path.trim_matches('/');
    let done = carry_out(&engine, user, folder, &fields).await;
    // A folder would otherwise vanish with its last file, from under the one who is looking at it.
    if matches!(
        engine.homes.first_file(user, folder).await,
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
        Ok(sentence) => Ok(see_and_say(
            &address("/files", &[("path", folder)]),
            sentence,
        )),
        Err(error) => files_page(&engine, visitor, None, place, &Complaint::about(error)).await,
    }
}
