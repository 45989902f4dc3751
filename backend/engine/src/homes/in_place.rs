//! What jobs and shells that work in place need to know about the folders.

use std::path::PathBuf;
use std::sync::Arc;

use skep_homes::{Error as Refusal, Kind, Place};
use skep_model::home::{group_in_sandbox, home_in_sandbox};
use skep_model::{Name, User, UserId};
use skep_protocol::worker::HomesLocation;

use crate::homes::Homes;
use crate::{Error, Result};

/// A home folder or a group's folder that exists on the server's disk.
#[derive(Clone)]
pub struct KeptFolder {
    pub path: PathBuf,
    pub quota: Arc<dyn skep_files::Quota>,
    pub leases: Arc<skep_files::Leases>,
    pub is_group: bool,
}

fn places(user: UserId, groups: &[Name]) -> impl Iterator<Item = Place> {
    std::iter::once(Place::Home(user)).chain(groups.iter().cloned().map(Place::Group))
}

impl Homes {
    pub fn location(&self) -> HomesLocation {
        let root = &self.quotas.homes.root;
        HomesLocation {
            // Nodes have a site's folder under the admin's path, whatever links lead there on the
            // server.
            root: self
                .settings
                .homes_folder
                .clone()
                .unwrap_or_else(|| root.path().into()),
            id: root.id().into(),
            is_site_storage: self.settings.homes_folder.is_some(),
            uses_users_ids: root.uses_users_ids(),
        }
    }

    /// Makes a user's home folder and these groups' folders if need be, and returns them in that
    /// order. The caller sees to it that the user is in the groups.
    pub async fn prepare(&self, user: UserId, groups: &[Name]) -> Result<Vec<KeptFolder>> {
        let mut folders = Vec::new();
        for place in places(user, groups) {
            self.work(user, &place, |_| Ok(())).await?;
            let quota = self.quotas.account_of(&place).await?;
            self.quotas.homes.start_measuring(&place);
            folders.push(KeptFolder {
                path: self.quotas.homes.root.path().join(place.stored_path()),
                leases: quota.leases.clone(),
                quota,
                is_group: matches!(place, Place::Group(_)),
            });
        }
        Ok(folders)
    }

    /// Checks that the actor may work in this folder, and returns its path as a sandbox shows it.
    pub async fn resolve_folder(&self, actor: &User, typed: &str) -> Result<String> {
        let spot = self.find(actor, typed)?;
        let path = spot.text().to_owned();
        let found = self
            .try_work(actor.id, &spot.place, move |folder| {
                Ok((folder.entry(&path)?.kind, folder.real_path(&path)))
            })
            .await?;

        let top = match &spot.place {
            Place::Home(_) => home_in_sandbox(&actor.name),
            Place::Group(group) => group_in_sandbox(group),
        };
        let shown = format!("{top}/{}", spot.text());
        match found {
            Ok((Kind::Folder, real)) => match real.to_str() {
                Some(real) => Ok(format!("{top}{}", &real[1..])),
                None => Err(Error::invalid(format!(
                    "A job cannot start in {shown}, whose name is not UTF-8."
                ))),
            },
            Ok(_) | Err(Refusal::Missing(_)) => Err(Error::NotFound(format!(
                "folder {shown} (No such file or directory)"
            ))),
            Err(refusal) => Err(self.explain(&spot.place, refusal).await),
        }
    }

    /// Has these folders measured again, because a job has had them without the file service.
    pub fn note_outside_writes(&self, user: UserId, groups: &[Name]) {
        for place in places(user, groups) {
            self.quotas.homes.suspect(&place);
        }
    }
}
