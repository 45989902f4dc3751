//! Changes what a waiting job asks of the scheduler. What it builds and runs stays.

use skep_model::{JobSpec, NodeRequirements, Plan};

use crate::{Cluster, Result, batch, refuse, request};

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
            "Only a job's name, size, time, queue, nodes, reservation, group, earliest start and dependencies can be changed. For anything else, run it again.",
        );
    } else if changes == JobSpec::default() {
        return refuse("Say what is to be changed.");
    }
    Ok(changes)
}

/// `changes` have been through [`read_changes`].
pub fn change(plan: &Plan, changes: &JobSpec, cluster: &Cluster) -> Result<Plan> {
    let old = plan.clone();
    let size = JobSpec {
        ranks: Some(old.ranks),
        nodes: old
            .nodes
            .filter(|_| changes.hosts.as_ref().is_none_or(Vec::is_empty)),
        threads: Some(old.threads),
        time_limit_s: Some(old.time_limit_s),
        memory_mb: old.memory_mb,
        exclusive: Some(old.exclusive),
        earliest_start: old.earliest_start,
        depends_on: Some(old.depends_on.clone()),
        ..JobSpec::default()
    };
    let queue = cluster.queue(changes.queue.as_deref().unwrap_or(old.needs.queue.as_str()))?;
    let mut asked = size.changed_by(changes.clone());
    // In a change, 0 takes the request away.
    asked.nodes.take_if(|nodes| *nodes == 0);
    asked.memory_mb.take_if(|memory| *memory == 0);
    let new = request::complete(&asked, queue, cluster, &old.name, old.launch.clone())?;
    // Names that stay are not looked up again, since what they stood for may have gone.
    let needs = NodeRequirements {
        queue: new.needs.queue,
        labels: if changes.labels.is_some() {
            new.needs.labels
        } else {
            old.needs.labels
        },
        hosts: if changes.hosts.is_some() {
            new.needs.hosts
        } else {
            old.needs.hosts
        },
        reservation: if changes.reservation.is_some() {
            new.needs.reservation
        } else {
            old.needs.reservation
        },
        ..old.needs
    };
    let group = if changes.group.is_some() {
        new.group
    } else {
        old.group
    };
    let node_memory_mb = if changes.memory_mb.is_some() {
        None
    } else {
        old.node_memory_mb
    };
    let mut batch = old.batch;
    if let Some(batch) = &mut batch {
        batch.fills_nodes &= changes.ranks.is_none() && new.exclusive;
    }
    let Plan {
        name,
        ranks,
        nodes,
        threads,
        time_limit_s,
        memory_mb,
        exclusive,
        earliest_start,
        depends_on,
        ..
    } = new;
    Ok(Plan {
        name,
        ranks,
        nodes,
        threads,
        time_limit_s,
        memory_mb,
        exclusive,
        earliest_start,
        depends_on,
        needs,
        group,
        node_memory_mb,
        batch,
        ..old
    })
}
