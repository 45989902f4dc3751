//! Says in a sentence what a change to a queue, a group, a reservation or a node's labels does.

use serde::Serialize;
use serde_json::Value;
use skep_model::words::{join, seconds};
use skep_model::{Group, Queue, Setup};
use skep_queue::SetupChange;

/// The names of these fields do not read as words, so the log uses these instead.
const LABELS: [(&str, &str); 10] = [
    ("default", "default queue"),
    ("default_time_s", "default time"),
    ("max_time_s", "greatest time"),
    ("max_cores", "cores a job"),
    ("max_running_cores_per_user", "running cores a user"),
    ("max_queued_jobs_per_user", "waiting jobs a user"),
    ("max_gpus", "GPUs a job"),
    ("max_running_gpus_per_user", "running GPUs a user"),
    ("host_network", "the nodes' own network"),
    ("qos", "QOS"),
];

/// Returns the audit log's action and message. `setup` is as it is before the change.
pub(crate) fn describe_setup_change(change: &SetupChange, setup: &Setup) -> (&'static str, String) {
    match change {
        SetupChange::Queue(queue) => {
            let old = setup.queues.iter().find(|old| old.name == queue.name);
            let blank = Queue::open(queue.name.clone());
            (
                "queue_set",
                describe_differences("queue", old.is_some(), old.unwrap_or(&blank), queue),
            )
        }
        SetupChange::Group(group) => {
            let old = setup.groups.iter().find(|old| old.name == group.name);
            let blank = Group {
                name: group.name.clone(),
                shares: 1,
                members: Vec::new(),
            };
            (
                "group_set",
                describe_differences("group", old.is_some(), old.unwrap_or(&blank), group),
            )
        }
        SetupChange::Reservation(terms) => {
            let old = setup.reservations.iter().find(|old| old.name == terms.name);
            (
                "reservation_set",
                describe_differences("reservation", old.is_some(), &old, terms),
            )
        }
        SetupChange::Members {
            group,
            added,
            removed,
        } => (
            "group_set",
            format!(
                "Changed the group {group}: {}.",
                list_changes("members", added, removed).join("; ")
            ),
        ),
        SetupChange::DeleteQueue(name) => ("queue_deleted", format!("Deleted the queue {name}.")),
        SetupChange::DeleteGroup(name) => ("group_deleted", format!("Deleted the group {name}.")),
        SetupChange::DeleteReservation(name) => (
            "reservation_deleted",
            format!("Deleted the reservation {name}."),
        ),
        SetupChange::Labels(nodes, labels) if labels.is_empty() => (
            "node_labelled",
            format!("Took all labels from {}.", join(nodes)),
        ),
        SetupChange::Labels(nodes, labels) => (
            "node_labelled",
            format!("Gave {} the labels {}.", join(nodes), join(labels)),
        ),
    }
}

/// Compares two values field by field. If the item did not exist, `old` has the defaults.
fn describe_differences(
    kind: &str,
    exists: bool,
    old: &impl Serialize,
    new: &impl Serialize,
) -> String {
    let old = serde_json::to_value(old).unwrap_or_default();
    let mut new = serde_json::to_value(new).unwrap_or_default();
    // Some limits are left out of the JSON when they are taken away.
    for field in old.as_object().into_iter().flat_map(|fields| fields.keys()) {
        if new.get(field).is_none() {
            new[field] = Value::Null;
        }
    }

    let name = new["name"].as_str().unwrap_or_default();

    let mut clauses = Vec::new();
    for (field, value) in new
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(field, _)| *field != "name")
    {
        let label = LABELS
            .iter()
            .find(|(known, _)| known == field)
            .map_or(field.replace('_', " "), |(_, label)| (*label).to_owned());
        let before = &old[field];
        if let Some(items) = value.as_array() {
            let earlier = before.as_array().map_or(&[][..], Vec::as_slice);
            let lacking = |list: &[Value], other: &[Value]| -> Vec<String> {
                list.iter()
                    .filter(|item| !other.contains(item))
                    .map(|item| in_words(field, item))
                    .collect()
            };
            clauses.extend(list_changes(
                &label,
                &lacking(items, earlier),
                &lacking(earlier, items),
            ));
        } else if exists && value != before {
            clauses.push(format!(
                "{label} from {} to {}",
                in_words(field, before),
                in_words(field, value)
            ));
        } else if value != before && *value != false {
            clauses.push(format!("{label} {}", in_words(field, value)));
        }
    }

    match (exists, clauses.is_empty()) {
        (true, true) => format!("Saved the {kind} {name} as it was."),
        (true, false) => format!("Changed the {kind} {name}: {}.", clauses.join("; ")),
        (false, true) => format!("Made the {kind} {name}."),
        (false, false) => format!("Made the {kind} {name}: {}.", clauses.join("; ")),
    }
}

fn list_changes(label: &str, added: &[impl ToString], removed: &[impl ToString]) -> Vec<String> {
    let mut clauses = Vec::new();
    if !added.is_empty() {
        clauses.push(format!(
            "added {} to its {label}",
            join(added.iter().map(ToString::to_string))
        ));
    }
    if !removed.is_empty() {
        clauses.push(format!(
            "removed {} from its {label}",
            join(removed.iter().map(ToString::to_string))
        ));
    }
    clauses
}

fn in_words(field: &str, value: &Value) -> String {
    match value {
        Value::Null => "none".into(),
        Value::Bool(is_on) => if *is_on { "yes" } else { "no" }.into(),
        Value::String(text) => text.clone(),
        Value::Number(time) if field.ends_with("_time_s") => {
            seconds(time.as_u64().unwrap_or(0) as u32)
        }
        other => other.to_string(),
    }
}
