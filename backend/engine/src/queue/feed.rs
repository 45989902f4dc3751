//! What changes too often to be stored, and the signals that wake viewers.
//!
//! A signal carries no data. Whoever wakes reads the present state, so a slow viewer holds up
//! nobody and misses nothing.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard};

use skep_model::{JobId, NodeName};
use skep_protocol::transfer::Transfer;
use skep_protocol::worker::ToWorker;
use tokio::sync::{Notify, mpsc, watch};

use crate::queue::{NodeStatus, Outlook};

#[derive(Default)]
pub(crate) struct Feeds {
    state: Mutex<State>,
    pub any_job: watch::Sender<()>,
    pub any_node: watch::Sender<()>,
    /// Some login or token may have stopped working.
    pub access: watch::Sender<()>,
    pub notice: watch::Sender<String>,
    /// The users whose jobs wait because they store too much.
    pub over_quota: watch::Sender<std::collections::HashSet<skep_model::UserId>>,
    pub mail: Notify,
    pub slurm: Notify,
    pub ranks: crate::watch::Watch,
    pub drawings: crate::results::Drawings,
    pub questions: crate::node_files::Questions,
    pub build_checks: crate::build_reuse::BuildChecks,
    /// How many jobs have succeeded, failed and been cancelled since the server started.
    pub ended: [AtomicU64; 3],
}

#[derive(Default)]
struct State {
    outlook: Arc<Outlook>,
    nodes: Arc<Vec<NodeStatus>>,
    transfers: HashMap<JobId, Transfer>,
    /// Each node's latest connection.
    links: HashMap<NodeName, mpsc::WeakSender<ToWorker>>,
    /// The number counts changes to the job itself. New output wakes viewers and leaves it alone.
    watched: HashMap<JobId, watch::Sender<u64>>,
}

impl Feeds {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder of this lock panics")
    }

    /// Without an `outlook`, the last one stays.
    pub fn publish(
        &self,
        changed: impl IntoIterator<Item = JobId>,
        outlook: Option<Outlook>,
        nodes: Vec<NodeStatus>,
    ) {
        let mut state = self.state();
        let earlier = outlook.map(|outlook| std::mem::replace(&mut state.outlook, outlook.into()));
        let mut waits_changed = Vec::new();
        if let Some(earlier) = &earlier {
            let later = &state.outlook;
            waits_changed.extend(
                state
                    .watched
                    .keys()
                    .filter(|&&job| earlier.waiting(job) != later.waiting(job)),
            );
            if (&earlier.schedule, &earlier.builds) != (&later.schedule, &later.builds)
                || !Arc::ptr_eq(&earlier.site, &later.site)
            {
                self.any_job.send_replace(());
            }
        }
        if *state.nodes != nodes {
            state.nodes = Arc::new(nodes);
            self.any_node.send_replace(());
        }
        drop(state);
        self.jobs_changed(changed.into_iter().chain(waits_changed));
    }

    pub fn jobs_changed(&self, jobs: impl IntoIterator<Item = JobId>) {
        let mut jobs = jobs.into_iter().peekable();
        if jobs.peek().is_some() {
            self.any_job.send_replace(());
        }
        let mut state = self.state();
        state.watched.retain(|_, viewers| !viewers.is_closed());
        jobs.filter_map(|job| state.watched.get(&job))
            .for_each(|viewers| viewers.send_modify(|changes| *changes += 1));
    }

    /// The jobs in these ranges that somebody is watching.
    pub fn watched_among(
        &self,
        ranges: impl Iterator<Item = std::ops::Range<JobId>>,
    ) -> Vec<JobId> {
        let state = self.state();
        let mut watched = Vec::new();
        for ids in ranges {
            watched.extend(state.watched.keys().filter(|id| ids.contains(id)));
        }
        watched
    }

    pub fn link(&self, node: NodeName, outbox: mpsc::WeakSender<ToWorker>) {
        let mut state = self.state();
        state.links.retain(|_, outbox| outbox.strong_count() > 0);
        state.links.insert(node, outbox);
    }

    /// Sends a message straight to a node. Use it only for messages that change no job, since it bypasses
    /// the queue.
    pub fn tell_node(&self, node: &NodeName, message: ToWorker) -> crate::Result<()> {
        let outbox = self
            .state()
            .links
            .get(node)
            .and_then(mpsc::WeakSender::upgrade);
        outbox
            .and_then(|outbox| outbox.try_send(message).ok())
            .ok_or_else(|| crate::Error::NodeAway(node.clone()))
    }

    pub fn transfer(&self, job: JobId) -> Option<Transfer> {
        self.state().transfers.get(&job).copied()
    }

    pub fn set_transfer(&self, job: JobId, transfer: Option<Transfer>) {
        let mut state = self.state();
        let earlier = match transfer {
            Some(transfer) => state.transfers.insert(job, transfer),
            None => state.transfers.remove(&job),
        };
        if earlier != transfer
            && let Some(viewers) = state.watched.get(&job)
        {
            viewers.send_modify(|changes| *changes += 1);
        }
    }

    pub fn output_grew(&self, job: JobId) {
        if let Some(viewers) = self.state().watched.get(&job) {
            viewers.send_modify(|_| ());
        }
    }

    pub fn watch(&self, job: JobId) -> watch::Receiver<u64> {
        self.state().watched.entry(job).or_default().subscribe()
    }

    pub fn outlook(&self) -> Arc<Outlook> {
        self.state().outlook.clone()
    }

    pub fn nodes(&self) -> Arc<Vec<NodeStatus>> {
        self.state().nodes.clone()
    }
}
