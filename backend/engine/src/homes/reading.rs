//! Lists and downloads what is in a folder.

use std::io::{self, Read};

use skep_homes::{Entry, Error as Refusal, Folder, Found, Page, Place, Selection};
use skep_model::home::path_in_group;
use skep_model::{FilePath, Timestamp, User};
use skep_protocol::rest::{self, HomeFilter, List};
use skep_protocol::transfer::Wanted;

use crate::content::archive::{Archive, Zip, ZipEntry};
use crate::content::download::Download;
use crate::homes::Homes;

use crate::{Error, Result};

const PAGE_SIZE: usize = 1000;
const MAX_SEARCHED_FILES: usize = 100_000;
const MAX_ZIPPED_FILES: usize = 200_000;
/// A zip is not made of sparse files that are this much longer than the room that they take.
const MAX_ZIPPED_HOLE_BYTES: u64 = 100 << 30;

impl Homes {
    /// Describes what is at a path.
    pub async fn entry(&self, actor: &User, path: &str) -> Result<Entry> {
        let spot = self.find(actor, path)?;
        let path = spot.text().to_owned();
        self.work(actor.id, &spot.place, move |folder| folder.entry(&path))
            .await
    }

    /// Lists what lies directly in a folder, with the folders first.
    pub async fn entries(
        &self,
        actor: &User,
        folder: &str,
        skipped: usize,
        limit: usize,
    ) -> Result<Page> {
        let spot = self.find(actor, folder)?;
        let path = spot.text().to_owned();
        self.list(actor, &spot.place, move |folder| {
            folder.entries(&path, skipped, limit)
        })
        .await
    }

    /// Does work that may go through many files.
    pub(super) async fn list<T: Send + 'static>(
        &self,
        actor: &User,
        place: &Place,
        work: impl FnOnce(&Folder) -> skep_homes::Result<T> + Send + 'static,
    ) -> Result<T> {
        let permit = self.limits.listings.acquire(actor.id).await;
        self.work(actor.id, place, move |folder| {
            let _permit = permit;
            work(folder)
        })
        .await
    }

    /// Lists one page of all the files beneath a folder.
    pub async fn files(&self, actor: &User, filter: &HomeFilter) -> Result<List<rest::HomeFile>> {
        let typed = path_in_group(
            filter.group.as_deref(),
            filter.path.as_deref().unwrap_or_default(),
        );
        let spot = self.find(actor, &typed)?;
        let path = spot.text().to_owned();
        let cursor = filter.cursor.clone();

        self.list(actor, &spot.place, move |folder| {
            let selection = Selection {
                after: cursor.as_deref().unwrap_or_default(),
                ..Selection::first(PAGE_SIZE)
            };
            let tree = match folder.tree(&path, &selection) {
                Err(Refusal::Missing(_)) if cursor.is_some() => Default::default(),
                tree => tree?,
            };

            let mut next = None;
            if tree.has_more {
                next = tree.files.last().map(|last| last.path.to_string());
            }
            let view = |file: Found| rest::HomeFile {
                digest: folder.tag_of_found(&file),
                path: file.path,
                size: file.size,
                executable: file.executable,
                modified_at: file.modified_at,
            };
            let shown = tree
                .files
                .into_iter()
                .filter(|file| !file.path.is_folder_mark());
            Ok(List {
                items: shown.map(view).collect(),
                next,
            })
        })
        .await
    }

    /// Returns the files of the actor's home folder that have such a name, with their times. It
    /// does not look into hidden folders, such as a Python environment.
    pub async fn search(
        &self,
        actor: &User,
        has_name: fn(&str) -> bool,
    ) -> Result<Vec<(FilePath, Timestamp)>> {
        let spot = self.find(actor, "")?;
        self.list(actor, &spot.place, move |folder| {
            let selection = Selection {
                enters_hidden: false,
                wants: &|path, _| has_name(path.file_name()),
                ..Selection::first(MAX_SEARCHED_FILES)
            };
            Ok(folder
                .tree("", &selection)?
                .files
                .into_iter()
                .map(|file| (file.path, file.modified_at))
                .collect())
        })
        .await
    }

    pub async fn open(&self, actor: &User, path: &str, wanted: &Wanted) -> Result<Download> {
        self.open_with_tag(actor, path, wanted, |folder, open| folder.tag_of(open))
            .await
    }

    /// Opens a file for a caller that has no use for its digest, which can take long to work out.
    pub async fn preview(&self, actor: &User, path: &str, wanted: &Wanted) -> Result<Download> {
        self.open_with_tag(actor, path, wanted, |_, open| Ok(open.quick_tag()))
            .await
    }

    async fn open_with_tag(
        &self,
        actor: &User,
        path: &str,
        wanted: &Wanted,
        tag_of: fn(&Folder, &skep_homes::OpenFile) -> skep_homes::Result<String>,
    ) -> Result<Download> {
        let spot = self.find(actor, path)?;
        let path = spot.named()?;
        let (tag, open) = self
            .work(actor.id, &spot.place, move |folder| {
                let open = folder.open(&path)?;
                Ok((tag_of(folder, &open)?, open))
            })
            .await?;
        self.contents
            .download_file(actor, open.file, wanted.select(open.size, tag))
            .await
    }

    pub async fn archive(&self, actor: &User, path: &str) -> Result<Archive> {
        let spot = self.find(actor, path)?;
        let permit = self.limits.archives.acquire(actor.id).await;
        let top = spot.text().to_owned();
        let tree = self
            .list(actor, &spot.place, move |folder| {
                folder.tree(&top, &Selection::first(MAX_ZIPPED_FILES))
            })
            .await?;
        if tree.has_more {
            return Err(Error::TooLarge(format!(
                "A zip may have at most {MAX_ZIPPED_FILES} files. Download the folder in parts."
            )));
        }
        if tree
            .files
            .iter()
            .map(|file| file.hole_bytes)
            .fold(0, u64::saturating_add)
            > MAX_ZIPPED_HOLE_BYTES
        {
            return Err(Error::TooLarge(
                "This folder has sparse files that are too long for a zip.".into(),
            ));
        }

        let name = match (&spot.path, &spot.place) {
            (Some(path), _) => path.file_name(),
            (None, Place::Group(group)) => group.as_str(),
            (None, Place::Home(_)) => actor.name.as_str(),
        };
        let account = self.quotas.account_of(&spot.place).await?;
        let root = self.quotas.homes.root.clone();
        let place = spot.place.clone();
        let user = actor.id;
        Ok(Archive::start(permit, name, spot.text(), move |zip| {
            root.work(&place, user, &account, |folder| {
                fill_zip(zip, folder, &tree.files)
            })
            .map_err(io::Error::other)
        }))
    }
}

/// What has gone since it was listed is left out, and so is what the user may not read.
fn fill_zip(zip: &mut Zip, folder: &Folder, files: &[Found]) -> skep_homes::Result<()> {
    for file in files {
        let entry = ZipEntry {
            path: &file.path,
            size: file.size,
            executable: file.executable,
            modified_at: Some(file.modified_at),
        };
        if file.path.is_folder_mark() {
            zip.add(&entry, io::empty())?;
            continue;
        }
        match folder.open_found(file) {
            Ok(open) => zip.add(&entry, open.file.take(open.size))?,
            Err(Refusal::Io(error)) => return Err(error.into()),
            Err(_) => {}
        }
    }
    Ok(())
}
