//! Decides whether a job could ever run on the registered nodes, up or not, and in what shape.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use skep_model::words::{count, seconds};
use skep_model::{FolderSharing, NodeRequirements, NodeShare, Shape, Timestamp};

use crate::placement::{Room, place, place_within, ways_of_sharing};
use crate::timeline::{Class, Demand, Timeline};
use crate::{Claim, ClusterView, MAX_OVERSUBSCRIPTION, Node, Request};

const WEEK_S: u32 = 7 * 24 * 3600;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum NeverFits {
    /// No node at all has an MPI for it, which is how every cluster begins.
    #[error("No node with {0} has joined the cluster yet.")]
    NoNodes(String),
    /// Its queue or its reservation does not take it.
    #[error("{0}")]
    Rule(String),
    #[error("{0}")]
    Size(String),
}

/// `known` is the shape that the job already has, which it keeps if the nodes can still hold it.
pub fn choose_shape(
    site: &ClusterView,
    claim: &Claim,
    request: &Request,
    known: Option<&Shape>,
    now: Timestamp,
) -> Result<Shape, NeverFits> {
    check_rules(site, claim, request, now).map_err(NeverFits::Rule)?;
    let NodeRequirements {
        queue,
        labels,
        hosts,
        reservation,
        ..
    } = &claim.needs;
    if site.is_slurms(queue) {
        let chooses_nodes = !labels.is_empty() || !hosts.is_empty() || reservation.is_some();
        let rule = || {
            format!(
                "Slurm chooses the nodes in queue \"{queue}\". Name no labels, hosts or reservation."
            )
        };
        return if chooses_nodes {
            Err(NeverFits::Rule(rule()))
        } else {
            Ok(Shape::Packed)
        };
    }
    let nodes: Vec<usize> = site.nodes_for(&claim.needs).collect();
    if nodes.is_empty() {
        return Err(why_no_node(site, &claim.needs));
    }
    let room = |&node: &usize| {
        let whole = site.nodes[node].resources;
        Room {
            node,
            free: whole,
            whole,
            sharing: site.nodes[node].sharing,
        }
    };
    let idle =
        |request: &Request, shape: &Shape| place(request, shape, nodes.iter().map(room).collect());
    let shape = known
        .filter(|shape| idle(request, shape).is_some())
        .cloned()
        .map_or_else(
            || shape_with_one_folder(site, &claim.needs, request, &nodes),
            Ok,
        )?;
    let Some(slots) = idle(request, &shape) else {
        // Only named memory can stand in the way here.
        if let Some(each_mb) = request.node_memory_mb {
            return Err(NeverFits::Size(format!(
                "{each_mb} MiB of memory on each node is more than the nodes for this job can ever give. Ask for less."
            )));
        }

        // Bisect for the most that would fit.
        let asked_mb = request.memory_mb.unwrap_or(0);
        let mut fits = 0;
        let mut too_much = asked_mb;
        while too_much - fits > 1 {
            let middle = fits + (too_much - fits) / 2;
            *if idle(
                &Request {
                    memory_mb: Some(middle),
                    ..*request
                },
                &shape,
            )
            .is_some()
            {
                &mut fits
            } else {
                &mut too_much
            } = middle;
        }
        return Err(NeverFits::Size(format!(
            "{asked_mb} MiB of memory is more than the nodes for this job can ever give ({fits} MiB). Ask for less."
        )));
    };
    let most = site.most_cores(queue);
    if request.exclusive
        && place_within(request, &shape, nodes.iter().map(room).collect(), most).is_none()
    {
        let cores: u32 = slots.iter().map(|slot| slot.amount.cores).sum();
        return Err(NeverFits::Rule(format!(
            "Whole nodes for this job have {cores} cores, which is more than queue \"{queue}\" gives a job ({most})."
        )));
    }
    check_calendar(site, claim, request, &shape, now).map_err(NeverFits::Rule)?;
    Ok(shape)
}

