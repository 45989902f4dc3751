//! Finds what a spec names on this cluster: its queue, nodes, labels, reservation and group.

use skep_model::{Invalid, JobSpec, Name, NodeName, NodeRequirements, Plan, Queue, Timestamp};
use skep_scheduler::{Claim, NeverFits, choose_shape, oversubscription_note};

use crate::{Cluster, Result, listed};

/// `absent` says what is wrong if none of `known` is `text`.
fn find<'a, T: ToString + Ord + 'a>(
    text: &str,
    known: impl Iterator<Item = &'a T>,
    absent: &str,
) -> std::result::Result<&'a T, Invalid> {
    let known = Vec::from_iter(std::collections::BTreeSet::from_iter(known));
    known
        .iter()
        .copied()
        .find(|name| name.to_string() == text.trim())
        .ok_or_else(|| {
            let others = listed(
                &known
                    .iter()
                    .map(|name| name.to_string())
                    .collect::<Vec<_>>(),
            );
            Invalid(format!(
                "{absent} \"{text}\"{}.",
                if known.is_empty() {
                    String::new()
                } else {
                    format!(", only {others}")
                }
            ))
        })
}

type Found<T> = std::result::Result<T, Invalid>;

impl Cluster {
    pub(crate) fn queue(&self, text: &str) -> Found<&Queue> {
        let name = find(
            text,
            self.site.queues.iter().map(|queue| &queue.name),
            "There is no queue",
        )?;
        Ok(self.site.queue(name).expect("it was just found"))
    }

    pub(crate) fn label(&self, text: &str) -> Found<Name> {
        find(
            text,
            self.site.nodes.iter().flat_map(|node| &node.labels),
            "No node has the label",
        )
        .cloned()
    }

    fn host(&self, text: &str) -> Found<NodeName> {
        find(
            text,
            self.site.nodes.iter().map(|node| &node.name),
            "There is no node",
        )
        .cloned()
    }

    fn reservation(&self, text: &str) -> Found<Name> {
        find(
            text,
            self.site
                .reservations
                .iter()
                .map(|reserved| &reserved.terms.name),
            "There is no reservation",
        )
        .cloned()
    }

    fn own_groups(&self) -> impl Iterator<Item = &Name> {
        self.site
            .groups
            .iter()
            .filter(|group| group.members.contains(&self.user))
            .map(|group| &group.name)
    }

    fn group(&self, text: &str) -> Found<Name> {
        find(
            text,
            self.own_groups(),
            &format!("{} is in no group", self.user),
        )
        .cloned()
    }
}

fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.trim().is_empty())
}

pub(crate) fn needs(spec: &JobSpec, queue: &Queue, cluster: &Cluster) -> Found<NodeRequirements> {
    fn all<T: Ord>(texts: &Option<Vec<String>>, find: impl Fn(&str) -> Found<T>) -> Found<Vec<T>> {
        let found: Found<std::collections::BTreeSet<T>> =
            texts.iter().flatten().map(|text| find(text)).collect();
        found.map(Vec::from_iter)
    }
    Ok(NodeRequirements {
        labels: all(&spec.labels, |text| cluster.label(text))?,
        hosts: all(&spec.hosts, |text| cluster.host(text))?,
        reservation: given(&spec.reservation)
            .map(|text| cluster.reservation(text))
            .transpose()?,
        ..NodeRequirements::of(queue.name.clone())
    })
}

pub(crate) fn group(spec: &JobSpec, cluster: &Cluster) -> Found<Option<Name>> {
    given(&spec.group).map_or(Ok(cluster.own_groups().next().cloned()), |text| {
        cluster.group(text).map(Some)
    })
}

/// A script may come from another site, so what it names and this one lacks is only noted.
pub(crate) fn drop_foreign(script: &mut JobSpec, cluster: &Cluster, notes: &mut Vec<String>) {
    let mut is_foreign = |fault: Option<Invalid>| {
        fault
            .map(|fault| notes.push(format!("{fault} That request was ignored.")))
            .is_some()
    };
    script
        .queue
        .take_if(|text| is_foreign(cluster.queue(text).err()));
    // Maui numbers the reservations of a standing one.
    script
        .reservation
        .iter_mut()
        .for_each(|name| name.truncate(name.strip_suffix(".0.0").unwrap_or(name).len()));
    script
        .reservation
        .take_if(|text| is_foreign(cluster.reservation(text).err()));
    script
        .group
        .take_if(|text| is_foreign(cluster.group(text).err()));
    script
        .hosts
        .take_if(|hosts| is_foreign(hosts.iter().find_map(|text| cluster.host(text).err())));
    script
        .labels
        .iter_mut()
        .for_each(|labels| labels.retain(|text| !is_foreign(cluster.label(text).err())));
    let wanted = script.nodes.unwrap_or(0) as usize;
    if script.hosts.take_if(|hosts| hosts.len() < wanted).is_some() {
        notes.push("The script names only some of its nodes, so it may get any.".into());
    }
}

/// Plans the job for the queue that it names, or else for the first that suits it, beginning with
/// the default. If none does, the plan is one that the scheduler will refuse with the cause.
pub(crate) fn route(
    spec: &JobSpec,
    cluster: &Cluster,
    plan_for: impl Fn(&Queue) -> Result<Plan>,
) -> Result<(Plan, Option<String>)> {
    let site = &cluster.site;
    if let Some(text) = given(&spec.queue) {
        return Ok((plan_for(cluster.queue(text)?)?, None));
    }
    let drawback = |queue: &Queue, plan: &Plan| match choose_shape(
        site,
        &Claim::new(&cluster.user, plan),
        &plan.into(),
        None,
        Timestamp::from(&cluster.now),
    ) {
        Ok(shape) => u8::from(oversubscription_note(&plan.into(), &shape).is_some()),
        Err(NeverFits::NoNodes(_)) => 2,
        Err(_) => 4 - u8::from(queue.admits(&cluster.user, &site.groups)),
    };
    let plans: Vec<Plan> = site.queues.iter().map(plan_for).collect::<Result<_>>()?;
    let best = site
        .queues
        .iter()
        .zip(plans)
        .min_by_key(|(queue, plan)| (drawback(queue, plan), !queue.default));
    let (queue, plan) = best.expect("there is always a queue");
    let note = format!(
        "The default queue does not suit this job, so it is in \"{}\".",
        queue.name
    );
    Ok((plan, (!queue.default).then_some(note)))
}

/// Gives a job on whole nodes a rank for each core of the smallest that it may get. If it gets larger
/// nodes, its launches fill those too.
pub(crate) fn fill_nodes(plan: &mut Plan, cluster: &Cluster) {
    let site = &cluster.site;
    let least_cores = site
        .nodes_for(&plan.needs)
        .map(|node| site.nodes[node].resources.cores)
        .min();
    let nodes = plan.nodes.unwrap_or(1);
    plan.nodes = Some(nodes);
    plan.ranks = nodes * (least_cores.unwrap_or(1) / plan.threads).max(1);
}
