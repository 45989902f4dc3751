//! Making, changing and deleting users, and the links with which they choose a password.
//!
//! A `site` is the address at which people reach the server, with no final slash.

use std::net::IpAddr;

use skep_model::records::{NewAccount, OutgoingMail, Recipient};
use skep_model::{Account, AccountSource, Email, Setup, Timestamp, User, UserName};
use skep_protocol::rest::{self, NewPassword, NewUser, PasswordLink, UserChange};
use skep_store::{AccountChange, AccountRefusal};

use crate::logins::OVERTAKEN;
use crate::owner::Command;
use crate::queue::People;
use crate::{Engine, Error, Result, new_secret, now, require_admin};

const LINK_LIFE_DAYS: u32 = 14;

pub(crate) fn name_taken(name: &UserName) -> Error {
    Error::NameTaken(format!("There is already a user named {name}."))
}

/// Its secret, and when it expires.
pub(crate) fn new_link() -> (String, Timestamp) {
    (
        new_secret("link"),
        now().plus_seconds(LINK_LIFE_DAYS * 24 * 3600),
    )
}

fn view(account: Account, setup: &Setup) -> rest::User {
    let Account {
        user: User { name, role, .. },
        source,
        email,
        email_is_confirmed,
        has_left,
        disabled,
        has_password,
        home_quota_mb,
        shares,
        last_login_at,
    } = account;
    let groups = setup
        .groups
        .iter()
        .filter(|group| group.members.contains(&name))
        .map(|group| group.name.clone())
        .collect();
    rest::User {
        name,
        role,
        source,
        email,
        email_confirmed: email_is_confirmed,
        has_left,
        disabled,
        has_password,
        groups,
        home_quota_mb,
        shares,
        last_login_at,
        link: None,
    }
}

pub(crate) fn refused(refusal: Option<AccountRefusal>, name: &UserName) -> Result<()> {
    refusal.map_or(Ok(()), |refusal| {
        Err(Error::WrongState(match refusal {
            AccountRefusal::LastAdmin => {
                format!("{name} is the last admin who can log in here without a directory. Make another first.")
            }
            AccountRefusal::HasJobs => {
                format!("{name} has had jobs, which the accounts need. Disable the user instead.")
            }
        }))
    })
}

fn require_local(account: &Account) -> Result<()> {
    let refusal = || {
        Error::WrongState(format!(
            "The password of {} is the directory's, and is changed there.",
            account.user.name
        ))
    };
    (account.source == AccountSource::Local)
        .then_some(())
        .ok_or_else(refusal)
}

impl Engine {
    /// The actor's own, or for an admin anybody's.
    pub(crate) async fn own_account(&self, actor: &User, name: &str) -> Result<Account> {
        if !actor.is_admin() && !actor.name.as_str().eq_ignore_ascii_case(name) {
            return Err(Error::Forbidden(
                "Only an admin may see or change another user's account.",
            ));
        }
        self.store
            .account(name)
            .await?
            .ok_or_else(|| Error::NotFound(format!("user \"{name}\"")))
    }

    pub async fn user(&self, actor: &User, name: &str) -> Result<rest::User> {
        Ok(view(
            self.own_account(actor, name).await?,
            &self.feeds.outlook().setup,
        ))
    }

    pub async fn users(&self, actor: &User) -> Result<Vec<rest::User>> {
        require_admin(actor)?;
        let setup = self.feeds.outlook().setup.clone();
        Ok(self
            .store
            .accounts()
            .await?
            .into_iter()
            .map(|account| view(account, &setup))
            .collect())
    }

    pub async fn add_user(&self, actor: &User, new: NewUser, site: &str) -> Result<rest::User> {
        require_admin(actor)?;
        let mut account = NewAccount {
            email: new.email,
            ..NewAccount::local(new.name.trim().parse()?, new.role, now())
        };
        match new.password {
            Some(password) => account.password_hash = Some(self.passwords.hash(password).await?),
            None => account.link = Some(new_link()),
        }
        let naming = self.naming.lock().await;
        let made = self
            .store
            .add_account(&account)
            .await?
            .ok_or_else(|| name_taken(&account.name))?;
        drop(naming);
        self.record(
            actor,
            "user_made",
            format!("Made the {} {}.", account.role, account.name),
        )
        .await;
        let mut user = view(made, &self.feeds.outlook().setup);
        if let Some(link) = &account.link {
            user.link = Some(
                self.send_link(&user.name, user.email.as_ref(), link, site)
                    .await?,
            );
        }
        Ok(user)
    }

