//! Fetches the files that describe the environment of a job that works in place.

use std::collections::BTreeSet;

use skep_homes::Kind;
use skep_intake::Input;
use skep_intake::environment::{WHEELS_FOLDER, first_files_in_place, referenced_files};
use skep_model::{FilePath, JobSpec, User};

use crate::Result;
use crate::content::upload::Upload;
use crate::homes::Homes;
use crate::support::blocking;

/// No more files than this are looked for, however many a list of packages names.
const MAX_FILES: usize = 1000;
/// Wheels are looked for among this many entries of a folder.
const MAX_LISTED_ENTRIES: usize = 10_000;

impl Homes {
    /// Copies the `requirements.txt` or the like of the folder `typed`, the files that it includes,
    /// and the wheels beside it. Their paths start from that folder.
    pub(crate) async fn copy_environment_files(
        &self,
        actor: &User,
        typed: &str,
        spec: &JobSpec,
        upload: &mut Upload,
    ) -> Result<Vec<Input>> {
        let mut pending = first_files_in_place(spec);
        let mut seen = BTreeSet::new();
        let mut searched_folders = BTreeSet::new();
        let mut inputs = Vec::new();
        while let Some(path) = pending.pop() {
            if seen.len() >= MAX_FILES || !seen.insert(path.clone()) {
                continue;
            }
            let Some(input) = self.copy_if_present(actor, typed, &path, upload).await? else {
                continue;
            };

            if path.stem_and_extension().1 != "whl"
                && searched_folders.insert(path.parent().to_owned())
            {
                pending.extend(self.wheels_in(actor, typed, path.parent()).await?);
                pending.extend(
                    self.wheels_in(actor, typed, &joined(path.parent(), WHEELS_FOLDER))
                        .await?,
                );
            }
            let file = input.clone();
            // A file that is not text is refused only if the job turns out to use it.
            pending
                .extend(blocking(move || Ok(referenced_files(&file).unwrap_or_default())).await?);
            inputs.push(input);
        }
        Ok(inputs)
    }

    async fn copy_if_present(
        &self,
        actor: &User,
        typed: &str,
        path: &FilePath,
        upload: &mut Upload,
    ) -> Result<Option<Input>> {
        let top = self.find(actor, typed)?;
        let wanted = joined(top.text(), path.as_str());
        let found = self
            .try_work(actor.id, &top.place, move |folder| folder.entry(&wanted))
            .await?;
        if !found.is_ok_and(|entry| entry.kind == Kind::File) {
            return Ok(None);
        }

        let mut copy = self
            .copy_folder(actor, &joined(typed, path.as_str()), upload, |_, _| true)
            .await?;
        Ok(copy.inputs.pop().map(|input| Input {
            path: path.clone(),
            ..input
        }))
    }

    async fn wheels_in(&self, actor: &User, typed: &str, subfolder: &str) -> Result<Vec<FilePath>> {
        let top = self.find(actor, typed)?;
        let listed = joined(top.text(), subfolder);
        let names = self
            .try_work(actor.id, &top.place, move |folder| {
                folder.names(&listed, MAX_LISTED_ENTRIES)
            })
            .await?;
        let wheels = names
            .into_iter()
            .flatten()
            .filter(|name| name.ends_with(".whl"));
        Ok(wheels
            .filter_map(|name| joined(subfolder, &name).parse().ok())
            .collect())
    }
}

fn joined(folder: &str, name: &str) -> String {
    match folder.trim_end_matches('/') {
        "" | "." => name.to_owned(),
        folder if name.is_empty() => folder.to_owned(),
        folder => format!("{folder}/{name}"),
    }
}
