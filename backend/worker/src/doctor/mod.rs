//! Finds out whether this machine can run jobs, by running some, and says how to fix what cannot.

mod check;
mod environments;
mod gpus;
mod isolation;
mod self_test;
mod toolchain;
mod trial;

use std::path::Path;

pub use self::check::{Check, Verdict};
pub(crate) use self::isolation::unenforced;
pub(crate) use self::self_test::self_test;
pub(crate) use self::toolchain::examine;
pub(crate) use self::trial::TRIAL_JOB;
use crate::node::Node;
use crate::{Options, host_name};

/// Runs every check, with `scratch` as the data folder.
pub async fn examine_machine(scratch: &Path, options: &Options) -> anyhow::Result<Vec<Check>> {
    crate::DeclaredGpu::verify(&options.gpu)?;
    let mpis = skep_launch::discover(&options.mpi)?;
    let node = Node::open(scratch, host_name(), options, mpis)?;

    let examination = examine(&node).await;
    let can_run_jobs = examination.fault().is_none();
    let mut checks = examination.checks;
    if can_run_jobs {
        checks.extend(self_test::check_mpis(&node).await);
        checks.extend(gpus::check_gpus(&node, &examination.toolchain).await);
    }
    checks.extend([
        isolation::check_cgroups(&node),
        isolation::check_network(&node),
        isolation::check_folder_sharing(&node),
    ]);

    node.cgroup.release();
    Ok(checks)
}
