//! Finds the users that `-u` names.

use skep_client::Client;

/// Returns Skep's names for these users. Tools pass the name of the local login, which need not be
/// the caller's name in Skep, so that name and its number stand for the caller.
pub(super) async fn resolve(client: &Client, names: &[String]) -> anyhow::Result<Vec<String>> {
    let mut resolved = Vec::new();
    for name in names {
        if local_names().contains(name) {
            resolved.push(own_name(client).await?);
        } else {
            resolved.push(name.clone());
        }
    }
    Ok(resolved)
}

pub(super) async fn own_name(client: &Client) -> anyhow::Result<String> {
    Ok(client.me().await?.name.to_string())
}

fn local_names() -> Vec<String> {
    let uid = rustix::process::getuid().as_raw().to_string();
    let mut names: Vec<String> = ["USER", "LOGNAME"]
        .into_iter()
        .filter_map(|name| std::env::var(name).ok())
        .collect();

    let passwd = std::fs::read_to_string("/etc/passwd").unwrap_or_default();
    for line in passwd.lines() {
        if let [name, _, number, ..] = line.split(':').collect::<Vec<_>>()[..]
            && number == uid
        {
            names.push(name.to_owned());
        }
    }
    names.push(uid);
    names
}
