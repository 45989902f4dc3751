//! The limits, the umask and the priority that every process of a task inherits from init.

use rustix::fs::Mode;
use rustix::io::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::setup::Setup;

const OPEN_FILES: u64 = 16_384;
const BUILD_NICENESS: i32 = 5;

pub(super) fn apply(setup: &Setup) -> Result<()> {
    set_hard_limit(Resource::Core, 0)?;
    // Processes are counted for each user namespace, so this holds even without cgroups.
    set_hard_limit(Resource::Nproc, setup.processes.into())?;
    set_soft_limit(Resource::Nofile, OPEN_FILES)?;
    if let Some(stack_mb) = setup.stack_mb {
        set_soft_limit(Resource::Stack, stack_mb << 20)?;
    }

    rustix::process::umask(Mode::from_raw_mode(0o022));
    if setup.is_build {
        rustix::process::nice(BUILD_NICENESS)?;
    }
    Ok(())
}

/// Sets a limit that the job cannot raise.
fn set_hard_limit(resource: Resource, value: u64) -> Result<()> {
    let allowed = getrlimit(resource).maximum.unwrap_or(u64::MAX);
    let current = Some(value.min(allowed));
    setrlimit(
        resource,
        Rlimit {
            current,
            maximum: current,
        },
    )
}

/// Sets a limit that the job may raise, as far as the node allows.
fn set_soft_limit(resource: Resource, value: u64) -> Result<()> {
    let maximum = getrlimit(resource).maximum;
    let current = Some(value.min(maximum.unwrap_or(u64::MAX)));
    setrlimit(resource, Rlimit { current, maximum })
}
