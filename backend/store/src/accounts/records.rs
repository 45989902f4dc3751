//! Makes, changes and deletes accounts. No change here leaves the cluster without an admin who can
//! get in.

use skep_model::records::{LinkSecret, NewAccount};
use skep_model::{Account, AccountSource, Email, OidcIdentity, Role, Timestamp, User, UserId};
use sqlx::SqliteConnection;

use crate::courses::grades::has_course_work;
use crate::{Result, Store, parse, secret_hash};

/// A change to an account. A field that is `None` stays as it is.
#[derive(Default)]
pub struct AccountChange {
    /// A user who stops being an admin loses their join tokens.
    pub role: Option<Role>,
    /// A password link is deleted with the address to which it was sent.
    pub email: Option<Option<Email>>,
    /// The user has given `email` themselves. A new address is then not confirmed.
    pub email_is_own_claim: bool,
    /// This unties the account from its entry in the directory, or from its provider's subject.
    pub unlinks: bool,
    /// A new source unties the account, and deletes its password, its logins and its link.
    pub source: Option<AccountSource>,
    /// This ties the account anew. It must be nobody else's.
    pub identity: Option<OidcIdentity>,
    /// Disabling an account also shuts its user out.
    pub disabled: Option<bool>,
    pub has_left: Option<bool>,
    pub home_quota_mb: Option<Option<u32>>,
    pub shares: Option<u32>,
    /// A password makes the account a local one, and deletes its logins and its link.
    pub password_hash: Option<String>,
    /// This deletes the account's logins, its tokens of both kinds and its link.
    pub shuts_out: bool,
}

#[derive(Debug)]
pub enum AccountRefusal {
    LastAdmin,
    HasJobs,
    HasCourseWork,
}

/// Returns false if the name is taken.
pub(crate) async fn insert(db: &mut SqliteConnection, new: &NewAccount) -> Result<bool> {
    let insert = sqlx::query!(
        "INSERT INTO users (name, role, source, email, password_hash, link_hash, link_expires_at, home_quota_mb, shares, created_at)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        new.name.as_str(),
        new.role.to_string(),
        new.source.to_string(),
        new.email.as_ref().map(Email::as_str),
        new.password_hash.as_deref(),
        new.link.as_ref().map(|link| secret_hash(&link.secret)),
        new.link.as_ref().map(|link| link.expires_at.millis()),
        new.home_quota_mb,
        new.shares,
        new.created_at.millis()
    );
    Ok(insert.execute(db).await?.rows_affected() > 0)
}

/// The ways in which the cluster can be run. Later values are better.
#[derive(PartialEq, PartialOrd)]
enum AdminAccess {
    None,
    ThroughDirectory,
    /// Some admin has a password, and so needs no directory.
    Local,
}

async fn admin_access(db: &mut SqliteConnection) -> Result<AdminAccess> {
    let counts = sqlx::query!(
        "SELECT count(*) AS any, count(password_hash) AS local FROM users WHERE role = 'admin' AND NOT disabled"
    ).fetch_one(db).await?;
    Ok(match (counts.any, counts.local) {
        (0, _) => AdminAccess::None,
        (_, 0) => AdminAccess::ThroughDirectory,
        _ => AdminAccess::Local,
    })
}

async fn commit_unless_last_admin(
    mut transaction: sqlx::Transaction<'_, sqlx::Sqlite>,
    before: AdminAccess,
) -> Result<Option<AccountRefusal>> {
    if admin_access(&mut transaction).await? < before {
        return Ok(Some(AccountRefusal::LastAdmin));
    }
    transaction.commit().await?;
    Ok(None)
}

async fn change_source(db: &mut SqliteConnection, id: i64, change: &AccountChange) -> Result<()> {
    if let Some(source) = change.source {
        sqlx::query!(
            "UPDATE users SET source = ?, password_hash = NULL WHERE id = ?",
            source.to_string(),
            id
        )
        .execute(&mut *db)
        .await?;
    }
    if let Some(OidcIdentity { issuer, subject }) = &change.identity {
        sqlx::query!(
            "INSERT INTO identities VALUES (?, ?, ?)",
            issuer,
            subject,
            id
        )
        .execute(db)
        .await?;
    }
    Ok(())
}

