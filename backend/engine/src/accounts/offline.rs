//! What can be done with no more authority than access to the data folder, also while the server runs.

use std::error::Error;
use std::path::Path;

use skep_model::records::{NewAccount};
use skep_model::{Role, User, UserName};
use skep_store::{AccountChange, Store};

use crate::passwords::Passwords;
use crate::{new_secret, now};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// A migration must not happen under a server of the release before.
async fn open(data: &Path) -> Result<Store> {
    let is_outdated = skep_store::is_outdated(data).await?;
    let restart = |_| "an older version's server is using it. Restart that first";
    let _lock = is_outdated
        .then(|| skep_store::lock(data).map_err(restart))
        .transpose()?;
    Ok(Store::open(data).await?)
}

/// With no admin yet it makes one, named `admin`, who has no password.
async fn oldest_admin(store: &Store) -> Result<User> {
    let oldest =
        async || {
            Result::Ok(
                store.accounts().await?.into_iter().find(|account| {
                    account.user.is_admin() && !account.disabled && !account.has_left
                }),
            )
        };
    if oldest().await?.is_none() {
        store
            .add_account(&NewAccount::local("admin".parse()?, Role::Admin, now()))
            .await?;
    }
    Ok(oldest()
        .await?
        .ok_or("there is no admin; make one with \"skep admin recover NAME\"")?
        .user)
}

/// Returns its secret.
pub async fn join_token(data: &Path, uses: u32, life_s: u32) -> Result<String> {
    let store = open(data).await?;
    let token = new_secret("join");
    let id = store
        .add_join_token(
            &token,
            uses,
            oldest_admin(&store).await?.id,
            now().plus_seconds(life_s),
        )
        .await?;
    store
        .add_to_audit(
            now(),
            None,
            "join_token_made",
            &format!("Join token {id} was made in the server's shell."),
        )
        .await?;
    Ok(token)
}

/// A new API token for the oldest admin.
pub async fn admin_token(data: &Path) -> Result<String> {
    let store = open(data).await?;
    let admin = oldest_admin(&store).await?;
    let token = new_secret("api");
    store
        .add_token(&admin, "skep admin token", &token, now(), None)
        .await?
        .ok_or("the admin has just been changed")?;
    store
        .add_to_audit(
            now(),
            None,
            "token_made",
            &format!("A token for {} was made in the server's shell.", admin.name),
        )
        .await?;
    Ok(token)
}

/// Makes `name` an enabled, local admin with this password, and no other way in. True if the user is new.
pub async fn recover_admin(data: &Path, name: UserName, password: String) -> Result<bool> {
    let password_hash = Some(Passwords::default().hash(password).await?);
    let store = open(data).await?;
    let is_new = store
        .add_account(&NewAccount::local(name.clone(), Role::Admin, now()))
        .await?
        .is_some();
    let user = store
        .user_named(name.as_str())
        .await?
        .ok_or("the user has just been deleted")?;
    store
        .change_account(
            user.id,
            &AccountChange {
                role: Some(Role::Admin),
                disabled: Some(false),
                password_hash,
                shuts_out: true,
                ..Default::default()
            },
        )
        .await?;
    store
        .add_to_audit(
            now(),
            None,
            "admin_recovered",
            &format!(
                "{} was made an admin, with a new password, in the server's shell.",
                user.name
            ),
        )
        .await?;
    Ok(is_new)
}
