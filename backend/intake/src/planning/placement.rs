//! Decides where a job may run: in which queue, on which nodes and for which group.

use std::collections::BTreeSet;

use skep_model::{Invalid, JobSpec, Name, NodeRequirements, Plan, Queue};
use skep_scheduler::{NeverFits, oversubscription_note};

use super::non_blank;
use crate::Cluster;
use crate::error::Result;

pub(super) fn node_requirements(
    spec: &JobSpec,
    queue: &Queue,
    cluster: &Cluster,
) -> Result<NodeRequirements, Invalid> {
    Ok(NodeRequirements {
        labels: find_all(&spec.labels, |text| cluster.label(text))?,
        hosts: find_all(&spec.hosts, |text| cluster.host(text))?,
        reservation: non_blank(&spec.reservation)
            .map(|text| cluster.reservation(text))
            .transpose()?,
        gpus: spec.gpus.clone().filter(|gpus| gpus.count > 0),
        ..NodeRequirements::of(queue.name.clone())
    })
}

/// Looks up each of `names`, and returns the results sorted and without repeats.
fn find_all<T: Ord>(
    names: &Option<Vec<String>>,
    find: impl Fn(&str) -> Result<T, Invalid>,
) -> Result<Vec<T>, Invalid> {
    let mut found = BTreeSet::new();
    for name in names.iter().flatten() {
        found.insert(find(name)?);
    }
    Ok(Vec::from_iter(found))
}

/// Returns the group that the spec names, or else the user's first.
pub(super) fn group(spec: &JobSpec, cluster: &Cluster) -> Result<Option<Name>, Invalid> {
    match non_blank(&spec.group) {
        Some(text) => cluster.group(text).map(Some),
        None => Ok(cluster.own_groups().next().cloned()),
    }
}

/// A script may come from another site, so a name that this cluster lacks is dropped with a note.
pub(super) fn drop_unknown_names(script: &mut JobSpec, cluster: &Cluster, notes: &mut Vec<String>) {
    let mut note = |error: Invalid| notes.push(format!("{error} That request was ignored."));

    if let Some(queue) = &script.queue
        && let Err(error) = cluster.queue(queue)
    {
        note(error);
        script.queue = None;
    }
    if let Some(name) = &mut script.reservation {
        // Maui numbers the reservations of a standing one.
        if let Some(standing) = name.strip_suffix(".0.0") {
            *name = standing.to_owned();
        }
        if let Err(error) = cluster.reservation(name) {
            note(error);
            script.reservation = None;
        }
    }
    if let Some(group) = &script.group
        && let Err(error) = cluster.group(group)
    {
        note(error);
        script.group = None;
    }
    if let Some(error) = script
        .hosts
        .iter()
        .flatten()
        .find_map(|host| cluster.host(host).err())
    {
        note(error);
        script.hosts = None;
    }
    if let Some(labels) = &mut script.labels {
        for label in std::mem::take(labels) {
            match cluster.label(&label) {
                Ok(_) => labels.push(label),
                Err(error) => note(error),
            }
        }
    }

    let nodes = script.nodes.unwrap_or(0) as usize;
    if script
        .hosts
        .as_ref()
        .is_some_and(|hosts| hosts.len() < nodes)
    {
        notes.push("The script names only some of its nodes, so it may get any.".into());
        script.hosts = None;
    }
}

/// How well a queue suits a job, the best first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum QueueFit {
    Fits,
    Oversubscribed,
    NoNodes,
    Refused,
    ClosedToUser,
}

impl QueueFit {
    fn of(queue: &Queue, plan: &Plan, cluster: &Cluster) -> Self {
        match cluster.shape_of(plan) {
            Ok(shape) if oversubscription_note(plan, &shape).is_none() => Self::Fits,
            Ok(_) => Self::Oversubscribed,
            Err(NeverFits::NoNodes(_)) => Self::NoNodes,
            Err(_) if queue.admits(&cluster.user, &cluster.view.groups) => Self::Refused,
            Err(_) => Self::ClosedToUser,
        }
    }
}

/// Plans the job for the queue that it names, or else for the first that suits it, beginning with
/// the default. If none does, the plan is one that the scheduler will refuse with the cause. The
/// plan comes with a note if the default queue was passed over.
pub(super) fn choose_queue(
    spec: &JobSpec,
    cluster: &Cluster,
    plan_for: impl Fn(&Queue) -> Result<Plan>,
) -> Result<(Plan, Option<String>)> {
    if let Some(text) = non_blank(&spec.queue) {
        return Ok((plan_for(cluster.queue(text)?)?, None));
    }

    let queues = &cluster.view.queues;
    let plans: Vec<Plan> = queues.iter().map(plan_for).collect::<Result<_>>()?;
    let (queue, plan) = queues
        .iter()
        .zip(plans)
        .min_by_key(|(queue, plan)| (QueueFit::of(queue, plan, cluster), !queue.default))
        .expect("there is always a queue");
    let note = format!(
        "The default queue does not suit this job, so it is in \"{}\".",
        queue.name
    );
    Ok((plan, (!queue.default).then_some(note)))
}

/// Gives a job on whole nodes a rank for each core of the smallest node that it may get. If it gets
/// larger nodes, its launches fill those too.
pub(super) fn fill_nodes(plan: &mut Plan, cluster: &Cluster) {
    let view = &cluster.view;
    let min_cores = view
        .nodes_for(&plan.needs)
        .map(|node| view.nodes[node].resources.cores)
        .min();
    let nodes = plan.nodes.unwrap_or(1);
    plan.nodes = Some(nodes);
    plan.ranks = nodes * (min_cores.unwrap_or(1) / plan.threads).max(1);
}
