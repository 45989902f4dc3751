//! Turns the names that a teacher gives into the names of accounts and of groups.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use skep_courses::rest::CourseChange;
use skep_intake::{MAX_ROSTER_BYTES, Person, read_students};
use skep_model::words::join;
use skep_model::{Account, AccountSource, Action, User, UserName};
use skep_store::{CourseGroup, MAX_COURSE_MEMBERS, MemberLists, Store};

use crate::access::{Resource, may};
use crate::accounts::import::by_name_or_address;
use crate::queue::feed::QueueFeed;
use crate::settings::Settings;
use crate::{Error, Result};

const MAX_STAFF_PER_ROLE: usize = 200;
const MAX_GROUPS: usize = 100;
const MAX_REPORTED_NAMES: usize = 10;

pub(crate) struct MemberNames {
    pub store: Store,
    pub settings: Arc<Settings>,
    pub feed: Arc<QueueFeed>,
}

/// The students of a class list, each named once.
#[derive(Default)]
pub(crate) struct ClassList {
    pub names: Vec<UserName>,
    /// These are among `names`.
    pub without_account: Vec<UserName>,
}

fn check_length<T>(list: &Option<Vec<T>>, what: &str, limit: usize) -> Result<()> {
    if list.as_ref().is_some_and(|list| list.len() > limit) {
        return Err(Error::TooLarge(format!(
            "A course may name at most {limit} {what}."
        )));
    }
    Ok(())
}

fn unknown_users(names: &[&UserName]) -> Error {
    let mut quoted = Vec::from_iter(
        names
            .iter()
            .take(MAX_REPORTED_NAMES)
            .map(|name| format!("\"{name}\"")),
    );
    if names.len() > MAX_REPORTED_NAMES {
        quoted.push(format!("{} more", names.len() - MAX_REPORTED_NAMES));
    }
    let subject = if names.len() == 1 {
        "is no user"
    } else {
        "are no users"
    };
    Error::invalid(format!(
        "There {subject} {}. Nothing was changed. To add students before they have accounts, use a \
         class list.",
        join(quoted)
    ))
}

impl MemberNames {
    /// Checks the lists of a change, and spells each name as it is stored.
    pub async fn lists(
        &self,
        actor: &User,
        course: Option<i64>,
        change: &CourseChange,
    ) -> Result<MemberLists> {
        check_length(&change.teachers, "teachers", MAX_STAFF_PER_ROLE)?;
        check_length(&change.assistants, "assistants", MAX_STAFF_PER_ROLE)?;
        check_length(&change.students, "students", MAX_COURSE_MEMBERS)?;
        check_length(&change.groups, "groups", MAX_GROUPS)?;

        // A student whom a class list has brought in may be named again.
        let earlier = match course {
            Some(course) if change.students.is_some() => self.store.course_students(course).await?,
            _ => Vec::new(),
        };
        let earlier =
            HashSet::<UserName>::from_iter(earlier.into_iter().map(|student| student.name));
        let may_wait = |name: &UserName| self.first_login_finds(name) || earlier.contains(name);

        let groups = change.groups.as_ref().map(|names| {
            names
                .iter()
                .map(|name| self.group(actor, name.trim()))
                .collect()
        });
        Ok(MemberLists {
            teachers: self.users(change.teachers.as_deref(), |_| false).await?,
            assistants: self.users(change.assistants.as_deref(), |_| false).await?,
            students: self.users(change.students.as_deref(), may_wait).await?,
            groups: groups.transpose()?,
        })
    }

    /// Whether a place under this name goes to the right person when their first login makes their
    /// account.
    fn first_login_finds(&self, name: &UserName) -> bool {
        let is_address = name.as_str().contains('@');
        let oidc = self.settings.oidc.as_ref();
        self.settings.ldap.is_some() || oidc.is_some_and(|oidc| oidc.trust_names || is_address)
    }

