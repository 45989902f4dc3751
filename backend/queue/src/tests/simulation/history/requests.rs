//! The requests that users make of running jobs during a history.

use skep_model::JobId;

use super::History;
use crate::Error;

impl History {
    fn any_running_job(&mut self) -> Option<JobId> {
        self.random.choice(self.queue.jobs.placed()).copied()
    }

    pub(super) fn extend(&mut self) {
        if let Some(id) = self.any_running_job() {
            let extra_s = self.random.u32(1..600);
            let answer = self.queue.on_extend(id, &"ada".parse().unwrap(), extra_s);
            assert!(matches!(answer, Ok(()) | Err(Error::WrongState(_))));
        }
    }

    /// Some requests are for the job's whole array.
    pub(super) fn requeue(&mut self) {
        if let Some(mut id) = self.any_running_job() {
            if self.random.bool() {
                id = self.queue.jobs[id].job().submitted_id();
            }
            let answer = self.queue.on_requeue(id, &"ada".parse().unwrap());
            assert!(matches!(answer, Ok(()) | Err(Error::WrongState(_))));
        }
    }

    /// A node that has received all of its orders has the time limit that is committed.
    pub(super) fn check_time_limits(&self) {
        for worker in &self.workers {
            if !worker
                .connection
                .as_ref()
                .is_some_and(|connection| connection.down.is_empty())
            {
                continue;
            }
            for &id in self.queue.jobs.placed() {
                let active = &self.queue.jobs[id];
                if let Some(kept) = worker.tasks.get(&active.job().task_id())
                    && !active.is_ending()
                {
                    assert_eq!(
                        kept.task.limits.time_s,
                        active.job().plan.time_limit_s,
                        "seed {}: job {id} has the wrong limit on {}",
                        self.seed,
                        worker.name
                    );
                }
            }
        }
    }
}
