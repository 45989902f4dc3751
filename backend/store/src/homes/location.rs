//! Finds the folder of homes, and makes sure that it is this cluster's.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use skep_homes::{HOMES_FOLDER, Place, Root, random_text};
use skep_model::home::HOMES_ID_FILE;
use sqlx::SqliteConnection;

use crate::maintenance::ids;
use crate::{Error, Result, Store};

/// The folder of homes that a server has last used.
pub(crate) struct Recorded {
    pub id: String,
    pub is_set_up: bool,
    pub path: PathBuf,
}

/// Reads the database of any release.
pub(crate) async fn recorded(db: &mut SqliteConnection, data: &Path) -> Result<Option<Recorded>> {
    let table = sqlx::query("SELECT 1 FROM sqlite_schema WHERE name = 'homes_folder'");
    if table.fetch_optional(&mut *db).await?.is_none() {
        return Ok(None);
    }
    let row = sqlx::query!("SELECT id, is_set_up, path FROM homes_folder")
        .fetch_optional(db)
        .await?;
    Ok(row.map(|row| Recorded {
        id: row.id,
        is_set_up: row.is_set_up != 0,
        path: row
            .path
            .map_or_else(|| data.join(HOMES_FOLDER), PathBuf::from),
    }))
}

fn not_the_homes(path: &Path, known: &Recorded) -> Error {
    let advice = if path == known.path {
        "If it is on another file system, mount that".to_owned()
    } else {
        format!(
            "They were last in {}. Move all that is there, or set homes_folder to that",
            known.path.display()
        )
    };
    Error::Homes(format!(
        "{} does not hold this cluster's home folders, whose file {HOMES_ID_FILE} says {}. {advice}",
        path.display(),
        known.id
    ))
}

impl Store {
    /// Opens the folder of homes for a server, and moves any files of an earlier release into it.
    /// `site_folder` is the setting `homes_folder`.
    pub async fn open_homes(&self, data: &Path, site_folder: Option<&Path>) -> Result<Arc<Root>> {
        let path = site_folder.map_or_else(|| data.join(HOMES_FOLDER), Path::to_owned);
        let unusable = |error: std::io::Error| {
            Error::Homes(format!(
                "the folder of homes {} cannot be used: {error}",
                path.display()
            ))
        };
        let found = Root::id_at(&path).map_err(unusable)?;
        let known = recorded(&mut *self.writer.acquire().await?, data).await?;

        let id = match (known, found) {
            (Some(known), Some(found)) if known.id == found => found,
            (Some(known), _) if known.is_set_up => return Err(not_the_homes(&path, &known)),
            // The database has been set back to before the homes were moved.
            (_, Some(found)) if site_folder.is_none() => found,
            (_, Some(_)) => {
                return Err(Error::Homes(format!(
                    "{} holds another cluster's home folders. Set homes_folder to an empty folder",
                    path.display()
                )));
            }
            (_, None) => random_text(),
        };
        if site_folder.is_none() {
            fs::create_dir_all(&path)?;
        }

        let stored_path = site_folder.map(|folder| folder.to_string_lossy().into_owned());
        if Root::id_at(&path)?.is_none() {
            self.record_homes(&id, false, stored_path.as_deref())
                .await?;
        }
        let root = Arc::new(Root::set_up(&path, &id).map_err(unusable)?);
        self.record_homes(&id, true, stored_path.as_deref()).await?;

        self.disown_unknown_folders(&root).await?;
        self.move_old_homes(&root).await?;
        Ok(root)
    }

    async fn record_homes(&self, id: &str, is_set_up: bool, path: Option<&str>) -> Result<()> {
        let record = sqlx::query!(
            "INSERT OR REPLACE INTO homes_folder (rowid, id, is_set_up, path) SELECT 1, ?1, ?2, ?3
             WHERE NOT EXISTS (
                 SELECT 1 FROM homes_folder WHERE (id, is_set_up, path) IS (?1, ?2, ?3))",
            id,
            is_set_up,
            path
        );
        record.execute(&self.writer).await?;
        Ok(())
    }

    /// The database may be older than the folders, as after a restore. What it does not know of is
    /// kept, but must not go to a new user or group.
    async fn disown_unknown_folders(&self, root: &Root) -> Result<()> {
        let mut last_user = 0;
        let mut groups = Vec::new();
        for place in root.places()? {
            match place {
                Place::Home(user) => last_user = last_user.max(user.0),
                Place::Group(name) => groups.push(name),
            }
        }

        let mut db = self.writer.acquire().await?;
        if last_user > 0 {
            ids::raise(&mut db, "users", last_user).await?;
        }
        sqlx::query!(
            "INSERT OR IGNORE INTO deleted_group_folders
             SELECT value FROM json_each(?) WHERE value NOT IN (SELECT name FROM user_groups)",
            crate::to_json(&groups)
        )
        .execute(&mut *db)
        .await?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_the_folder_that_is_in_use_is_opened_wherever_it_has_moved() {
        let [data, other_data, site] = [(); 3].map(|()| tempfile::tempdir().unwrap());
        let store = Store::open(data.path()).await.unwrap();
        let id = store
            .open_homes(data.path(), None)
            .await
            .unwrap()
            .id()
            .to_owned();
        let refusal = async |store: &Store, folder| {
            store
                .open_homes(data.path(), folder)
                .await
                .err()
                .unwrap()
                .to_string()
        };
        assert!(
            refusal(&store, Some(site.path()))
                .await
                .contains("They were last in")
        );

        fs::rename(data.path().join(HOMES_FOLDER), site.path()).unwrap();
        assert_eq!(
            store
                .open_homes(data.path(), Some(site.path()))
                .await
                .unwrap()
                .id(),
            id
        );
        assert!(
            refusal(&store, None)
                .await
                .contains(&*site.path().to_string_lossy())
        );
        let other = Store::open(other_data.path()).await.unwrap();
        assert!(
            refusal(&other, Some(site.path()))
                .await
                .contains("another cluster's")
        );

        fs::remove_file(site.path().join(HOMES_ID_FILE)).unwrap();
        assert!(
            refusal(&store, Some(site.path()))
                .await
                .contains("mount that")
        );
    }

    #[tokio::test]
    async fn folders_that_the_database_does_not_know_go_to_nobody() {
        let data = tempfile::tempdir().unwrap();
        let store = Store::open(data.path()).await.unwrap();
        for folder in ["homes/users/41", "homes/groups/lab"] {
            fs::create_dir_all(data.path().join(folder)).unwrap();
        }
        store.open_homes(data.path(), None).await.unwrap();

        let user =
            "INSERT INTO users (name, role, source, created_at) VALUES ('ada', 'user', 'local', 0)";
        assert_eq!(
            sqlx::query(user)
                .execute(&store.writer)
                .await
                .unwrap()
                .last_insert_rowid(),
            42
        );
        assert_eq!(
            store.deleted_group_folders().await.unwrap(),
            ["lab".parse().unwrap()]
        );
    }
}