    /// Refuses a name that has no account, unless `may_wait` allows it to wait for one.
    async fn users(
        &self,
        typed: Option<&[UserName]>,
        may_wait: impl Fn(&UserName) -> bool,
    ) -> Result<Option<Vec<UserName>>> {
        let Some(typed) = typed else {
            return Ok(None);
        };

        let mut names = Vec::new();
        let mut unknown = Vec::new();
        for name in typed.iter().unique_by(|name| name.as_str().to_lowercase()) {
            match self.store.user_named(name.as_str()).await? {
                Some(user) => names.push(user.name),
                None if may_wait(name) => names.push(name.clone()),
                None => unknown.push(name),
            }
        }
        if !unknown.is_empty() {
            return Err(unknown_users(&unknown));
        }
        Ok(Some(names))
    }

    /// Finds one of Skep's groups, or one that will fill once its members log in.
    ///
    /// A teacher is seldom in their class's group, so anybody may name any group. That must not
    /// show them who is in it, so it is listed only if they can see that anyway.
    fn group(&self, actor: &User, typed: &str) -> Result<CourseGroup> {
        let setup = self.feed.setup();
        let existing = setup
            .groups
            .iter()
            .find(|group| group.name.as_str().eq_ignore_ascii_case(typed));
        if let Some(group) = existing {
            return Ok(CourseGroup {
                name: group.name.to_string(),
                is_listed: may(actor, Action::View, Resource::Group(group)),
            });
        }

        let from_directory = self
            .settings
            .ldap
            .iter()
            .flat_map(|ldap| ldap.groups.values());
        let from_provider = self
            .settings
            .oidc
            .iter()
            .flat_map(|oidc| oidc.groups.values());
        match from_directory
            .chain(from_provider)
            .find(|name| name.as_str().eq_ignore_ascii_case(typed))
        {
            Some(name) => Ok(CourseGroup {
                name: name.to_string(),
                is_listed: actor.is_admin(),
            }),
            None => Err(Error::invalid(format!(
                "There is no group \"{typed}\". An admin makes groups, or takes them from the directory."
            ))),
        }
    }

    /// Returns the account of a class list's row, and the name under which the row is enrolled.
    ///
    /// A row is an account's if it has that account's name, or else its address. Where users of
    /// single sign-on may choose their names, only an address says who they are.
    fn place_of<'a>(
        &self,
        person: Person,
        known: &HashMap<String, &'a Account>,
    ) -> (Option<&'a Account>, UserName) {
        let names_are_chosen = self
            .settings
            .oidc
            .as_ref()
            .is_some_and(|oidc| !oidc.trust_names);
        let address = person.email.as_ref().map(|email| email.as_str());
        let goes_by_address = names_are_chosen && address.is_some();

        let find = |key: &str| known.get(&key.to_lowercase()).copied();
        let namesake = find(person.name.as_str())
            .filter(|account| !goes_by_address || account.source != AccountSource::Oidc);
        if let Some(account) = namesake.or_else(|| find(address?)) {
            return (Some(account), account.user.name.clone());
        }
        match address.map(str::parse) {
            Some(Ok(address)) if goes_by_address => (None, address),
            _ => (None, person.name),
        }
    }

    /// Reads a class list.
    pub async fn class_list(&self, bytes: &[u8]) -> Result<ClassList> {
        if bytes.len() > MAX_ROSTER_BYTES {
            return Err(Error::TooLarge(format!(
                "A class list may have at most {} KiB. Leave out some columns.",
                MAX_ROSTER_BYTES >> 10
            )));
        }
        let roster = read_students(bytes)?;
        let accounts = self.store.accounts().await?;
        let known = by_name_or_address(&accounts);

        let mut list = ClassList::default();
        let mut seen = HashSet::new();
        for person in roster.people {
            let (account, name) = self.place_of(person, &known);
            if !seen.insert(name.clone()) {
                continue;
            }
            if account.is_none() {
                list.without_account.push(name.clone());
            }
            list.names.push(name);
        }
        Ok(list)
    }
}
