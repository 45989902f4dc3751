use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use reqwest::Method;
use reqwest::blocking::multipart::{Form, Part};
use reqwest::blocking::{Client, ClientBuilder, RequestBuilder};
use reqwest::header::{HeaderMap, HeaderName};
use serde_json::{Value, json};
use tungstenite::client::IntoClientRequest;
use tungstenite::{Message, WebSocket};

use super::{PATIENCE, SKEP, wait_for};

pub const PASSWORD: &str = "correct horse";

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text());
        self
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("not JSON: {}", self.text()))
    }

    /// Of the job that was made.
    #[track_caller]
    pub fn id(self) -> i64 {
        self.expect(201).json()["id"].as_i64().unwrap()
    }

    /// Of the job that a page's form has made.
    #[track_caller]
    pub fn leads_to_job(self) -> i64 {
        let address = self.expect(303).header("location").to_owned();
        address
            .split("?with")
            .next()
            .unwrap()
            .rsplit(['/', '='])
            .next()
            .unwrap()
            .parse()
            .unwrap()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    }

    /// Checks that this is a problem document with this status and code, and returns its detail.
    #[track_caller]
    pub fn refusal(self, status: u16, code: &str) -> String {
        let reply = self.expect(status);
        assert_eq!(reply.header("content-type"), "application/problem+json");
        assert_eq!(reply.json()["code"], code);
        reply.json()["detail"].as_str().unwrap().into()
    }
}

/// Somebody with a token, a browser's cookie, or nothing.
#[derive(Clone)]
pub struct User {
    url: String,
    http: Client,
    headers: Vec<(&'static str, String)>,
    pub token: String,
    pub csrf: String,
}

/// It outlasts a request that waits for a job.
fn client() -> ClientBuilder {
    Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .timeout(PATIENCE * 2)
}

impl User {
    pub fn anonymous(url: &str) -> Self {
        #[allow(deprecated)]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = client()
            .redirect(reqwest::redirect::Policy::none())
            .pool_max_idle_per_host(0)
            .build()
            .unwrap();
        Self {
            url: url.into(),
            http,
            headers: Vec::new(),
            token: String::new(),
            csrf: String::new(),
        }
    }

    pub fn with_token(url: &str, token: &str) -> Self {
        Self {
            token: token.into(),
            ..Self::anonymous(url).with_header("authorization", &format!("Bearer {token}"))
        }
    }

    pub fn with_header(&self, name: &'static str, value: &str) -> Self {
        let mut user = self.clone();
        user.headers.push((name, value.into()));
        user
    }

    /// Keeps its connections open, which tests avoid since they restart servers.
    #[allow(dead_code, reason = "only the benchmark uses it")]
    pub fn keeping_connections(&self) -> Self {
        Self {
            http: client().build().unwrap(),
            ..self.clone()
        }
    }

    /// A browser that has just got this answer to a login.
    pub fn with_cookie_from(&self, reply: Reply) -> Self {
        let browser = Self::anonymous(&self.url).with_header(
            "cookie",
            reply
                .expect(303)
                .header("set-cookie")
                .split(';')
                .next()
                .unwrap(),
        );
        let page = browser.get("/").expect(200).text();
        Self {
            csrf: page
                .split("name=\"csrf\" value=\"")
                .nth(1)
                .unwrap()
                .split('"')
                .next()
                .unwrap()
                .into(),
            ..browser
        }
    }

    pub fn log_in(&self, name: &str) -> Self {
        self.with_cookie_from(self.form("/login", &[("name", name), ("password", PASSWORD)]))
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.headers.iter().fold(
            self.http.request(method, format!("{}{path}", self.url)),
            |request, (name, value)| request.header(*name, value),
        )
    }

    fn try_send(request: RequestBuilder) -> reqwest::Result<Reply> {
        let response = request.send()?;
        Ok(Reply {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            body: response.bytes()?.into(),
        })
    }