    pub async fn change_user(
        &self,
        actor: &User,
        name: &str,
        change: UserChange,
        site: &str,
    ) -> Result<rest::User> {
        let before = self.own_account(actor, name).await?;
        let user = before.user.clone();
        if change
            != (UserChange {
                email: change.email.clone(),
                ..UserChange::default()
            })
        {
            require_admin(actor)?;
        }
        let UserChange {
            role,
            email,
            disabled,
            home_quota_mb,
            shares,
            unlink,
        } = change;
        let gives_address = email.is_some();
        if shares == Some(0) {
            return Err(Error::invalid("shares must be at least 1."));
        }
        // Whoever has the earlier address must not get the account, so the store ends the link that went there.
        let is_invited = before.source == AccountSource::Local && !before.has_password;
        let loses_link = is_invited
            && before.email.is_some()
            && email.as_ref().is_some_and(|new| *new != before.email);
        let words = [
            role.filter(|&role| role != user.role)
                .map(|role| format!("role {role}")),
            email
                .as_ref()
                .filter(|&new| *new != before.email || !before.email_is_confirmed)
                .map(|email| format!("address {}", email.as_ref().map_or("none", Email::as_str))),
            disabled
                .filter(|&new| new != before.disabled)
                .map(|is_disabled| if is_disabled { "disabled" } else { "enabled" }.into()),
            home_quota_mb
                .filter(|&new| new != before.home_quota_mb)
                .map(|quota| {
                    quota.map_or("the cluster's quota".into(), |quota| {
                        format!("quota {quota} MiB")
                    })
                }),
            shares
                .filter(|&new| new != before.shares)
                .map(|shares| format!("shares {shares}")),
            unlink.then(|| "no longer tied to an entry of the directory".into()),
        ];
        self.alter(
            &user,
            AccountChange {
                role,
                email,
                disabled,
                home_quota_mb,
                shares,
                email_is_own_claim: !actor.is_admin(),
                unlinks: unlink,
                ..Default::default()
            },
        )
        .await?;
        if gives_address {
            self.ask_to_confirm_address(&user, site).await?;
        }
        if let Some(shares) = shares {
            self.owner
                .ask(Command::People(People {
                    shares: vec![(user.name.clone(), shares)],
                    ..People::default()
                }))
                .await?;
        }
        if words.iter().any(Option::is_some) {
            self.record(
                actor,
                "user_changed",
                format!(
                    "Changed {}: {}.",
                    user.name,
                    skep_model::words::join(words.into_iter().flatten())
                ),
            )
            .await;
        }

        let mut changed = self.user(actor, name).await?;
        if loses_link && !changed.disabled {
            changed.link = Some(self.add_password_link(actor, name, site).await?);
        }
        Ok(changed)
    }

    /// Does nothing if the address is confirmed, or if the cluster sends no mail.
    async fn ask_to_confirm_address(&self, user: &User, site: &str) -> Result<()> {
        let account = self.store.account(user.name.as_str()).await?;
        let Some(Account {
            email: Some(email),
            email_is_confirmed: false,
            ..
        }) = account
        else {
            return Ok(());
        };
        if self.settings.mail.is_none() {
            return Ok(());
        }

        let secret = new_secret("address");
        self.store.set_email_link(user.id, &email, &secret).await?;
        let body = format!(
            "The user {} on the cluster at {site} has given this address as their own.\n\
             If that is you, confirm it here. If not, do nothing.\n\n{site}/confirm/{secret}\n",
            user.name
        );
        // As mail to a job's owner, it counts against that user's limit.
        let to = Recipient::Owner(user.id, Some(email));
        self.store
            .post(&OutgoingMail {
                to,
                at: now(),
                subject: "Confirm your address".into(),
                body,
            })
            .await?;
        self.feeds.mail.notify_one();
        Ok(())
    }

    /// The link works only for the user who asked for it. So whoever gets one by surprise cannot confirm
    /// somebody else's claim by clicking on it.
    pub async fn confirm_address(&self, actor: &User, secret: &str) -> Result<()> {
        if !self.store.confirm_email(actor.id, secret).await? {
            return Err(Error::Forbidden(
                "This link is for another user, or for an address that has been changed since.",
            ));
        }
        self.record(
            actor,
            "address_confirmed",
            "Confirmed their address through a link.",
        )
        .await;
        Ok(())
    }

    pub(crate) async fn alter(&self, user: &User, change: AccountChange) -> Result<()> {
        refused(
            self.store.change_account(user.id, &change).await?,
            &user.name,
        )?;
        self.feeds.access.send_replace(());
        Ok(())
    }

