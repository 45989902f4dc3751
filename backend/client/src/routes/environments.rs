//! The routes about software environments.

use reqwest::Method;
use skep_protocol::rest::{Environment, EnvironmentChange, List, NewEnvironment};

use crate::multipart::with_files;
use crate::{Client, Error, LocalFile, TransferMeter};

impl Client {
    pub async fn environments(&self) -> Result<List<Environment>, Error> {
        let request = self.api(Method::GET, "environments");
        self.json(request).await
    }

    pub async fn environment(&self, id: i64) -> Result<Environment, Error> {
        let request = self.api(Method::GET, &format!("environments/{id}"));
        self.json(request).await
    }

    /// Answers as soon as the build has been accepted.
    pub async fn create_environment(
        &self,
        new: &NewEnvironment,
        files: &[LocalFile],
        meter: &TransferMeter,
    ) -> Result<Environment, Error> {
        let request = self.api(Method::POST, "environments");
        self.json(with_files(request, "environment", Some(new), files, meter)?)
            .await
    }

    pub async fn publish_environment(
        &self,
        id: i64,
        published: bool,
    ) -> Result<Environment, Error> {
        let request = self
            .api(Method::PATCH, &format!("environments/{id}"))
            .json(&EnvironmentChange { published });
        self.json(request).await
    }

    pub async fn delete_environment(&self, id: i64) -> Result<(), Error> {
        let request = self.api(Method::DELETE, &format!("environments/{id}"));
        self.send_without_answer(request).await
    }
}
