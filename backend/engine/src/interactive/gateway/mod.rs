//! Leads a notebook's owner, and nobody else, to the JupyterLab in their job.
//!
//! A notebook's pages are the job's to forge, so each notebook has an origin of its own (`origins`
//! and `ports`). The portal gives the owner a ticket, which that origin exchanges for a pass
//! (`tickets`). The pass then opens connections into the job's sandbox (`connections`).

pub(crate) mod connections;
pub(crate) mod origins;
pub(crate) mod ports;
pub(crate) mod tickets;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use skep_store::Store;
use tokio::sync::watch;

use self::ports::NotebookPorts;
use self::tickets::Ticket;
use crate::interactive::terminals::Terminals;
use crate::jobs::lookup::Jobs;
use crate::settings::Settings;

pub struct NotebookGateway {
    pub(crate) store: Store,
    pub(crate) settings: Arc<Settings>,
    pub(crate) jobs: Arc<Jobs>,
    pub(crate) terminals: Terminals,
    /// This is signalled when anybody's access has changed.
    pub(crate) access_changes: watch::Receiver<()>,
    /// The tickets that have not been used, oldest first.
    pub(crate) tickets: Mutex<VecDeque<Ticket>>,
    pub ports: Arc<NotebookPorts>,
}