    pub async fn delete_user(&self, actor: &User, name: &str) -> Result<()> {
        require_admin(actor)?;
        let user = self.own_account(actor, name).await?.user;
        let setup = self.feeds.outlook().setup.clone();
        // Without its last user a queue would be open to all, and a reservation would be maintenance.
        let queues = setup
            .queues
            .iter()
            .map(|queue| ("queue", &queue.name, &queue.users));
        let mut holders = queues.chain(
            setup
                .reservations
                .iter()
                .map(|terms| ("reservation", &terms.name, &terms.users)),
        );
        if let Some((kind, holder, _)) = holders.find(|(.., users)| users.contains(&user.name)) {
            return Err(Error::WrongState(format!(
                "The {kind} \"{holder}\" names {}. Change that first.",
                user.name
            )));
        }
        let _naming = self.naming.lock().await;
        self.owner.ask(Command::DeleteUser(user.clone())).await?;
        self.record(actor, "user_deleted", format!("Deleted {}.", user.name))
            .await;
        Ok(())
    }

    /// Ends the user's browser logins, and their tokens too when it resets somebody else's password.
    pub async fn set_password(
        &self,
        actor: &User,
        name: &str,
        new: NewPassword,
        from: IpAddr,
    ) -> Result<()> {
        let account = self.own_account(actor, name).await?;
        require_local(&account)?;
        let current = new.current_password.unwrap_or_default();
        if account.user.id == actor.id
            && account.has_password
            && self
                .check_password(from, name, Some(&account), current)
                .await?
                .is_none()
        {
            return Err(Error::Forbidden("The present password is wrong."));
        }
        let password_hash = Some(self.passwords.hash(new.password).await?);
        let _alone = self.naming.lock().await;
        self.store
            .user(actor.id)
            .await?
            .filter(|present| present == actor)
            .ok_or(OVERTAKEN)?;
        let shuts_out = account.has_password && account.user.id != actor.id;
        self.alter(
            &account.user,
            AccountChange {
                password_hash,
                shuts_out,
                ..Default::default()
            },
        )
        .await?;
        self.record(
            actor,
            "password_set",
            format!("Set the password of {}.", account.user.name),
        )
        .await;
        Ok(())
    }

    /// In place of any earlier link. The present password works until this is used.
    pub async fn add_password_link(
        &self,
        actor: &User,
        name: &str,
        site: &str,
    ) -> Result<PasswordLink> {
        require_admin(actor)?;
        let account = self.own_account(actor, name).await?;
        let link = new_link();
        require_local(&account)?;
        if account.disabled {
            return Err(Error::WrongState(format!(
                "{} is disabled.",
                account.user.name
            )));
        }
        self.store
            .set_link(account.user.id, &link.0, link.1)
            .await?;
        self.record(
            actor,
            "password_link_made",
            format!("Made a link to set the password of {}.", account.user.name),
        )
        .await;
        self.send_link(&account.user.name, account.email.as_ref(), &link, site)
            .await
    }

    pub(crate) async fn send_link(
        &self,
        name: &UserName,
        email: Option<&Email>,
        (secret, expires_at): &(String, Timestamp),
        site: &str,
    ) -> Result<PasswordLink> {
        let url = format!("{site}/welcome/{secret}");
        let email = email.filter(|_| self.settings.mail.is_some());
        if let Some(email) = email {
            let body = format!(
                "You are {name} on the cluster at {site}.\nChoose your password here, within {LINK_LIFE_DAYS} days:\n\n{url}\n"
            );
            self.store
                .post(&OutgoingMail {
                    to: Recipient::Address(email.clone()),
                    at: now(),
                    subject: "Choose your password".into(),
                    body,
                })
                .await?;
            self.feeds.mail.notify_one();
        }
        Ok(PasswordLink {
            url,
            expires_at: *expires_at,
            mailed: email.is_some(),
        })
    }

    pub async fn user_with_link(&self, secret: &str) -> Result<User> {
        let gone = Error::Forbidden(
            "This link has been used, replaced or has expired. Log in, or ask the cluster's admin for another.",
        );
        self.store.user_with_link(secret, now()).await?.ok_or(gone)
    }

    pub async fn use_link(&self, secret: &str, password: String, from: IpAddr) -> Result<User> {
        self.user_with_link(secret).await?;
        let password_hash = Some(self.passwords.hash(password).await?);
        // Again, and alone, so that it cannot be used twice.
        let _alone = self.naming.lock().await;
        let user = self.user_with_link(secret).await?;
        let shuts_out = self.store.password_hash(user.id).await?.is_some();
        self.alter(
            &user,
            AccountChange {
                password_hash,
                shuts_out,
                ..Default::default()
            },
        )
        .await?;
        let user = self.store.user(user.id).await?.ok_or(OVERTAKEN)?;
        self.store.note_login(user.id, now()).await?;
        self.record(
            &user,
            "login",
            format!("Chose a password through a link, from {from}."),
        )
        .await;
        Ok(user)
    }
}
