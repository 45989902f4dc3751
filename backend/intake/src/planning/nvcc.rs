//! Sends the build of CUDA sources to a node that has nvcc.

use skep_model::Plan;
use skep_scheduler::ClusterView;

use crate::builds::cuda::NvccUse;
use crate::error::{Result, refuse};

/// Has the plan ask for nvcc if its build may use that and can have it. Refuses one that cannot do
/// without.
pub(super) fn require(plan: &mut Plan, nvcc: NvccUse, view: &ClusterView) -> Result<()> {
    // What Slurm's nodes have is not known until it starts the job.
    if nvcc == NvccUse::None || view.is_slurms(&plan.needs.queue) {
        return Ok(());
    }
    plan.needs.nvcc = true;
    if !view.builders_for(&plan.needs).is_empty() {
        return Ok(());
    }

    // An environment may bring an nvcc of its own.
    if nvcc == NvccUse::Possible || plan.environment.is_some() {
        plan.needs.nvcc = false;
        return Ok(());
    }
    if view.nodes.is_empty() {
        return Ok(());
    }
    let nodes = if view.nodes.iter().any(|node| node.has_nvcc) {
        "no node that this job may use"
    } else {
        "no node"
    };
    refuse(format!(
        "Its .cu files need nvcc, the CUDA compiler, and {nodes} has it. Ask the admin to install \
         the CUDA toolkit, or upload a program that is built already."
    ))
}
