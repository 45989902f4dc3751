//! Users, logins and API tokens.

use std::net::IpAddr;
use std::path::Path;

use skep_model::{Role, User, UserId, UserName};
use skep_protocol::rest::{self, CreatedToken, NewUser, Token};
use skep_store::Store;

use crate::{Engine, Error, Result, is_same_secret, new_secret, now, require_admin};

const MAX_TOKEN_NAME_CHARS: usize = 100;

/// A new token for the oldest admin, made with no more authority than access to the data folder.
/// With no admin yet it makes one, named `admin`, who has no password.
pub async fn admin_token(data: &Path) -> std::result::Result<String, skep_store::Error> {
    let store = Store::open(data).await?;
    let mut admin = store.users().await?.into_iter().find(User::is_admin);
    if admin.is_none() {
        store.add_user(&"admin".parse().expect("a valid name"), Role::Admin, None, now()).await?;
        admin = store.user_named("admin").await?;
    }
    let token = new_secret("api");
    store.add_token(admin.expect("only an admin adds other users").id, "skep admin token", &token, now()).await?;
    Ok(token)
}

fn view(user: User) -> rest::User {
    rest::User { name: user.name, role: user.role }
}

fn name_taken(name: &UserName) -> Error {
    Error::NameTaken(format!("There is already a user named {name}."))
}

impl Engine {
    /// The secret of the link that makes the first admin, while no admin has a password.
    pub async fn setup_token(&self) -> Result<Option<String>> {
        Ok(if self.store.an_admin_has_a_password().await? { None } else { self.setup_token.lock().await.clone() })
    }

    pub async fn check_setup_token(&self, token: &str) -> Result<()> {
        match self.setup_token().await? {
            Some(expected) if is_same_secret(&expected, token) => Ok(()),
            Some(_) => Err(Error::Forbidden(
                "This link is out of date. Use the one that the server printed when it last started.",
            )),
            None => Err(Error::Forbidden("This link has been used: the cluster has an admin. Log in instead.")),
        }
    }

    /// Makes the first admin, or gives a password to the one that [`admin_token`] made.
    pub async fn set_up(&self, token: &str, name: &str, password: String) -> Result<User> {
        self.check_setup_token(token).await?;
        let name: UserName = name.trim().parse()?;
        let hash = self.passwords.hash(password).await?;
        let mut unused = self.setup_token.lock().await;
        if unused.is_none() {
            return Err(Error::Forbidden("This link has just been used."));
        }
        let admin = match self.store.user_named(name.as_str()).await?.filter(User::is_admin) {
            Some(admin) => self.store.set_password_hash(admin.id, &hash).await.map(|()| admin)?,
            None => {
                self.store.add_user(&name, Role::Admin, Some(&hash), now()).await?.ok_or_else(|| name_taken(&name))?
            }
        };
        *unused = None;
        Ok(admin)
    }

    pub async fn log_in(&self, name: &str, password: String, from: IpAddr) -> Result<User> {
        let user = self.store.user_named(name.trim()).await?;
        let hash = match &user {
            Some(user) => self.store.password_hash(user.id).await?,
            None => None,
        };
        let matches = self.passwords.verify(from, name.trim(), password, hash).await?;
        user.filter(|_| matches).ok_or(Error::Unauthenticated("The name or the password is wrong."))
    }

    pub async fn user_with_token(&self, token: &str) -> Result<User> {
        self.store
            .user_with_token(token)
            .await?
            .ok_or(Error::Unauthenticated("The API token is wrong or has been revoked."))
    }

    pub async fn user_with_id(&self, id: UserId) -> Result<Option<User>> {
        Ok(self.store.user(id).await?)
    }

    pub async fn add_user(&self, actor: &User, new: NewUser) -> Result<rest::User> {
        require_admin(actor)?;
        let name: UserName = new.name.trim().parse()?;
        let hash = self.passwords.hash(new.password).await?;
        self.store.add_user(&name, new.role, Some(&hash), now()).await?.map(view).ok_or_else(|| name_taken(&name))
    }

    pub async fn users(&self, actor: &User) -> Result<Vec<rest::User>> {
        require_admin(actor)?;
        Ok(self.store.users().await?.into_iter().map(view).collect())
    }

    async fn token_owner(&self, actor: &User, name: &str) -> Result<UserId> {
        if !actor.is_admin() && !actor.name.as_str().eq_ignore_ascii_case(name) {
            return Err(Error::Forbidden("Only an admin may manage another user's tokens."));
        }
        Ok(self.store.user_named(name).await?.ok_or_else(|| Error::NotFound(format!("user \"{name}\"")))?.id)
    }

    pub async fn add_token(&self, actor: &User, user: &str, name: &str) -> Result<CreatedToken> {
        let owner = self.token_owner(actor, user).await?;
        let name = name.trim();
        if !(1..=MAX_TOKEN_NAME_CHARS).contains(&name.chars().count()) || name.contains(char::is_control) {
            return Err(Error::invalid(format!(
                "A token needs a name: one line of at most {MAX_TOKEN_NAME_CHARS} characters."
            )));
        }
        let token = new_secret("api");
        Ok(CreatedToken { id: self.store.add_token(owner, name, &token, now()).await?, name: name.to_owned(), token })
    }

    pub async fn tokens(&self, actor: &User, user: &str) -> Result<Vec<Token>> {
        let tokens = self.store.tokens(self.token_owner(actor, user).await?).await?;
        Ok(tokens
            .into_iter()
            .map(|token| Token { id: token.id, name: token.name, created_at: token.created_at })
            .collect())
    }

    pub async fn revoke_token(&self, actor: &User, user: &str, id: i64) -> Result<()> {
        let deleted = self.store.delete_token(self.token_owner(actor, user).await?, id).await?;
        if deleted { Ok(()) } else { Err(Error::NotFound(format!("token {id}"))) }
    }
}
