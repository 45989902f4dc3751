//! One user's page. Users see their own, and an admin sees anybody's with more on it.

use askama::Template;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use skep_api::PublicUrl;
use skep_engine::Engine;
use skep_model::{AccountSource, Action, parse_memory_mb, words};
use skep_protocol::rest::{
    BrowserLogin, NewIdentity, NewPassword, PasswordLink, Token, User, UserChange,
};

use super::login::confirmed_password;
use crate::web::error::FormError;
use crate::web::extract::Path;
use crate::web::forms::changes::Edit;
use crate::web::forms::{PostedBody, parse};
use crate::web::once::{redirect_to_page, redirect_with_message, with_message};
use crate::web::page::{self, Result, html, query_string};
use crate::web::session::{Browser, Visitor};

/// The account's settings. A field is `None` if the form did not offer it.
#[derive(Default, Serialize, Deserialize)]
struct ProfileForm {
    email: Option<String>,
    role: Option<String>,
    shares: Option<String>,
    quota: Option<String>,
}

impl ProfileForm {
    fn of(user: &User) -> Self {
        let quota = match user.home_quota_mb {
            None => String::new(),
            Some(size_mb) if size_mb % 1024 == 0 => format!("{}G", size_mb / 1024),
            Some(size_mb) => format!("{size_mb}M"),
        };
        Self {
            email: Some(words::join(&user.email)),
            role: Some(user.role.to_string()),
            shares: Some(user.shares.to_string()),
            quota: Some(quota),
        }
    }

    /// Takes each field that this form lacks from `fallback`.
    fn or(self, fallback: Self) -> Self {
        Self {
            email: self.email.or(fallback.email),
            role: self.role.or(fallback.role),
            shares: self.shares.or(fallback.shares),
            quota: self.quota.or(fallback.quota),
        }
    }

    fn to_change(&self) -> skep_engine::Result<UserChange> {
        let mut change = UserChange::default();
        if let Some(email) = &self.email {
            change.email = Some(parse::optional(email)?);
        }
        if let Some(role) = &self.role {
            change.role = role.parse().ok();
        }
        if let Some(quota) = &self.quota {
            let size_mb = parse::given(quota).map(parse_memory_mb).transpose()?;
            change.home_quota_mb = Some(size_mb.map(|size| size.try_into().unwrap_or(u32::MAX)));
        }
        if let Some(shares) = &self.shares {
            change.shares = parse::number(shares, "shares")?;
        }
        Ok(change)
    }
}

#[derive(Template)]
#[template(path = "account/user.html")]
struct AccountPage {
    visitor: Visitor,
    user: User,
    logins: Vec<BrowserLogin>,
    tokens: Vec<Token>,
    form: ProfileForm,
    default_quota_mb: u64,
    sends_mail: bool,
    has_single_sign_on: bool,
    /// The subject that was typed in a form that was refused.
    subject: String,
    link: Option<PasswordLink>,
    form_error: FormError,
}

impl AccountPage {
    async fn load(
        engine: &Engine,
        visitor: Visitor,
        browser: &Browser,
        name: &str,
    ) -> Result<Self> {
        let actor = &visitor.user;
        let accounts = &engine.accounts;
        let session = browser.session.id().map(|id| id.to_string());
        let user = accounts.users.get(actor, name).await?;
        Ok(Self {
            logins: accounts
                .logins
                .list(actor, name, session.as_deref())
                .await?,
            tokens: accounts.tokens.list(actor, name).await?,
            form: ProfileForm::of(&user),
            default_quota_mb: engine.content.quotas.default_bytes() >> 20,
            sends_mail: engine.settings.mail.is_some(),
            has_single_sign_on: engine.settings.oidc.is_some(),
            subject: String::new(),
            link: None,
            form_error: FormError::NONE,
            visitor,
            user,
        })
    }

    fn is_own(&self) -> bool {
        self.user.name == self.visitor.user.name
    }

