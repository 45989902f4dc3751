//! Keeps track of the processors to which each task is pinned.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use skep_model::{Task, TaskId, Work};

#[derive(Default)]
pub(crate) struct CpuReservations(Mutex<BTreeMap<TaskId, Vec<u32>>>);

impl CpuReservations {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<TaskId, Vec<u32>>> {
        self.0.lock().expect("no holder of this lock panics")
    }

    /// Returns `None` if the task is to have no processors of its own, or too few of the
    /// `candidates` are free.
    pub fn reserve(&self, task: &Task, candidates: &[u32]) -> Option<Vec<u32>> {
        let Work::Run {
            cores,
            cores_are_own: true,
            ..
        } = task.work
        else {
            return None;
        };

        let mut reserved = self.lock();
        let is_free = |cpu: &u32| !reserved.values().any(|cpus| cpus.contains(cpu));
        let cpus: Vec<u32> = candidates
            .iter()
            .copied()
            .filter(is_free)
            .take(cores as usize)
            .collect();
        if cpus.len() < cores as usize {
            return None;
        }
        Some(reserved.entry(task.id).or_insert(cpus).clone())
    }

    /// Records a reservation that an earlier worker has made.
    pub(super) fn restore(&self, task: TaskId, cpus: Vec<u32>) {
        self.lock().insert(task, cpus);
    }

    pub fn release(&self, task: TaskId) {
        self.lock().remove(&task);
    }
}
