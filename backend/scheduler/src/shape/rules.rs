//! Checks a job against the rules of its queue and against the reservations. Each error is a message
//! for the job's owner.

use skep_model::words::{count, seconds};
use skep_model::{NodeRequirements, Shape, Timestamp};

use super::{NeverFits, describe_ranks};
use crate::timeline::{Demand, NodeClass, Timeline, reservations_excluding};
use crate::{Claim, ClusterView, Node, Request, ScheduledReservation};

/// A weekly calendar repeats after this long. The extra hour allows for a change of the clocks.
const CALENDAR_PERIOD_S: u32 = (7 * 24 + 1) * 3600;

pub(super) fn check_queue(
    cluster: &ClusterView,
    claim: &Claim,
    request: &Request,
) -> Result<(), String> {
    let name = &claim.needs.queue;
    let Some(queue) = cluster.queue(name) else {
        return Err(format!("There is no queue \"{name}\"."));
    };
    if !queue.admits(&claim.user, &cluster.groups) {
        return Err(format!("Queue \"{name}\" is not open to {}.", claim.user));
    }

    if let Some(max_time_s) = queue.max_time_s
        && request.time_limit_s > max_time_s
    {
        return Err(format!(
            "A time limit of {} is more than queue \"{name}\" allows ({}). Ask for less.",
            seconds(request.time_limit_s),
            seconds(max_time_s)
        ));
    }
    if let Some(max_cores) = queue.max_job_cores()
        && request.cores(&Shape::Packed) > max_cores
    {
        return Err(format!(
            "{} is more than queue \"{name}\" gives a job ({}). Ask for fewer.",
            describe_ranks(request),
            count(max_cores, "core")
        ));
    }
    Ok(())
}

pub(super) fn check_own_reservation(
    cluster: &ClusterView,
    claim: &Claim,
    now: Timestamp,
) -> Result<(), String> {
    let Some(name) = &claim.needs.reservation else {
        return Ok(());
    };
    let Some(reservation) = cluster.reservation(name) else {
        return Err(format!("There is no reservation \"{name}\"."));
    };

    let user = &claim.user;
    if !reservation.terms.admits(user, &cluster.groups) {
        return Err(format!("The reservation \"{name}\" is not for {user}."));
    }
    if reservation.window_from(now).is_none() {
        return Err(format!("The reservation \"{name}\" is over."));
    }
    Ok(())
}

pub(super) fn check_slurm_needs(needs: &NodeRequirements) -> Result<(), String> {
    if needs.labels.is_empty() && needs.hosts.is_empty() && needs.reservation.is_none() {
        return Ok(());
    }
    Err(format!(
        "Slurm chooses the nodes in queue \"{}\". Name no labels, hosts or reservation.",
        needs.queue
    ))
}

fn is_endless(reservation: &ScheduledReservation) -> bool {
    reservation.terms.weekly && reservation.terms.until.is_none()
}

/// Reservations that come every week for ever may leave no gap that is long enough.
pub(super) fn check_calendar(
    cluster: &ClusterView,
    claim: &Claim,
    request: &Request,
    shape: &Shape,
    now: Timestamp,
) -> Result<(), String> {
    // A job can wait until a reservation is over for good, unless it must start within its own.
    let has_own_reservation = claim.needs.reservation.is_some();
    let mut excluded_by = reservations_excluding(cluster, &claim.user);
    let mut obstacles = Vec::new();
    for (reservation, is_excluded) in cluster.reservations.iter().zip(&mut excluded_by) {
        *is_excluded &= is_endless(reservation) || has_own_reservation;
        if *is_excluded {
            obstacles.push(reservation);
        }
    }
    let Some(example) = obstacles.first() else {
        return Ok(());
    };

    // Once these have all begun, a job that finds no gap within a week never will.
    let all_begun = obstacles
        .iter()
        .copied()
        .filter(|reservation| is_endless(reservation))
        .chain(cluster.reservation_for(&claim.needs))
        .map(|reservation| reservation.terms.start)
        .fold(now, Timestamp::max);
    let deadline = all_begun.plus_seconds(CALENDAR_PERIOD_S);

    let class = &NodeClass::new(cluster, &claim.needs, excluded_by, |_| true);
    let demand = Demand {
        request,
        shape,
        class,
    };
    let placement = Timeline::new(cluster, &[], now).earliest(&demand, now);
    if placement.is_some_and(|placement| placement.start <= deadline) {
        return Ok(());
    }

    Err(format!(
        "Reservations such as \"{}\" never leave its nodes free for {}. Ask for less time.",
        example.terms.name,
        seconds(request.time_limit_s)
    ))
}

/// Names the first of the job's conditions that leaves no node.
pub(super) fn why_no_node(cluster: &ClusterView, needs: &NodeRequirements) -> NeverFits {
    let software = describe_software(needs);
    let mut nodes: Vec<&Node> = cluster.nodes.iter().collect();
    if !nodes.iter().any(|node| node.has_software(needs)) {
        return NeverFits::NoNodes(software);
    }

    let name = &needs.queue;
    if let Some(queue) = cluster.queue(name) {
        nodes.retain(|node| node.is_among(&queue.nodes));
    }
    if nodes.is_empty() {
        return NeverFits::Rule(format!("Queue \"{name}\" has no nodes."));
    }

    nodes.retain(|node| needs.hosts.is_empty() || needs.hosts.contains(&node.name));
    if nodes.is_empty() {
        let hosts: Vec<&str> = needs.hosts.iter().map(|host| host.as_str()).collect();
        let hosts = hosts.join(", ");
        return NeverFits::Rule(format!("Queue \"{name}\" does not have {hosts}."));
    }

    nodes.retain(|node| node.is_chosen_by(needs));
    if nodes.is_empty() {
        let labels: Vec<&str> = needs.labels.iter().map(|label| label.as_str()).collect();
        return NeverFits::Rule(format!(
            "No node for this job in queue \"{name}\" has the labels {}.",
            labels.join(", ")
        ));
    }

    nodes.retain(|node| node.has_software(needs));
    if nodes.is_empty() {
        return NeverFits::Rule(format!(
            "No node for this job in queue \"{name}\" has {software}."
        ));
    }
    if let Some(gpus) = &needs.gpus
        && !nodes.iter().any(|node| node.has_cards_for(needs))
    {
        return super::cards::why_no_cards(gpus, needs, &nodes);
    }

    if needs.homes && !nodes.iter().any(|node| node.reaches_homes) {
        return NeverFits::Size(format!(
            "This job works in place, and no node for it in queue \"{name}\" reaches the home \
             folders. Run it on a copy, or tell the admin: a node needs FUSE, or the homes on a \
             shared file system that homes_folder names."
        ));
    }

    NeverFits::Rule("Its reservation has none of the nodes that suit it.".into())
}

fn describe_software(needs: &NodeRequirements) -> String {
    match &needs.environment {
        Some(environment) => format!("{} and {environment}", describe_toolchain(needs)),
        None => describe_toolchain(needs),
    }
}

fn describe_toolchain(needs: &NodeRequirements) -> String {
    let mpi = match (&*needs.mpi, needs.mpi4py) {
        ("", false) => "an MPI".to_owned(),
        ("", true) => "mpi4py".to_owned(),
        (mpi, false) => mpi.to_owned(),
        (mpi, true) => format!("mpi4py for {mpi}"),
    };
    match &needs.arch {
        Some(arch) => format!("{mpi} on {arch}"),
        None => mpi,
    }
}
