//! Makes a class's accounts and groups from a list, all in one commit or not at all.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use skep_intake::{MAX_ROSTER_BYTES, Person, Roster, read_roster};
use skep_model::records::{LinkSecret, NewAccount};
use skep_model::words::{count, join};
use skep_model::{Account, AccountSource, Email, Name, User, UserId, UserName};
use skep_protocol::rest::{Import, ImportOptions, ImportedUser};
use skep_queue::UserChanges;

use crate::access::authorize_admin;
use crate::accounts::Accounts;
use crate::accounts::password_links::{PasswordLinks, new_link};
use crate::accounts::passwords::check_strength;
use crate::queue::commands::{Command, QueueHandle};
use crate::queue::feed::QueueFeed;
use crate::settings::Settings;
use crate::support::text::non_blank;
use crate::support::{now, to_the_end};
use crate::{Error, Result};

pub struct ClassImport {
    pub(crate) accounts: Arc<Accounts>,
    pub(crate) links: Arc<PasswordLinks>,
    pub(crate) queue: QueueHandle,
    pub(crate) feed: Arc<QueueFeed>,
    pub(crate) settings: Arc<Settings>,
}

/// Indexes accounts by their names and addresses in lower case. An address counts only if it is confirmed,
/// is nobody's name, and belongs to one user.
pub(crate) fn by_name_or_address(accounts: &[Account]) -> HashMap<String, &Account> {
    let confirmed = accounts.iter().filter(|account| account.email_is_confirmed);
    let by_address = confirmed
        .filter_map(|account| Some((account.email.as_ref()?.as_str().to_lowercase(), account)))
        .into_group_map();

    let mut index = HashMap::new();
    for (address, holders) in by_address {
        if let [only] = holders[..] {
            index.insert(address, only);
        }
    }
    for account in accounts {
        index.insert(account.user.name.as_str().to_lowercase(), account);
    }
    index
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

/// What an import is going to do.
#[derive(Default)]
struct ImportPlan {
    rows: Vec<ImportedUser>,
    changes: UserChanges,
    /// The link for each row that gets one, by the row's place.
    links: Vec<(usize, LinkSecret)>,
    /// These links replace those of users who were invited before.
    renewed_links: Vec<(UserId, LinkSecret)>,
}

impl ImportPlan {
    fn add_known(&mut self, line: u64, account: &Account, groups: Vec<Name>, renews_links: bool) {
        let is_invited =
            account.source == AccountSource::Local && !account.has_password && !account.disabled;
        if is_invited && renews_links {
            let link = new_link();
            self.renewed_links.push((account.user.id, link.clone()));
            self.links.push((self.rows.len(), link));
        }
        self.add_row(ImportedUser {
            line,
            name: account.user.name.clone(),
            email: account.email.clone(),
            role: account.user.role,
            groups,
            is_new: false,
            is_invited,
            source: account.source,
            link: None,
        });
    }

    fn add_new(&mut self, line: u64, account: NewAccount, groups: Vec<Name>) {
        if let Some(link) = &account.link {
            self.links.push((self.rows.len(), link.clone()));
        }
        self.add_row(ImportedUser {
            line,
            name: account.name.clone(),
            email: account.email.clone(),
            role: account.role,
            groups,
            is_new: true,
            is_invited: false,
            source: account.source,
            link: None,
        });
        self.changes
            .shares
            .push((account.name.clone(), account.shares));
        self.changes.new_accounts.push(account);
    }

    fn add_row(&mut self, row: ImportedUser) {
        for group in &row.groups {
            self.changes.joins.push((row.name.clone(), group.clone()));
        }
        self.rows.push(row);
    }

    fn audit_message(&self) -> String {
        let mut message = format!("Imported {}.", count(self.rows.len() as u64, "user"));
        if !self.changes.new_accounts.is_empty() {
            let made = self
                .changes
                .new_accounts
                .iter()
                .map(|account| format!("{} {}", account.role, account.name));
            message += &format!(" Made the {}.", join(made));
        }
        if !self.changes.joins.is_empty() {
            let groups = self.changes.joins.iter().map(|(_, group)| group).unique();
            message += &format!(" Put them in {}.", join(groups));
        }
        if !self.renewed_links.is_empty() {
            let links = count(self.renewed_links.len() as u64, "new link");
            message += &format!(" Made {links} for users who were invited before.");
        }
        message
    }
}

/// A class list that has been read, with the hashes of its passwords by their lines.
struct ClassList {
    roster: Roster,
    password_hashes: HashMap<u64, String>,
}

impl ClassImport {
    /// `base_url` is the address at which people reach the server, with no final slash.
    pub async fn run(
        self: &Arc<Self>,
        actor: &User,
        csv: &[u8],
        options: &ImportOptions,
        base_url: &str,
    ) -> Result<Import> {
        authorize_admin(actor)?;
        let list = self.read(csv, options).await?;

        // A caller who hangs up must leave nobody made but not invited.
        let import = self.clone();
        let actor = actor.clone();
        let options = options.clone();
        let base_url = base_url.to_owned();
        to_the_end(async move { import.carry_out(&actor, list, &options, &base_url).await }).await
    }

    async fn read(&self, csv: &[u8], options: &ImportOptions) -> Result<ClassList> {
        if csv.len() > MAX_ROSTER_BYTES {
            return Err(Error::TooLarge(format!(
                "A list may have at most {} KiB. Leave out some columns.",
                MAX_ROSTER_BYTES >> 10
            )));
        }
        let common_group: Option<Name> = non_blank(&options.group).map(str::parse).transpose()?;
        let mut roster = read_roster(csv, |person| {
            person.password.as_deref().map_or(Ok(()), check_strength)
        })?;

        let mut password_hashes = HashMap::new();
        for person in &mut roster.people {
            person.groups.extend(common_group.clone());
            if !options.dry_run
                && let Some(password) = &person.password
            {
                password_hashes.insert(
                    person.line,
                    self.accounts.passwords.hash(password.clone()).await?,
                );
            }
        }
        Ok(ClassList {
            roster,
            password_hashes,
        })
    }

    async fn carry_out(
        &self,
        actor: &User,
        mut list: ClassList,
        options: &ImportOptions,
        base_url: &str,
    ) -> Result<Import> {
        let exclusive = self.accounts.exclusive.lock().await;
        let mut plan = self.plan(&mut list, options).await?;

        if !options.dry_run {
            let message = plan.audit_message();
            self.queue.ask(Command::ChangeUsers(plan.changes)).await?;
            for (user, link) in &plan.renewed_links {
                self.accounts.store.set_link(*user, link).await?;
            }
            drop(exclusive);

            self.accounts
                .audit
                .record(actor, "users_imported", message)
                .await;
            for (place, link) in &plan.links {
                let row = &mut plan.rows[*place];
                row.link = Some(
                    self.links
                        .send(&row.name, row.email.as_ref(), link, base_url)
                        .await?,
                );
            }
        }
        Ok(Import {
            items: plan.rows,
            ignored_columns: list.roster.ignored_columns,
            notes: list.roster.notes,
        })
    }

    /// Takes the people out of the list, and adds to its notes.
    async fn plan(&self, list: &mut ClassList, options: &ImportOptions) -> Result<ImportPlan> {
        let accounts = self.accounts.store.accounts().await?;
        let known = by_name_or_address(&accounts);

        // A group keeps the letter case with which it was first written.
        let setup = self.feed.setup();
        let mut spellings: HashMap<String, Name> = setup
            .groups
            .iter()
            .map(|group| (group.name.as_str().to_lowercase(), group.name.clone()))
            .collect();
        let mut respell = |group: &Name| {
            spellings
                .entry(group.as_str().to_lowercase())
                .or_insert_with(|| group.clone())
                .clone()
        };

        let mut plan = ImportPlan::default();
        for mut person in std::mem::take(&mut list.roster.people) {
            let line = person.line;
            list.roster
                .notes
                .extend(self.avoid_chosen_name(&mut person, &known));
            let groups = person.groups.iter().map(&mut respell).unique().collect();
            list.roster.notes.extend(doubt_about(
                line,
                &person.name,
                person.email.as_ref(),
                &known,
            ));
            match known.get(&person.name.as_str().to_lowercase()) {
                Some(account) => plan.add_known(line, account, groups, options.renew_links),
                None => plan.add_new(
                    line,
                    self.new_account(person, list.password_hashes.remove(&line)),
                    groups,
                ),
            }
        }
        Ok(plan)
    }

    /// Where users of single sign-on choose their names, anybody may have taken a row's name in
    /// order to get its groups. Such a row goes by its address instead. Returns a note on that.
    fn avoid_chosen_name(
        &self,
        person: &mut Person,
        known: &HashMap<String, &Account>,
    ) -> Option<String> {
        let namesake = known.get(&person.name.as_str().to_lowercase())?;
        if self.settings.oidc.as_ref()?.trust_names || namesake.identity.is_none() {
            return None;
        }
        let address = person.email.as_ref()?.as_str();
        let name = match known.get(&address.to_lowercase()) {
            Some(holder) if holder.user.id == namesake.user.id => return None,
            Some(holder) => holder.user.name.clone(),
            None => address.parse().ok()?,
        };

        let note = format!(
            "Line {}: the account {} does not have the address {address}, and its user may have \
             chosen that name. So this row is for {name}.",
            person.line, namesake.user.name
        );
        person.name = name;
        Some(note)
    }

    fn new_account(&self, person: Person, password_hash: Option<String>) -> NewAccount {
        let mut account = NewAccount {
            email: person.email,
            password_hash,
            home_quota_mb: person.home_quota_mb,
            shares: person.shares.unwrap_or(1),
            ..NewAccount::local(person.name, person.role, now())
        };
        // A first login must be able to find the account, by its name or by its address.
        let awaits_provider = self
            .settings
            .oidc
            .as_ref()
            .is_some_and(|oidc| oidc.trust_names || account.email.is_some());
        match person.password {
            Some(_) => {}
            None if self.settings.ldap.is_some() => account.source = AccountSource::Directory,
            None if awaits_provider => account.source = AccountSource::Oidc,
            None => account.link = Some(new_link()),
        }
        account
    }
}
