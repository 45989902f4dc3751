//! Finds what keeps a booked job from starting now.

use skep_model::words::count;
use skep_model::{GpuRequest, JobId, Resources, Shape, Timestamp, WaitReason};

use super::pass::Pass;
use crate::placement::{Vacancy, place, place_ignoring_folders};
use crate::timeline::{Demand, NodeClass, Placement};
use crate::wait::{Explanation, Shortage, WaitCause};
use crate::{Claim, Request};

impl Pass<'_> {
    /// This must be called before the job is put on the timeline. Only the head of a queue is told
    /// what it lacks, since the jobs behind it wait for it first.
    pub(super) fn explain_booking(
        &self,
        claim: &Claim,
        demand: &Demand,
        booking: &Placement,
        is_queue_head: bool,
    ) -> WaitCause {
        let Demand {
            request,
            shape,
            class,
        } = *demand;
        let now = self.snapshot.now;

        if let Some(reservation) = self.reservation_ending_at(class, booking.start) {
            return self.reserved(reservation);
        }

        let mut nodes = booking
            .allocations
            .iter()
            .map(|allocation| &self.snapshot.cluster.nodes[allocation.node]);
        if booking.start <= now.plus_seconds(1)
            && let Some(away) = nodes.find(|node| node.is_away)
        {
            return WaitCause::NodeAway(away.name.clone().into());
        }

        if !is_queue_head {
            return WaitCause::Behind;
        }

        let all: Vec<Vacancy> = class
            .nodes
            .iter()
            .map(|&node| self.timeline.vacancy_now(class, node))
            .collect();
        let vacancies: Vec<Vacancy> = all
            .iter()
            .copied()
            .filter(|vacancy| vacancy.free.cores > 0 && vacancy.has_cards_for(request))
            .collect();
        if place(request, shape, vacancies.clone()).is_some() {
            // The job fits at this instant, so something that is to come must be in its way.
            let span = self.timeline.span(now, request.time_limit_s);
            let reservation = vacancies.iter().find_map(|vacancy| {
                self.timeline
                    .excluding_reservation(class, vacancy.node, &span)
            });
            if let Some(reservation) = reservation {
                return self.reserved(reservation);
            }
            if !self.bookings.is_empty() {
                return WaitCause::Behind;
            }
        }

        let lack_of_cards = claim
            .needs
            .gpus
            .as_ref()
            .and_then(|gpus| explain_lack_of_cards(gpus, shape, &all));
        WaitCause::Shortage(Box::new(Shortage {
            explanation: lack_of_cards
                .unwrap_or_else(|| explain_shortage(request, shape, &vacancies)),
            awaited: self.job_ending_at(booking.start),
        }))
    }

    /// Finds a reservation that keeps `class` out until exactly `time`.
    fn reservation_ending_at(&self, class: &NodeClass, time: Timestamp) -> Option<usize> {
        let reservations = &self.snapshot.cluster.reservations;
        (0..reservations.len()).find(|&index| {
            class.excluded_by[index]
                && reservations[index]
                    .windows
                    .iter()
                    .any(|window| window.end == time)
        })
    }

    fn reserved(&self, reservation: usize) -> WaitCause {
        let terms = &self.snapshot.cluster.reservations[reservation].terms;
        WaitCause::Reserved {
            name: terms.name.clone().into(),
            is_maintenance: terms.is_maintenance(),
        }
    }

    /// Finds a job that runs, or starts in this pass, and that is expected to end at `time`.
    fn job_ending_at(&self, time: Timestamp) -> Option<JobId> {
        let mut running = self.snapshot.running.iter();
        if let Some(job) = running.find(|job| self.timeline.end_of(job) == time) {
            return Some(job.id);
        }

        let pending = self.snapshot.pending;
        self.starts.iter().map(|start| start.job).find(|id| {
            let index = pending.binary_search_by_key(id, |job| job.id);
            let time_limit_s = index.map_or(0, |index| pending[index].request.time_limit_s);
            self.timeline.span(self.snapshot.now, time_limit_s).end == time
        })
    }
}

/// Returns an explanation if too few of a job's nodes have enough cards free now.
fn explain_lack_of_cards(
    gpus: &GpuRequest,
    shape: &Shape,
    vacancies: &[Vacancy],
) -> Option<Explanation> {
    let nodes = match shape {
        Shape::Packed => 1,
        Shape::Shares(shares) => shares.len(),
    };
    let free_by_node = || vacancies.iter().map(|vacancy| vacancy.free.cards.count());
    if free_by_node().filter(|&free| free >= gpus.count).count() >= nodes {
        return None;
    }

    let wanted = match nodes {
        1 => gpus.describe(),
        nodes => format!("{} on each of {nodes} nodes", gpus.describe()),
    };
    let free: u32 = free_by_node().sum();
    let spread = match free_by_node().filter(|&free| free > 0).count() as u64 {
        _ if free < gpus.count * nodes as u32 => String::new(),
        nodes_with_any => format!(", on {}", count(nodes_with_any, "node")),
    };
    Some(Explanation {
        reason: WaitReason::Gpus,
        message: format!(
            "Waiting for {wanted}; {} free{spread}.",
            number_with_verb(free.into())
        ),
    })
}

/// Says what else a job lacks. `vacancies` are those of its nodes that have cores free now, and the
/// cards that it needs.
fn explain_shortage(request: &Request, shape: &Shape, vacancies: &[Vacancy]) -> Explanation {
    let lacks_cores = |message| Explanation {
        reason: WaitReason::Cores,
        message,
    };
    let cores = count(request.cores(shape), "core");
    if request.exclusive {
        let idle_nodes = vacancies.iter().filter(|vacancy| vacancy.is_idle()).count();
        let are_idle = number_with_verb(idle_nodes as u64);
        return lacks_cores(format!(
            "Waiting for whole nodes with {cores}; {are_idle} idle."
        ));
    }

    let fits = |request: &Request| place(request, shape, vacancies.to_vec()).is_some();
    if !fits(request) && place_ignoring_folders(request, shape, vacancies.to_vec()).is_some() {
        return lacks_cores(format!(
            "Waiting for {cores} on nodes that can share its folder."
        ));
    }

    let free: Resources = vacancies.iter().map(|vacancy| vacancy.free).sum();
    let without_memory = Request {
        memory_mb: Some(0),
        node_memory_mb: None,
        ..*request
    };
    if fits(&without_memory) {
        return Explanation {
            reason: WaitReason::Memory,
            message: format!(
                "Waiting for memory; the nodes with free cores have {} MiB left.",
                free.memory_mb
            ),
        };
    }

    let are_free = number_with_verb(free.cores.into());
    lacks_cores(match shape {
        Shape::Packed => format!("Waiting for {cores}; {are_free} free."),
        Shape::Shares(shares) => {
            let nodes = count(shares.len() as u64, "node");
            let spread = if free.cores > 1 {
                format!(", on {}", count(vacancies.len() as u64, "node"))
            } else {
                String::new()
            };
            if request.gpus > 0 {
                format!("Waiting for {cores} beside free GPUs; {are_free} free there{spread}.")
            } else {
                format!("Waiting for {cores} on {nodes}; {are_free} free{spread}.")
            }
        }
    })
}

fn number_with_verb(number: u64) -> String {
    match number {
        0 => "none is".to_owned(),
        1 => "1 is".to_owned(),
        _ => format!("{number} are"),
    }
}