/// A job runs on one kind of processor. This is the kind that has most cores for it.
pub fn choose_arch(site: &ClusterView, needs: &NodeRequirements) -> Option<String> {
    let mut cores: BTreeMap<&String, u64> = BTreeMap::new();
    site.nodes_for(needs).for_each(|at| {
        *cores.entry(&site.nodes[at].arch).or_default() += u64::from(site.nodes[at].resources.cores)
    });
    cores
        .into_iter()
        .max_by_key(|(_, cores)| *cores)
        .map(|(arch, _)| arch.clone())
}

fn check_rules(
    site: &ClusterView,
    claim: &Claim,
    request: &Request,
    now: Timestamp,
) -> Result<(), String> {
    let name = &claim.needs.queue;
    let queue = site
        .queue(name)
        .ok_or_else(|| format!("There is no queue \"{name}\"."))?;
    if !queue.admits(&claim.user, &site.groups) {
        return Err(format!("Queue \"{name}\" is not open to {}.", &claim.user));
    }
    if let Some(most) = queue.max_time_s.filter(|&most| request.time_limit_s > most) {
        return Err(format!(
            "A time limit of {} is more than queue \"{name}\" allows ({}). Ask for less.",
            seconds(request.time_limit_s),
            seconds(most)
        ));
    }
    if let Some(most) = queue
        .most_cores()
        .filter(|&most| request.cores(&Shape::Packed) > most)
    {
        return Err(format!(
            "{} is more than queue \"{name}\" gives a job ({}). Ask for fewer.",
            asked(request),
            count(most, "core")
        ));
    }
    let Some(name) = &claim.needs.reservation else {
        return Ok(());
    };
    match site.reservation(name) {
        None => Err(format!("There is no reservation \"{name}\".")),
        Some(reserved) if !reserved.terms.admits(&claim.user, &site.groups) => Err(format!(
            "The reservation \"{name}\" is not for {}.",
            &claim.user
        )),
        Some(reserved) if reserved.window_from(now).is_none() => {
            Err(format!("The reservation \"{name}\" is over."))
        }
        Some(_) => Ok(()),
    }
}

/// Reservations that come every week for ever may leave no gap that is long enough.
fn check_calendar(
    site: &ClusterView,
    claim: &Claim,
    request: &Request,
    shape: &Shape,
    now: Timestamp,
) -> Result<(), String> {
    let mut barred = Class::barred_for(site, &claim.user);
    let is_endless = |at: usize| {
        site.reservations[at].terms.weekly && site.reservations[at].terms.until.is_none()
    };
    (0..barred.len())
        .for_each(|at| barred[at] &= is_endless(at) || claim.needs.reservation.is_some());
    let Some(first) = barred.iter().position(|&is_barred| is_barred) else {
        return Ok(());
    };
    let all_begun = (0..barred.len())
        .filter(|&at| barred[at] && is_endless(at))
        .map(|at| site.reservations[at].terms.start)
        .fold(now, Timestamp::max);
    let class = Class::new(site, &claim.needs, barred, false);
    let start = Timeline::new(site, &[], now)
        .earliest(
            &Demand {
                request,
                shape,
                class: &class,
            },
            now,
        )
        .map(|(start, _)| start);
    let own_begins = claim
        .needs
        .reservation
        .as_ref()
        .and_then(|name| site.reservation(name))
        .map_or(now, |own| own.terms.start);
    if start.is_some_and(|start| start <= all_begun.max(own_begins).plus_seconds(WEEK_S + 3600)) {
        return Ok(());
    }
    Err(format!(
        "Reservations such as \"{}\" never leave its nodes free for {}. Ask for less time.",
        site.reservations[first].terms.name,
        seconds(request.time_limit_s)
    ))
}

fn software(needs: &NodeRequirements) -> String {
    let mpi = match (&*needs.mpi, needs.mpi4py) {
        ("", false) => "an MPI".to_owned(),
        ("", true) => "mpi4py".to_owned(),
        (mpi, false) => mpi.to_owned(),
        (mpi, true) => format!("mpi4py for {mpi}"),
    };
    needs
        .arch
        .as_ref()
        .map_or(mpi.clone(), |arch| format!("{mpi} on {arch}"))
}

