//! `skep login`, and the saved login with which the other commands reach the server.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};
use skep_client::{Client, parse_server_url};
use skep_protocol::rest::Login;
use skep_protocol::worker::Pin;
use url::Url;

use super::prompt::{read_name, read_password};

const LOCAL_SERVER: &str = "http://127.0.0.1:8080";

#[derive(clap::Args)]
pub struct Options {
    /// The server's address.
    #[arg(env = "SKEP_URL", default_value = LOCAL_SERVER, value_parser = parse_server_url)]
    url: Url,
    /// Your user name. The password is asked for, or read from standard input.
    #[arg(short, long, value_name = "NAME")]
    user: Option<String>,
    /// Save this API token, in place of giving a name and password.
    #[arg(long, conflicts_with = "user")]
    token: Option<String>,
    /// Log in through single sign-on: make a token in a browser, and paste it when asked.
    #[arg(long, conflicts_with_all = ["user", "token"])]
    sso: bool,
    /// Trust the certificate with this SHA-256 fingerprint, and no other.
    #[arg(long, env = "SKEP_PIN", value_name = "FINGERPRINT")]
    pin: Option<Pin>,
}

pub(crate) async fn run(options: Options) -> anyhow::Result<()> {
    let Options {
        url,
        user,
        token,
        sso,
        pin,
    } = options;
    let token = match token {
        Some(token) => token.trim().to_owned(),
        None if sso => token_from_browser(&url)?,
        None => token_for_password(&url, &pin, user).await?,
    };
    let me = Client::new(url.clone(), pin.clone(), Some(&token))?
        .me()
        .await?;

    let login = SavedLogin { url, token, pin };
    let path = SavedLogin::path().context("There is no home folder to save the login in.")?;
    login
        .write(&path)
        .with_context(|| format!("Cannot write {}", path.display()))?;
    eprintln!("Logged in to {} as {}.", login.url, me.name);
    Ok(())
}

/// The browser may be on another machine, as when this runs over SSH, so the user carries the token.
fn token_from_browser(url: &Url) -> anyhow::Result<String> {
    let site = url.as_str().trim_end_matches('/');
    eprintln!("Open this page, log in, and make a token:\n\n    {site}/tokens\n");
    Ok(token_in(&read_password("Paste it here: ")?).to_owned())
}

/// Finds the token in what was pasted. The page's Copy button gives a whole `export` line.
fn token_in(pasted: &str) -> &str {
    let mut words = pasted.split_whitespace();
    words
        .find_map(|word| word.strip_prefix("SKEP_TOKEN="))
        .unwrap_or(pasted.trim())
}

async fn token_for_password(
    url: &Url,
    pin: &Option<Pin>,
    user: Option<String>,
) -> anyhow::Result<String> {
    let name = match user {
        Some(name) => name,
        None => read_name()?,
    };
    let request = Login {
        name,
        password: read_password("Password: ")?,
        token_name: "skep login".into(),
        expires_in_s: None,
    };
    let anonymous = Client::new(url.clone(), pin.clone(), None)?;
    Ok(anonymous.login(&request).await?.token)
}

/// Makes the client for a command. `SKEP_URL`, `SKEP_TOKEN` and `SKEP_PIN` win over a
/// sandbox's socket and over the saved login.
pub(crate) fn client() -> anyhow::Result<Client> {
    let mut url = match variable("SKEP_URL") {
        Some(text) => Some(parse_server_url(&text).map_err(anyhow::Error::msg)?),
        None => None,
    };
    let mut token = variable("SKEP_TOKEN");
    let mut pin = variable("SKEP_PIN").map(|pin| pin.parse()).transpose()?;

    if (url.is_none() || token.is_none()) && super::sandbox::is_inside() {
        return super::sandbox::client();
    }

    // A saved token goes only to its own server.
    if (url.is_none() || token.is_none())
        && let Some(saved) = SavedLogin::load()?
        && url.as_ref().is_none_or(|url| *url == saved.url)
    {
        url = Some(saved.url);
        token = token.or(Some(saved.token));
        pin = pin.or(saved.pin);
    }

    let Some(token) = token else {
        bail!("You are not logged in. Run skep login URL, or set SKEP_URL and SKEP_TOKEN.");
    };
    let url = match url {
        Some(url) => url,
        None => LOCAL_SERVER.parse()?,
    };
    Ok(Client::new(url, pin, Some(&token))?)
}

/// Returns an environment variable, unless it is blank.
fn variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .filter(|value| !value.trim().is_empty())
}

#[derive(Serialize, Deserialize)]
struct SavedLogin {
    url: Url,
    token: String,
    pin: Option<Pin>,
}

impl SavedLogin {
    fn path() -> Option<PathBuf> {
        let config_folder = match variable("XDG_CONFIG_HOME") {
            Some(folder) => PathBuf::from(folder),
            None => std::env::home_dir()?.join(".config"),
        };
        Some(config_folder.join("skep/login.toml"))
    }

    fn load() -> anyhow::Result<Option<Self>> {
        let Some(path) = Self::path().filter(|path| path.exists()) else {
            return Ok(None);
        };
        let login = Self::read(&path)
            .with_context(|| format!("Cannot read {}. Run skep login again", path.display()))?;
        Ok(Some(login))
    }

    fn read(path: &Path) -> anyhow::Result<Self> {
        Ok(toml::from_str(&fs::read_to_string(path)?)?)
    }

    fn write(&self, path: &Path) -> anyhow::Result<()> {
        let folder = path.parent().expect("it is in a folder");
        fs::create_dir_all(folder)?;

        // Only its owner can read a temporary file, and the rename keeps that.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(toml::to_string(self)?.as_bytes())?;
        file.persist(path)?;
        Ok(())
    }
}
