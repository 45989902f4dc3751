//! Reads Slurm's options for GPUs, and those that count other things by the GPU.

use skep_model::slurm_syntax::parse_gres;
use skep_model::{GpuRequest, JobSpec};

use super::options::Options;
use crate::batch::units::{count, mebibytes, size};
use crate::batch::{Script, UnspreadGpus};
use crate::error::Result;

/// The options that say how many cards a job has, each in its own way.
const COUNTS: [&str; 3] = ["gres", "gpus", "gpus-per-node"];

/// This must come after the job's size and memory, whose gaps it fills. `counts_tasks` says whether
/// the script has said how many tasks it has.
pub(super) fn read(
    options: &mut Options,
    script: &mut Script,
    counts_tasks: bool,
    notes: &mut Vec<String>,
) -> Result<()> {
    if COUNTS
        .iter()
        .any(|name| options.on_command_line(name).is_some())
    {
        for name in COUNTS {
            if options.on_command_line(name).is_none() {
                options.take_flag(name);
            }
        }
    }

    let gres = options.take_parsed("gres", parse_gres)?.unwrap_or_default();
    for item in gres.others {
        notes.push(format!(
            "Skep's only generic resources are whole GPUs, so \"{item}\" was ignored."
        ));
    }
    let mut take = |name| -> Result<Option<GpuRequest>> {
        Ok(options
            .take_parsed(name, str::parse::<GpuRequest>)?
            .filter(|gpus| gpus.count > 0))
    };
    let per_node = take("gpus-per-node")?.or(gres.gpus.filter(|gpus| gpus.count > 0));
    let total = take("gpus")?;
    let per_task = take("gpus-per-task")?;

    let spec = &mut script.spec;
    if let Some((total, each)) = total.as_ref().zip(per_node.as_ref())
        && spec.nodes.is_none()
    {
        spec.nodes = Some(total.count.div_ceil(each.count));
    }
    let nodes = spec.nodes.unwrap_or(1);
    let card_count = total.as_ref().map(|total| total.count).or(per_node
        .as_ref()
        .map(|each| each.count.saturating_mul(nodes)));
    if let Some(cards) = card_count
        && !counts_tasks
    {
        let by_tasks_per_card = options
            .take("ntasks-per-gpu", "a number", count)?
            .map(|tasks| cards.saturating_mul(tasks));
        let by_cards_per_task = per_task
            .as_ref()
            .map(|each| (cards / each.count).max(nodes));
        spec.ranks = by_tasks_per_card.or(by_cards_per_task).or(spec.ranks);
    }

    let tasks = spec.ranks.unwrap_or(nodes);
    if let Some(cards) = card_count.or(per_task
        .as_ref()
        .map(|each| each.count.saturating_mul(tasks)))
    {
        read_amounts_per_card(options, spec, cards)?;
    }

    spec.gpus = per_node;
    script.unspread_gpus = match (per_task, total) {
        (Some(each), _) => Some(UnspreadGpus::PerTask(each)),
        (None, Some(total)) if spec.gpus.is_none() => Some(UnspreadGpus::Total(total)),
        (None, _) => None,
    };
    Ok(())
}

/// An option that gives the same thing in another way wins, and this one is then noted as ignored.
fn read_amounts_per_card(options: &mut Options, spec: &mut JobSpec, cards: u32) -> Result<()> {
    if spec.threads.is_none() {
        let tasks = spec.ranks.or(spec.nodes).unwrap_or(1);
        let cores = options.take("cpus-per-gpu", "a number", count)?;
        spec.threads = cores.map(|each| each.saturating_mul(cards).div_ceil(tasks));
    }
    if spec.memory_mb.is_none() {
        let bytes = options.take("mem-per-gpu", "a size such as 16G", |text| {
            size(text, 1 << 20)
        })?;
        spec.memory_mb = bytes.map(|each| mebibytes(each.saturating_mul(cards.into())));
    }
    Ok(())
}
