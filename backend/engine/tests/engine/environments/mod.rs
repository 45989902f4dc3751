//! Software environments, with nodes that only speak the protocol.

mod assignments;
mod jobs;
mod named;
mod node;

use std::time::Duration;

use bytes::Bytes;
use futures_util::stream;
use serde_json::{Value, json};
use skep_engine::{Result, Upload};
use skep_model::{JobId, JobState, User};
use skep_protocol::rest::{Environment, Job, NewEnvironment};

use self::node::{Node, with_pip};
use crate::Fixture;

const PATIENCE: Duration = Duration::from_secs(60);
const PROGRAM: (&str, &str) = ("main.py", "from mpi4py import MPI\nimport numpy\n");

impl Fixture {
    async fn upload_of(&self, user: &User, files: &[(&str, &str)]) -> Upload {
        let mut upload = self.engine.content.uploads.begin(user);
        for &(name, text) in files {
            let body = stream::iter([Ok(Bytes::copy_from_slice(text.as_bytes()))]);
            upload.add(name, body).await.unwrap();
        }
        upload
    }

    /// Submits a Python program with this `requirements.txt`, and these fields of a spec.
    async fn submit_project(&self, user: &User, requirements: &str, fields: Value) -> Result<Job> {
        let upload = self
            .upload_of(user, &[PROGRAM, ("requirements.txt", requirements)])
            .await;
        let spec = serde_json::from_value(fields).unwrap();
        self.engine
            .jobs
            .submission
            .submit(user, spec, upload, None)
            .await
    }

    async fn ended(&self, id: JobId) -> Job {
        let job = self
            .engine
            .jobs
            .lookup
            .wait_for_end(&self.admin, id, PATIENCE)
            .await
            .unwrap();
        assert!(job.state.is_final(), "{:?}", job.waiting);
        job
    }

    /// Waits for a job to succeed, and returns the version of NumPy that it records.
    async fn numpy_of(&self, job: Result<Job>) -> String {
        let job = self.ended(job.unwrap().id).await;
        assert_eq!(job.state, JobState::Succeeded, "{:?}", job.outcome);
        job.environment.unwrap().packages.remove(0).version
    }

    async fn create(&self, user: &User, name: &str) -> Result<Environment> {
        let new: NewEnvironment =
            serde_json::from_value(json!({"name": name, "packages": ["numpy"]})).unwrap();
        self.engine
            .environments
            .create(user, new, self.upload_of(user, &[]).await)
            .await
    }

    /// Has a new user publish an environment to a course of their own, which has this student.
    async fn publish_as(
        &self,
        node: &mut Node,
        teacher: &str,
        student: &User,
        name: &str,
        numpy: &str,
    ) -> i64 {
        let user = self.user(teacher).await;
        let members =
            serde_json::from_value(json!({"teachers": [teacher], "students": [student.name]}))
                .unwrap();
        self.engine
            .courses
            .members
            .set(&self.admin, teacher, members)
            .await
            .unwrap();
        let id = self.build(node, &user, name, numpy).await;
        self.engine
            .environments
            .publish(&user, id, true)
            .await
            .unwrap();
        id
    }

    /// Makes a named environment that has this version of NumPy, and returns its id.
    async fn build(&self, node: &mut Node, user: &User, name: &str, numpy: &str) -> i64 {
        let made = self.create(user, name).await.unwrap();
        let build = node.next_build().await;
        node.finish(&build, &format!("numpy {numpy}"), numpy).await;
        assert_eq!(self.ended(build.id.job).await.state, JobState::Succeeded);
        made.id
    }
}

async fn cluster() -> (Fixture, Node, User) {
    let fixture = Fixture::new().await;
    let node = Node::join(&fixture.engine, "bee", with_pip("3.11")).await;
    let ada = fixture.user("ada").await;
    (fixture, node, ada)
}

fn refusal<T>(answer: Result<T>) -> String {
    answer
        .err()
        .expect("it should have been refused")
        .to_string()
}
