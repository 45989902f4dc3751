//! Divides the job's cards among its steps and their tasks.
//!
//! A card is known by its position among the job's cards on its node. Every process of the job can
//! open all of those, so a task is only told which are meant for it.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::ensure;
use skep_model::Host;
use skep_model::words::count;

use crate::gpus::GpuPlatform;

/// How many cards a step asks for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum StepCards {
    PerNode(u32),
    PerTask(u32),
    Total(u32),
}

impl StepCards {
    /// Spreads a total over the step's nodes.
    pub fn on_nodes(self, nodes: usize) -> Self {
        match self {
            Self::Total(total) => Self::PerNode(total.div_ceil(nodes as u32)),
            other => other,
        }
    }

    /// Returns the cards that a node needs for this many tasks.
    pub fn for_tasks(self, tasks: u32) -> u32 {
        match self {
            Self::PerTask(each) => each.saturating_mul(tasks),
            Self::PerNode(cards) | Self::Total(cards) => {
                if tasks == 0 {
                    0
                } else {
                    cards
                }
            }
        }
    }

    /// Returns the most tasks that a node can take with this many cards.
    pub fn max_tasks(self, cards: u32) -> u32 {
        match self {
            Self::PerTask(each) => cards.checked_div(each).unwrap_or(u32::MAX),
            Self::PerNode(needed) | Self::Total(needed) => {
                if cards >= needed {
                    u32::MAX
                } else {
                    0
                }
            }
        }
    }

    /// Refuses a step whose tasks need more cards on this node than the job has there.
    pub fn check(self, host: &Host, tasks: u32) -> anyhow::Result<()> {
        let needed = self.for_tasks(tasks);
        ensure!(
            needed <= host.gpus,
            "the step needs {} on {}, where its job has {}. Ask for them when you submit the job",
            count(needed, "GPU"),
            host.node,
            host.gpus
        );
        Ok(())
    }

    /// Returns one task's part of the step's cards on its node.
    pub fn of_task(self, on_node: &[u32], local_task: u32) -> Vec<u32> {
        match self {
            Self::PerTask(each) => on_node
                .iter()
                .copied()
                .skip((each * local_task) as usize)
                .take(each as usize)
                .collect(),
            Self::PerNode(_) | Self::Total(_) => on_node.to_vec(),
        }
    }
}

/// Leaves only the cards at these positions in the lists that a task finds. `job_variables` are
/// those that the job has on this node.
pub(super) fn show_only(
    positions: &[u32],
    command: &mut Command,
    job_variables: &BTreeMap<String, String>,
) {
    for name in [GpuPlatform::Cuda, GpuPlatform::Rocm].map(GpuPlatform::variable) {
        let Some(list) = job_variables.get(name) else {
            continue;
        };
        let all: Vec<&str> = list.split(',').collect();
        let own: Vec<&str> = positions
            .iter()
            .filter_map(|&position| all.get(position as usize).copied())
            .collect();
        command.env(name, own.join(","));
    }
}
