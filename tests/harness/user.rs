//! A client of the server, which sends requests and runs the `skep` command.

use std::io::Write;
use std::process::Command;

use reqwest::Method;
use reqwest::blocking::{Client, ClientBuilder, RequestBuilder};
use serde_json::{Value, json};

use super::{Reply, SKEP, WAIT_TIMEOUT, outcome};

/// The password of every account that the tests create.
pub const PASSWORD: &str = "correct horse";

/// A client that has an API token, a browser's cookie, or no credential at all.
#[derive(Clone)]
pub struct User {
    pub(super) url: String,
    http: Client,
    pub(super) headers: Vec<(&'static str, String)>,
    pub token: String,
    /// The token that a browser sends with its forms.
    pub csrf: String,
}

/// Returns a client whose timeout outlasts a request that waits for a job.
fn client() -> ClientBuilder {
    Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .timeout(WAIT_TIMEOUT * 2)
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

    /// Returns a client that keeps its connections open. Tests avoid that, since they restart
    /// servers.
    #[allow(dead_code, reason = "only the benchmark uses it")]
    pub fn keeping_connections(&self) -> Self {
        Self {
            http: client().build().unwrap(),
            ..self.clone()
        }
    }

    /// Returns a browser that has just received this answer to a login.
    pub fn with_cookie_from(&self, reply: Reply) -> Self {
        let redirect = reply.expect(303);
        let cookie = redirect.header("set-cookie").split(';').next().unwrap();
        let mut browser = Self::anonymous(&self.url).with_header("cookie", cookie);

        let page = browser.get("/").expect(200).text();
        let (_, rest) = page.split_once("name=\"csrf\" value=\"").unwrap();
        browser.csrf = rest.split('"').next().unwrap().into();
        browser
    }

    /// Logs in through the login page, and returns the browser.
    pub fn log_in(&self, name: &str) -> Self {
        self.with_cookie_from(self.form("/login", &[("name", name), ("password", PASSWORD)]))
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let mut request = self.http.request(method, format!("{}{path}", self.url));
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        request
    }

    fn try_send(request: RequestBuilder) -> reqwest::Result<Reply> {
        let response = request.send()?;
        Ok(Reply {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            body: response.bytes()?.into(),
        })
    }

    /// Sends a request, to which `complete` may add headers or a body.
    pub fn send(
        &self,
        method: Method,
        path: &str,
        complete: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Reply {
        Self::try_send(complete(self.request(method, path))).unwrap()
    }

    /// Returns `None` if the server cannot be reached, or the response breaks off.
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

    /// Posts a form with this browser's CSRF token.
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

    pub fn put(&self, path: &str, content: &[u8]) -> Reply {
        self.send(Method::PUT, path, |request| request.body(content.to_vec()))
    }

    /// Creates or replaces a resource, whose `path` is relative to `/api/v1/`.
    pub fn set(&self, path: &str, body: Value) -> Reply {
        self.put(&format!("/api/v1/{path}"), body.to_string().as_bytes())
    }

    /// Returns the items of a collection, whose `path` is relative to `/api/v1/`.
    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        let page = self.get(&format!("/api/v1/{path}")).expect(200).json();
        page["items"].as_array().unwrap().clone()
    }

    /// Changes a resource, whose `path` is relative to `/api/v1/`.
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

    /// Runs `skep` with the words of `line` and this input, and returns its [`outcome`].
    pub fn run(&self, line: &str, input: &str) -> (i32, String, String) {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(input.as_bytes()).unwrap();

        let args: Vec<&str> = line.split(' ').collect();
        outcome(self.skep(&args).stdin(file.reopen().unwrap()))
    }

    /// Runs `skep` with the words of `line`, checks that it succeeds, and returns its standard
    /// output.
    #[track_caller]
    pub fn prints(&self, line: &str) -> String {
        let (code, stdout, stderr) = self.run(line, "");
        assert_eq!(code, 0, "{line}: {stderr}");
        stdout
    }

    /// Returns a `skep` command that acts as this user.
    pub fn skep(&self, args: &[&str]) -> Command {
        let mut command = Command::new(SKEP);
        command
            .env("SKEP_URL", &self.url)
            .env("SKEP_TOKEN", &self.token)
            .args(args);
        command
    }
}
