//! The bodies of the routes about accounts.

use serde::{Deserialize, Deserializer, Serialize};
use skep_model::{AccountSource, Action, Email, Name, Role, Timestamp, UserName};
use utoipa::{IntoParams, ToSchema};

use super::PasswordLink;

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewUser {
    #[schema(value_type = UserName)]
    pub name: String,
    /// At least 8 characters. Without one, the answer has a link with which the user chooses it.
    #[schema(min_length = 8, max_length = 1024)]
    pub password: Option<String>,
    #[serde(default)]
    pub role: Role,
    pub email: Option<Email>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct User {
    pub name: UserName,
    pub role: Role,
    pub source: AccountSource,
    pub email: Option<Email>,
    /// An admin or the directory gave the address, or the user has followed a link that was mailed to it.
    #[serde(default)]
    pub email_confirmed: bool,
    /// The directory no longer lets them in, so their logins and tokens do not work.
    #[serde(default)]
    pub has_left: bool,
    pub disabled: bool,
    /// False for a directory's user, and for one who has not followed their link yet.
    pub has_password: bool,
    pub groups: Vec<Name>,
    /// Null for the cluster's.
    pub home_quota_mb: Option<u32>,
    /// Against the others in their group or, without one, against the groups.
    pub shares: u32,
    pub last_login_at: Option<Timestamp>,
    /// Only in the answer that makes a user without a password, or that changes such a user's address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<PasswordLink>,
    /// What the caller may do to the account.
    #[serde(default)]
    pub actions: Vec<Action>,
}

impl User {
    /// For people.
    pub fn scheduling(&self) -> &'static str {
        match self.source {
            _ if self.disabled => "disabled",
            _ if self.has_left => "left",
            AccountSource::Local if !self.has_password => "invited",
            _ => "active",
        }
    }
}

/// Tells a field that is null from one that is left out.
fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(value: D) -> Result<Option<T>, D::Error> {
    T::deserialize(value).map(Some)
}

/// What is left out stays. Users may change only their own `email`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct UserChange {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    /// Null for none.
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub email: Option<Option<Email>>,
    /// True ends their logins, tokens and open sockets at once. Their jobs go on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disabled: Option<bool>,
    /// Null for the cluster's.
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub home_quota_mb: Option<Option<u32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(minimum = 1)]
    pub shares: Option<u32>,
    /// True unties the account from its entry in the directory. The next entry with its name gets it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unlink: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ImportOptions {
    /// Answer with what would be done, and do nothing.
    #[serde(default)]
    pub dry_run: bool,
    /// A group for all of them. It is made if need be, as are those in the file.
    pub group: Option<String>,
    /// Make new links for those in the file who have an account, and have not chosen a password yet.
    #[serde(default)]
    pub renew_links: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Import {
    pub items: Vec<ImportedUser>,
    pub ignored_columns: Vec<String>,
    /// Rows that were left out, and rows that may be about somebody else than their account.
    #[serde(default)]
    pub notes: Vec<String>,
}

impl Import {
    /// `3 users, beside 2 who have an account and only join the groups`.
    pub fn added(&self) -> String {
        let known = self.items.iter().filter(|user| !user.is_new).count();
        let new = skep_model::words::count((self.items.len() - known) as u64, "user");
        match known {
            0 => new,
            1 => format!("{new}, beside 1 who has an account and only joins the groups"),
            _ => format!("{new}, beside {known} who have an account and only join the groups"),
        }
    }

    /// How many of them have an account, and have not chosen a password yet.
    pub fn invited(&self) -> usize {
        self.items.iter().filter(|user| user.is_invited).count()
    }

    /// For a mail merge. No name or link can hold a comma or start a formula, and an address that could is left out.
    pub fn links_as_csv(&self) -> String {
        let is_plain = |email: &&str| {
            email.starts_with(|c: char| c.is_ascii_alphanumeric())
                && !email.contains([',', '"', ';'])
        };
        let line = |user: &ImportedUser| {
            Some(format!(
                "{},{},{}\n",
                user.name,
                user.email
                    .as_ref()
                    .map(Email::as_str)
                    .filter(is_plain)
                    .unwrap_or_default(),
                user.link.as_ref()?.url
            ))
        };
        ["username,email,link\n".to_owned()]
            .into_iter()
            .chain(self.items.iter().filter_map(line))
            .collect()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ImportedUser {
    pub line: u64,
    pub name: UserName,
    pub email: Option<Email>,
    pub role: Role,
    pub groups: Vec<Name>,
    /// A user who exists only joins the groups.
    pub is_new: bool,
    /// Where the cluster has a directory, a new user without a password logs in through that.
    pub source: AccountSource,
    /// The account exists, and its user has not chosen a password yet.
    #[serde(default)]
    pub is_invited: bool,
    /// For a new, local user without a password, and with `renew_links` for an invited one.
    pub link: Option<PasswordLink>,
}

impl ImportedUser {
    pub fn scheduling(&self) -> &'static str {
        match (self.is_new, self.source) {
            (false, _) if self.is_invited => "invited",
            (false, _) => "exists",
            (true, AccountSource::Local) => "new",
            (true, AccountSource::Directory) => "new, in the directory",
        }
    }
}
