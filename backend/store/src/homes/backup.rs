//! The part of a backup, and of a check, that reads the home folders.

use std::io::Write;
use std::path::Path;

use skep_homes::{Place, Root};
use skep_model::UserId;
use sqlx::SqliteConnection;

use super::location::recorded;
use crate::{Result, parse};

/// The folders that one state of the database knows of.
pub(crate) struct KnownHomes {
    path: std::path::PathBuf,
    id: String,
    /// Each folder comes with the words that name it.
    places: Vec<(Place, String)>,
}

/// Each of these is a sentence.
#[derive(Default)]
pub(crate) struct Findings {
    pub faults: Vec<String>,
    /// A job can bring these about, so they are no fault of the data folder.
    pub warnings: Vec<String>,
}

impl KnownHomes {
    /// Returns `None` for a database that no server with real home folders has used.
    pub async fn read(db: &mut SqliteConnection, data: &Path) -> Result<Option<Self>> {
        let Some(known) = recorded(db, data).await?.filter(|known| known.is_set_up) else {
            return Ok(None);
        };

        let mut places = Vec::new();
        for user in sqlx::query!(r#"SELECT id AS "id!", name FROM users"#)
            .fetch_all(&mut *db)
            .await?
        {
            places.push((
                Place::Home(UserId(user.id)),
                format!("the home folder of {}", user.name),
            ));
        }
        for name in sqlx::query_scalar!("SELECT name FROM user_groups")
            .fetch_all(db)
            .await?
        {
            places.push((
                Place::Group(parse(&name)?),
                format!("the folder of the group {name}"),
            ));
        }
        Ok(Some(Self {
            path: known.path,
            id: known.id,
            places,
        }))
    }

    pub fn pack(&self, tar: &mut tar::Builder<impl Write + Send>) -> Result<Findings> {
        let mut findings = Findings::default();
        if Root::id_at(&self.path)?.as_ref() != Some(&self.id) {
            findings.faults.push(format!(
                "The home folders are missing from {}.",
                self.path.display()
            ));
            return Ok(findings);
        }

        let root = Root::open(&self.path, &self.id)?;
        root.pack_layout(tar)?;
        for (place, words) in &self.places {
            let omissions = root.pack(place, tar)?;
            for (path, cause) in omissions.damaged {
                findings.faults.push(format!(
                    "The file \"{path}\" in {words} cannot be read: {cause}."
                ));
            }
            for path in omissions.out_of_reach {
                findings.warnings.push(format!(
                    "\"{path}\" in {words} is nested too deeply or is closed to the server, \
                     so backups leave it out."
                ));
            }
        }
        Ok(findings)
    }
}
