//! Passes a user's signal to the nodes of a running job.

use skep_model::{Event, JobId, NodeName, UserName};
use skep_protocol::rest::SendSignal;
use skep_protocol::worker::ToWorker;

use super::Queue;
use super::membership::Link;
use crate::{Error, Result};

impl Queue {
    /// Sends the signal to the job, or to each running member if the job is an array.
    pub fn on_signal(&mut self, id: JobId, by: &UserName, request: SendSignal) -> Result<()> {
        let mut running = vec![id];
        if self.jobs.contains_key(&id) {
            running.extend(self.members_of(id));
        }
        running.retain(|id| self.placed.contains(id));
        if running.is_empty() {
            return Err(Error::WrongState(format!(
                "Job {id} is not running, so it cannot get a signal."
            )));
        }

        // A signal is not repeated later, so either all nodes get it or none does.
        let away = running
            .iter()
            .flat_map(|id| self.jobs[id].busy_nodes())
            .find(|node| !self.is_connected(node));
        if let Some(away) = away {
            return Err(Error::WrongState(format!(
                "Node {away} is out of touch, so no signal was sent. Try again when it is back."
            )));
        }

        let SendSignal { signal, to: target } = request;
        for id in running {
            self.record(
                id,
                Event::Signalled {
                    by: by.clone(),
                    signal,
                },
            );
            self.tell_busy_nodes(id, |task| ToWorker::Signal {
                task,
                signal,
                target,
            });
        }
        Ok(())
    }

    pub(super) fn is_connected(&self, node: &NodeName) -> bool {
        match self.members.get(node) {
            Some(member) => member.link == Link::Connected,
            None => self
                .guests
                .get(node)
                .is_some_and(|visit| visit.away_since.is_none()),
        }
    }
}