/// Names the first condition that leaves no node.
fn why_no_node(site: &ClusterView, needs: &NodeRequirements) -> NeverFits {
    let mut nodes: Vec<&Node> = site.nodes.iter().collect();
    if !nodes.iter().any(|node| node.has_software(needs)) {
        return NeverFits::NoNodes(software(needs));
    }
    let queue = &needs.queue;
    let list = |names: Vec<&str>| names.join(", ");
    let mut leaves_none = |keep: &dyn Fn(&Node) -> bool| {
        nodes.retain(|node| keep(node));
        nodes.is_empty()
    };
    NeverFits::Rule(
        if leaves_none(&|node| {
            site.queue(queue)
                .is_none_or(|queue| node.is_among(&queue.nodes))
        }) {
            format!("Queue \"{queue}\" has no nodes.")
        } else if leaves_none(&|node| needs.hosts.is_empty() || needs.hosts.contains(&node.name)) {
            format!(
                "Queue \"{queue}\" does not have {}.",
                list(needs.hosts.iter().map(|host| host.as_str()).collect())
            )
        } else if leaves_none(&|node| node.is_chosen_by(needs)) {
            format!(
                "No node for this job in queue \"{queue}\" has the labels {}.",
                list(needs.labels.iter().map(|label| label.as_str()).collect())
            )
        } else if leaves_none(&|node| node.has_software(needs)) {
            format!(
                "No node for this job in queue \"{queue}\" has {}.",
                software(needs)
            )
        } else {
            "Its reservation has none of the nodes that suit it.".into()
        },
    )
}

/// The best shape on nodes that can share the job's folder, or on a single node.
fn shape_with_one_folder(
    site: &ClusterView,
    needs: &NodeRequirements,
    request: &Request,
    nodes: &[usize],
) -> Result<Shape, NeverFits> {
    let sharing = |at: &usize| site.nodes[*at].sharing;
    let on_all = shape(site, needs, request, nodes)?;
    if FolderSharing::common(nodes.iter().map(sharing)).is_possible() {
        return Ok(on_all);
    }

    let largest = nodes
        .iter()
        .copied()
        .max_by_key(|&at| site.nodes[at].resources.cores);
    let mut pools = vec![Vec::from_iter(largest)];
    for way in ways_of_sharing(nodes.iter().map(sharing)) {
        pools.push(
            nodes
                .iter()
                .copied()
                .filter(|at| sharing(at).has(way))
                .collect(),
        );
    }
    let shapes = pools
        .iter()
        .filter_map(|pool| shape(site, needs, request, pool).ok());
    shapes
        .max_by_key(|shape| request.cores(shape))
        .ok_or_else(|| {
            NeverFits::Size(
            "This job needs several nodes, and too few of the cluster's can share a job's folder. \
             Ask for one node, or tell the admin: the Nodes page says what to change."
                .into(),
        )
        })
}

fn shape(
    site: &ClusterView,
    needs: &NodeRequirements,
    request: &Request,
    nodes: &[usize],
) -> Result<Shape, NeverFits> {
    let mut cores: Vec<u32> = nodes
        .iter()
        .map(|&at| site.nodes[at].resources.cores)
        .collect();
    cores.sort_unstable_by_key(|&cores| Reverse(cores));
    let in_queue = site
        .nodes
        .iter()
        .filter(|node| {
            site.queue(&needs.queue)
                .is_some_and(|queue| node.is_among(&queue.nodes))
        })
        .count();
    let scope = format!("queue \"{}\"", needs.queue);
    let suiting = if nodes.len() < in_queue {
        " on the nodes that suit this job"
    } else {
        ""
    };
    let too_many = |scope: &str, most: u64| {
        let asked = asked(request);
        NeverFits::Size(format!(
            "{asked} is more than {scope} can ever give{suiting} ({most}, at {MAX_OVERSUBSCRIPTION} to a core). Ask for fewer."
        ))
    };
    match request.nodes {
        Some(asked) if asked as usize > cores.len() => {
            let suiting = if suiting.is_empty() {
                ""
            } else {
                " that suit this job"
            };
            Err(NeverFits::Size(format!(
                "{asked} nodes is more than {scope} has{suiting} ({}). Ask for fewer.",
                cores.len()
            )))
        }
        Some(asked) => evenly(request, &cores[..asked as usize])
            .map_err(|most| too_many(&count(asked, "node"), most)),
        None if total(cores.iter().map(|cores| cores / request.threads))
            >= request.ranks.into() =>
        {
            Ok(Shape::Packed)
        }
        None => over_all(request, &cores).map_err(|most| too_many(&scope, most)),
    }
}

