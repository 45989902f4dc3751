//! The routes about job templates.

use reqwest::Method;
use skep_protocol::rest::{List, NewTemplate, Template, TemplateChange};

use crate::{Client, Error};

impl Client {
    pub async fn templates(&self) -> Result<List<Template>, Error> {
        let request = self.api(Method::GET, "templates");
        self.json(request).await
    }

    pub async fn save_template(&self, new: &NewTemplate) -> Result<Template, Error> {
        let request = self.api(Method::POST, "templates").json(new);
        self.json(request).await
    }

    pub async fn publish_template(&self, id: i64, published: bool) -> Result<(), Error> {
        let request = self
            .api(Method::PATCH, &format!("templates/{id}"))
            .json(&TemplateChange { published });
        self.send_without_answer(request).await
    }

    pub async fn delete_template(&self, id: i64) -> Result<(), Error> {
        let request = self.api(Method::DELETE, &format!("templates/{id}"));
        self.send_without_answer(request).await
    }
}
