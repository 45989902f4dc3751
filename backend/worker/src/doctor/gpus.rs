//! Says which cards the worker has found, and tries them in a sandbox.

use skep_launch::{GPU_TEST, GpuPlatform};
use skep_model::Toolchain;
use skep_model::words::{count, join};

use super::Check;
use super::trial::run_trial_on_gpus;
use crate::gpus::Card;
use crate::node::Node;

const CUDA_REMEDY: &str = "Check that nvidia-smi works and that /dev/nvidia-uvm exists \
                           (nvidia-modprobe -u -c0). See docs/admin/gpus.md.";
const ROCM_REMEDY: &str = "A worker that is not root must be in the group of those devices, \
                           usually render.";

/// A node whose cards do not work can still run other jobs, so nothing here is a fault.
pub(super) async fn check_gpus(node: &Node, toolchain: &Toolchain) -> Vec<Check> {
    let cards = node.gpus.cards();
    let problems = node.gpus.fault().into_iter().chain(node.gpus.warnings());
    let mut checks: Vec<Check> = problems.map(|text| Check::lacking("GPUs", text)).collect();
    if !cards.is_empty() {
        let names = cards
            .iter()
            .map(|card| format!("{} ({})", card.gpu.model, card.device.display()));
        checks.push(Check::good("GPUs", join(names)));
    } else if checks.is_empty() {
        checks.push(Check::good("GPUs", "none found"));
    }

    let (cuda_cards, rocm_cards): (Vec<Card>, Vec<Card>) = cards
        .into_iter()
        .partition(|card| card.platform == GpuPlatform::Cuda);
    if !cuda_cards.is_empty() {
        checks.push(
            try_cards(
                node,
                &cuda_cards,
                "CUDA",
                "cuInit works in a sandbox, and CUDA finds",
                CUDA_REMEDY,
            )
            .await,
        );
    }
    if !rocm_cards.is_empty() {
        checks.push(
            try_cards(
                node,
                &rocm_cards,
                "ROCm",
                "a sandbox can open /dev/kfd and",
                ROCM_REMEDY,
            )
            .await,
        );
    }
    match &toolchain.cuda {
        Some(version) => checks.push(Check::good("CUDA compiler", version)),
        None if cuda_cards.is_empty() => {}
        None => checks.push(Check::lacking(
            "CUDA compiler",
            "There is no nvcc, so this node cannot build .cu files. Install the CUDA toolkit, or \
             set CUDA_HOME for the worker.",
        )),
    }
    checks
}

/// `success` is followed by the number of cards.
async fn try_cards(
    node: &Node,
    cards: &[Card],
    subject: &'static str,
    success: &str,
    remedy: &str,
) -> Check {
    let ids = cards.iter().map(|card| card.gpu.id.clone()).collect();
    match run_trial_on_gpus(node, ids, GPU_TEST).await {
        Ok(_) => Check::good(
            subject,
            format!("{success} {}", count(cards.len() as u64, "card")),
        ),
        Err(fault) => Check::lacking(
            subject,
            format!("It does not start in a sandbox: {fault}. {remedy}"),
        ),
    }
}
