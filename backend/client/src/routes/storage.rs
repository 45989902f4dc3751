//! The routes about what a user stores on the server.

use reqwest::Method;
use skep_model::UserName;
use skep_protocol::rest::{FreeStorage, Freed, Storage};

use crate::{Client, Error};

impl Client {
    /// Returns what `user` stores, or else what the caller does.
    pub async fn storage(&self, user: Option<&UserName>) -> Result<Storage, Error> {
        let request = self.api(Method::GET, "storage").query(&[("user", user)]);
        self.json(request).await
    }

    pub async fn free_storage(&self, terms: &FreeStorage) -> Result<Freed, Error> {
        let request = self.api(Method::POST, "storage/free").json(terms);
        self.json(request).await
    }
}
