//! What can be done with no more authority than access to the data folder, also while the server runs.

use std::error::Error;
use std::path::Path;

use skep_model::{Role, UserName};
use skep_store::{AccountChange, NewAccount, Store};

use crate::passwords::Passwords;
use crate::{new_secret, now};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// A new token for the oldest admin. With no admin yet it makes one, named `admin`, who has no password.
pub async fn admin_token(data: &Path) -> Result<String> {
    let store = Store::open(data).await?;
    let oldest = async || {
        Result::Ok(store.accounts().await?.into_iter().find(|account| account.user.is_admin() && !account.disabled))
    };
    if oldest().await?.is_none() {
        store.add_account(&NewAccount::local("admin".parse()?, Role::Admin, now())).await?;
    }
    let (admin, token) = (
        oldest().await?.ok_or("there is no admin; make one with \"skep admin recover NAME\"")?.user,
        new_secret("api"),
    );
    store.add_token(&admin, "skep admin token", &token, now()).await?.ok_or("the admin has just been changed")?;
    store
        .add_to_audit(now(), None, "token_made", &format!("A token for {} was made in the server's shell.", admin.name))
        .await?;
    Ok(token)
}

/// Makes `name` an enabled, local admin with this password, and no other way in. True if the user is new.
pub async fn recover_admin(data: &Path, name: UserName, password: String) -> Result<bool> {
    let (password_hash, store) = (Some(Passwords::default().hash(password).await?), Store::open(data).await?);
    let is_new = store.add_account(&NewAccount::local(name.clone(), Role::Admin, now())).await?.is_some();
    let user = store.user_named(name.as_str()).await?.ok_or("the user has just been deleted")?;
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
            &format!("{} was made an admin, with a new password, in the server's shell.", user.name),
        )
        .await?;
    Ok(is_new)
}
