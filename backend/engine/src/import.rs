//! Makes a class's accounts and groups from a list, all in one commit or not at all.

use std::collections::HashMap;

use skep_intake::{MAX_ROSTER_BYTES, Person, read_roster};
use skep_model::words::{count, join};
use skep_model::{Name, User};
use skep_protocol::rest::{Import, ImportOptions, ImportedUser};
use skep_store::NewAccount;

use crate::owner::Command;
use crate::passwords::check_strength;
use crate::queue::People;
use crate::users::new_link;
use crate::{Engine, Error, Result, now, require_admin};

impl Engine {
    pub async fn import_users(&self, actor: &User, csv: &[u8], options: &ImportOptions, site: &str) -> Result<Import> {
        require_admin(actor)?;
        if csv.len() > MAX_ROSTER_BYTES {
            return Err(Error::TooLarge(format!(
                "A list may have at most {} KiB. Leave out some columns.",
                MAX_ROSTER_BYTES >> 10
            )));
        }
        let common: Option<Name> =
            options.group.as_deref().map(str::trim).filter(|name| !name.is_empty()).map(str::parse).transpose()?;
        let roster = read_roster(csv, |person| person.password.as_deref().map_or(Ok(()), check_strength))?;
        let mut hashes = HashMap::new();
        for (line, password) in roster
            .people
            .iter()
            .filter(|_| !options.dry_run)
            .filter_map(|person| Some((person.line, person.password.clone()?)))
            .collect::<Vec<_>>()
        {
            hashes.insert(line, self.passwords.hash(password).await?);
        }

        let naming = self.naming.lock().await;
        let (mut people, mut items, mut links) = (People::default(), Vec::new(), Vec::new());
        for Person { line, name, email, mut groups, role, password, shares, home_quota_mb } in roster.people {
            groups.extend(common.clone().filter(|group| !groups.contains(group)));
            let item = match self.store.account(name.as_str()).await? {
                Some(known) => ImportedUser {
                    line,
                    name: known.user.name,
                    email: known.email,
                    role: known.user.role,
                    groups,
                    is_new: false,
                    link: None,
                },
                None => {
                    let (link, shares) = (password.is_none().then(new_link), shares.unwrap_or(1));
                    links.extend(link.clone().map(|link| (items.len(), link)));
                    people.shares.push((name.clone(), shares));
                    let password_hash = hashes.remove(&line);
                    people.accounts.push(NewAccount {
                        email: email.clone(),
                        password_hash,
                        link,
                        home_quota_mb,
                        shares,
                        ..NewAccount::local(name.clone(), role, now())
                    });
                    ImportedUser { line, name, email, role, groups, is_new: true, link: None }
                }
            };
            people.joins.extend(item.groups.iter().map(|group| (item.name.clone(), group.clone())));
            items.push(item);
        }
        if !options.dry_run {
            let made = join(people.accounts.iter().map(|account| format!("{} {}", account.role, account.name)));
            self.owner.ask(Command::People(people)).await?;
            drop(naming);
            self.record(
                actor,
                "users_imported",
                format!(
                    "Imported {}. New: {}.",
                    count(items.len() as u64, "user"),
                    if made.is_empty() { "none" } else { &made }
                ),
            )
            .await;
            for (at, link) in links {
                items[at].link = Some(self.send_link(&items[at].name, items[at].email.as_ref(), &link, site).await?);
            }
        }
        Ok(Import { items, ignored_columns: roster.ignored_columns })
    }
}
