//! The routes about nodes and their join tokens.

use reqwest::Method;
use skep_model::NodeName;
use skep_protocol::rest::{
    Drain, JoinToken, List, NewJoinToken, Node, NodeEvent, OpenJoinToken, Overview,
};

use crate::{Client, Error};

impl Client {
    pub async fn overview(&self) -> Result<Overview, Error> {
        let request = self.api(Method::GET, "overview");
        self.json(request).await
    }

    pub async fn nodes(&self) -> Result<List<Node>, Error> {
        let request = self.api(Method::GET, "nodes");
        self.json(request).await
    }

    pub async fn node(&self, name: &NodeName) -> Result<Node, Error> {
        let request = self.api(Method::GET, &format!("nodes/{name}"));
        self.json(request).await
    }

    pub async fn node_events(&self, name: &NodeName) -> Result<List<NodeEvent>, Error> {
        let request = self.api(Method::GET, &format!("nodes/{name}/events"));
        self.json(request).await
    }

    pub async fn drain_node(&self, name: &NodeName, reason: String) -> Result<Node, Error> {
        let request = self
            .api(Method::POST, &format!("nodes/{name}/drain"))
            .json(&Drain { reason });
        self.json(request).await
    }

    pub async fn resume_node(&self, name: &NodeName) -> Result<Node, Error> {
        let request = self.api(Method::POST, &format!("nodes/{name}/resume"));
        self.json(request).await
    }

    pub async fn revoke_node(&self, name: &NodeName) -> Result<(), Error> {
        let request = self.api(Method::POST, &format!("nodes/{name}/revoke"));
        self.send_without_answer(request).await
    }

    pub async fn remove_node(&self, name: &NodeName, force: bool) -> Result<(), Error> {
        let request = self
            .api(Method::DELETE, &format!("nodes/{name}"))
            .query(&[("force", force)]);
        self.send_without_answer(request).await
    }

    pub async fn join_tokens(&self) -> Result<List<OpenJoinToken>, Error> {
        let request = self.api(Method::GET, "join-tokens");
        self.json(request).await
    }

    pub async fn add_join_token(&self, new: &NewJoinToken) -> Result<JoinToken, Error> {
        let request = self.api(Method::POST, "join-tokens").json(new);
        self.json(request).await
    }

    pub async fn revoke_join_token(&self, id: i64) -> Result<(), Error> {
        let request = self.api(Method::DELETE, &format!("join-tokens/{id}"));
        self.send_without_answer(request).await
    }
}