/// Deletes the logins, links and tokens that a change to an account makes void.
async fn end_access(db: &mut SqliteConnection, id: i64, change: &AccountChange) -> Result<()> {
    let shuts_out = change.shuts_out || change.disabled == Some(true);
    if shuts_out || change.password_hash.is_some() || change.source.is_some() {
        sqlx::query!("DELETE FROM sessions WHERE user_id = ?", id)
            .execute(&mut *db)
            .await?;
        sqlx::query!(
            "UPDATE users SET link_hash = NULL, generation = generation + 1 WHERE id = ?",
            id
        )
        .execute(&mut *db)
        .await?;
    }
    if shuts_out || change.role == Some(Role::User) {
        sqlx::query!("DELETE FROM join_tokens WHERE created_by = ?", id)
            .execute(&mut *db)
            .await?;
    }
    if shuts_out {
        sqlx::query!("DELETE FROM api_tokens WHERE user_id = ?", id)
            .execute(db)
            .await?;
    }
    Ok(())
}

impl Store {
    /// Returns `None` if the name is taken.
    pub async fn add_account(&self, new: &NewAccount) -> Result<Option<Account>> {
        if insert(&mut *self.writer.acquire().await?, new).await? {
            self.account(new.name.as_str()).await
        } else {
            Ok(None)
        }
    }

    /// Makes an account and ties it in one commit. Returns `None` if the name is taken.
    pub async fn add_account_with_identity(
        &self,
        new: &NewAccount,
        identity: &OidcIdentity,
    ) -> Result<Option<Account>> {
        let mut transaction = self.begin().await?;
        if !insert(&mut transaction, new).await? {
            return Ok(None);
        }
        let tie = sqlx::query!(
            "INSERT INTO identities SELECT ?, ?, id FROM users WHERE name = ?",
            identity.issuer,
            identity.subject,
            new.name.as_str()
        );
        tie.execute(&mut *transaction).await?;
        transaction.commit().await?;
        self.account(new.name.as_str()).await
    }

    pub async fn account(&self, name: &str) -> Result<Option<Account>> {
        Ok(self.select_accounts(Some(name)).await?.pop())
    }

    /// Lists the oldest account first.
    pub async fn accounts(&self) -> Result<Vec<Account>> {
        self.select_accounts(None).await
    }

    async fn select_accounts(&self, name: Option<&str>) -> Result<Vec<Account>> {
        // The condition is a range, so that the index serves both one name and all names.
        let rows = sqlx::query!(
            r#"SELECT id AS "id!", name, role, generation, source, email, disabled, password_hash, home_quota_mb, shares, last_login_at, email_is_confirmed, has_left,
                      provider AS "issuer?", subject AS "subject?"
               FROM users LEFT JOIN identities ON user_id = id AND source = 'oidc'
               WHERE name BETWEEN coalesce(?1, '') AND coalesce(?1, '~') ORDER BY +id"#,
            name
        );
        let mut accounts = Vec::new();
        for row in rows.fetch_all(&self.readers).await? {
            accounts.push(Account {
                user: User {
                    id: UserId(row.id),
                    name: parse(&row.name)?,
                    role: parse(&row.role)?,
                    generation: row.generation,
                    confined_to: None,
                },
                source: parse(&row.source)?,
                identity: row
                    .issuer
                    .zip(row.subject)
                    .map(|(issuer, subject)| OidcIdentity { issuer, subject }),
                email: row.email.as_deref().map(parse).transpose()?,
                disabled: row.disabled != 0,
                email_is_confirmed: row.email.is_some() && row.email_is_confirmed != 0,
                has_left: row.has_left != 0,
                has_password: row.password_hash.is_some(),
                home_quota_mb: row.home_quota_mb.map(|size| size as u32),
                shares: row.shares as u32,
                last_login_at: row.last_login_at.map(Timestamp::from_millis),
            });
        }
        Ok(accounts)
    }

