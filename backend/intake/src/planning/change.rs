//! Changes what a waiting job asks of the scheduler. What it builds and runs stays.

use skep_model::{JobSpec, Plan};

use super::{gpu_spread, request};
use crate::error::{Result, refuse};
use crate::{Cluster, batch};

/// Puts `qsub` options into fields, and refuses a field that cannot change.
pub fn read_changes(mut changes: JobSpec, cluster: &Cluster) -> Result<JobSpec> {
    if let Some(options) = changes.qsub.take() {
        changes = batch::read_alterations(options, cluster)?.changed_by(changes);
    }
    for names in [&mut changes.labels, &mut changes.hosts]
        .into_iter()
        .flatten()
    {
        names.sort();
        names.dedup();
    }

    if !changes.has_only_changeable_fields() {
        return refuse(
            "Only a job's name, size, GPUs, time, queue, nodes, reservation, group, earliest start \
             and dependencies can be changed. For anything else, run it again.",
        );
    }
    if changes == JobSpec::default() {
        return refuse("Say what is to be changed.");
    }
    Ok(changes)
}

/// Returns `old` with `changes`, which must have been through [`read_changes`].
pub fn change(old: &Plan, changes: &JobSpec, cluster: &Cluster) -> Result<Plan> {
    let queue = cluster.queue(changes.queue.as_deref().unwrap_or(old.needs.queue.as_str()))?;
    let asked = changed_request(old, changes);
    let new = request::complete(&asked, queue, cluster, &old.name, old.launch.clone())?;

    let mut plan = Plan {
        name: new.name,
        ranks: new.ranks,
        nodes: new.nodes,
        threads: new.threads,
        time_limit_s: new.time_limit_s,
        memory_mb: new.memory_mb,
        exclusive: new.exclusive,
        earliest_start: new.earliest_start,
        depends_on: new.depends_on,
        ..old.clone()
    };
    plan.needs.queue = new.needs.queue;

    // Names that stay are not looked up again, since what they stood for may have gone.
    if changes.labels.is_some() {
        plan.needs.labels = new.needs.labels;
    }
    if changes.hosts.is_some() {
        plan.needs.hosts = new.needs.hosts;
    }
    if changes.reservation.is_some() {
        plan.needs.reservation = new.needs.reservation;
    }
    if changes.gpus.is_some() {
        plan.needs.gpus = new.needs.gpus;
        plan.total_gpus = None;
    } else {
        gpu_spread::spread_again(old, &mut plan);
    }
    if changes.group.is_some() {
        plan.group = new.group;
    }

    // What a script's directives implied gives way to the change.
    if changes.memory_mb.is_some() {
        plan.node_memory_mb = None;
    }
    if let Some(batch) = &mut plan.batch {
        batch.fills_nodes &= changes.ranks.is_none() && plan.exclusive;
    }
    Ok(plan)
}

/// Returns the size and the times that `old` asks for as a spec, with `changes` applied.
fn changed_request(old: &Plan, changes: &JobSpec) -> JobSpec {
    let names_hosts = changes
        .hosts
        .as_ref()
        .is_some_and(|hosts| !hosts.is_empty());
    let current = JobSpec {
        ranks: Some(old.ranks),
        nodes: if names_hosts { None } else { old.nodes },
        threads: Some(old.threads),
        time_limit_s: Some(old.time_limit_s),
        memory_mb: old.memory_mb,
        exclusive: Some(old.exclusive),
        earliest_start: old.earliest_start,
        depends_on: Some(old.depends_on.clone()),
        ..JobSpec::default()
    };
    let mut asked = current.changed_by(changes.clone());

    // In a change, 0 takes the request away.
    asked.nodes.take_if(|nodes| *nodes == 0);
    asked.memory_mb.take_if(|memory| *memory == 0);
    asked
}
