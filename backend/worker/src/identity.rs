//! The node's name, its credential and its server. They are got once for a join token, and then
//! kept in the data folder.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use skep_client::Client;
use skep_model::NodeName;
use skep_protocol::worker::{Identity, Join, Pin, split_pin};
use url::Url;

use crate::retry::retry;
use crate::{Options, host_name};

const CREDENTIAL_FILE: &str = "credential.json";
const NO_SERVER: &str = "Say where the server is with --server.";

/// What a node needs to connect to the cluster that it has joined.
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
        match std::fs::read(data.join(CREDENTIAL_FILE)) {
            Ok(json) => Ok(Some(serde_json::from_slice(&json)?)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Writes the credential to a file that only its owner can read.
    pub fn save(&self, data: &Path) -> io::Result<()> {
        std::fs::create_dir_all(data)?;
        let mut file = tempfile::NamedTempFile::new_in(data)?;
        file.write_all(&serde_json::to_vec(self)?)?;
        file.as_file().sync_all()?;
        file.persist(data.join(CREDENTIAL_FILE))?;
        Ok(())
    }

    pub(crate) fn client(&self) -> anyhow::Result<Client> {
        let server = self.server.clone().context(NO_SERVER)?;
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
            // The worker must keep calling until one side is upgraded, or the server would give up
            // its jobs.
            Err(skep_client::Error::Refused(problem)) if problem.code == "protocol_version" => {
                Ok(true)
            }
            Err(error) => Err(error.into()),
            Ok(_) => Ok(true),
        }
    }
}

/// Returns the token that `--join` gives, or else the one in the join file if that exists.
pub(crate) fn join_token(options: &Options) -> anyhow::Result<Option<String>> {
    match &options.join_file {
        Some(file) if options.join.is_none() && file.exists() => {
            let bytes =
                std::fs::read(file).with_context(|| format!("Cannot read {}", file.display()))?;
            let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
            Ok(Some(text.into_owned()))
        }
        _ => Ok(options.join.clone()),
    }
}

/// What to do if the data folder holds a credential already.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfJoined {
    /// Use it, unless the server refuses it and there is a join token.
    Keep,
    /// Replace it, since another machine has a copy of it.
    JoinAgain,
}

struct JoinToken<'a> {
    secret: &'a str,
    pin: Option<Pin>,
}

impl<'a> JoinToken<'a> {
    fn parse(text: &'a str) -> anyhow::Result<Self> {
        let (secret, pin) = split_pin(text).context("The join token is not whole")?;
        Ok(Self { secret, pin })
    }
}

pub(crate) async fn load_or_join(
    options: &Options,
    data: &Path,
    if_joined: IfJoined,
) -> anyhow::Result<Membership> {
    let saved = Membership::load(data)
        .with_context(|| format!("Cannot read {}", data.join(CREDENTIAL_FILE).display()))?;
    let token_text = join_token(options)?;
    let token = token_text.as_deref().map(JoinToken::parse).transpose()?;
    let server = options
        .server
        .clone()
        .or_else(|| saved.as_ref()?.server.clone());

    if let Some(saved) = saved
        && if_joined == IfJoined::Keep
    {
        let mut current = Membership {
            server: server.clone(),
            ..saved.clone()
        };
        // A new token is how a node learns of a new certificate.
        if let Some(token) = &token {
            current.pin = token.pin.clone();
        }

        // The same command line must work again, though its token is used up by now.
        if token.is_none() || current.is_accepted().await? {
            check_name(options, data, &saved)?;
            if current != saved
                && let Err(error) = current.save(data)
            {
                tracing::warn!("Cannot save the server's address: {error}");
            }
            return Ok(current);
        }
    }

    let token = token.with_context(|| describe_missing_token(options))?;
    let server = server.context(NO_SERVER)?;
    join(options, data, server, token).await
}

fn check_name(options: &Options, data: &Path, saved: &Membership) -> anyhow::Result<()> {
    if let Some(name) = &options.name
        && *name != saved.name
    {
        anyhow::bail!(
            "{} belongs to node {}, not {name}. Give each worker a --data folder of its own.",
            data.display(),
            saved.name
        );
    }
    Ok(())
}

fn describe_missing_token(options: &Options) -> String {
    match &options.join_file {
        Some(file) => format!(
            "This machine has not joined yet, and there is no {}.",
            file.display()
        ),
        None => {
            "This machine has not joined yet. Add --join with a token from the admin page.".into()
        }
    }
}

/// Trades the token for a credential, and saves that.
async fn join(
    options: &Options,
    data: &Path,
    server: Url,
    token: JoinToken<'_>,
) -> anyhow::Result<Membership> {
    let request = Join {
        token: token.secret.to_owned(),
        name: options.name.clone().unwrap_or_else(host_name),
        may_rename: options.name.is_none(),
    };
    let client = Client::new(server.clone(), token.pin.clone(), None)?;
    let identity = retry(|| client.join(&request)).await?;

    let membership = Membership {
        server: Some(server),
        pin: token.pin,
        ..identity.into()
    };
    membership
        .save(data)
        .context("Cannot save the node's credential")?;
    tracing::info!("Joined {} as {}.", client.server(), membership.name);
    Ok(membership)
}
