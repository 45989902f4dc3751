//! The node's name and credential: got once for a join token, then kept in the data folder.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Context;
use skep_client::Client;
use skep_protocol::worker::{Identity, Join};

use crate::{Options, host_name, persist};

const FILE: &str = "credential.json";

pub fn load_identity(data: &Path) -> io::Result<Option<Identity>> {
    match std::fs::read(data.join(FILE)) {
        Ok(json) => Ok(Some(serde_json::from_slice(&json)?)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// Only its owner can read the file.
pub fn save_identity(data: &Path, identity: &Identity) -> io::Result<()> {
    std::fs::create_dir_all(data)?;
    let mut file = tempfile::NamedTempFile::new_in(data)?;
    file.write_all(&serde_json::to_vec(identity)?)?;
    file.as_file().sync_all()?;
    file.persist(data.join(FILE))?;
    Ok(())
}

pub(crate) async fn establish(options: &Options, data: &Path, anew: bool) -> anyhow::Result<Identity> {
    let saved = load_identity(data).with_context(|| format!("Cannot read {}", data.join(FILE).display()))?;
    if let Some(saved) = saved.filter(|_| !anew) {
        // The same command line must work again, though its token is used up by now.
        if options.join.is_none() || is_accepted(options, &saved).await? {
            if let Some(name) = options.name.as_ref().filter(|&name| *name != saved.name) {
                anyhow::bail!(
                    "{} belongs to node {}, not {name}. Give each worker a --data folder of its own.",
                    data.display(),
                    saved.name
                );
            }
            return Ok(saved);
        }
    }
    let token = options
        .join
        .as_deref()
        .context("This machine has not joined yet. Add --join with a token from the admin page.")?;
    let join = Join {
        token: token.trim().to_owned(),
        name: options.name.clone().unwrap_or_else(host_name),
        may_rename: options.name.is_none(),
    };
    let client = Client::new(options.server.clone(), None)?;
    let identity = persist(|| client.join(&join)).await?;
    save_identity(data, &identity).context("Cannot save the node's credential")?;
    tracing::info!("Joined {} as {}.", options.server, identity.name);
    Ok(identity)
}

async fn is_accepted(options: &Options, identity: &Identity) -> Result<bool, skep_client::Error> {
    let client = Client::new(options.server.clone(), Some(&identity.credential))?;
    match persist(|| client.connect_worker()).await {
        Err(error) if error.is_unauthenticated() => Ok(false),
        result => result.map(|_| true),
    }
}
