//! A queue's nodes, and their states in Slurm's words.

use skep_model::{Name, NodeState, Queue};
use skep_protocol::rest::{GpuModel, Node};

use crate::output::join_with;
use crate::slurm::or_null;

/// Returns whether the node takes the queue's jobs.
pub(in crate::slurm) fn is_in_queue(node: &Node, queue: &Queue) -> bool {
    let is_named = |name: &Name| name.as_str() == node.name.as_str() || node.labels.contains(name);
    !queue.is_slurms()
        && !node.revoked
        && (queue.nodes.is_empty() || queue.nodes.iter().any(is_named))
}

/// Writes a number of a node's cards for each of its models, as in `gpu:a100:2`.
pub(in crate::slurm) fn gres(node: &Node, number: fn(&GpuModel) -> u32) -> String {
    let items = node
        .gpu_models
        .iter()
        .map(|gpus| format!("gpu:{}:{}", gpus.model, number(gpus)));
    or_null(Some(join_with(",", items)))
}

/// Returns what follows the cores and the memory in a list of resources, if there are cards.
pub(in crate::slurm) fn gpu_resources(count: u32) -> String {
    if count == 0 {
        String::new()
    } else {
        format!(",gres/gpu={count}")
    }
}

/// How many of a node's cores are in use.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::slurm) enum Load {
    Idle,
    Mixed,
    Allocated,
}

impl Load {
    pub fn of(node: &Node) -> Self {
        match node.cores_in_use {
            0 => Self::Idle,
            used if used < node.cores => Self::Mixed,
            _ => Self::Allocated,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Idle => "idle",
            Self::Mixed => "mixed",
            Self::Allocated => "allocated",
        }
    }
}

/// Returns the state's whole name. A star marks a node that does not answer.
pub(super) fn state_name(node: &Node) -> String {
    match node.state {
        NodeState::Up => Load::of(node).name().into(),
        NodeState::Draining => "draining".into(),
        NodeState::Drained => "drained".into(),
        NodeState::Unknown => format!("{}*", Load::of(node).name()),
        NodeState::Down => "down*".into(),
    }
}

pub(super) fn short_state_name(node: &Node) -> String {
    let shortenings = [
        ("allocated", "alloc"),
        ("mixed", "mix"),
        ("draining", "drng"),
        ("drained", "drain"),
    ];
    shortenings
        .iter()
        .fold(state_name(node), |name, (long, short)| {
            name.replace(long, short)
        })
}

/// Returns the node's place among the lines of its partition, as Slurm orders the states.
pub(super) fn state_order(node: &Node) -> u8 {
    match (node.state, Load::of(node)) {
        (NodeState::Down | NodeState::Unknown, _) => 0,
        (NodeState::Draining, _) => 1,
        (NodeState::Drained, _) => 2,
        (NodeState::Up, Load::Mixed) => 3,
        (NodeState::Up, Load::Allocated) => 4,
        (NodeState::Up, Load::Idle) => 5,
    }
}

/// Returns whether the node is in a state that `--states` names, or `None` if there is no such
/// state. As in Slurm, a drained node is idle too.
pub(super) fn has_state(node: &Node, state: &str) -> Option<bool> {
    let has_load = |load| node.state != NodeState::Down && Load::of(node) == load;
    Some(match state.to_lowercase().as_str() {
        "all" => true,
        "idle" => has_load(Load::Idle),
        "mix" | "mixed" => has_load(Load::Mixed),
        "alloc" | "allocated" => has_load(Load::Allocated) || has_load(Load::Mixed),
        "down" => node.state == NodeState::Down,
        "drain" => matches!(node.state, NodeState::Draining | NodeState::Drained),
        "drained" => node.state == NodeState::Drained,
        "draining" | "drng" => node.state == NodeState::Draining,
        "no_respond" => matches!(node.state, NodeState::Unknown | NodeState::Down),
        "unk" | "unknown" | "comp" | "completing" | "fail" | "future" | "maint" | "resv"
        | "reserved" | "cloud" | "reboot" | "planned" | "power_down" | "powered_down"
        | "powering_down" | "powering_up" => false,
        _ => return None,
    })
}

/// Returns a key that puts `bee9` before `bee10`.
pub(in crate::slurm) fn name_order(name: &str) -> (String, usize, String) {
    let prefix = name.trim_end_matches(|character: char| character.is_ascii_digit());
    (prefix.to_owned(), name.len(), name.to_owned())
}

pub(in crate::slurm) fn sort_by_name(nodes: &mut [Node]) {
    nodes.sort_by_cached_key(|node| name_order(node.name.as_str()));
}
