//! Tests of the engine's use cases, in this process and with a real database. Jobs wait, unless a test
//! connects a node that only speaks the protocol.

mod accounts;
mod courses;
mod environments;
mod homes;
mod jobs;
mod layers;
mod sharing;

use skep_engine::{Engine, Result, Settings};
use skep_model::{JobSpec, Role, User};
use skep_protocol::rest::{Job, NewToken, NewUser};

const BASE_URL: &str = "http://cluster.example.org";

struct Fixture {
    engine: Engine,
    admin: User,
    data: tempfile::TempDir,
}

impl Fixture {
    async fn new() -> Self {
        Self::with_settings(Settings::default()).await
    }

    async fn with_settings(settings: Settings) -> Self {
        let data = tempfile::tempdir().unwrap();
        let token = skep_engine::admin_token(data.path()).await.unwrap();
        let engine = Engine::start(data.path(), settings).await.unwrap();
        let admin = engine.accounts.tokens.user_of(&token).await.unwrap();
        Self {
            engine,
            admin,
            data,
        }
    }

    /// Makes a user, and returns them as a request with their token would.
    async fn user(&self, name: &str) -> User {
        let accounts = &self.engine.accounts;
        let new = NewUser {
            name: name.into(),
            role: Role::User,
            email: None,
            password: None,
        };
        accounts
            .users
            .add(&self.admin, new, BASE_URL)
            .await
            .unwrap();
        accounts
            .tokens
            .user_of(&self.token_for(name).await)
            .await
            .unwrap()
    }

    async fn token_for(&self, name: &str) -> String {
        let new = NewToken {
            name: "test".into(),
            expires_in_s: None,
        };
        self.engine
            .accounts
            .tokens
            .add(&self.admin, name, &new)
            .await
            .unwrap()
            .token
    }

    /// Submits a command with these further fields of a spec.
    async fn submit(&self, user: &User, fields: serde_json::Value) -> Result<Job> {
        let mut spec: JobSpec = serde_json::from_value(fields).unwrap();
        spec.command = Some("true".into());
        let upload = self.engine.content.uploads.begin(user);
        self.engine
            .jobs
            .submission
            .submit(user, spec, upload, None)
            .await
    }
}
