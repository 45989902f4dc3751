//! What can be done with no more authority than access to the data folder. It also works while the server runs.

use std::path::Path;

use skep_model::records::NewAccount;
use skep_model::{Role, User, UserName};
use skep_store::{AccountChange, Store};

use crate::accounts::passwords::Passwords;
use crate::support::now;
use crate::support::secrets::new_secret;

type OfflineResult<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

async fn open_store(data: &Path) -> OfflineResult<Store> {
    // A migration must not happen under a running server of the release before.
    let mut _lock = None;
    if skep_store::is_outdated(data).await? {
        let in_use = "an older version's server is using it. Restart that first";
        _lock = Some(skep_store::lock(data).map_err(|_| in_use)?);
    }
    Ok(Store::open(data).await?)
}

async fn oldest_admin(store: &Store) -> OfflineResult<Option<User>> {
    let accounts = store.accounts().await?;
    let admin = accounts
        .into_iter()
        .find(|account| account.user.is_admin() && !account.disabled && !account.has_left);
    Ok(admin.map(|account| account.user))
}

/// If there is no admin yet, this makes one who is named `admin` and has no password.
async fn find_or_make_admin(store: &Store) -> OfflineResult<User> {
    if let Some(admin) = oldest_admin(store).await? {
        return Ok(admin);
    }
    store
        .add_account(&NewAccount::local("admin".parse()?, Role::Admin, now()))
        .await?;
    let admin = oldest_admin(store).await?;
    Ok(admin.ok_or("there is no admin; make one with \"skep admin recover NAME\"")?)
}

/// Makes a join token, and returns its secret.
pub async fn join_token(data: &Path, uses: u32, life_s: u32) -> OfflineResult<String> {
    let store = open_store(data).await?;
    let admin = find_or_make_admin(&store).await?;
    let token = new_secret("join");
    let id = store
        .add_join_token(&token, uses, admin.id, now().plus_seconds(life_s))
        .await?;

    let message = format!("Join token {id} was made in the server's shell.");
    store
        .add_to_audit(now(), None, "join_token_made", &message)
        .await?;
    Ok(token)
}

/// Makes an API token for the oldest admin, and returns its secret.
pub async fn admin_token(data: &Path) -> OfflineResult<String> {
    let store = open_store(data).await?;
    let admin = find_or_make_admin(&store).await?;
    let token = new_secret("api");
    store
        .add_token(&admin, "skep admin token", &token, now(), None)
        .await?
        .ok_or("the admin has just been changed")?;

    let message = format!("A token for {} was made in the server's shell.", admin.name);
    store
        .add_to_audit(now(), None, "token_made", &message)
        .await?;
    Ok(token)
}

/// Makes `name` an enabled, local admin who has this password and no other way in. Returns whether the
/// user is new.
pub async fn recover_admin(data: &Path, name: UserName, password: String) -> OfflineResult<bool> {
    let password_hash = Some(Passwords::default().hash(password).await?);
    let store = open_store(data).await?;
    let made = store
        .add_account(&NewAccount::local(name.clone(), Role::Admin, now()))
        .await?;
    let user = store
        .user_named(name.as_str())
        .await?
        .ok_or("the user has just been deleted")?;

    let change = AccountChange {
        role: Some(Role::Admin),
        disabled: Some(false),
        password_hash,
        shuts_out: true,
        ..AccountChange::default()
    };
    store.change_account(user.id, &change).await?;
    let message = format!(
        "{} was made an admin, with a new password, in the server's shell.",
        user.name
    );
    store
        .add_to_audit(now(), None, "admin_recovered", &message)
        .await?;
    Ok(made.is_some())
}