    pub fn send(
        &self,
        method: Method,
        path: &str,
        complete: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Reply {
        Self::try_send(complete(self.request(method, path))).unwrap()
    }

    pub fn try_get(&self, path: &str) -> Option<Reply> {
        Self::try_send(self.request(Method::GET, path)).ok()
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send(Method::GET, path, |request| request)
    }

    pub fn delete(&self, path: &str) -> Reply {
        self.send(Method::DELETE, path, |request| request)
    }

    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.send(Method::POST, path, |request| request.json(&body))
    }

    pub fn form(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        self.send(Method::POST, path, |request| {
            request.form(&[fields, &[("csrf", &*self.csrf)]].concat())
        })
    }

    /// Sends a form, and returns the text of the page that it leads to.
    #[track_caller]
    pub fn page_after(&self, path: &str, fields: &[(&str, &str)]) -> String {
        let redirect = self.form(path, fields).expect(303);
        let base: reqwest::Url = self.url.parse().unwrap();
        let address = base.join(redirect.header("location")).unwrap();
        let path = address.as_str().strip_prefix(&self.url).unwrap();
        self.get(path).expect(200).text()
    }

    pub fn upload(&self, spec: Value, files: &[(&str, &[u8])]) -> Reply {
        self.upload_to("/api/v1/jobs", spec, files)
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

    pub fn put(&self, path: &str, content: &[u8]) -> Reply {
        self.send(Method::PUT, path, |request| request.body(content.to_vec()))
    }

    pub fn set(&self, path: &str, body: Value) -> Reply {
        self.put(&format!("/api/v1/{path}"), body.to_string().as_bytes())
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        self.get(&format!("/api/v1/{path}")).expect(200).json()["items"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub fn patch(&self, path: &str, body: Value) -> Reply {
        self.send(Method::PATCH, &format!("/api/v1/{path}"), |request| {
            request.json(&body)
        })
    }

    /// Asks for a token with a password.
    pub fn try_password(&self, name: &str, password: &str) -> Reply {
        self.post(
            "/api/v1/login",
            json!({"name": name, "password": password, "token_name": "test"}),
        )
    }

    /// Runs `skep` with the words of `line` and this input.
    pub fn run(&self, line: &str, input: &str) -> (i32, String, String) {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        std::io::Write::write_all(&mut file, input.as_bytes()).unwrap();
        super::outcome(
            self.skep(&line.split(' ').collect::<Vec<_>>())
                .stdin(file.reopen().unwrap()),
        )
    }

    /// What `skep` prints, having succeeded.
    #[track_caller]
    pub fn prints(&self, line: &str) -> String {
        let (code, printed, said) = self.run(line, "");
        assert_eq!(code, 0, "{line}: {said}");
        printed
    }

    pub fn act(&self, id: i64, action: &str) -> Reply {
        self.post(&format!("/api/v1/jobs/{id}/{action}"), json!({}))
    }

    pub fn change(&self, id: i64, changes: Value) -> Reply {
        self.patch(&format!("jobs/{id}"), changes)
    }

    /// Submits a job that keeps its cores until it is cancelled.
    #[track_caller]
    pub fn occupy(&self, mut spec: Value) -> i64 {
        spec["command"] = "exec sleep 300".into();
        self.submit_spec(spec)
    }

    /// Why the job waits, which must be for this reason.
    #[track_caller]
    pub fn waits(&self, id: i64, reason: &str) -> Value {
        let job = self.job(id);
        assert_eq!(job["waiting"]["reason"], reason, "{job:#}");
        job["waiting"].clone()
    }

    #[track_caller]
    pub fn starts(&self, id: i64) -> Value {
        wait_for(&format!("job {id} to start"), || {
            Some(self.job(id)).filter(|job| !job["started_at"].is_null())
        })
    }

    /// Cancels every job that this user may, the last in the queue first.
    pub fn clear_queue(&self) {
        let ids: Vec<i64> = self
            .list("schedule")
            .iter()
            .rev()
            .map(|job| job["id"].as_i64().unwrap())
            .collect();
        ids.iter().for_each(|&id| drop(self.act(id, "cancel")));
        ids.iter().for_each(|&id| drop(self.wait(id)));
    }

    pub fn rerun(&self, id: i64, changes: Value) -> Reply {
        self.post(&format!("/api/v1/jobs/{id}/rerun"), changes)
    }

    pub fn upload_to(&self, route: &str, spec: Value, files: &[(&str, &[u8])]) -> Reply {
        let part =
            |(name, bytes): &(&str, &[u8])| Part::bytes(bytes.to_vec()).file_name(name.to_string());
        let form = files
            .iter()
            .fold(Form::new().text("spec", spec.to_string()), |form, file| {
                form.part("file", part(file))
            });
        self.send(Method::POST, route, |request| request.multipart(form))
    }

    #[track_caller]
    pub fn submit(&self, spec: Value, file: &Path) -> i64 {
        let file = (
            file.file_name().unwrap().to_str().unwrap(),
            &*std::fs::read(file).unwrap(),
        );
        self.upload(spec, &[file]).expect(201).json()["id"]
            .as_i64()
            .unwrap()
    }

    #[track_caller]
    pub fn submit_spec(&self, spec: Value) -> i64 {
        self.post("/api/v1/jobs", spec).expect(201).json()["id"]
            .as_i64()
            .unwrap()
    }

    pub fn job(&self, id: i64) -> Value {
        self.get(&format!("/api/v1/jobs/{id}")).expect(200).json()
    }

    pub fn findings(&self, id: i64) -> Vec<Value> {
        self.get(&format!("/api/v1/jobs/{id}/diagnosis"))
            .expect(200)
            .json()["findings"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub fn log(&self, id: i64) -> String {
        self.get(&format!("/api/v1/jobs/{id}/log"))
            .expect(200)
            .text()
    }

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

    pub fn cancel(&self, id: i64) -> Value {
        self.post(&format!("/api/v1/jobs/{id}/cancel"), json!({}))
            .expect(200)
            .json()
    }

    pub fn wait(&self, id: i64) -> Value {
        self.get(&format!("/api/v1/jobs/{id}?wait={}", PATIENCE.as_secs()))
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

    /// Runs a shell line to success, and returns what it printed.
    #[track_caller]
    pub fn shell(&self, line: &str) -> String {
        let id = self.submit_spec(json!({"command": line}));
        self.ends(id, "completed");
        self.log(id)
    }

    /// Waits until the job has printed `text` this many times.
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

    /// The socket, or the status with which it was refused.
    pub fn socket(&self, path: &str) -> Result<Socket, u16> {
        let mut request = format!("{}{path}", self.url.replace("http", "ws"))
            .into_client_request()
            .unwrap();
        request.headers_mut().extend(
            self.headers
                .iter()
                .map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap())),
        );
        let stream = TcpStream::connect(self.url.split('/').nth(2).unwrap()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        match tungstenite::client(request, stream) {
            Ok((socket, _)) => Ok(Socket(socket)),
            Err(tungstenite::HandshakeError::Failure(tungstenite::Error::Http(response))) => {
                Err(response.status().as_u16())
            }
            Err(error) => panic!("{error}"),
        }
    }

    pub fn skep(&self, args: &[&str]) -> Command {
        let mut command = Command::new(SKEP);
        command
            .env("SKEP_URL", &self.url)
            .env("SKEP_TOKEN", &self.token)
            .args(args);
        command
    }
}

pub struct Socket(pub(super) WebSocket<TcpStream>);

impl Iterator for Socket {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        loop {
            match self.0.read().unwrap() {
                Message::Text(text) => return Some(serde_json::from_str(&text).unwrap()),
                Message::Close(_) => return None,
                _ => {}
            }
        }
    }
}

impl Socket {
    /// Reads until the server closes it.
    pub fn close_code(mut self) -> u16 {
        loop {
            if let Message::Close(frame) = self.0.read().unwrap() {
                return frame.unwrap().code.into();
            }
        }
    }
}
