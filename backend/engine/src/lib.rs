//! The server's rules. Pages, the REST API and WebSockets all call the methods of [`Engine`], and
//! each of those takes the acting user and decides what that user may do.
//!
//! Only [`owner`] changes jobs that have not finished. Everything else reads the database.

mod ailments;
mod archive;
mod audit;
mod build_reuse;
mod clock_watch;
mod diagnosis;
mod directory;
mod download;
mod error;
mod feeds;
mod health;
mod homes;
mod import;
mod inheritance;
mod jobs;
mod live;
mod logins;
mod mailer;
mod monitor;
mod node_files;
mod nodes;
mod owner;
mod passwords;
mod pieces;
mod queue;
mod quota;
mod recovery;
mod rescue;
mod results;
mod scaling;
mod schedule;
mod session;
mod settings;
mod setup;
mod setup_audit;
mod slurm;
mod steering;
mod storage;
mod submit;
mod task_files;
mod templates;
mod turns;
mod upload;
mod usage;
mod users;
mod watch;

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use skep_model::Timestamp;
use skep_store::Store;

pub use archive::Archive;
pub use download::Download;
pub use error::{Error, Result};
pub use homes::Expected;
pub use live::LiveJob;
pub use nodes::NodeLogin;
pub use queue::SetupChange;
pub use rescue::{admin_token, join_token, recover_admin};
pub use scaling::scaling_csv;
pub use settings::{Serving, Settings};
pub use skep_intake::MAX_ROSTER_BYTES;
pub use skep_store::{SESSION_ABOUT_KEY, SESSION_GENERATION_KEY, SESSION_USER_KEY, Sessions};
pub use turns::Turn;
pub use upload::Upload;
pub use usage::{time_zone, usage_csv};

use crate::feeds::Feeds;
use crate::monitor::Monitor;
use crate::owner::Owner;
use crate::passwords::Passwords;

/// It is one pointer, because the router clones it dozens of times for each request.
#[derive(Clone)]
pub struct Engine(Arc<Parts>);

impl std::ops::Deref for Engine {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

pub struct Parts {
    store: Store,
    settings: Arc<Settings>,
    owner: owner::Handle,
    feeds: Arc<Feeds>,
    monitor: Arc<Monitor>,
    quotas: quota::Quotas,
    shared: turns::SharedWork,
    passwords: Passwords,
    slurm_key: slurm::Key,
    /// Held from finding that a name is free until it is taken.
    naming: tokio::sync::Mutex<()>,
    /// The secret in the link that makes the first admin, until it has been used.
    setup_token: tokio::sync::Mutex<Option<String>>,
}

impl Engine {
    /// The caller sees to it that no other server uses `data`.
    pub async fn start(data: &Path, settings: Settings) -> skep_store::Result<Self> {
        let store = Store::open(data).await?;
        if let Err(error) = store.set_room_aside(data) {
            tracing::warn!(
                "Cannot set room aside for the database, so a full disk will stop logins too: {error}"
            );
        }

        let settings = Arc::new(settings);
        let feeds = Arc::new(Feeds::default());
        let owner = Owner::spawn(store.clone(), settings.clone(), feeds.clone()).await?;
        let setup_token = (!store.an_admin_has_a_password().await?).then(|| new_secret("setup"));

        feeds.notice.send_replace(store.notice().await?);
        let monitor = Arc::new(Monitor::default());
        tokio::spawn(monitor.clone().run(store.clone(), feeds.clone()));
        if let Some(mail) = settings.mail.clone() {
            tokio::spawn(mail.run(store.clone(), feeds.clone()));
        }
        let slurm_key = slurm::Key::open(data)?;
        tokio::spawn(
            slurm::Liaison::new(data, slurm_key, settings.clone())
                .run(owner.clone(), feeds.clone()),
        );
        let engine = Self(Arc::new(Parts {
            quotas: quota::Quotas::default(),
            shared: turns::SharedWork::default(),
            slurm_key,
            store,
            settings,
            owner,
            feeds,
            monitor,
            naming: tokio::sync::Mutex::default(),
            passwords: Passwords::default(),
            setup_token: setup_token.into(),
        }));

        // The first request must find the default quota set.
        if let Ok(users) = engine.review_quotas().await {
            engine.hold_back(users).await;
        }
        tokio::spawn(engine.clone().keep_sweeping());
        if let Some(directory) = engine.settings.ldap.clone() {
            tokio::spawn(engine.clone().keep_rechecking(directory));
        }
        Ok(engine)
    }

    /// Returns only if the queue's owner has died, after which the server must not carry on.
    pub async fn failed(&self) {
        self.owner.stopped().await;
    }

    /// Call this last, when the server stops.
    pub async fn checkpoint(&self) -> skep_store::Result<()> {
        self.store.checkpoint().await
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Hold this while converting an image for the user.
    pub async fn turn_to_convert(&self, actor: &skep_model::User) -> Turn {
        self.shared.conversions.take(actor.id).await
    }

    pub fn sessions(&self) -> Sessions {
        Sessions(self.store.clone())
    }
}

fn now() -> Timestamp {
    SystemTime::now().into()
}

/// 192 random bits, behind a prefix that says what they open.
pub fn new_secret(kind: &str) -> String {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).expect("Linux always has random numbers");
    format!("skep_{kind}_{}", hex::encode(bytes))
}

/// Compares in constant time.
pub fn is_same_secret(a: &str, b: &str) -> bool {
    blake3::hash(a.as_bytes()) == blake3::hash(b.as_bytes())
}

/// Text that is shown to others.
fn one_line<'a>(
    what: &str,
    text: &'a str,
    chars: std::ops::RangeInclusive<usize>,
) -> Result<&'a str> {
    let fits =
        chars.contains(&text.trim().chars().count()) && !text.trim().contains(char::is_control);
    fits.then(|| text.trim()).ok_or_else(|| {
        Error::invalid(format!(
            "{what}: one line of at most {} characters.",
            chars.end()
        ))
    })
}

fn require_admin(actor: &skep_model::User) -> Result<()> {
    if actor.is_admin() {
        Ok(())
    } else {
        Err(Error::Forbidden("Only an admin may do this."))
    }
}
