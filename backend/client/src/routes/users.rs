//! The routes about users, their tokens and logins, the audit log and the notice.

use reqwest::Method;
use skep_model::UserName;
use skep_protocol::rest::{
    AuditEntry, AuditFilter, BrowserLogin, CreatedToken, Import, ImportOptions, List, Login,
    NewIdentity, NewPassword, NewToken, NewUser, Notice, PasswordLink, Token, User, UserChange,
};

use crate::{Client, Error};

impl Client {
    /// Trades a name and a password for an API token.
    pub async fn login(&self, login: &Login) -> Result<CreatedToken, Error> {
        let request = self.api(Method::POST, "login").json(login);
        self.json(request).await
    }

    pub async fn me(&self) -> Result<User, Error> {
        let request = self.api(Method::GET, "me");
        self.json(request).await
    }

    pub async fn users(&self) -> Result<List<User>, Error> {
        let request = self.api(Method::GET, "users");
        self.json(request).await
    }

    pub async fn add_user(&self, new: &NewUser) -> Result<User, Error> {
        let request = self.api(Method::POST, "users").json(new);
        self.json(request).await
    }

    pub async fn change_user(&self, name: &UserName, change: &UserChange) -> Result<User, Error> {
        let request = self
            .api(Method::PATCH, &format!("users/{name}"))
            .json(change);
        self.json(request).await
    }

    pub async fn link_user(&self, name: &UserName, new: &NewIdentity) -> Result<User, Error> {
        let request = self.api(Method::PUT, &format!("users/{name}/identity"));
        self.json(request.json(new)).await
    }

    pub async fn delete_user(&self, name: &UserName) -> Result<(), Error> {
        let request = self.api(Method::DELETE, &format!("users/{name}"));
        self.send_without_answer(request).await
    }

    pub async fn import_users(
        &self,
        csv: Vec<u8>,
        options: &ImportOptions,
    ) -> Result<Import, Error> {
        let request = self
            .api(Method::POST, "user-imports")
            .query(options)
            .body(csv);
        self.json(request).await
    }

    pub async fn set_password(&self, name: &UserName, new: &NewPassword) -> Result<(), Error> {
        let request = self
            .api(Method::PUT, &format!("users/{name}/password"))
            .json(new);
        self.send_without_answer(request).await
    }

    pub async fn add_password_link(&self, name: &UserName) -> Result<PasswordLink, Error> {
        let request = self.api(Method::POST, &format!("users/{name}/password-link"));
        self.json(request).await
    }

    pub async fn tokens(&self, name: &UserName) -> Result<List<Token>, Error> {
        let request = self.api(Method::GET, &format!("users/{name}/tokens"));
        self.json(request).await
    }

    pub async fn add_token(&self, name: &UserName, new: &NewToken) -> Result<CreatedToken, Error> {
        let request = self
            .api(Method::POST, &format!("users/{name}/tokens"))
            .json(new);
        self.json(request).await
    }

    pub async fn revoke_token(&self, name: &UserName, id: i64) -> Result<(), Error> {
        let request = self.api(Method::DELETE, &format!("users/{name}/tokens/{id}"));
        self.send_without_answer(request).await
    }

    pub async fn logins(&self, name: &UserName) -> Result<List<BrowserLogin>, Error> {
        let request = self.api(Method::GET, &format!("users/{name}/logins"));
        self.json(request).await
    }

    pub async fn end_login(&self, name: &UserName, id: i64) -> Result<(), Error> {
        let request = self.api(Method::DELETE, &format!("users/{name}/logins/{id}"));
        self.send_without_answer(request).await
    }

    pub async fn audit(&self, filter: &AuditFilter) -> Result<List<AuditEntry>, Error> {
        let request = self.api(Method::GET, "audit").query(filter);
        self.json(request).await
    }

    pub async fn notice(&self) -> Result<Notice, Error> {
        let request = self.api(Method::GET, "notice");
        self.json(request).await
    }

    pub async fn set_notice(&self, text: String) -> Result<(), Error> {
        let request = self.api(Method::PUT, "notice").json(&Notice { text });
        self.send_without_answer(request).await
    }
}
