//! Passes a user's signal to the nodes of a running job.

use skep_model::{Event, JobId, UserName};
use skep_protocol::rest::SendSignal;
use skep_protocol::worker::ToWorker;

use crate::{Error, Queue, Result};

impl Queue {
    /// Sends the signal to the job, or to each running member if the job is a group.
    pub fn on_signal(&mut self, id: JobId, by: &UserName, request: SendSignal) -> Result<()> {
        let mut running = vec![id];
        if self.jobs.contains(id) {
            running.extend(self.jobs.member_ids(id));
        }
        running.retain(|id| self.jobs.placed().contains(id));
        if running.is_empty() {
            return Err(Error::WrongState(format!(
                "Job {id} is not running, so it cannot get a signal."
            )));
        }

        // A signal is not repeated later, so either all nodes get it or none does.
        let absent = running
            .iter()
            .flat_map(|&id| self.jobs[id].busy_nodes())
            .find(|node| !self.is_connected(node));
        if let Some(absent) = absent {
            return Err(Error::WrongState(format!(
                "Node {absent} is out of touch, so no signal was sent. Try again when it is back."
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
}