    /// Whether the engine offers this action to the visitor.
    fn offers(&self, action: Action) -> bool {
        self.user.actions.contains(&action)
    }

    fn action_url(&self, action: &str) -> String {
        format!("/users/{}/{action}", self.user.name)
    }

    /// Returns the value of the profile form's hidden field `original`.
    fn original(&self) -> String {
        query_string(ProfileForm::of(&self.user))
    }
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    browser: Browser,
    Path(name): Path<String>,
) -> Result {
    Ok(html(
        &AccountPage::load(&engine, visitor, &browser, &name).await?,
    ))
}

/// The link in the mail to a new address leads here.
pub(super) async fn confirm_address(
    State(engine): State<Engine>,
    visitor: Visitor,
    browser: Browser,
    Path(secret): Path<String>,
) -> Result {
    let result = engine
        .accounts
        .users
        .confirm_address(&visitor.user, &secret)
        .await;
    let name = visitor.user.name.to_string();
    let mut page = AccountPage::load(&engine, visitor, &browser, &name).await?;
    match result {
        Ok(()) => Ok(with_message("Your address is confirmed.", async { html(&page) }).await),
        Err(error) => {
            page.form_error = error.into();
            Ok(page.form_error.respond(&page))
        }
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum AccountAction {
    Save,
    ConfirmAddress,
    LinkIdentity,
    Unlink,
    Disable,
    Enable,
    Delete,
    EndLogin,
    RevokeToken,
    Link,
    Password,
}

/// The fields of the page's forms, other than those of the profile.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ActionForm {
    /// The profile's values when the page was made.
    original: Option<String>,
    /// The id of the login to end, or of the token to revoke.
    id: String,
    subject: String,
    current: String,
    password: String,
    repeat: String,
}

/// The thing that an action has to show.
enum Outcome {
    Message(&'static str),
    Link(PasswordLink),
    Deleted,
}

/// A request to act on one account.
struct AccountRequest<'a> {
    engine: &'a Engine,
    actor: &'a skep_model::User,
    name: &'a str,
    site: &'a str,
    browser: &'a Browser,
    form: ActionForm,
    profile: &'a ProfileForm,
}

impl AccountRequest<'_> {
    async fn perform(&self, action: AccountAction) -> skep_engine::Result<Outcome> {
        let Self {
            actor, name, site, ..
        } = *self;
        let accounts = &self.engine.accounts;
        let message = match action {
            AccountAction::Save => return self.save_profile().await,
            AccountAction::Link => {
                return Ok(Outcome::Link(accounts.links.add(actor, name, site).await?));
            }
            AccountAction::Delete => {
                accounts.users.delete(actor, name).await?;
                return Ok(Outcome::Deleted);
            }
            AccountAction::ConfirmAddress => self.confirm_address().await?,
            AccountAction::LinkIdentity => self.link_identity().await?,
            AccountAction::Unlink => self.unlink().await?,
            AccountAction::Disable => {
                self.set_disabled(true).await?;
                "Disabled. Their logins and tokens have ended; their jobs go on."
            }
            AccountAction::Enable => {
                self.set_disabled(false).await?;
                "Enabled."
            }
            AccountAction::EndLogin => {
                let id = parse::number(&self.form.id, "id")?.unwrap_or(0);
                accounts.logins.end(actor, name, id).await?;
                "That browser is logged out."
            }
            AccountAction::RevokeToken => {
                let id = parse::number(&self.form.id, "id")?.unwrap_or(0);
                accounts.tokens.revoke(actor, name, id).await?;
                "That token is revoked."
            }
            AccountAction::Password => {
                self.set_password().await?;
                "The password is changed, and other browsers are logged out."
            }
        };
        Ok(Outcome::Message(message))
    }

    async fn user(&self) -> skep_engine::Result<User> {
        self.engine.accounts.users.get(self.actor, self.name).await
    }

    async fn change(&self, change: UserChange) -> skep_engine::Result<User> {
        let users = &self.engine.accounts.users;
        users.change(self.actor, self.name, change, self.site).await
    }

    /// Sends on only what the form changes. That matters most for the address, since an admin who
    /// gives one confirms it.
    async fn save_profile(&self) -> skep_engine::Result<Outcome> {
        let current = ProfileForm::of(&self.user().await?);
        let edit = Edit {
            original: self.form.original.as_deref(),
            submitted: self.profile,
            current: &current,
        };
        let user = self.change(edit.changes()?.to_change()?).await?;
        Ok(user.link.map_or(Outcome::Message("Saved."), Outcome::Link))
    }

    /// Gives the address again. That confirms it if an admin does so, and otherwise mails a link.
    async fn confirm_address(&self) -> skep_engine::Result<&'static str> {
        let change = UserChange {
            email: Some(self.user().await?.email),
            ..UserChange::default()
        };
        if self.change(change).await?.email_confirmed {
            Ok("The address is confirmed.")
        } else {
            Ok("The link is being mailed.")
        }
    }

    async fn link_identity(&self) -> skep_engine::Result<&'static str> {
        let new = NewIdentity {
            subject: Some(self.form.subject.clone()),
        };
        let users = &self.engine.accounts.users;
        match users.link(self.actor, self.name, &new).await?.identity {
            Some(_) => Ok("Linked. They log in through single sign-on."),
            None => Ok("The account waits for their first login through single sign-on."),
        }
    }

    async fn unlink(&self) -> skep_engine::Result<&'static str> {
        let change = UserChange {
            unlink: true,
            ..UserChange::default()
        };
        match self.change(change).await?.source {
            AccountSource::Local => {
                Ok("The account is a local one. To let them in, make a password link.")
            }
            _ => Ok("The account goes to the next login under its name."),
        }
    }

    async fn set_disabled(&self, is_disabled: bool) -> skep_engine::Result<User> {
        self.change(UserChange {
            disabled: Some(is_disabled),
            ..UserChange::default()
        })
        .await
    }

    async fn set_password(&self) -> skep_engine::Result<()> {
        let new = NewPassword {
            password: confirmed_password(&self.form.password, &self.form.repeat)?,
            current_password: Some(self.form.current.clone()),
        };
        let users = &self.engine.accounts.users;
        users
            .set_password(self.actor, self.name, new, self.browser.address)
            .await
    }
}

