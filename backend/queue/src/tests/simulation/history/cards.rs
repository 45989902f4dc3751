//! The nodes' cards during a history, and what must hold for them.

use std::collections::BTreeSet;

use skep_model::{Event, Gpu, GpuRequest, JobId, JobState, Phase, Task};

use super::History;

/// Every node always has this card, so that each job can run in the end.
const LASTING: (&str, &str) = ("card0", "t4");
/// A node may come back with any of these, or without.
const CHANGING: [(&str, &str); 3] = [("card1", "t4"), ("card2", "a100"), ("card3", "a100")];

impl History {
    /// Returns the cards with which a worker connects, in any order.
    pub(super) fn any_cards(&mut self) -> Vec<Gpu> {
        let count = self.random.usize(..=CHANGING.len());
        let mut chosen = self.random.choose_multiple(CHANGING, count);
        chosen.push(LASTING);
        self.random.shuffle(&mut chosen);
        chosen
            .into_iter()
            .map(|(id, model)| Gpu {
                id: id.into(),
                model: model.into(),
                memory_mb: None,
            })
            .collect()
    }

    pub(super) fn any_gpu_request(&mut self) -> Option<GpuRequest> {
        self.random.choice(["0", "0", "0", "1", "t4"])?.parse().ok()
    }

    /// A job starts only on cards that its nodes have at that moment, and that suit it.
    pub(super) fn check_started_cards(&self, id: JobId, event: &Event) {
        let Event::Started { placement, .. } = event else {
            return;
        };
        let plan = &self.database.jobs[&id].plan;
        for part in placement {
            let present = &self.database.machines[&part.node].cards;
            let suits = |card| {
                present.contains(card)
                    && plan
                        .needs
                        .gpus
                        .as_ref()
                        .is_some_and(|gpus| gpus.accepts(card))
            };
            assert!(
                part.gpus.len() as u32 == plan.gpus_per_node() && part.gpus.iter().all(suits),
                "seed {}: job {id} starts with {part:?}",
                self.seed
            );
        }
    }

    pub(super) fn check_committed_cards(&self) {
        let running = self
            .database
            .jobs
            .values()
            .filter(|job| job.state == JobState::Running);
        let mut booked = BTreeSet::new();
        for part in running.flat_map(|job| &job.placement) {
            for card in &part.gpus {
                assert!(
                    booked.insert((&part.node, &card.id)),
                    "seed {}: {} of {} is booked twice",
                    self.seed,
                    card.id,
                    part.node
                );
            }
        }
    }

    /// A task that has just started shares no card with another that still runs on its node.
    pub(super) fn check_cards_of_task(&self, task: &Task, at: usize) {
        let seed = self.seed;
        let plan = &self.database.jobs[&task.id.job].plan;
        let expected = if task.id.phase == Phase::Run {
            plan.gpus_per_node()
        } else {
            0
        };
        assert_eq!(task.gpus.len() as u32, expected, "seed {seed}: {}", task.id);

        let running = self.workers[at]
            .tasks
            .values()
            .filter(|kept| kept.is_running);
        for other in running
            .map(|kept| &kept.task)
            .filter(|other| other.id != task.id)
        {
            assert!(
                task.gpus.iter().all(|card| !other.gpus.contains(card)),
                "seed {seed}: {} runs on a card of {}",
                task.id,
                other.id
            );
        }
    }
}
