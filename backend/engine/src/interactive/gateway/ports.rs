//! Gives a notebook a port of its own, for clients that can reach it by no host name of its own.
//!
//! A notebook keeps its port until it has ended, also across a restart. The server listens on the
//! port itself, unless `notebook_url` says that a proxy does.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use skep_model::{Job, JobId, UserId};
use skep_store::{NotebookPort, Store};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};
use url::Url;

use crate::jobs::lookup::Jobs;
use crate::settings::Settings;
use crate::settings::notebook_origins::NotebookUrl;
use crate::support::{lock, now, to_the_end};
use crate::{Error, Result};

/// After a notebook's end, its port says why for this long, unless another notebook needs it.
const TIME_AFTER_END: Duration = Duration::from_secs(600);
/// This keeps one user from taking all ports with notebooks that wait in the queue.
const MAX_PORTS_PER_USER: usize = 8;
/// Listening on this port makes the kernel choose a free one.
const ANY_PORT: u16 = 0;

pub struct NotebookPorts {
    store: Store,
    settings: Arc<Settings>,
    jobs: Arc<Jobs>,
    held: Mutex<HashMap<u16, HeldPort>>,
    /// Whoever assigns or frees a port holds this.
    changing: tokio::sync::Mutex<()>,
    opened_sender: mpsc::UnboundedSender<OpenedPort>,
    opened: tokio::sync::Mutex<mpsc::UnboundedReceiver<OpenedPort>>,
}

/// A port on which the server has begun to listen. Serve it until `closed` is cancelled.
pub struct OpenedPort {
    pub port: u16,
    pub listener: TcpListener,
    pub closed: CancellationToken,
}

#[derive(Clone, Copy)]
pub(super) struct PortHolder {
    pub job: JobId,
    pub is_reused: bool,
    owner: UserId,
    has_ended: bool,
}

struct HeldPort {
    holder: PortHolder,
    /// Dropping this closes the server's listener, if it has one.
    listening: Option<DropGuard>,
}

impl NotebookPorts {
    /// Opens the ports again that notebooks had when the server stopped.
    pub(crate) async fn load(
        store: Store,
        settings: Arc<Settings>,
        jobs: Arc<Jobs>,
    ) -> skep_store::Result<Arc<Self>> {
        let (opened_sender, opened) = mpsc::unbounded_channel();
        let ports = Arc::new(Self {
            store,
            settings,
            jobs,
            held: Mutex::default(),
            changing: Default::default(),
            opened_sender,
            opened: opened.into(),
        });

        for NotebookPort {
            port,
            job,
            is_reused,
        } in ports.store.notebook_ports().await?
        {
            let Some(id) = job else { continue };
            let is_allowed = ports.settings.notebook_ports.is_none() || ports.is_in_range(port);
            if is_allowed && let Some(job) = ports.store.job(id).await? {
                match ports.listen(port).await {
                    Ok((_, listening)) => {
                        ports.hold(port, &job, is_reused, listening);
                        continue;
                    }
                    Err(error) => {
                        tracing::warn!("Job {id}'s notebook has lost port {port}: {error}");
                    }
                }
            }
            ports.store.free_notebook_port(port, id).await?;
        }
        Ok(ports)
    }

    /// Waits for the next port that the server has to serve.
    pub async fn next_opened(&self) -> OpenedPort {
        let next = self.opened.lock().await.recv().await;
        next.expect("the sender is a field of the same value")
    }

    pub(super) fn holder(&self, port: u16) -> Option<PortHolder> {
        lock(&self.held).get(&port).map(|held| held.holder)
    }

    /// Whether the admin has set this port aside for notebooks. The portal's own never counts.
    pub(super) fn is_in_range(&self, port: u16) -> bool {
        let settings = &self.settings;
        let portals_ports = [
            settings
                .public_url
                .as_ref()
                .and_then(Url::port_or_known_default),
            settings.serving.address.map(|address| address.port()),
        ];
        let is_listed = settings
            .notebook_ports
            .as_ref()
            .is_some_and(|range| range.0.contains(&port));
        is_listed && !portals_ports.contains(&Some(port))
    }

    /// Returns the job's port, and first gives it one if it has none.
    pub(super) async fn port_of(self: &Arc<Self>, job: &Job) -> Result<u16> {
        let ports = self.clone();
        let job = job.clone();
        to_the_end(async move {
            let _changing = ports.changing.lock().await;
            match ports.present_port(&job)? {
                Some(port) => Ok(port),
                None => ports.assign(&job).await,
            }
        })
        .await
    }