    pub async fn change_account(
        &self,
        UserId(id): UserId,
        change: &AccountChange,
    ) -> Result<Option<AccountRefusal>> {
        let mut transaction = self.begin().await?;
        let before = admin_access(&mut transaction).await?;
        let unlinks = change.unlinks || change.password_hash.is_some() || change.source.is_some();
        if unlinks {
            sqlx::query!("DELETE FROM identities WHERE user_id = ?", id)
                .execute(&mut *transaction)
                .await?;
        }
        sqlx::query!("UPDATE users SET role = coalesce(?2, role), disabled = coalesce(?3, disabled), shares = coalesce(?4, shares),
                 email = iif(?5, ?6, email), home_quota_mb = iif(?7, ?8, home_quota_mb),
                 link_hash = iif(?5 AND email IS NOT NULL AND email IS NOT ?6, NULL, link_hash),
                 password_hash = coalesce(?9, password_hash), source = iif(?9 IS NULL, source, 'local'),
                email_is_confirmed = iif(?5, NOT ?10 OR (email IS ?6 AND email_is_confirmed), email_is_confirmed),
                email_link_hash = iif(?5, NULL, email_link_hash), has_left = coalesce(?11, has_left)
             WHERE id = ?1",
            id,
            change.role.map(|role| role.to_string()),
            change.disabled,
            change.shares,
            change.email.is_some(),
            change.email.as_ref().and_then(|email| email.as_ref().map(Email::as_str)),
            change.home_quota_mb.is_some(),
            change.home_quota_mb.flatten(),
            change.password_hash.as_deref(), change.email_is_own_claim, if unlinks { Some(false) } else { change.has_left })
        .execute(&mut *transaction)
        .await?;
        change_source(&mut transaction, id, change).await?;
        end_access(&mut transaction, id, change).await?;
        commit_unless_last_admin(transaction, before).await
    }

    /// Deletes an account with its home folder. It refuses a user who has had jobs, because
    /// accounting needs them, and one who has hand-ins or grades.
    pub async fn delete_account(&self, UserId(id): UserId) -> Result<Option<AccountRefusal>> {
        let mut transaction = self.begin().await?;
        let before = admin_access(&mut transaction).await?;
        if has_course_work(&mut transaction, UserId(id)).await? {
            return Ok(Some(AccountRefusal::HasCourseWork));
        }
        match sqlx::query!("DELETE FROM users WHERE id = ?", id)
            .execute(&mut *transaction)
            .await
        {
            Err(sqlx::Error::Database(error)) if error.is_foreign_key_violation() => {
                return Ok(Some(AccountRefusal::HasJobs));
            }
            deleted => deleted?,
        };
        commit_unless_last_admin(transaction, before).await
    }

    /// Stores the link that confirms an address, in place of any earlier one.
    pub async fn set_email_link(&self, user: UserId, email: &Email, secret: &str) -> Result<()> {
        sqlx::query!(
            "UPDATE users SET email_link_hash = ? WHERE id = ? AND email = ?",
            secret_hash(secret),
            user.0,
            email.as_str()
        )
        .execute(&self.writer)
        .await?;
        Ok(())
    }

    /// Returns false unless the link was mailed to this user's present address.
    pub async fn confirm_email(&self, user: UserId, secret: &str) -> Result<bool> {
        let update = sqlx::query!(
            "UPDATE users SET email_is_confirmed = 1 WHERE id = ? AND email_link_hash = ?",
            user.0,
            secret_hash(secret)
        );
        Ok(update.execute(&self.writer).await?.rows_affected() > 0)
    }

    pub async fn note_login(&self, user: UserId, at: Timestamp) -> Result<()> {
        sqlx::query!(
            "UPDATE users SET last_login_at = ? WHERE id = ?",
            at.millis(),
            user.0
        )
        .execute(&self.writer)
        .await?;
        Ok(())
    }

    /// Stores the link that sets a password, in place of any earlier one.
    pub async fn set_link(&self, user: UserId, link: &LinkSecret) -> Result<()> {
        sqlx::query!(
            "UPDATE users SET link_hash = ?, link_expires_at = ? WHERE id = ?",
            secret_hash(&link.secret),
            link.expires_at.millis(),
            user.0
        )
        .execute(&self.writer)
        .await?;
        Ok(())
    }

    pub async fn user_with_link(&self, secret: &str, now: Timestamp) -> Result<Option<User>> {
        let id = sqlx::query_scalar!(
            r#"SELECT id AS "id!" FROM users WHERE link_hash = ? AND link_expires_at > ?"#,
            secret_hash(secret),
            now.millis()
        );
        let Some(id) = id.fetch_optional(&self.readers).await? else {
            return Ok(None);
        };
        self.user(UserId(id)).await
    }
}
