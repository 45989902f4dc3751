//! Makes a class's accounts and groups from a list, all in one commit or not at all.

use std::collections::HashMap;

use itertools::Itertools;
use skep_model::records::{NewAccount};
use skep_intake::{MAX_ROSTER_BYTES, Person, Roster, read_roster};
use skep_model::words::{count, join};
use skep_model::{Account, AccountSource, Email, Name, User, UserName};
use skep_protocol::rest::{Import, ImportOptions, ImportedUser};

use crate::owner::Command;
use crate::passwords::check_strength;
use crate::queue::People;
use crate::users::new_link;
use crate::{Engine, Error, Result, now, require_admin};

/// In lower case. An address counts when it is confirmed, is nobody's name, and is only one user's.
fn by_name_or_address(accounts: &[Account]) -> HashMap<String, &Account> {
    let addresses = accounts
        .iter()
        .filter(|account| account.email_is_confirmed)
        .filter_map(|account| Some((account.email.as_ref()?.as_str().to_lowercase(), account)));
    let sole = addresses
        .into_group_map()
        .into_iter()
        .filter(|(_, holders)| holders.len() == 1);
    let names = accounts
        .iter()
        .map(|account| (account.user.name.as_str().to_lowercase(), account));
    sole.map(|(address, holders)| (address, holders[0]))
        .chain(names)
        .collect()
}

/// Says why a row may be about another person than the account that it gets.
fn doubt_about(
    line: u64,
    name: &UserName,
    email: Option<&Email>,
    known: &HashMap<String, &Account>,
) -> Option<String> {
    let email = email?;
    let Some(account) = known.get(&name.as_str().to_lowercase()) else {
        let holder = &known.get(&email.as_str().to_lowercase())?.user.name;
        return Some(format!(
            "Line {line}: {name} is new, but {email} is the address of the account {holder}. Is that the same person?"
        ));
    };
    match &account.email {
        Some(own) if own.as_str().eq_ignore_ascii_case(email.as_str()) => None,
        Some(own) => Some(format!(
            "Line {line}: the address {email} differs from that of the account {name}, which keeps {own}. Is that the same person?"
        )),
        None => Some(format!(
            "Line {line}: the account {name} has no address, and is not given {email}."
        )),
    }
}

impl Engine {
    pub async fn import_users(
        &self,
        actor: &User,
        csv: &[u8],
        options: &ImportOptions,
        site: &str,
    ) -> Result<Import> {
        require_admin(actor)?;
        if csv.len() > MAX_ROSTER_BYTES {
            return Err(Error::TooLarge(format!(
                "A list may have at most {} KiB. Leave out some columns.",
                MAX_ROSTER_BYTES >> 10
            )));
        }
        let common: Option<Name> = options
            .group
            .as_deref()
            .map(str::trim)
            .filter(|name| !name.is_empty())
            .map(str::parse)
            .transpose()?;
        let roster = read_roster(csv, |person| {
            person.password.as_deref().map_or(Ok(()), check_strength)
        })?;
        let mut hashes = HashMap::new();
        for person in &roster.people {
            if let (Some(password), false) = (&person.password, options.dry_run) {
                hashes.insert(person.line, self.passwords.hash(password.clone()).await?);
            }
        }
        // In a task of its own, so that a caller who hangs up leaves nobody made but not invited.
        let engine = self.clone();
        let actor = actor.clone();
        let site = site.to_owned();
        let options = options.clone();
        let enrol = async move {
            engine
                .enrol_people(&actor, roster, hashes, common, &options, &site)
                .await
        };
        tokio::spawn(enrol).await.map_err(Error::internal)?
    }

    async fn enrol_people(
        &self,
        actor: &User,
        roster: Roster,
        mut hashes: HashMap<u64, String>,
        common: Option<Name>,
        options: &ImportOptions,
        site: &str,
    ) -> Result<Import> {
        let mut notes = roster.notes;
        let mut renewed = Vec::new();
        let naming = self.naming.lock().await;
        let accounts = self.store.accounts().await?;
        let known = by_name_or_address(&accounts);
        let mut spellings: HashMap<String, Name> = self
            .feeds
            .outlook()
            .setup
            .groups
            .iter()
            .map(|group| (group.name.as_str().to_lowercase(), group.name.clone()))
            .collect();
        let mut people = People::default();
        let mut items = Vec::new();
        let mut links = Vec::new();
        for Person {
            line,
            name,
            email,
            groups,
            role,
            password,
            shares,
            home_quota_mb,
        } in roster.people
        {
            let spell = |group: Name| {
                spellings
                    .entry(group.as_str().to_lowercase())
                    .or_insert(group)
                    .clone()
            };
            let groups: Vec<Name> = groups
                .into_iter()
                .chain(common.clone())
                .map(spell)
                .unique()
                .collect();
            notes.extend(doubt_about(line, &name, email.as_ref(), &known));
            let item = match known.get(&name.as_str().to_lowercase()).copied().cloned() {
                Some(known) => {
                    let is_invited = known.source == AccountSource::Local
                        && !known.has_password
                        && !known.disabled;
                    if is_invited && options.renew_links {
                        let link = new_link();
                        renewed.push((known.user.id, link.clone()));
                        links.push((items.len(), link));
                    }
                    ImportedUser {
                        line,
                        name: known.user.name,
                        email: known.email,
                        role: known.user.role,
                        groups,
                        is_new: false,
                        is_invited,
                        source: known.source,
                        link: None,
                    }
                }
                None => {
                    let is_local = password.is_some() || self.settings.ldap.is_none();
                    let source = if is_local {
                        AccountSource::Local
                    } else {
                        AccountSource::Directory
                    };
                    let link = (is_local && password.is_none()).then(new_link);
                    let shares = shares.unwrap_or(1);
                    links.extend(link.clone().map(|link| (items.len(), link)));
                    people.shares.push((name.clone(), shares));
                    let password_hash = hashes.remove(&line);
                    people.accounts.push(NewAccount {
                        email: email.clone(),
                        source,
                        password_hash,
                        link,
                        home_quota_mb,
                        shares,
                        ..NewAccount::local(name.clone(), role, now())
                    });
                    ImportedUser {
                        line,
                        name,
                        email,
                        role,
                        groups,
                        is_new: true,
                        is_invited: false,
                        source,
                        link: None,
                    }
                }
            };
            people.joins.extend(
                item.groups
                    .iter()
                    .map(|group| (item.name.clone(), group.clone())),
            );
            items.push(item);
        }
        if !options.dry_run {
            let groups = join(people.joins.iter().map(|(_, group)| group).unique());
            let made = join(
                people
                    .accounts
                    .iter()
                    .map(|account| format!("{} {}", account.role, account.name)),
            );
            self.owner.ask(Command::People(people)).await?;
            for (user, (secret, expires_at)) in &renewed {
                self.store.set_link(*user, secret, *expires_at).await?;
            }
            drop(naming);
            let mut message = format!("Imported {}.", count(items.len() as u64, "user"));
            for (start, names) in [("Made the", made), ("Put them in", groups)] {
                if !names.is_empty() {
                    message += &format!(" {start} {names}.");
                }
            }
            if !renewed.is_empty() {
                message += &format!(
                    " Made {} for users who were invited before.",
                    count(renewed.len() as u64, "new link")
                );
            }
            self.record(actor, "users_imported", message).await;
            for (at, link) in links {
                items[at].link = Some(
                    self.send_link(&items[at].name, items[at].email.as_ref(), &link, site)
                        .await?,
                );
            }
        }
        Ok(Import {
            items,
            ignored_columns: roster.ignored_columns,
            notes,
        })
    }
}