pub(super) async fn act(
    State(engine): State<Engine>,
    browser: Browser,
    PublicUrl(site): PublicUrl,
    Path((name, action)): Path<(String, AccountAction)>,
    PostedBody(visitor, body): PostedBody,
) -> Result {
    let profile: ProfileForm = body.read()?;
    let request = AccountRequest {
        engine: &engine,
        actor: &visitor.user,
        name: &name,
        site: &site,
        browser: &browser,
        form: body.read()?,
        profile: &profile,
    };

    match request.perform(action).await {
        Ok(Outcome::Deleted) => Ok(redirect_with_message(
            "/admin/users",
            format!("Deleted {name}."),
        )),
        Ok(Outcome::Message(message)) => {
            let is_own = visitor.user.name.as_str().eq_ignore_ascii_case(&name);
            if action == AccountAction::Password && is_own {
                browser.renew_login(&visitor).await?;
            }
            Ok(redirect_with_message(&format!("/users/{name}"), message))
        }
        Ok(Outcome::Link(link)) => {
            let mut page = AccountPage::load(&engine, visitor, &browser, &name).await?;
            page.link = Some(link);
            Ok(redirect_to_page(
                &format!("/users/{}", page.user.name),
                &page,
            ))
        }
        Err(error) => {
            let subject = request.form.subject;
            let mut page = AccountPage::load(&engine, visitor, &browser, &name).await?;
            page.subject = subject;
            page.form = profile.or(page.form);
            page.form_error = error.into();
            Ok(page.form_error.respond(&page))
        }
    }
}
