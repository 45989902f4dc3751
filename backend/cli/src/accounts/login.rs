//! Where the server is, and who we are to it.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};
use skep_client::{Client, parse_server_url};
use skep_protocol::rest::Login;
use skep_protocol::worker::Pin;
use url::Url;

const LOCAL_SERVER: &str = "http://127.0.0.1:8080";

#[derive(clap::Args)]
pub struct Options {
    /// The server's address
    #[arg(env = "SKEP_URL", default_value = LOCAL_SERVER, value_parser = parse_server_url)]
    url: Url,
    /// Your user name. The password is asked for, or read from standard input
    #[arg(short, long, value_name = "NAME")]
    user: Option<String>,
    /// Save this API token, in place of giving a name and password
    #[arg(long, conflicts_with = "user")]
    token: Option<String>,
    /// Trust the certificate with this SHA-256 fingerprint, and no other
    #[arg(long, env = "SKEP_PIN", value_name = "FINGERPRINT")]
    pin: Option<Pin>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    url: Url,
    token: String,
    pin: Option<Pin>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .filter(|value| !value.trim().is_empty())
}

fn saved_file() -> Option<PathBuf> {
    let config = variable("XDG_CONFIG_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".config")));
    Some(config?.join("skep/login.toml"))
}

fn load() -> anyhow::Result<Option<Saved>> {
    let Some(file) = saved_file().filter(|file| file.exists()) else {
        return Ok(None);
    };
    let read = || anyhow::Ok(toml::from_str(&std::fs::read_to_string(&file)?)?);
    read()
        .map(Some)
        .with_context(|| format!("Cannot read {}. Run skep login again", file.display()))
}

/// `SKEP_URL`, `SKEP_TOKEN` and `SKEP_PIN` win over the saved login. A saved token goes only to its own server.
pub(crate) fn client() -> anyhow::Result<Client> {
    let url = variable("SKEP_URL")
        .map(|url| parse_server_url(&url))
        .transpose()
        .map_err(anyhow::Error::msg)?;
    let token = variable("SKEP_TOKEN");
    let saved = if url.is_some() && token.is_some() {
        None
    } else {
        load()?
    };
    let saved = saved.filter(|saved| url.as_ref().is_none_or(|url| *url == saved.url));
    let pin = variable("SKEP_PIN")
        .map(|pin| pin.parse())
        .transpose()?
        .or_else(|| saved.as_ref()?.pin.clone());
    let (saved_url, saved_token) = saved.map(|saved| (saved.url, saved.token)).unzip();
    let Some(token) = token.or(saved_token) else {
        bail!("You are not logged in. Run skep login URL, or set SKEP_URL and SKEP_TOKEN.");
    };
    Ok(Client::new(
        url.or(saved_url).map_or_else(|| LOCAL_SERVER.parse(), Ok)?,
        pin,
        Some(&token),
    )?)
}

fn read_line() -> anyhow::Result<String> {
    std::io::stdin()
        .lines()
        .next()
        .context("Standard input ended before a name or a password.")?
        .map_err(Into::into)
}

pub(crate) fn read_password(prompt: &str) -> anyhow::Result<String> {
    if std::io::stdin().is_terminal() {
        Ok(rpassword::prompt_password(prompt)?)
    } else {
        read_line()
    }
}

/// At a terminal it is asked for twice.
pub fn new_password() -> anyhow::Result<String> {
    let password = read_password("New password: ")?;
    anyhow::ensure!(
        !std::io::stdin().is_terminal() || read_password("The same again: ")? == password,
        "The two passwords differ."
    );
    Ok(password)
}

pub(crate) async fn login(options: Options) -> anyhow::Result<()> {
    let Options {
        url,
        user,
        token,
        pin,
    } = options;
    let token = match token {
        Some(token) => token.trim().to_owned(),
        None => {
            let name = user.map_or_else(
                || {
                    eprint!("Name: ");
                    read_line()
                },
                Ok,
            )?;
            let password = read_password("Password: ")?;
            Client::new(url.clone(), pin.clone(), None)?
                .login(&Login {
                    expires_in_s: None,
                    name,
                    password,
                    token_name: "skep login".into(),
                })
                .await?
                .token
        }
    };
    let me = Client::new(url.clone(), pin.clone(), Some(&token))?
        .me()
        .await?;

    let file = saved_file().context("There is no home folder to save the login in.")?;
    let save = || {
        let folder = file.parent().expect("it is in a folder");
        std::fs::create_dir_all(folder)?;
        // Only its owner can read a temporary file, and the rename keeps that.
        let mut private = tempfile::NamedTempFile::new_in(folder)?;
        private.write_all(
            toml::to_string(&Saved {
                url: url.clone(),
                token,
                pin,
            })?
            .as_bytes(),
        )?;
        anyhow::Ok(private.persist(&file)?)
    };
    save().with_context(|| format!("Cannot write {}", file.display()))?;
    eprintln!("Logged in to {url} as {}.", me.name);
    Ok(())
}
