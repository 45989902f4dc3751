//! Finds out whether this node has the server's home folders itself, and so can bind them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use anyhow::{Context, bail};
use skep_client::Client;
use skep_launch::LocalHomes;
use skep_model::Task;
use skep_model::home::HOMES_ID_FILE;
use skep_protocol::worker::HomesLocation;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::{Node, machine};
use crate::retry::retry;

/// A site's file system that does not answer in this time counts as missing.
const LOOK_TIMEOUT: Duration = Duration::from_secs(5);

impl Node {
    /// Asks the server where the homes are, and returns whether tasks can work in place here.
    pub async fn find_homes(&self, client: &Client) -> anyhow::Result<bool> {
        let location = match client.homes_location().await {
            Ok(location) => location,
            Err(error) if error.is_transient() => return Err(error.into()),
            // An older server keeps no folders that a task could work in.
            Err(_) => return Ok(false),
        };

        // Only through the file service does the server see each write, and refuse one past the
        // quota. So a node that can mount goes that way, unless the admin has provided a better one.
        let prefers_binding = location.is_site_storage || self.mounting.is_err();
        let binds = prefers_binding && look_at(&location).await.is_some();
        if location.is_site_storage && !binds {
            tracing::warn!(
                "This node does not have the home folders at {}, or may not use them.",
                location.root.display()
            );
        }
        self.bound_homes.send_replace(binds.then_some(location));
        Ok(binds || self.mounting.is_ok())
    }

    /// Returns how to bind the folders of a task, unless the task has none or is to mount them.
    pub async fn local_homes_for(
        &self,
        client: &Client,
        task: &Task,
    ) -> anyhow::Result<Option<LocalHomes>> {
        if task.home.is_none() {
            return Ok(None);
        }
        let Some(location) = self.bound_homes.borrow().clone() else {
            if let Err(cause) = &self.mounting {
                bail!("it cannot work in place without FUSE or the site's home folders ({cause})");
            }
            return Ok(None);
        };

        let homes = look_at(&location)
            .await
            .with_context(|| format!("it no longer has {}", location.root.display()))?;
        let quotas = retry(|| client.prepare_homes(task.id)).await?;
        Ok(Some(LocalHomes { quotas, ..homes }))
    }
}

/// Returns the homes, if they are here and this worker's tasks can have the ids that own them.
async fn look_at(location: &HomesLocation) -> Option<LocalHomes> {
    let id_file = location.root.join(HOMES_ID_FILE);
    let looking = spawn_blocking(move || {
        Some((
            fs::read_to_string(&id_file).ok()?,
            id_file.metadata().ok()?.uid(),
        ))
    });
    let (id, owner_uid) = timeout(LOOK_TIMEOUT, looking).await.ok()?.ok()??;

    let server_uid = (!location.uses_users_ids).then_some(owner_uid);
    let can_act_as_owner = match server_uid {
        None => machine::is_root(),
        Some(0) => false,
        Some(uid) => machine::is_root() || rustix::process::geteuid().as_raw() == uid,
    };
    let homes = LocalHomes {
        root: location.root.clone(),
        server_uid,
        quotas: Vec::new(),
    };
    (id.trim() == location.id.trim() && can_act_as_owner).then_some(homes)
}
