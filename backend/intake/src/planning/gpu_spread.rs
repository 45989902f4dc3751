//! Turns the cards that a script asks for in all, or for each task, into cards on each node.

use skep_model::slurm_syntax::GPUS_PER_TASK_VARIABLE;
use skep_model::words::count;
use skep_model::{GpuRequest, Plan};
use skep_scheduler::oversubscription_note;

use crate::Cluster;
use crate::batch::UnspreadGpus;

/// At most this many numbers of nodes are tried.
const MAX_TRIALS: usize = 64;

/// Gives the plan its cards, and its number of nodes unless it has one. If `has_fixed_ranks` is
/// false, the job gets a rank on each node that its cards need.
pub(super) fn spread(
    plan: &mut Plan,
    wanted: &UnspreadGpus,
    has_fixed_ranks: bool,
    cluster: &Cluster,
) {
    let total = total_of(wanted, plan);
    plan.total_gpus = Some(total.count);
    if let UnspreadGpus::PerTask(each) = wanted {
        plan.env
            .insert(GPUS_PER_TASK_VARIABLE.into(), each.count.to_string());

        // A script that also asks for enough cards on each node is to get all of those.
        if on_each_node(wanted, plan).count == plan.gpus_per_node() {
            plan.total_gpus = None;
            return;
        }
    }

    if plan.nodes.is_some() || cluster.view.is_slurms(&plan.needs.queue) {
        plan.needs.gpus = Some(on_each_node(wanted, plan));
        return;
    }

    let most_nodes = match wanted {
        UnspreadGpus::Total(_) if !has_fixed_ranks => total.count,
        _ => total.count.min(plan.ranks),
    };
    let cards_by_node = cluster
        .view
        .nodes
        .iter()
        .map(|node| node.cards_for(&total).count());
    let fewest_nodes = match cards_by_node.max() {
        None | Some(0) => 1,
        Some(most_cards) => total.count.div_ceil(most_cards).min(most_nodes),
    };

    let on_nodes = |nodes: u32| {
        let mut trial = Plan {
            nodes: Some(nodes),
            ranks: plan.ranks.max(nodes),
            ..plan.clone()
        };
        trial.needs.gpus = Some(on_each_node(wanted, &trial));
        trial
    };
    let fitting = (fewest_nodes..=most_nodes)
        .take(MAX_TRIALS)
        .filter_map(|nodes| {
            let trial = on_nodes(nodes);
            let is_oversubscribed =
                oversubscription_note(&trial, &cluster.shape_of(&trial).ok()?).is_some();
            Some((is_oversubscribed, booked_cards(&trial), nodes))
        });
    // If nothing fits, the scheduler says why the fewest nodes do not.
    *plan = on_nodes(fitting.min().map_or(fewest_nodes, |(.., nodes)| nodes));
}

/// Keeps the cards that a script has asked for in all, or for each task, after a change of size.
pub(super) fn spread_again(old: &Plan, plan: &mut Plan) {
    let Some((total, gpus)) = old.total_gpus.zip(old.needs.gpus.as_ref()) else {
        return;
    };
    let wanted = match old.gpus_per_task() {
        Some(each) => UnspreadGpus::PerTask(gpus.with_count(each)),
        None => UnspreadGpus::Total(gpus.with_count(total)),
    };
    plan.needs.gpus = None;
    plan.total_gpus = Some(total_of(&wanted, plan).count);
    plan.needs.gpus = Some(on_each_node(&wanted, plan));
}

fn total_of(wanted: &UnspreadGpus, plan: &Plan) -> GpuRequest {
    match wanted {
        UnspreadGpus::Total(total) => total.clone(),
        UnspreadGpus::PerTask(each) => each.with_count(each.count.saturating_mul(plan.ranks)),
    }
}

fn on_each_node(wanted: &UnspreadGpus, plan: &Plan) -> GpuRequest {
    let nodes = plan.nodes.unwrap_or(1);
    match wanted {
        UnspreadGpus::Total(total) => total.with_count(total.count.div_ceil(nodes)),
        UnspreadGpus::PerTask(each) => {
            let for_tasks = each.count.saturating_mul(plan.ranks.div_ceil(nodes));
            // The script may ask for cards on each node as well.
            match &plan.needs.gpus {
                Some(per_node) => per_node.with_count(per_node.count.max(for_tasks)),
                None => each.with_count(for_tasks),
            }
        }
    }
}

fn booked_cards(plan: &Plan) -> u32 {
    plan.gpus_per_node().saturating_mul(plan.nodes.unwrap_or(1))
}

/// Returns a note if the job gets more cards than its script has asked for.
pub(super) fn surplus_note(plan: &Plan, cluster: &Cluster) -> Option<String> {
    let asked = plan.total_gpus?;
    let booked = booked_cards(plan);
    (booked > asked && !cluster.view.is_slurms(&plan.needs.queue)).then(|| {
        format!(
            "It asks for {}, and gets {booked}, since a job has as many on each of its nodes.",
            count(asked, "GPU")
        )
    })
}
