//! The node's name, its credential and its server: got once for a join token, then kept in the data folder.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use skep_client::Client;
use skep_model::NodeName;
use skep_protocol::worker::{Identity, Join, Pin, split_pin};
use url::Url;

use crate::{Options, host_name, retry};

const FILE: &str = "credential.json";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Membership {
    pub name: NodeName,
    credential: String,
    server: Option<Url>,
    pin: Option<Pin>,
}

impl From<Identity> for Membership {
    fn from(Identity { name, credential }: Identity) -> Self {
        Self {
            name,
            credential,
            server: None,
            pin: None,
        }
    }
}

impl Membership {
    pub fn load(data: &Path) -> io::Result<Option<Self>> {
        match std::fs::read(data.join(FILE)) {
            Ok(json) => Ok(Some(serde_json::from_slice(&json)?)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Only its owner can read the file.
    pub fn save(&self, data: &Path) -> io::Result<()> {
        std::fs::create_dir_all(data)?;
        let mut file = tempfile::NamedTempFile::new_in(data)?;
        file.write_all(&serde_json::to_vec(self)?)?;
        file.as_file().sync_all()?;
        file.persist(data.join(FILE))?;
        Ok(())
    }

    pub(crate) fn client(&self) -> anyhow::Result<Client> {
        let server = self
            .server
            .clone()
            .context("Say where the server is with --server.")?;
        Ok(Client::new(
            server,
            self.pin.clone(),
            Some(&self.credential),
        )?)
    }

    async fn is_accepted(&self) -> anyhow::Result<bool> {
        let client = self.client()?;
        match retry(|| client.connect_worker()).await {
            Err(error) if error.is_unauthenticated() => Ok(false),
            // It must keep calling until one side is upgraded, or the server would give up its jobs.
            Err(skep_client::Error::Refused(problem)) if problem.code == "protocol_version" => {
                Ok(true)
            }
            result => Ok(result.map(|_| true)?),
        }
    }
}

pub(crate) fn join_token(options: &Options) -> anyhow::Result<Option<String>> {
    let file = options
        .join_file
        .as_ref()
        .filter(|file| options.join.is_none() && file.exists());
    let Some(file) = file else {
        return Ok(options.join.clone());
    };
    let bytes = std::fs::read(file).with_context(|| format!("Cannot read {}", file.display()))?;
    Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.into()))
}

pub(crate) async fn load_or_join(
    options: &Options,
    data: &Path,
    anew: bool,
) -> anyhow::Result<Membership> {
    let saved = Membership::load(data)
        .with_context(|| format!("Cannot read {}", data.join(FILE).display()))?;
    let token = join_token(options)?;
    let token = token
        .as_deref()
        .map(split_pin)
        .transpose()
        .context("The join token is not whole")?;
    let server = options
        .server
        .clone()
        .or_else(|| saved.as_ref()?.server.clone());
    if let Some(saved) = saved.filter(|_| !anew) {
        // A new token is how a node learns of a new certificate.
        let pin = token.as_ref().map_or(&saved.pin, |(_, pin)| pin).clone();
        let present = Membership {
            server: server.clone(),
            pin,
            ..saved.clone()
        };
        // The same command line must work again, though its token is used up by now.
        if token.is_none() || present.is_accepted().await? {
            if let Some(name) = options.name.as_ref().filter(|&name| *name != saved.name) {
                anyhow::bail!(
                    "{} belongs to node {}, not {name}. Give each worker a --data folder of its own.",
                    data.display(),
                    saved.name
                );
            }
            if present != saved
                && let Err(error) = present.save(data)
            {
                tracing::warn!("Cannot save the server's address: {error}");
            }
            return Ok(present);
        }
    }
    let (secret, pin) = token.with_context(|| match &options.join_file {
        Some(file) => format!(
            "This machine has not joined yet, and there is no {}.",
            file.display()
        ),
        None => {
            "This machine has not joined yet. Add --join with a token from the admin page.".into()
        }
    })?;
    let server = server.context("Say where the server is with --server.")?;
    let name = options.name.clone().unwrap_or_else(host_name);
    let join = Join {
        token: secret.to_owned(),
        name,
        may_rename: options.name.is_none(),
    };
    let client = Client::new(server.clone(), pin.clone(), None)?;
    let joined = Membership {
        server: Some(server),
        pin,
        ..persist(|| client.join(&join)).await?.into()
    };
    joined
        .save(data)
        .context("Cannot save the node's credential")?;
    tracing::info!("Joined {} as {}.", client.server(), joined.name);
    Ok(joined)
}