    /// Refuses if the job has no port, and its owner may have no more.
    fn present_port(&self, job: &Job) -> Result<Option<u16>> {
        let held = lock(&self.held);
        let present = held.iter().find(|(_, held)| held.holder.job == job.id);
        let owners_ports = held
            .values()
            .filter(|held| held.holder.owner == job.owner && !held.holder.has_ended);
        if present.is_none() && owners_ports.count() >= MAX_PORTS_PER_USER {
            return Err(Error::WrongState(format!(
                "You have {MAX_PORTS_PER_USER} notebooks open, which is the most. Stop one first."
            )));
        }
        Ok(present.map(|(&port, _)| port))
    }

    async fn assign(self: &Arc<Self>, job: &Job) -> Result<u16> {
        let records = self.store.notebook_ports().await?;
        let used_before: Vec<u16> = records.iter().map(|record| record.port).collect();

        for candidate in self.candidates(&used_before) {
            let (port, listening) = match self.holder(candidate) {
                Some(holder) if !holder.has_ended => continue,
                Some(_) => (candidate, None),
                None => match self.listen(candidate).await {
                    Ok(opened) => opened,
                    Err(error) if error.kind() == io::ErrorKind::AddrInUse => continue,
                    Err(error) => {
                        return Err(Error::internal(format_args!(
                            "Cannot listen on port {candidate} for a notebook: {error}"
                        )));
                    }
                },
            };
            self.store.assign_notebook_port(port, job.id, now()).await?;
            self.hold(port, job, used_before.contains(&port), listening);
            return Ok(port);
        }
        Err(Error::WrongState(
            "Every port for notebooks is in use. Try again when a notebook has ended, \
             or ask the cluster's admin to widen notebook_ports."
                .into(),
        ))
    }

    /// Lists the ports to try. A browser may still hold something of a port's last notebook, so
    /// ports that were never used come first, and then those that were assigned longest ago.
    fn candidates(&self, used_before: &[u16]) -> Vec<u16> {
        let Some(range) = &self.settings.notebook_ports else {
            return vec![ANY_PORT];
        };
        let used: HashSet<&u16> = used_before.iter().collect();
        let fresh = range.0.clone().filter(|port| !used.contains(port));
        fresh
            .chain(used_before.iter().copied())
            .filter(|&port| self.is_in_range(port))
            .collect()
    }

    /// Listens on a port, unless a proxy does that. Returns the port, and the means to close it.
    async fn listen(&self, port: u16) -> io::Result<(u16, Option<DropGuard>)> {
        if matches!(self.settings.notebook_url, Some(NotebookUrl::Ports(_))) {
            return Ok((port, None));
        }
        let address = self
            .settings
            .serving
            .address
            .ok_or(io::ErrorKind::AddrNotAvailable)?;
        let listener = TcpListener::bind((address.ip(), port)).await?;
        let port = listener.local_addr()?.port();

        let closed = CancellationToken::new();
        let opened = OpenedPort {
            port,
            listener,
            closed: closed.clone(),
        };
        // The receiver is a field of the same value, so it is still there.
        let _ = self.opened_sender.send(opened);
        Ok((port, Some(closed.drop_guard())))
    }

    fn hold(self: &Arc<Self>, port: u16, job: &Job, is_reused: bool, listening: Option<DropGuard>) {
        let holder = PortHolder {
            job: job.id,
            is_reused,
            owner: job.owner,
            has_ended: job.state.is_final(),
        };
        let mut held = lock(&self.held);
        // A port that is taken over from a notebook that has ended keeps its listener.
        let listening = listening.or(held.remove(&port).and_then(|earlier| earlier.listening));
        held.insert(port, HeldPort { holder, listening });
        tokio::spawn(self.clone().free_after_end(port, job.id));
    }

    async fn free_after_end(self: Arc<Self>, port: u16, job: JobId) {
        self.wait_for_end(job).await;
        if let Some(held) = lock(&self.held).get_mut(&port)
            && held.holder.job == job
        {
            held.holder.has_ended = true;
        }
        tokio::time::sleep(TIME_AFTER_END).await;

        let _changing = self.changing.lock().await;
        lock(&self.held).retain(|_, held| held.holder.job != job);
        if let Err(error) = self.store.free_notebook_port(port, job).await {
            tracing::warn!("Cannot record that port {port} is free: {error}");
        }
    }

    async fn wait_for_end(&self, id: JobId) {
        let mut changes = self.jobs.watch(id);
        loop {
            let seen = *changes.borrow_and_update();
            if let Ok(found) = self.store.job(id).await
                && found.is_none_or(|job| job.state.is_final())
            {
                return;
            }
            if changes.wait_for(|&count| count != seen).await.is_err() {
                return;
            }
        }
    }
}
