//! Moves the home folders of earlier releases, which were rows and blobs, into real directories.
//!
//! It goes a batch at a time: the files are written and synced, their rows are deleted, and then
//! their blobs. So a crash loses nothing, the next start carries on, and the disk needs room for
//! only one more batch.

use std::io;
use std::sync::Arc;

use skep_homes::{Account, Amount, DiskRoom, Folder, IfPresent, NewFile, Place, Root};
use skep_model::{JobFile, UserId};

use crate::{Blobs, Error, Result, Store, blocking, file_rows, job_file};

const BATCH_FILES: u32 = 1000;
const BATCH_BYTES: u64 = 128 << 20;

impl Store {
    pub(super) async fn move_old_homes(&self, root: &Arc<Root>) -> Result<()> {
        let mut last_user = None;
        while let Some((user, files)) = self.next_batch().await? {
            if last_user.replace(user) != Some(user) {
                tracing::info!(
                    "Moving a home folder to {}.",
                    root.path().join(Place::Home(user).stored_path()).display()
                );
            }

            let root = root.clone();
            let blobs = self.blobs.clone();
            let batch = files.clone();
            let intact = blocking(move || write_batch(&root, &blobs, user, batch))
                .await
                .map_err(|error| {
                    Error::Homes(format!(
                        "the home folders could not all be moved into directories: {error}. \
                     Nothing is lost, and the next start carries on"
                    ))
                })?;

            self.note_home_contents(user, intact).await?;
            sqlx::query!(
                "DELETE FROM home_files WHERE user_id = ?
                 AND path IN (SELECT value ->> 'path' FROM json_each(?))",
                user.0,
                file_rows(&files)
            )
            .execute(&self.writer)
            .await?;
            self.sweep_contents().await?;
        }
        Ok(())
    }

    async fn next_batch(&self) -> Result<Option<(UserId, Vec<JobFile>)>> {
        let rows = sqlx::query!(
            "SELECT user_id, path, digest, size, executable, modified_at FROM home_files
             ORDER BY user_id, path LIMIT ?",
            BATCH_FILES
        );
        let rows = rows.fetch_all(&self.readers).await?;
        let Some(user) = rows.first().map(|row| row.user_id) else {
            return Ok(None);
        };

        let mut files = Vec::new();
        let mut bytes = 0;
        for row in rows.iter().take_while(|row| row.user_id == user) {
            bytes += row.size as u64;
            if bytes > BATCH_BYTES && !files.is_empty() {
                break;
            }
            files.push(job_file(
                &row.path,
                &row.digest,
                row.size,
                row.executable,
                Some(row.modified_at),
            )?);
        }
        Ok(Some((UserId(user), files)))
    }
}

/// Returns those of the files whose contents were intact.
fn write_batch(
    root: &Root,
    blobs: &Blobs,
    user: UserId,
    files: Vec<JobFile>,
) -> io::Result<Vec<JobFile>> {
    let mut intact = Vec::new();
    let mut damaged = Vec::new();
    for file in files {
        let content = blobs.path(&file.digest);
        let (list, content) = match blobs.is_intact(&file.digest) {
            Ok(true) => (&mut intact, content),
            _ if file.path.is_folder_mark() => (&mut intact, content),
            Ok(false) if is_readable(&content) => (&mut damaged, content),
            Ok(false) => (&mut damaged, "/dev/null".into()),
            Err(error) if error.raw_os_error() == Some(rustix::io::Errno::IO.raw_os_error()) => {
                (&mut damaged, "/dev/null".into())
            }
            Err(error) => return Err(error),
        };
        list.push(NewFile {
            file,
            content,
            is_mode_given: true,
        });
    }

    // What was within the quota of its day is moved, whatever the quota is now.
    let account = Account::new(Amount::default(), u64::MAX, DiskRoom::default());
    let outcome = root.work(&Place::Home(user), user, &account, |folder| {
        add_somewhere(folder, &intact)?;
        damaged.retain(|old| folder.entry(old.file.path.as_str()).is_err());
        for old in &mut damaged {
            tracing::error!(
                "The stored copy of \"{}\" in the home folder {} was damaged. What is \
                 left of it has the ending .damaged.",
                old.file.path,
                user.0
            );
            let renamed = format!("{}.damaged", old.file.path).parse();
            old.file.path = renamed.unwrap_or_else(|_| spare_path(&old.file, ".damaged"));
        }
        add_somewhere(folder, &damaged)
    });
    match outcome {
        Ok(()) => Ok(intact.into_iter().map(|moved| moved.file).collect()),
        Err(skep_homes::Error::Io(error)) => Err(error),
        Err(refusal) => Err(io::Error::other(refusal)),
    }
}

