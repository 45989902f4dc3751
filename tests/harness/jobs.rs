//! Submitting, controlling and inspecting jobs through the API.

use std::path::Path;

use reqwest::Method;
use reqwest::blocking::multipart::{Form, Part};
use serde_json::{Value, json};

use super::{Reply, User, WAIT_TIMEOUT, wait_for};

impl User {
    pub fn upload(&self, spec: Value, files: &[(&str, &[u8])]) -> Reply {
        self.upload_to("/api/v1/jobs", spec, files)
    }

    pub fn upload_to(&self, route: &str, spec: Value, files: &[(&str, &[u8])]) -> Reply {
        let mut form = Form::new().text("spec", spec.to_string());
        for (name, bytes) in files {
            let part = Part::bytes(bytes.to_vec()).file_name(name.to_string());
            form = form.part("file", part);
        }
        self.send(Method::POST, route, |request| request.multipart(form))
    }

    /// Submits one file of this machine, and returns the job's id.
    #[track_caller]
    pub fn submit(&self, spec: Value, file: &Path) -> i64 {
        let name = file.file_name().unwrap().to_str().unwrap();
        let content = std::fs::read(file).unwrap();
        self.upload(spec, &[(name, &content)]).id()
    }

    /// Submits these texts as files, and returns the job's id.
    #[track_caller]
    pub fn submit_texts(&self, spec: Value, files: &[(&str, &str)]) -> i64 {
        let files: Vec<_> = files
            .iter()
            .map(|(name, text)| (*name, text.as_bytes()))
            .collect();
        self.upload(spec, &files).id()
    }

    /// Submits a job without files, and returns its id.
    #[track_caller]
    pub fn submit_spec(&self, spec: Value) -> i64 {
        self.post("/api/v1/jobs", spec).id()
    }

    /// Submits a job that keeps its cores until it is cancelled.
    #[track_caller]
    pub fn occupy(&self, mut spec: Value) -> i64 {
        spec["command"] = "exec sleep 300".into();
        self.submit_spec(spec)
    }

    /// Runs a shell line to success, and returns what it printed.
    #[track_caller]
    pub fn shell(&self, line: &str) -> String {
        let id = self.submit_spec(json!({"command": line}));
        self.ends(id, "completed");
        self.log(id)
    }

    pub fn rerun(&self, id: i64, changes: Value) -> Reply {
        self.post(&format!("/api/v1/jobs/{id}/rerun"), changes)
    }

    /// Posts an action that takes no parameters, such as `hold` or `release`.
    pub fn act(&self, id: i64, action: &str) -> Reply {
        self.post(&format!("/api/v1/jobs/{id}/{action}"), json!({}))
    }

    pub fn change(&self, id: i64, changes: Value) -> Reply {
        self.patch(&format!("jobs/{id}"), changes)
    }

    pub fn cancel(&self, id: i64) -> Value {
        self.act(id, "cancel").expect(200).json()
    }

    /// Cancels every job that this user may cancel, and waits for them to end. The last in the
    /// queue goes first, so that none starts in another's place.
    pub fn clear_queue(&self) {
        let schedule = self.list("schedule");
        let ids: Vec<i64> = schedule
            .iter()
            .rev()
            .map(|job| job["id"].as_i64().unwrap())
            .collect();
        for &id in &ids {
            self.act(id, "cancel");
        }
        for id in ids {
            self.wait(id);
        }
    }

    pub fn job(&self, id: i64) -> Value {
        self.get(&format!("/api/v1/jobs/{id}")).expect(200).json()
    }

    pub fn findings(&self, id: i64) -> Vec<Value> {
        let reply = self.get(&format!("/api/v1/jobs/{id}/diagnosis"));
        let diagnosis = reply.expect(200).json();
        diagnosis["findings"].as_array().unwrap().clone()
    }

    pub fn log(&self, id: i64) -> String {
        self.get(&format!("/api/v1/jobs/{id}/log"))
            .expect(200)
            .text()
    }

    /// Returns the paths of the job's files.
    pub fn paths(&self, id: i64) -> Vec<String> {
        let files = self.list(&format!("jobs/{id}/files"));
        files
            .iter()
            .map(|file| file["path"].as_str().unwrap().to_owned())
            .collect()
    }

    pub fn file(&self, id: i64, path: &str) -> Reply {
        self.get(&format!("/api/v1/jobs/{id}/files/{path}"))
    }

    /// Checks that the job waits for this reason, and returns the explanation.
    #[track_caller]
    pub fn waits(&self, id: i64, reason: &str) -> Value {
        let job = self.job(id);
        assert_eq!(job["waiting"]["reason"], reason, "{job:#}");
        job["waiting"].clone()
    }

    /// Waits for the job to start, and returns it.
    #[track_caller]
    pub fn starts(&self, id: i64) -> Value {
        wait_for(&format!("job {id} to start"), || {
            Some(self.job(id)).filter(|job| !job["started_at"].is_null())
        })
    }

    /// Waits for the job to end, and returns it.
    pub fn wait(&self, id: i64) -> Value {
        self.get(&format!(
            "/api/v1/jobs/{id}?wait={}",
            WAIT_TIMEOUT.as_secs()
        ))
        .expect(200)
        .json()
    }

    /// Waits for the job, which must end for this cause.
    #[track_caller]
    pub fn ends(&self, id: i64, cause: &str) -> Value {
        let job = self.wait(id);
        assert_eq!(job["outcome"]["cause"], cause, "{job:#}\n{}", self.log(id));
        job
    }

    /// Waits until the job has printed `text` this many times, and returns its log.
    #[track_caller]
    pub fn wait_for_output(&self, id: i64, text: &str, times: usize) -> String {
        wait_for(&format!("job {id} to print {text:?}"), || {
            let job = self.job(id);
            let log = self.log(id);
            let has_printed = log.matches(text).count() >= times;
            assert!(has_printed || job["outcome"].is_null(), "{job:#}\n{log}");
            has_printed.then_some(log)
        })
    }
}
