//! The bodies of the routes about accounts.

use serde::{Deserialize, Deserializer, Serialize};
use skep_model::{AccountSource, Action, Email, Name, OidcIdentity, Role, Timestamp, UserName};
use utoipa::{IntoParams, ToSchema};

use super::PasswordLink;

/// A request to make an account.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewUser {
    #[schema(value_type = UserName)]
    pub name: String,
    /// A password of at least 8 characters. Without one, the answer has a link with which the user
    /// chooses it.
    #[schema(min_length = 8, max_length = 1024)]
    pub password: Option<String>,
    #[serde(default)]
    pub role: Role,
    pub email: Option<Email>,
}

/// A user's account.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct User {
    pub name: UserName,
    pub role: Role,
    pub source: AccountSource,
    /// Who the user is to the single sign-on provider. This is left out for other sources, and
    /// while the account waits for its user's first login.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<OidcIdentity>,
    pub email: Option<Email>,
    /// This is true if an admin or the directory gave the address, or the user has followed a link
    /// that was mailed to it.
    #[serde(default)]
    pub email_confirmed: bool,
    /// This is true if the directory or the single sign-on provider no longer lets the user in, so
    /// that their logins and tokens do not work.
    #[serde(default)]
    pub has_left: bool,
    pub disabled: bool,
    /// This is false unless the source is `local`, and for a user who has not followed their link
    /// yet.
    pub has_password: bool,
    pub groups: Vec<Name>,
    /// The user's own quota in MiB. If this is null, the cluster's quota applies.
    pub home_quota_mb: Option<u32>,
    /// The user's weight against the others in their group. For a user without a group, it is their
    /// weight against the groups.
    pub shares: u32,
    pub last_login_at: Option<Timestamp>,
    /// A link with which the user chooses a password. It is only in the answer that makes a user
    /// without a password, or that changes such a user's address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<PasswordLink>,
    /// The actions that the caller may take on the account.
    #[serde(default)]
    pub actions: Vec<Action>,
}

impl User {
    /// Returns the state of the account as it is shown to people.
    pub fn status(&self) -> &'static str {
        if self.disabled {
            "disabled"
        } else if self.has_left {
            "left"
        } else if self.source == AccountSource::Local && !self.has_password {
            "invited"
        } else if self.source == AccountSource::Oidc && self.identity.is_none() {
            "waiting"
        } else {
            "active"
        }
    }
}

/// Tells a field that is null from one that is left out.
fn null_or_value<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    value: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(value).map(Some)
}

/// A change to an account. A field that is left out stays as it is. Users may change only their own
/// `email`.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct UserChange {
    pub role: Option<Role>,
    /// The new address. Null removes the address.
    #[serde(deserialize_with = "null_or_value")]
    pub email: Option<Option<Email>>,
    /// True ends the user's logins, tokens and open sockets at once. Their jobs go on.
    pub disabled: Option<bool>,
    /// The user's own quota in MiB. Null makes the cluster's quota apply.
    #[serde(deserialize_with = "null_or_value")]
    pub home_quota_mb: Option<Option<u32>>,
    #[schema(minimum = 1)]
    pub shares: Option<u32>,
    /// True unties the account from its entry in the directory. The next entry with the account's
    /// name then gets it. An account with single sign-on becomes a local one without a password.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unlink: bool,
}

/// A request to make an account log in through single sign-on.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct NewIdentity {
    /// The provider's id of the user, which is the claim `sub`. Without it, the account goes to the
    /// first login with its confirmed address, or with its name if names are trusted.
    pub subject: Option<String>,
}

/// The options for making accounts from a class list.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ImportOptions {
    /// If this is true, the answer says what would be done, and nothing is done.
    #[serde(default)]
    pub dry_run: bool,
    /// A group that all users in the file join. It is made if need be, as are the groups that the
    /// file names.
    pub group: Option<String>,
    /// If this is true, new links are made for the users in the file who have an account but have
    /// not chosen a password yet.
    #[serde(default)]
    pub renew_links: bool,
}

/// The result of making accounts from a class list.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Import {
    pub items: Vec<ImportedUser>,
    pub ignored_columns: Vec<String>,
    /// Sentences on rows that were left out, and on rows that may be about somebody other than the
    /// owner of the account.
    #[serde(default)]
    pub notes: Vec<String>,
}

impl Import {
    /// Says how many users are added, as in `3 users, beside 2 who have an account and only join
    /// the groups`.
    pub fn added(&self) -> String {
        let known = self.items.iter().filter(|user| !user.is_new).count();
        let new = skep_model::words::count((self.items.len() - known) as u64, "user");
        match known {
            0 => new,
            1 => format!("{new}, beside 1 who has an account and only joins the groups"),
            _ => format!("{new}, beside {known} who have an account and only join the groups"),
        }
    }

    /// Counts the users who have an account but have not chosen a password yet.
    pub fn invited(&self) -> usize {
        self.items.iter().filter(|user| user.is_invited).count()
    }

    /// Returns the users' password links for a mail merge. No name or link can hold a comma or
    /// start a formula, and an address that could is left out.
    pub fn links_as_csv(&self) -> String {
        let mut csv = "username,email,link\n".to_owned();
        for user in &self.items {
            let Some(link) = &user.link else {
                continue;
            };
            let email = user
                .email
                .as_ref()
                .map(Email::as_str)
                .filter(|email| is_safe_in_csv(email))
                .unwrap_or_default();
            csv += &format!("{},{email},{}\n", user.name, link.url);
        }
        csv
    }
}

fn is_safe_in_csv(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric()) && !text.contains([',', '"', ';'])
}

/// One user of a class list.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ImportedUser {
    pub line: u64,
    pub name: UserName,
    pub email: Option<Email>,
    pub role: Role,
    pub groups: Vec<Name>,
    /// This is false for a user who has an account already. Such a user only joins the groups.
    pub is_new: bool,
    /// Where the cluster has a directory or single sign-on, a new user without a password logs in
    /// through that.
    pub source: AccountSource,
    /// This is true if the account exists, and its user has not chosen a password yet.
    #[serde(default)]
    pub is_invited: bool,
    /// A link with which the user chooses a password. A new, local user without a password gets
    /// one. With `renew_links`, so does an invited user.
    pub link: Option<PasswordLink>,
}

impl ImportedUser {
    /// Returns what the import makes of this user, as it is shown to people.
    pub fn status(&self) -> &'static str {
        if !self.is_new {
            return if self.is_invited { "invited" } else { "exists" };
        }
        match self.source {
            AccountSource::Local => "new",
            AccountSource::Directory => "new, in the directory",
            AccountSource::Oidc => "new, with single sign-on",
        }
    }
}