fn total(numbers: impl Iterator<Item = u32>) -> u64 {
    numbers.map(u64::from).sum()
}

fn most_ranks(request: &Request, cores: u32) -> u32 {
    cores * MAX_OVERSUBSCRIPTION / request.threads
}

fn share(request: &Request, ranks: u32, node_cores: u32) -> NodeShare {
    NodeShare {
        ranks,
        cores: node_cores.min(ranks.saturating_mul(request.threads)),
    }
}

fn asked(request: &Request) -> String {
    match request.threads {
        1 => count(request.ranks, "rank"),
        threads => format!("{} of {threads} threads", count(request.ranks, "rank")),
    }
}

/// `cores` are those of the largest nodes, in falling order. The error is the most ranks that would fit.
fn evenly(request: &Request, cores: &[u32]) -> Result<Shape, u64> {
    let nodes = cores.len() as u32;
    // Node `at` gets its next rank at the totals at + 1, at + 1 + nodes, and so on.
    let limits = cores
        .iter()
        .zip(0..)
        .map(|(&cores, at)| u64::from(most_ranks(request, cores)) * u64::from(nodes) + at);
    let most = limits.min().unwrap_or(0);
    if u64::from(request.ranks) > most {
        return Err(most);
    }
    let ranks_on = |at: u32| request.ranks / nodes + u32::from(at < request.ranks % nodes);
    Ok(Shape::Shares(
        cores
            .iter()
            .zip(0..)
            .map(|(&cores, at)| share(request, ranks_on(at), cores))
            .collect(),
    ))
}

/// Gives each rank in turn to the node that it leaves least crowded.
fn over_all(request: &Request, cores: &[u32]) -> Result<Shape, u64> {
    let most = total(cores.iter().map(|&cores| most_ranks(request, cores)));
    if u64::from(request.ranks) > most {
        return Err(most);
    }
    let all_cores = total(cores.iter().copied());
    let fair = |cores: u32| (u64::from(request.ranks) * u64::from(cores) / all_cores) as u32;
    let mut ranks: Vec<u32> = cores
        .iter()
        .map(|&cores| fair(cores).min(most_ranks(request, cores)))
        .collect();
    for _ in total(ranks.iter().copied())..request.ranks.into() {
        let crowding = |at: usize| f64::from(ranks[at] + 1) / f64::from(cores[at]);
        let least = (0..cores.len()).min_by(|&a, &b| crowding(a).total_cmp(&crowding(b)));
        ranks[least.expect("settle has refused an empty cluster")] += 1;
    }
    let used = ranks.iter().zip(cores).filter(|(ranks, _)| **ranks > 0);
    Ok(Shape::Shares(
        used.map(|(&ranks, &cores)| share(request, ranks, cores))
            .collect(),
    ))
}

/// The warning for a job whose threads outnumber its cores.
pub fn oversubscription_note(request: &Request, shape: &Shape) -> Option<String> {
    let Shape::Shares(shares) = shape else {
        return None;
    };
    let cores = total(shares.iter().map(|share| share.cores));
    (cores < u64::from(request.ranks) * u64::from(request.threads)).then(|| {
        format!(
            "{}, with {} on {}, so its timings mean little.",
            skep_model::words::OVERSUBSCRIBED,
            asked(request),
            count(cores, "core")
        )
    })
}
