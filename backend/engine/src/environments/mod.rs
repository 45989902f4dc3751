//! Software environments: sets of packages that are built once, and then shown read-only to jobs.
//!
//! | File | What it holds |
//! |---|---|
//! | `named` | making, publishing and deleting the environments that users name |
//! | `lookup` | finding, listing and showing environments |
//! | `giving` | the choice of the environment that a job, a shell or an assignment gets |
//! | `building` | the job that builds one |
//! | `recipes` | what an environment is built from, and the recipes of notebooks |

mod building;
pub(crate) mod giving;
pub(crate) mod lookup;
mod named;
pub(crate) mod recipes;

use std::sync::Arc;

use skep_store::Store;
use tokio::sync::Mutex;

use crate::audit::log::AuditLog;
use crate::content::Contents;
use crate::content::quota::Quotas;
use crate::content::upload::UserUploads;
use crate::queue::commands::QueueHandle;
use crate::queue::feed::QueueFeed;
use crate::settings::Settings;

pub struct Environments {
    pub(crate) store: Store,
    pub(crate) settings: Arc<Settings>,
    pub(crate) audit: Arc<AuditLog>,
    pub(crate) queue: QueueHandle,
    pub(crate) feed: Arc<QueueFeed>,
    pub(crate) contents: Arc<Contents>,
    pub(crate) quotas: Arc<Quotas>,
    pub(crate) uploads: Arc<UserUploads>,
    /// This is held from finding that an environment is missing until its row is committed.
    pub(crate) ordering: Mutex<()>,
}
