//! Our stand-ins for the commands that scripts and launchers expect of a cluster.

pub(crate) mod compiler;
pub(super) mod launcher;
pub(crate) mod module;
pub(crate) mod mpirun;
pub(crate) mod rsh;
pub(super) mod shell_state;
pub(crate) mod srun;
