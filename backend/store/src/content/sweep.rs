//! Deletes the contents that have lost their last reference.
//!
//! The sweep never walks the stored contents to see which it recognises. It looks only at those that the
//! database has released, and at those that this server has stored itself.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::Path;
use std::time::Duration;

use skep_model::Digest;

use crate::{Result, Store, blocking, parse, to_json};

/// The queue's commits wait while this many are looked up.
const AT_ONCE: usize = 1000;
/// What has arrived of an upload is given up after this long without more.
const ABANDONED: Duration = Duration::from_secs(24 * 3600);

impl Store {
    pub async fn sweep_contents(&self) -> Result<()> {
        let data = self.blobs.root.parent().expect("it is in the data folder");
        let Some(_lock) = crate::maintenance::backup::keep_backups_out(data)? else {
            return Ok(());
        };

        let incoming = self.blobs.incoming.clone();
        blocking(move || remove_abandoned(&incoming)).await?;

        self.remove_uploads_of_ended_jobs().await?;
        let unclaimed = Vec::from_iter(std::mem::take(&mut self.blobs.leases().unclaimed));
        for digests in unclaimed.chunks(AT_ONCE) {
            self.release_contents(digests).await?;
        }
        let mut after = String::new();
        loop {
            let page = sqlx::query_scalar!(
                "SELECT digest FROM released_contents WHERE digest > ? ORDER BY digest LIMIT ?",
                after,
                AT_ONCE as u32
            );
            let released = page.fetch_all(&self.readers).await?;
            let Some(last) = released.last() else {
                return Ok(());
            };
            after.clone_from(last);
            self.delete_unused(
                released
                    .iter()
                    .map(|digest| parse(digest))
                    .collect::<Result<_>>()?,
            )
            .await?;
        }
    }

    /// Has the sweep look at those of these contents that no row refers to, also after a restart.
    pub async fn release_contents(&self, digests: &[Digest]) -> Result<()> {
        sqlx::query!(
            "INSERT OR IGNORE INTO released_contents SELECT value FROM json_each(?)
             WHERE NOT EXISTS (SELECT 1 FROM content_references WHERE digest = value)",
            to_json(&digests)
        )
        .execute(&self.writer)
        .await?;
        Ok(())
    }

    /// Removes the parts of results that no node is going to send the rest of.
    async fn remove_uploads_of_ended_jobs(&self) -> Result<()> {
        for folder in fs::read_dir(&self.blobs.incoming)? {
            let folder = folder?;
            let Some(job) = folder
                .file_name()
                .to_str()
                .and_then(|name| name.strip_prefix("job-")?.parse::<i64>().ok())
            else {
                continue;
            };
            let awaited = sqlx::query_scalar!(
                "SELECT id FROM jobs WHERE id = ?1 AND (finished_at IS NULL OR id IN (SELECT job_id FROM leftovers))",
                job
            );
            if awaited.fetch_optional(&self.readers).await?.is_none() {
                blocking(move || fs::remove_dir_all(folder.path())).await?;
            }
        }
        Ok(())
    }

    async fn delete_unused(&self, mut released: Vec<Digest>) -> Result<()> {
        {
            // A content that is held now stays released, so the next sweep looks at it again.
            let mut leases = self.blobs.leases();
            released.retain(|digest| !leases.held.contains_key(digest));
            leases.to_delete = HashSet::from_iter(released.iter().cloned());
        }
        // This asks the writing connection, so that it sees a commit that was under way when its lease ended.
        let unused = sqlx::query_scalar!(
            r#"DELETE FROM released_contents WHERE digest IN (SELECT value FROM json_each(?))
               RETURNING iif(EXISTS (SELECT 1 FROM content_references AS used WHERE used.digest = released_contents.digest),
                             NULL, digest) AS "unused: String""#,
            to_json(&released)
        );
        let unused = unused.fetch_all(&self.writer).await?.into_iter().flatten();
        let unused: Vec<Digest> = unused.map(|digest| parse(&digest)).collect::<Result<_>>()?;

        let blobs = self.blobs.clone();
        blocking(move || {
            for digest in unused {
                let mut leases = blobs.leases();
                if !leases.to_delete.remove(&digest) {
                    leases.unclaimed.insert(digest);
                } else if let Err(error) = fs::remove_file(blobs.path(&digest))
                    && error.kind() != io::ErrorKind::NotFound
                {
                    return Err(error);
                }
            }
            Ok(())
        })
        .await
    }
}

