//! Runs `tests/harness/oidc-provider.ts` beside a cluster, and plays a browser between the two.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Cluster, Daemon, Reply, User, outcome};

/// It has characters that a form and a header must escape.
pub const CLIENT_SECRET: &str = "hunter2 +:&%";

pub struct Campus {
    pub cluster: Cluster,
    issuer: String,
    _provider: Daemon,
    folder: tempfile::TempDir,
}

/// A login that the provider has just sent back to Skep.
#[derive(Clone)]
pub struct Return {
    /// The cookie that Skep gave the browser as it left.
    pub cookie: String,
    pub parameters: BTreeMap<String, String>,
}

fn provider_command() -> Command {
    let root = env!("CARGO_MANIFEST_DIR");
    // Node.js 20 does not read TypeScript.
    let mut esbuild = Command::new(format!("{root}/frontend/node_modules/.bin/esbuild"));
    let (code, script, stderr) = outcome(
        esbuild
            .arg("tests/harness/oidc-provider.ts")
            .current_dir(root),
    );
    assert_eq!(code, 0, "{stderr}");

    let script =
        format!("{script} console.log('The issuer is', await new TestProvider().start());");
    let mut node = Command::new("node");
    node.args(["--input-type=module", "--eval", &script])
        .current_dir(root);
    node
}

/// Returns the `name=value` of each cookie that a reply sets.
fn cookies_of(reply: &Reply) -> impl Iterator<Item = &str> {
    let lines = reply.headers.get_all("set-cookie").into_iter();
    lines.map(|line| line.to_str().unwrap().split(';').next().unwrap())
}

impl Campus {
    /// `settings` are more keys of `[oidc]`. The provider is still down while the server starts.
    pub fn start(settings: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut provider = Daemon::start(provider_command(), folder.path().join("provider.log"));
        let issuer = provider.announced("The issuer is ");

        let secret_file = folder.path().join("secret");
        fs::write(&secret_file, format!("\u{feff}{CLIENT_SECRET}\r\n")).unwrap();
        let config = format!(
            "[oidc]\nissuer = '{issuer}'\nclient_id = 'skep'\nclient_secret_file = {secret_file:?}\n\
             scopes = ['profile', 'email', 'groups']\n{settings}"
        );

        let campus = Self {
            cluster: Cluster::with_workers(0, &config),
            issuer,
            _provider: provider,
            folder,
        };
        let callback = format!("{}/login/sso/callback", campus.cluster.url);
        campus.change(json!({"callback": callback, "clientSecret": CLIENT_SECRET}));
        campus
    }

    pub fn secret_file(&self) -> PathBuf {
        self.folder.path().join("secret")
    }

    /// Changes a part of the provider's settings.
    pub fn change(&self, part: Value) {
        User::anonymous(&self.issuer)
            .put("/control", part.to_string().as_bytes())
            .expect(200);
    }

    /// Begins a login at Skep, and logs in at the provider, where the subject has these claims.
    #[track_caller]
    pub fn visit(&self, subject: &str, claims: Value) -> Return {
        self.change(json!({"people": {subject: claims}}));
        let begun = self
            .cluster
            .anonymous()
            .get("/login/sso?next=/jobs")
            .expect(303);

        let issuer: reqwest::Url = self.issuer.parse().unwrap();
        let mut url = issuer.join(begun.header("location")).unwrap();
        let mut cookies: Vec<String> = Vec::new();
        while let Some(path) = url.as_str().strip_prefix(&self.issuer) {
            let query = if path.starts_with("/interaction/") {
                format!("?subject={subject}")
            } else {
                String::new()
            };
            let browser = User::anonymous(&self.issuer).with_header("cookie", &cookies.join("; "));
            let reply = browser.get(&format!("{path}{query}")).expect(303);
            cookies.extend(cookies_of(&reply).map(String::from));
            url = issuer.join(reply.header("location")).unwrap();
        }

        let cookie = cookies_of(&begun).next().unwrap().to_owned();
        Return {
            cookie,
            parameters: url.query_pairs().into_owned().collect(),
        }
    }

    pub fn come_back(&self, login: &Return) -> Reply {
        let browser = self
            .cluster
            .anonymous()
            .with_header("cookie", &login.cookie);
        browser.send(reqwest::Method::GET, "/login/sso/callback", |request| {
            request.query(&login.parameters)
        })
    }

    pub fn try_login(&self, subject: &str, claims: Value) -> Reply {
        self.come_back(&self.visit(subject, claims))
    }

    /// Returns the browser, which is logged in.
    #[track_caller]
    pub fn log_in(&self, subject: &str, claims: Value) -> User {
        let mut reply = self.try_login(subject, claims).expect(303);
        assert_eq!(reply.header("location"), "/jobs");

        let session = cookies_of(&reply)
            .find(|cookie| cookie.starts_with("skep_session="))
            .unwrap()
            .parse()
            .unwrap();
        reply.headers.insert("set-cookie", session);
        self.cluster.anonymous().with_cookie_from(reply)
    }
}