/// A file that is there already was moved before a crash. One whose own path cannot be used must
/// not keep the server from starting, and gets another.
fn add_somewhere(folder: &Folder, files: &[NewFile]) -> skep_homes::Result<()> {
    match (folder.add(files, &IfPresent::Keep), files) {
        (outcome @ (Ok(()) | Err(skep_homes::Error::Io(_))), _) => outcome,
        (Err(refusal), [only]) => {
            let file = JobFile {
                path: spare_path(&only.file, ""),
                ..only.file.clone()
            };
            tracing::warn!(
                "\"{}\" is now \"{}\", because {refusal}.",
                only.file.path,
                file.path
            );
            folder.add(
                &[NewFile {
                    file,
                    content: only.content.clone(),
                    is_mode_given: true,
                }],
                &IfPresent::Keep,
            )
        }
        (Err(_), _) => files
            .chunks(1)
            .try_for_each(|one| add_somewhere(folder, one)),
    }
}

fn is_readable(content: &std::path::Path) -> bool {
    std::fs::File::open(content)
        .and_then(|mut file| io::copy(&mut file, &mut io::sink()))
        .is_ok()
}

fn spare_path(file: &JobFile, ending: &str) -> skep_model::FilePath {
    format!("recovered/{}{ending}", file.digest)
        .parse()
        .expect("a digest is a plain name")
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::MetadataExt;

    use skep_model::Digest;

    use super::*;

    /// Stores a file as earlier releases did.
    async fn old_file(store: &Store, path: &str, text: &str) -> Digest {
        let digest = Digest::from(*blake3::hash(text.as_bytes()).as_bytes());
        let blob = store.blobs.path(&digest);
        fs::create_dir_all(blob.parent().unwrap()).unwrap();
        fs::write(blob, text).unwrap();
        let row = sqlx::query("INSERT INTO home_files VALUES (1, ?, ?, ?, ?, 1500)")
            .bind(path)
            .bind(digest.as_str())
            .bind(text.len() as i64)
            .bind(text.starts_with("#!"));
        row.execute(&store.writer).await.unwrap();
        digest
    }

    #[tokio::test]
    async fn old_homes_move_whole_past_damage_and_again_after_a_crash() {
        let data = tempfile::tempdir().unwrap();
        let store = Store::open(data.path()).await.unwrap();
        let user = "INSERT INTO users (id, name, role, source, created_at)
            VALUES (1, 'ada', 'user', 'local', 0)";
        sqlx::query(user).execute(&store.writer).await.unwrap();
        let script = old_file(&store, "a/run", "#!/bin/sh").await;
        old_file(&store, "a/twin", "#!/bin/sh").await;
        old_file(&store, "empty/.skep-folder", "").await;
        old_file(&store, ".skep-incoming-mine", "reserved").await;
        fs::write(
            store.blobs.path(&old_file(&store, "cut", "whole").await),
            "wh",
        )
        .unwrap();
        fs::remove_file(store.blobs.path(&old_file(&store, "lost", "gone").await)).unwrap();

        let home = store
            .open_homes(data.path(), None)
            .await
            .unwrap()
            .path()
            .join("users/1");
        let run = home.join("a/run").metadata().unwrap();
        assert_eq!((run.mode() & 0o777, run.nlink()), (0o755, 1));
        assert_eq!((run.mtime(), run.mtime_nsec()), (1, 500_000_000));
        assert_eq!(fs::read_dir(home.join("empty")).unwrap().count(), 0);
        assert_eq!(fs::read_dir(home.join("recovered")).unwrap().count(), 1);
        let read = |path| fs::read_to_string(home.join(path)).unwrap();
        assert_eq!(
            ["a/twin", "cut.damaged", "lost.damaged"].map(read),
            ["#!/bin/sh", "wh", ""]
        );
        assert!(!store.blobs.path(&script).exists());

        // A crash has left the row of a file that was written, and of one that was not.
        old_file(&store, "a/run", "#!/bin/sh").await;
        old_file(&store, "late", "text").await;
        store.open_homes(data.path(), None).await.unwrap();
        assert_eq!(["a/run", "late"].map(read), ["#!/bin/sh", "text"]);
        assert!(store.next_batch().await.unwrap().is_none());
    }
}