/// Removes the scratch folders that a crash has left, and uploads that were never finished.
fn remove_abandoned(incoming: &Path) -> io::Result<()> {
    let is_recent = |path: &Path| {
        let modified = fs::metadata(path).and_then(|found| found.modified());
        !modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age >= ABANDONED))
    };
    for folder in fs::read_dir(incoming)? {
        let folder = folder?.path();
        let mut files = fs::read_dir(&folder).into_iter().flatten().flatten();
        if !is_recent(&folder) && !files.any(|file| is_recent(&file.path())) {
            fs::remove_dir_all(folder)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::{Lease, digest_of};

    async fn store_with_a_user() -> (tempfile::TempDir, Store) {
        let data = tempfile::tempdir().unwrap();
        let store = Store::open(data.path()).await.unwrap();
        let user = "INSERT INTO users (id, name, role, source, created_at) VALUES (1, 'ada', 'user', 'local', 0)";
        sqlx::query(user).execute(&store.writer).await.unwrap();
        (data, store)
    }

    fn keep(store: &Store, text: &str) -> (Digest, Lease) {
        let scratch = store.blobs.scratch().unwrap();
        let path = scratch.path().join("content");
        fs::write(&path, text).unwrap();
        let digest = digest_of(&path).unwrap();
        let lease = store.blobs.lease();
        lease.keep([(&digest, &*path)]).unwrap();
        (digest, lease)
    }

    /// Adds a row of the kind that earlier releases kept home folders in.
    async fn save_at_home(store: &Store, path: &str, digest: &Digest) {
        let row = sqlx::query("INSERT OR REPLACE INTO home_files VALUES (1, ?, ?, 1, 0, 0)")
            .bind(path)
            .bind(digest.as_str());
        row.execute(&store.writer).await.unwrap();
    }

    async fn survives_a_sweep(store: &Store, digest: &Digest) -> bool {
        store.sweep_contents().await.unwrap();
        store.blobs.path(digest).exists()
    }

    #[tokio::test]
    async fn content_stays_while_it_is_leased_however_old_it_is() {
        let (_data, store) = store_with_a_user().await;
        let (digest, lease) = keep(&store, "a");
        let content = fs::File::open(store.blobs.path(&digest)).unwrap();
        content.set_modified(std::time::UNIX_EPOCH).unwrap();

        assert!(survives_a_sweep(&store, &digest).await);
        drop(lease);
        assert!(!survives_a_sweep(&store, &digest).await);
    }

    #[tokio::test]
    async fn content_goes_with_its_last_reference() {
        let (_data, store) = store_with_a_user().await;
        let (old, _) = keep(&store, "a");
        let (new, _lease) = keep(&store, "b");
        save_at_home(&store, "one", &old).await;
        save_at_home(&store, "two", &old).await;
        assert!(survives_a_sweep(&store, &old).await);

        save_at_home(&store, "one", &new).await;
        assert!(survives_a_sweep(&store, &old).await);
        save_at_home(&store, "two", &new).await;
        assert!(!survives_a_sweep(&store, &old).await);
    }

    #[tokio::test]
    async fn content_that_the_database_does_not_know_is_left_alone() {
        let (data, store) = store_with_a_user().await;
        let (digest, _) = keep(&store, "from a later backup");

        let restarted = Store::open(data.path()).await.unwrap();
        assert!(survives_a_sweep(&restarted, &digest).await);
    }

    #[tokio::test]
    async fn every_table_that_names_content_is_registered() {
        let (_data, store) = store_with_a_user().await;
        let unregistered: Vec<String> = sqlx::query_scalar(
            "SELECT own.name FROM sqlite_schema own, pragma_table_info(own.name) col
             WHERE own.type = 'table' AND col.name = 'digest' AND own.name != 'released_contents'
             AND NOT (EXISTS (SELECT 1 FROM sqlite_schema WHERE name = own.name || '_release')
                      AND EXISTS (SELECT 1 FROM sqlite_schema
                                  WHERE name = 'content_references' AND instr(sql, own.name)))",
        )
        .fetch_all(&store.readers)
        .await
        .unwrap();
        assert_eq!(unregistered, [""; 0]);
    }
}
